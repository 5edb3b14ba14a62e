// sparse_segments.c: sums and means of selected rows, as in an embedding bag, and their gradients.
// Each is a scatter that gathers its own updates.
#include "ops/sparse/entries.h"

typedef enum { SUM, MEAN, SQRT_N } reduction;

static bool check_shapes(tfcl_builder *b, const tfcl_args *args) {
  tfcl_require(b, args->in[0]->shape.rank >= 1, "Shape must be at least rank 1");
  tfcl_require(b, args->in[1]->shape.rank == 1, "indices should be a vector");
  tfcl_require(b, args->in[2]->shape.rank == 1, "segment_ids should be a vector");
  tfcl_require(b, args->inputs < 4 || !args->in[3]->shape.rank, "the size should be a scalar");
  return tfcl_require(b, tfcl_size(args->in[1]) == tfcl_size(args->in[2]),
                      "segment_ids and indices should have same size");
}

static void assert_in_range(tfcl_builder *b, tfcl_value x, int64_t size, const char *what) {
  tfcl_assert(b, tfcl_in_range(b, x, size), x, TFCL_INVALID_ARGUMENT,
              "%s {} out of range [0, %" PRId64 ")", what, size);
}

static tfcl_value last_id(tfcl_builder *b, const tfcl_args *args) {
  int64_t count = tfcl_size(args->in[2]);
  return count ? tfcl_element_at(b, args->in[2], count - 1) : tfcl_integer(b, TFCL_I64, -1);
}

// Divides each segment's row of `x` as the op's reduction does. An empty segment counts as 1.
static tfcl_value normalize(tfcl_builder *b, const tfcl_args *args, tfcl_value x) {
  if (args->def->variant == SUM) return x;
  tfcl_value sizes = tfcl_histogram(b, args->in[2], x->shape.dims[0]);
  sizes = tfcl_convert(b, tfcl_max(b, sizes, tfcl_number(b, sizes, 1)), x->dtype);
  if (args->def->variant == SQRT_N) sizes = tfcl_sqrt(b, sizes);
  return tfcl_div(b, x, tfcl_broadcast_along(b, sizes, x->shape, 0));
}

// Adds row `from[i]` of `x` to row `to[i]` of `count` rows of zeros.
static tfcl_value add_rows(tfcl_builder *b, tfcl_value x, tfcl_value from, tfcl_value to,
                           int64_t count, tfcl_duplicates duplicates) {
  tfcl_value zeros = tfcl_zeros(b, x->dtype, tfcl_with_size(x->shape, 0, count));
  return tfcl_put_with(b, TFCL_ADD, zeros, to, tfcl_rows_at(b, x, from), duplicates);
}

static tfcl_value count_segments(tfcl_builder *b, const tfcl_args *args) {
  if (!check_shapes(b, args)) return args->in[0];
  tfcl_value last = last_id(b, args);
  if (args->in[1]->dtype == TFCL_I32)
    tfcl_assert(b, tfcl_lt(b, last, tfcl_integer(b, TFCL_I64, INT32_MAX)), last,
                TFCL_INVALID_ARGUMENT, "the last segment id, {}, is too large");
  return tfcl_plus(b, last, 1);
}

static tfcl_value sparse_segment(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value data = args->in[0], indices = args->in[1];
  tfcl_value ids = tfcl_convert(b, args->in[2], TFCL_I64);
  if (!check_shapes(b, args)) return data;
  int64_t count = tfcl_const_int(b, args->in[3], "num_segments");
  if (!tfcl_require(b, count >= (tfcl_size(ids) > 0), "segment ids must be >= 0%s",
                    args->def->shape_fn ? "" : ", and segment ids must be < num_segments"))
    return data;
  if (!args->def->shape_fn)
    tfcl_assert(b, tfcl_lt(b, ids, tfcl_integer(b, TFCL_I64, count)), ids, TFCL_INVALID_ARGUMENT,
                "segment ids must be < num_segments, and one is {}");
  assert_in_range(b, ids, count, "Segment id");
  tfcl_assert(b, tfcl_le(b, tfcl_previous(b, ids, 0), ids), ids, TFCL_INVALID_ARGUMENT,
              "segment ids are not increasing at id {}");
  assert_in_range(b, indices, data->shape.dims[0], "Index");
  return normalize(b, args, add_rows(b, data, indices, ids, count, TFCL_ADJACENT_DUPLICATES));
}

// Checks a gradient's arguments, and returns how many rows the data had.
static int64_t check_gradient(tfcl_builder *b, const tfcl_args *args) {
  if (!check_shapes(b, args)) return 0;
  int64_t rows = tfcl_const_int(b, args->in[3], "output_dim0");
  if (!tfcl_require(b, rows >= 0, "output_dim0 must not be negative") || !rows) return 0;
  assert_in_range(b, args->in[1], rows, "Index");
  tfcl_assert(b, tfcl_in_range(b, args->in[2], args->in[0]->shape.dims[0]), args->in[2],
              TFCL_INVALID_ARGUMENT,
              "Invalid number of segments: Segment id {} out of range [0, %" PRId64 ")",
              args->in[0]->shape.dims[0]);
  return rows;
}

static tfcl_value dense_gradient(tfcl_builder *b, const tfcl_args *args) {
  int64_t rows = check_gradient(b, args);
  if (b->error) return args->in[0];
  return add_rows(b, normalize(b, args, args->in[0]), args->in[2], args->in[1], rows,
                  TFCL_ANY_DUPLICATES);
}

typedef struct {
  tfcl_value order, sorted, is_first;
} sorted_indices;

static sorted_indices sort_indices(tfcl_builder *b, tfcl_value indices, tfcl_value order) {
  tfcl_value sorted = tfcl_rows_at(b, indices, order);
  return (sorted_indices){order, sorted, tfcl_ne(b, sorted, tfcl_previous(b, sorted, -1))};
}

// Passes on the order of the indices.
static tfcl_value count_rows_used(tfcl_builder *b, const tfcl_args *args) {
  int64_t rows = check_gradient(b, args);
  if (b->error) return args->in[0];
  args->out[1] = tfcl_order_of(b, args->in[1]);
  if (!rows) return tfcl_integer(b, TFCL_I64, 0);
  return tfcl_count_true(b, sort_indices(b, args->in[1], args->out[1]).is_first);
}

// The gradient of only the rows that were used, and their indices in order.
static tfcl_value sparse_gradient(tfcl_builder *b, const tfcl_args *args) {
  int64_t count = tfcl_const_int(b, args->in[4], "the count");
  sorted_indices s = sort_indices(b, args->in[1], args->in[5]);
  tfcl_value slots =
      tfcl_plus(b, tfcl_scan(b, TFCL_ADD, tfcl_convert(b, s.is_first, TFCL_I32), 0), -1);
  args->out[1] =
      tfcl_put_with(b, TFCL_REPLACE, tfcl_zeros(b, s.sorted->dtype, TFCL_SHAPE(count)),
                    tfcl_where_else(b, s.is_first, slots, -1), s.sorted, TFCL_NO_DUPLICATES);
  return add_rows(b, normalize(b, args, args->in[0]), tfcl_rows_at(b, args->in[2], s.order), slots,
                  count, TFCL_ADJACENT_DUPLICATES);
}

enum { SIZE = TFCL_ARG(3) };

const tfcl_op_def tfcl_sparse_segment_ops[] = {
    {"SparseSegmentSum", sparse_segment, TFCL_NUMBERS, SUM, .shape_fn = count_segments},
    {"SparseSegmentMean", sparse_segment, TFCL_FLOATS, MEAN, .shape_fn = count_segments},
    {"SparseSegmentSqrtN", sparse_segment, TFCL_FLOATS, SQRT_N, .shape_fn = count_segments},
    {"SparseSegmentSumWithNumSegments", sparse_segment, TFCL_NUMBERS, SUM, SIZE},
    {"SparseSegmentMeanWithNumSegments", sparse_segment, TFCL_FLOATS, MEAN, SIZE},
    {"SparseSegmentSqrtNWithNumSegments", sparse_segment, TFCL_FLOATS, SQRT_N, SIZE},
    {"SparseSegmentSumGrad", dense_gradient, TFCL_FLOATS, SUM, SIZE},
    {"SparseSegmentMeanGrad", dense_gradient, TFCL_FLOATS, MEAN, SIZE},
    {"SparseSegmentSqrtNGrad", dense_gradient, TFCL_FLOATS, SQRT_N, SIZE},
    {"SparseSegmentSumGradV2", sparse_gradient, TFCL_FLOATS, SUM, SIZE, TFCL_SHAPE_FN_PASSES_ON,
     count_rows_used},
    {"SparseSegmentMeanGradV2", sparse_gradient, TFCL_FLOATS, MEAN, SIZE, TFCL_SHAPE_FN_PASSES_ON,
     count_rows_used},
    {"SparseSegmentSqrtNGradV2", sparse_gradient, TFCL_FLOATS, SQRT_N, SIZE,
     TFCL_SHAPE_FN_PASSES_ON, count_rows_used},
    {0},
};
