// structure.c: ops that move a sparse tensor's entries: sorting, joining, reshaping, slicing and
// making it dense. Where no shape depends on a dense shape, that stays on the device.
#include "ops/sparse/entries.h"

static tfcl_value int64(tfcl_builder *b, int64_t value) { return tfcl_integer(b, TFCL_I64, value); }

static tfcl_value always(tfcl_builder *b) { return tfcl_integer(b, TFCL_BOOL, true); }

// Whether low <= coordinate < high along every axis, for each entry. The bounds are vectors.
static tfcl_value in_box(tfcl_builder *b, tfcl_value indices, tfcl_value low, tfcl_value high) {
  tfcl_value inside = tfcl_broadcast(b, always(b), TFCL_SHAPE(indices->shape.dims[0]));
  for (int64_t d = 0; d < indices->shape.dims[1]; d++) {
    tfcl_value x = tfcl_column(b, indices, d);
    inside = tfcl_and(b, inside, tfcl_le(b, tfcl_element_at(b, low, d), x));
    inside = tfcl_and(b, inside, tfcl_lt(b, x, tfcl_element_at(b, high, d)));
  }
  return inside;
}

static tfcl_value in_bounds(tfcl_builder *b, tfcl_value indices, tfcl_value dense_shape) {
  return in_box(b, indices, tfcl_zeros(b, TFCL_I64, dense_shape->shape), dense_shape);
}

// Each entry's row-major position within the axes [from, to) of the dense shape.
static tfcl_value linearize(tfcl_builder *b, tfcl_value indices, tfcl_value dense_shape,
                            int64_t from, int64_t to) {
  if (from == to) return tfcl_zeros(b, TFCL_I64, TFCL_SHAPE(indices->shape.dims[0]));
  tfcl_value position = tfcl_column(b, indices, from);
  for (int64_t d = from + 1; d < to; d++)
    position = tfcl_add(b, tfcl_mul(b, position, tfcl_element_at(b, dense_shape, d)),
                        tfcl_column(b, indices, d));
  return position;
}

// Whether no entry comes before the one that precedes it.
static tfcl_value is_sorted(tfcl_builder *b, tfcl_value indices) {
  tfcl_value in_order = always(b);
  for (int64_t d = indices->shape.dims[1] - 1; d >= 0; d--) {
    tfcl_value x = tfcl_column(b, indices, d), previous = tfcl_previous(b, x, 0);
    in_order = tfcl_select(b, tfcl_eq(b, previous, x), in_order, tfcl_lt(b, previous, x));
  }
  return tfcl_reduce(b, TFCL_AND, in_order, tfcl_all_axes(in_order));
}

// The stable row-major order of the entries: a radix sort, whose digits are the 32-bit words of
// their positions. It takes as many axes together as fit in an int64.
static tfcl_value row_major_order(tfcl_builder *b, tfcl_value indices, tfcl_int_list sizes) {
  tfcl_value dense_shape = tfcl_vector(b, TFCL_I64, sizes.at, sizes.count), order = NULL;
  for (int64_t to = sizes.count, from = to; to > 0; to = from) {
    int64_t cells = 1;
    for (; from && sizes.at[from - 1] <= INT64_MAX / cells; from--)
      cells *= tfcl_max_i64(sizes.at[from - 1], 1);
    tfcl_value positions = linearize(b, indices, dense_shape, from, to);
    for (int shift = 0; shift < 64 && (cells - 1) >> shift; shift += 32) {
      tfcl_value keys = tfcl_binary(b, TFCL_SHR, positions, int64(b, shift));
      order = order ? tfcl_rows_at(b, order, tfcl_order_of(b, tfcl_rows_at(b, keys, order)))
                    : tfcl_order_of(b, keys);
    }
  }
  tfcl_value unchanged = tfcl_iota(b, TFCL_I32, TFCL_SHAPE(indices->shape.dims[0]), 0);
  return order ? tfcl_conditional(b, tfcl_not(b, is_sorted(b, indices)), order, unchanged)
               : unchanged;
}

// Returns the indices of these entries, and makes their values output 1.
static tfcl_value select_entries(tfcl_builder *b, const tfcl_args *args, tfcl_value indices,
                                 tfcl_value values, tfcl_value entries) {
  args->out[1] = tfcl_rows_at(b, values, entries);
  return tfcl_rows_at(b, indices, entries);
}

static tfcl_value reorder(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value indices = args->in[0], values = args->in[1];
  if (!tfcl_require_sparse(b, indices, values, args->in[2])) return indices;
  tfcl_value order = row_major_order(b, indices, tfcl_const_values(b, args->in[2]));
  return select_entries(b, args, indices, values, order);
}

static bool check_dense_size(tfcl_builder *b, const int64_t *sizes, int64_t rank) {
  for (int64_t d = 0, cells = 1; d < rank && !b->error; d++)
    if (sizes[d] < 0 || __builtin_mul_overflow(cells, sizes[d], &cells))
      tfcl_fail(b, TFCL_INTERNAL, "Encountered overflow from a large or negative input shape");
  return !b->error;
}

static tfcl_value concat(tfcl_builder *b, const tfcl_args *args) {
  int count = args->inputs / 3;
  const tfcl_value *values = args->in + count, *shapes = values + count;
  int64_t rank = tfcl_size(shapes[0]), axis = tfcl_axis(b, tfcl_int_attr(args, "concat_dim"), rank);
  int64_t *joined = TFCL_NEW(b->arena, int64_t, rank);
  tfcl_value *parts = TFCL_NEW(b->arena, tfcl_value, count);
  tfcl_value on_axis = tfcl_eq(b, tfcl_iota(b, TFCL_I64, TFCL_SHAPE(rank), 0), int64(b, axis));
  for (int k = 0; k < count; k++) {
    tfcl_require_sparse(b, args->in[k], values[k], shapes[k]);
    const int64_t *sizes = tfcl_const_list(b, shapes[k], rank, "every shape");
    if (!check_dense_size(b, sizes, rank)) return args->in[0];
    parts[k] = tfcl_add(b, args->in[k], tfcl_where_else(b, on_axis, int64(b, joined[axis]), 0));
    for (int64_t d = 0; d < rank; d++) {
      tfcl_require(b, !k || d == axis || sizes[d] == joined[d],
                   "Input shapes must match, and differ along axis %" PRId64, d);
      if (d != axis) joined[d] = sizes[d];
    }
    tfcl_require(b, !__builtin_add_overflow(joined[axis], sizes[axis], &joined[axis]),
                 "the joined shape is too large");
  }
  if (b->error) return args->in[0];
  tfcl_value indices = tfcl_concat(b, parts, count, 0);
  args->out[2] = tfcl_vector(b, TFCL_I64, joined, rank);
  return select_entries(b, args, indices, tfcl_concat(b, values, count, 0),
                        row_major_order(b, indices, (tfcl_int_list){rank, joined}));
}

static void assert_that(tfcl_builder *b, tfcl_value holds, tfcl_value witness,
                        const char *message) {
  tfcl_assert(b, holds, witness, TFCL_INVALID_ARGUMENT, "%s", message);
}

static tfcl_value dense_size(tfcl_builder *b, tfcl_value sizes) {
  tfcl_value cells = int64(b, 1), fits = always(b);
  for (int64_t d = 0; d < tfcl_size(sizes); d++) {
    tfcl_value size = tfcl_element_at(b, sizes, d);
    tfcl_value most = tfcl_div(b, int64(b, INT64_MAX), tfcl_max(b, cells, int64(b, 1)));
    fits = tfcl_and(b, fits, tfcl_and(b, tfcl_le(b, int64(b, 0), size), tfcl_le(b, size, most)));
    cells = tfcl_mul(b, cells, size);
  }
  assert_that(b, fits, NULL, "a shape must be non-negative, and its size must not overflow");
  return cells;
}

// The requested shape, with the size that gives it `cells` elements in place of a -1.
static tfcl_value infer_shape(tfcl_builder *b, tfcl_value requested, tfcl_value cells) {
  tfcl_value unknown = tfcl_eq(b, requested, int64(b, -1));
  tfcl_value known = dense_size(b, tfcl_select(b, unknown, int64(b, 1), requested));
  tfcl_value unknowns = int64(b, 0);
  for (int64_t d = 0; d < tfcl_size(unknown); d++)
    unknowns = tfcl_add(b, unknowns, tfcl_element_at(b, unknown, d));
  tfcl_value infers = tfcl_convert(b, unknowns, TFCL_BOOL), missing = tfcl_div(b, cells, known);
  assert_that(b, tfcl_le(b, unknowns, int64(b, 1)), NULL, "only one output dimension may be -1");
  tfcl_value divides = tfcl_and(b, tfcl_convert(b, known, TFCL_BOOL),
                                tfcl_eq(b, tfcl_mul(b, missing, known), cells));
  assert_that(b, tfcl_or(b, tfcl_not(b, infers), divides), known,
              "cannot infer the missing size: the requested shape requires a multiple of {}");
  assert_that(b, tfcl_or(b, infers, tfcl_eq(b, known, cells)), cells,
              "Input to reshape is a tensor with {} dense values, unlike the requested shape");
  return tfcl_select(b, unknown, missing, requested);
}

static tfcl_value reshape(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value indices = args->in[0], old = args->in[1];
  tfcl_require(b, indices->shape.rank == 2, "indices must be a matrix");
  tfcl_require_shape(b, old, TFCL_SHAPE(indices->shape.dims[1]), "the input shape");
  if (!tfcl_require_rank(b, args->in[2], 1, "the new shape")) return indices;
  int64_t count = indices->shape.dims[0], rank = tfcl_size(args->in[2]);
  tfcl_value cells = dense_size(b, old), shape = args->out[1] = infer_shape(b, args->in[2], cells);
  if (!rank) return tfcl_zeros(b, TFCL_I64, TFCL_SHAPE(count, 0));

  tfcl_value same = tfcl_integer(b, TFCL_BOOL, rank == tfcl_size(old));
  for (int64_t d = 0; d < rank && rank == tfcl_size(old); d++)
    same = tfcl_and(b, same, tfcl_eq(b, tfcl_element_at(b, old, d), tfcl_element_at(b, shape, d)));
  if (count)
    assert_that(b, tfcl_or(b, same, tfcl_convert(b, cells, TFCL_BOOL)), NULL,
                "the tensor has entries, but its shape is empty");
  tfcl_value rest = linearize(b, indices, old, 0, tfcl_size(old));
  tfcl_value *columns = TFCL_NEW(b->arena, tfcl_value, rank);
  for (int64_t d = rank - 1; d >= 0; d--) {
    tfcl_value size = tfcl_element_at(b, shape, d), outer = tfcl_div(b, rest, size);
    columns[d] = d ? tfcl_sub(b, rest, tfcl_mul(b, outer, size)) : rest;
    if (rank == tfcl_size(old))  // Even entries that are out of bounds then stay as they are.
      columns[d] = tfcl_select(b, same, tfcl_column(b, indices, d), columns[d]);
    rest = outer;
  }
  return tfcl_stack(b, columns, (int)rank, 1);
}

static tfcl_value in_slice(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value indices = args->in[0], start = args->in[3], size = args->in[4];
  tfcl_require_sparse(b, indices, args->in[1], args->in[2]);
  tfcl_require_shape(b, start, args->in[2]->shape, "start");
  if (!tfcl_require_shape(b, size, args->in[2]->shape, "size")) return indices;
  return in_box(b, indices, start, tfcl_add(b, start, size));
}

static tfcl_value slice_shape(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value rest = tfcl_sub(b, args->in[2], args->in[3]);
  return tfcl_min(b, args->in[4], tfcl_max(b, rest, int64(b, 0)));
}

static tfcl_value count_in_slice(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value count = tfcl_count_true(b, in_slice(b, args));
  tfcl_value least = tfcl_min(b, args->in[2], args->in[4]);
  assert_that(b, tfcl_le(b, int64(b, 0), least), least, "the size {} is negative");
  return count;
}

static tfcl_value slice(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value entries =
      tfcl_true_positions(b, in_slice(b, args), tfcl_const_int(b, args->in[5], "the count"));
  args->out[2] = slice_shape(b, args);
  return tfcl_sub(b, select_entries(b, args, args->in[0], args->in[1], entries), args->in[3]);
}

// The slice's size is not given, but it has just the entries that are in its own bounding box.
static tfcl_value slice_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value dy = args->in[0], indices = args->in[1], start = args->in[2], sliced = args->in[3];
  tfcl_require_sparse(b, sliced, dy, start);
  tfcl_require_shape(b, indices, TFCL_SHAPE(indices->shape.dims[0], tfcl_size(start)),
                     "input_indices");
  if (!tfcl_require(b, tfcl_size(dy) <= indices->shape.dims[0], "the slice has too many entries"))
    return dy;
  if (!tfcl_size(dy)) return tfcl_zeros(b, dy->dtype, TFCL_SHAPE(indices->shape.dims[0]));
  tfcl_value end = tfcl_plus(b, tfcl_add(b, start, tfcl_reduce(b, TFCL_MAX, sliced, 1)), 1);
  tfcl_value inside = in_box(b, indices, start, end);
  tfcl_dtype type = tfcl_index_type(tfcl_size(inside));
  tfcl_value counts = tfcl_scan(b, TFCL_ADD, tfcl_convert(b, inside, type), 0);
  tfcl_assert(
      b, tfcl_eq(b, tfcl_element_at(b, counts, tfcl_size(counts) - 1), int64(b, tfcl_size(dy))),
      NULL, TFCL_INTERNAL, "output_indices are not a slice of input_indices");
  return tfcl_where_else(b, inside, tfcl_rows_at(b, dy, tfcl_plus(b, counts, -1)), 0);
}

// An axis is split into parts of `size`, of which the first `longer` have one more.
typedef struct {
  int64_t axis, count;
  tfcl_value size, longer;
  tfcl_value parts;  // Per entry.
} splitting;

static splitting splitting_of(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value indices = args->in[1], dense_shape = args->in[3];
  int64_t count = tfcl_int_attr(args, "num_split"), rank = tfcl_size(dense_shape);
  tfcl_require(b, args->in[0]->shape.rank == 0, "axis should be a scalar");
  tfcl_require_sparse(b, indices, args->in[2], dense_shape);
  int64_t axis = tfcl_const_int(b, args->in[0], "the axis");
  if (!tfcl_require(b, axis >= -rank && axis < rank,
                    "axis should be in range [%" PRId64 ", %" PRId64 ")", -rank, rank))
    return (splitting){0};
  splitting s = {tfcl_axis(b, axis, rank), count};
  tfcl_value length = tfcl_element_at(b, dense_shape, s.axis), x = tfcl_column(b, indices, s.axis);
  s.size = tfcl_div(b, length, int64(b, count));
  s.longer = tfcl_binary(b, TFCL_REM, length, int64(b, count));
  tfcl_value in_longer = tfcl_lt(b, x, tfcl_mul(b, s.longer, tfcl_plus(b, s.size, 1)));
  s.parts = tfcl_div(b, tfcl_select(b, in_longer, x, tfcl_sub(b, x, s.longer)),
                     tfcl_add(b, s.size, tfcl_convert(b, in_longer, TFCL_I64)));
  return s;
}

static tfcl_value count_in_parts(tfcl_builder *b, const tfcl_args *args) {
  splitting s = splitting_of(b, args);
  if (b->error) return args->in[1];
  tfcl_assert_entries(b, in_bounds(b, args->in[1], args->in[3]), "indices[{}] is out of bounds");
  assert_that(b, tfcl_lt(b, int64(b, 0), s.size), NULL,
              "num_split should be between 1 and the splitting dimension size");
  return tfcl_histogram(b, s.parts, s.count);
}

static tfcl_value split(tfcl_builder *b, const tfcl_args *args) {
  splitting s = splitting_of(b, args);
  const int64_t *counts = tfcl_const_list(b, args->in[4], s.count, "the counts");
  if (b->error) return args->in[1];
  tfcl_value dense_shape = args->in[3], order = tfcl_order_of(b, s.parts);
  tfcl_value on_axis = tfcl_eq(b, tfcl_iota(b, TFCL_I64, dense_shape->shape, 0), int64(b, s.axis));
  for (int64_t k = 0, first = 0; k < s.count; first += counts[k++]) {
    tfcl_value entries = tfcl_slice(b, order, 0, first, counts[k]), part = int64(b, k);
    tfcl_value start = tfcl_add(b, tfcl_mul(b, part, s.size), tfcl_min(b, part, s.longer));
    tfcl_value size = tfcl_add(b, s.size, tfcl_convert(b, tfcl_lt(b, part, s.longer), TFCL_I64));
    args->out[k] =
        tfcl_sub(b, tfcl_rows_at(b, args->in[1], entries), tfcl_where_else(b, on_axis, start, 0));
    args->out[s.count + k] = tfcl_rows_at(b, args->in[2], entries);
    args->out[2 * s.count + k] = tfcl_select(b, on_axis, size, dense_shape);
  }
  return args->out[0];
}

// The indices may also be a vector or a scalar, and one value may stand for all.
static tfcl_value to_dense(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value indices = tfcl_convert(b, args->in[0], TFCL_I64), values = args->in[2];
  tfcl_shape matrix = indices->shape;
  while (matrix.rank < 2) tfcl_shape_add(&matrix, 1);
  tfcl_require(b, matrix.rank == 2, "sparse_indices should be a scalar, vector, or matrix");
  tfcl_require_rank(b, args->in[1], 1, "output_shape");
  tfcl_require(b, tfcl_size(args->in[1]) == matrix.dims[1],
               "output_shape has incorrect number of elements");
  tfcl_require(b,
               !values->shape.rank || tfcl_same_shape(&values->shape, &TFCL_SHAPE(matrix.dims[0])),
               "sparse_values has incorrect shape %s, should be [] or [%" PRId64 "]",
               tfcl_shape_text(b->arena, &values->shape), matrix.dims[0]);
  tfcl_require(b, args->in[3]->shape.rank == 0, "default_value should be a scalar");
  tfcl_shape shape = tfcl_const_shape(b, args->in[1]);
  tfcl_value dense = tfcl_flatten(b, tfcl_broadcast(b, args->in[3], shape));
  if (b->error) return dense;

  indices = tfcl_reshape(b, indices, matrix);
  tfcl_value dense_shape = tfcl_vector(b, TFCL_I64, shape.dims, shape.rank);
  tfcl_value inside = in_bounds(b, indices, dense_shape);
  tfcl_value cells =
      tfcl_where_else(b, inside, linearize(b, indices, dense_shape, 0, shape.rank), -1);
  tfcl_assert_entries(b, inside,
                      tfcl_format(b->arena, "indices[{}] is out of bounds: need 0 <= index < %s",
                                  tfcl_shape_text(b->arena, &shape)));
  bool validated = tfcl_int_attr(args, "validate_indices") && !b->unchecked;
  if (validated) {
    tfcl_value previous = tfcl_previous(b, cells, -1);
    tfcl_assert_entries(b, tfcl_le(b, previous, cells),
                        "indices[{}] is out of order; tf.sparse.reorder sorts them");
    tfcl_assert_entries(b, tfcl_ne(b, previous, cells), "indices[{}] is repeated");
  }
  dense = tfcl_put_with(b, TFCL_REPLACE, dense, cells, values,
                        validated ? TFCL_NO_DUPLICATES : TFCL_ANY_DUPLICATES);
  return tfcl_reshape(b, dense, shape);
}

// On a CPU, TensorFlow makes one pass over entries that have usually come from its own kernels.
#define ON_HOST .host_types = TFCL_MOVABLE

const tfcl_op_def tfcl_sparse_structure_ops[] = {
    {"SparseReorder", reorder, TFCL_MOVABLE, .const_args = TFCL_ARG(2), ON_HOST},
    {"SparseConcat", concat, TFCL_MOVABLE, .const_args = TFCL_ARG(2), ON_HOST},
    {"SparseReshape", reshape, TFCL_ANY_TYPE, ON_HOST},
    {"SparseSlice", slice, TFCL_MOVABLE, .shape_fn = count_in_slice, ON_HOST},
    {"SparseSliceGrad", slice_grad, TFCL_ADDITIVE, .flags = TFCL_NO_UPCAST, ON_HOST},
    {"SparseSplit", split, TFCL_MOVABLE, .const_args = TFCL_ARG(0), .shape_fn = count_in_parts,
     ON_HOST},
    {"SparseToDense", to_dense, TFCL_MOVABLE, .const_args = TFCL_ARG(1), ON_HOST},
    {0},
};
