// segments.c: segment reductions and bincount.
#include "ir/scalar.h"
#include "ops/lib/indexing.h"

enum { MEAN = TFCL_OPCODE_COUNT };

static tfcl_value segment_reduce(tfcl_builder *b, const tfcl_args *args, tfcl_opcode op,
                                 int64_t count, tfcl_duplicates duplicates) {
  tfcl_value data = args->in[0], ids = args->in[1];
  tfcl_require(b, data->shape.rank >= ids->shape.rank,
               "the data must be at least rank %d, as the ids are", (int)ids->shape.rank);
  tfcl_shape shape = TFCL_SHAPE(count);
  tfcl_shape_extend(&shape, &data->shape, ids->shape.rank, data->shape.rank);
  tfcl_scalar init = tfcl_identity(op, data->dtype);
  if (tfcl_dtype_in(data->dtype, TFCL_FLOATS)) {  // An empty segment's max or min is finite.
    double largest = tfcl_largest_float(tfcl_type_attr(args, "T"));
    init.f = op == TFCL_MAX ? -largest : op == TFCL_MIN ? largest : init.f;
  }
  return tfcl_put_with(b, op, tfcl_splat(b, data->dtype, shape, init), ids, data, duplicates);
}

// A negative id drops its row.
static tfcl_value unsorted_segment(tfcl_builder *b, const tfcl_args *args) {
  int64_t count = tfcl_const_int(b, args->in[2], "num_segments");
  tfcl_value ids = tfcl_convert(b, args->in[1], TFCL_I64);
  if (tfcl_size(args->in[0]))
    tfcl_assert(b, tfcl_lt(b, ids, tfcl_integer(b, TFCL_I64, count)), ids, TFCL_INVALID_ARGUMENT,
                "segment id {} is not in [0, %" PRId64 ")", count);
  return segment_reduce(b, args, args->def->variant, count, TFCL_ANY_DUPLICATES);
}

// The number of segments, or -1 if the ids are unsorted or negative.
static tfcl_value count_segments(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value ids = tfcl_convert(b, args->in[1], TFCL_I64), zero = tfcl_number(b, ids, 0);
  if (!tfcl_require_rank(b, ids, 1, "segment_ids") || !tfcl_size(ids)) return zero;
  tfcl_value is_sorted = tfcl_reduce(b, TFCL_AND, tfcl_le(b, tfcl_previous(b, ids, 0), ids), 1);
  return tfcl_where_else(b, is_sorted, tfcl_plus(b, tfcl_element_at(b, ids, tfcl_size(ids) - 1), 1),
                         -1);
}

// In the sorted ops, the mean, max and min of an empty segment are 0.
static tfcl_value sorted_segment(tfcl_builder *b, const tfcl_args *args) {
  int op = args->def->variant;
  int64_t count = tfcl_const_int(b, args->in[2], "the count");
  tfcl_require(b, count >= 0, "segment ids must be sorted, and not negative");
  tfcl_value y =
      segment_reduce(b, args, op == MEAN ? TFCL_ADD : op, count, TFCL_ADJACENT_DUPLICATES);
  if (op == TFCL_ADD || op == TFCL_MUL || b->error) return y;
  tfcl_value sizes = tfcl_zeros(b, TFCL_I32, TFCL_SHAPE(count));
  sizes = tfcl_broadcast_along(b,
                               tfcl_put_with(b, TFCL_ADD, sizes, args->in[1],
                                             tfcl_number(b, sizes, 1), TFCL_ADJACENT_DUPLICATES),
                               y->shape, 0);
  if (op == MEAN) y = tfcl_div(b, y, tfcl_convert(b, sizes, y->dtype));
  return tfcl_where_else(b, tfcl_convert(b, sizes, TFCL_BOOL), y, 0);
}

// The variant is true for DenseBincount, which counts each row of a matrix separately.
static tfcl_value bincount(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value ids = tfcl_convert(b, args->in[0], TFCL_I64), weights = args->in[2];
  tfcl_require_rank(b, args->in[1], 0, "size");
  tfcl_require(b, !args->def->variant || ids->shape.rank <= 2, "input must be at most rank 2");
  tfcl_shape shape = TFCL_SHAPE(tfcl_const_int(b, args->in[1], "size"));
  bool binary = tfcl_int_attr(args, "binary_output");
  if (tfcl_size(weights)) tfcl_require_shape(b, weights, ids->shape, "the weights");
  tfcl_assert(b, tfcl_le(b, tfcl_number(b, ids, 0), ids), ids, TFCL_INVALID_ARGUMENT,
              "the input must not be negative, and has {}");
  if (binary || !tfcl_size(weights)) weights = tfcl_integer(b, TFCL_I32, 1);
  if (args->def->variant && ids->shape.rank == 2) {
    tfcl_value base = tfcl_scaled(b, tfcl_iota(b, TFCL_I64, ids->shape, 0), (double)shape.dims[0]);
    ids = tfcl_where_else(b, tfcl_in_range(b, ids, shape.dims[0]), tfcl_add(b, ids, base), -1);
    shape = tfcl_with_axis(&shape, 0, ids->shape.dims[0]);
  }
  tfcl_value bins = tfcl_flatten(b, tfcl_zeros(b, weights->dtype, shape));
  return tfcl_reshape(b, tfcl_put(b, binary ? TFCL_REPLACE : TFCL_ADD, bins, ids, weights), shape);
}

const tfcl_op_def tfcl_segment_ops[] = {
    {"UnsortedSegmentSum", unsorted_segment, TFCL_ADDITIVE, TFCL_ADD, TFCL_ARG(2)},
    {"UnsortedSegmentProd", unsorted_segment, TFCL_NUMBERS, TFCL_MUL, TFCL_ARG(2)},
    {"UnsortedSegmentMax", unsorted_segment, TFCL_NUMBERS, TFCL_MAX, TFCL_ARG(2)},
    {"UnsortedSegmentMin", unsorted_segment, TFCL_NUMBERS, TFCL_MIN, TFCL_ARG(2)},
    {"SegmentSum", sorted_segment, TFCL_ADDITIVE, TFCL_ADD, .shape_fn = count_segments},
    {"SegmentProd", sorted_segment, TFCL_NUMBERS, TFCL_MUL, .shape_fn = count_segments},
    {"SegmentMax", sorted_segment, TFCL_NUMBERS, TFCL_MAX, .shape_fn = count_segments},
    {"SegmentMin", sorted_segment, TFCL_NUMBERS, TFCL_MIN, .shape_fn = count_segments},
    {"SegmentMean", sorted_segment, TFCL_ADDITIVE, MEAN, .shape_fn = count_segments},
    {"Bincount", bincount, TFCL_NUMBERS, false, TFCL_ARG(1)},
    {"DenseBincount", bincount, TFCL_NUMBERS, true, TFCL_ARG(1)},
    {0},
};
