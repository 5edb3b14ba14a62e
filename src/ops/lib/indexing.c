// indexing.c: gathers, scatters, dynamic padding and argsort, for use in formulas.
#include "ops/lib/indexing.h"

tfcl_value tfcl_take(tfcl_builder *b, tfcl_value x, tfcl_value indices, int64_t axis,
                     int64_t batch) {
  const tfcl_shape *params = &x->shape, *index = &indices->shape;
  tfcl_require(b, batch >= 0 && batch <= axis && batch <= index->rank && axis < params->rank,
               "batch_dims and the axis do not fit the ranks");
  for (int d = 0; d < batch && !b->error; d++)
    tfcl_require(b, params->dims[d] == index->dims[d], "the batch sizes differ");
  if (b->error) return x;
  tfcl_shape shape = TFCL_SCALAR;
  tfcl_shape_extend(&shape, params, 0, axis);
  tfcl_shape_extend(&shape, index, batch, index->rank);
  tfcl_shape_extend(&shape, params, axis + 1, params->rank);
  tfcl_value zero = tfcl_number(b, x, 0);
  if (!tfcl_size(x)) return tfcl_broadcast(b, zero, shape);

  // Collapse both operands to [batch, outer, axis, inner].
  tfcl_shape collapsed =
      TFCL_SHAPE(tfcl_extent(params, 0, batch), tfcl_extent(params, batch, axis),
                 params->dims[axis], tfcl_extent(params, axis + 1, params->rank));
  x = tfcl_reshape(b, x, collapsed);
  collapsed.dims[2] = tfcl_extent(index, batch, index->rank);
  indices = tfcl_reshape(b, indices, TFCL_SHAPE(collapsed.dims[0], collapsed.dims[2]));
  indices = tfcl_view(b, indices, collapsed, (tfcl_view_attrs){{0, -1, 1, -1}, {1, 0, 1, 0}});
  tfcl_value valid = tfcl_in_range(b, indices, params->dims[axis]);
  return tfcl_reshape(b, tfcl_select(b, valid, tfcl_gather(b, x, indices, 2), zero), shape);
}

// XLA clamps an out-of-range index instead of failing.
static tfcl_value clamp_indices(tfcl_builder *b, tfcl_value indices, int64_t size) {
  tfcl_value last = tfcl_integer(b, TFCL_I64, size - 1), first = tfcl_integer(b, TFCL_I64, 0);
  return tfcl_max(b, tfcl_min(b, tfcl_convert(b, indices, TFCL_I64), last), first);
}

// Like TensorFlow's CPU kernel, this does not check the indices if the result is empty.
tfcl_value tfcl_take_checked(tfcl_builder *b, tfcl_value x, tfcl_value indices, int64_t axis,
                             int64_t batch) {
  if (b->unchecked && axis >= 0 && axis < x->shape.rank)
    indices = clamp_indices(b, indices, x->shape.dims[axis]);
  tfcl_value y = tfcl_take(b, x, indices, axis, batch);
  if (!b->error && tfcl_size(y)) tfcl_assert_in_range(b, indices, x->shape.dims[axis], "index");
  return y;
}

tfcl_value tfcl_put(tfcl_builder *b, tfcl_opcode combiner, tfcl_value x, tfcl_value indices,
                    tfcl_value updates) {
  return tfcl_put_with(b, combiner, x, indices, updates, TFCL_ANY_DUPLICATES);
}

tfcl_value tfcl_put_with(tfcl_builder *b, tfcl_opcode combiner, tfcl_value x, tfcl_value indices,
                         tfcl_value updates, tfcl_duplicates duplicates) {
  if (!tfcl_require(b, x->shape.rank >= 1, "the target must have rank 1 or more")) return x;
  tfcl_shape expected = indices->shape;
  tfcl_shape_extend(&expected, &x->shape, 1, x->shape.rank);
  if (updates->shape.rank) tfcl_require_shape(b, updates, expected, "the updates");
  int64_t count = tfcl_size(indices), width = tfcl_extent(&x->shape, 1, x->shape.rank);
  tfcl_value rows = tfcl_reshape(b, x, TFCL_SHAPE(x->shape.dims[0], width));
  updates = tfcl_reshape(b, tfcl_broadcast(b, updates, expected), TFCL_SHAPE(count, width));
  rows = tfcl_scatter(b, combiner, rows, tfcl_flatten(b, indices), updates, duplicates);
  return tfcl_reshape(b, rows, x->shape);
}

tfcl_value tfcl_take_grad(tfcl_builder *b, tfcl_value dy, tfcl_value indices, int64_t axis,
                          int64_t size) {
  dy = tfcl_move_axis(b, dy, axis, 0);
  tfcl_value zeros = tfcl_zeros(b, dy->dtype, tfcl_with_size(dy->shape, 0, size));
  return tfcl_move_axis(b, tfcl_put(b, TFCL_ADD, zeros, indices, dy), 0, axis);
}

static bool ignores_bad_indices(const tfcl_args *args) {
  return tfcl_attr_is(args, "bad_indices_policy", "IGNORE");
}

// Collapses the indexed leading axes of `*x` into one. Returns linear indices into it, or -1 for
// coordinates that are out of range.
static tfcl_value linearize_indices(tfcl_builder *b, const tfcl_args *args, tfcl_value *x,
                                    tfcl_value indices, bool clamp) {
  const tfcl_shape *shape = &(*x)->shape;
  int64_t last = indices->shape.rank - 1, depth = last < 0 ? -1 : indices->shape.dims[last];
  if (!tfcl_require(b, depth >= 0 && depth <= shape->rank, "the index depth exceeds the rank"))
    return indices;
  tfcl_value linear = tfcl_zeros(b, TFCL_I64, tfcl_without_axis(&indices->shape, last));
  tfcl_value valid = tfcl_integer(b, TFCL_BOOL, true);
  tfcl_value first_invalid = linear;
  for (int64_t d = 0; d < depth; d++) {
    tfcl_value coordinate = tfcl_convert(b, tfcl_index_axis(b, indices, last, d), TFCL_I64);
    if (clamp) coordinate = clamp_indices(b, coordinate, shape->dims[d]);
    linear = tfcl_add(b, tfcl_scaled(b, linear, (double)shape->dims[d]), coordinate);
    first_invalid = tfcl_select(b, valid, coordinate, first_invalid);
    valid = tfcl_and(b, valid, tfcl_in_range(b, coordinate, shape->dims[d]));
  }
  if (!ignores_bad_indices(args))
    tfcl_assert(b, valid, first_invalid, TFCL_INVALID_ARGUMENT,
                "coordinate {} does not index into %s", tfcl_shape_text(b->arena, shape));
  *x = tfcl_reshape(b, *x, tfcl_collapse(shape, 0, depth));
  return tfcl_where_else(b, valid, linear, -1);
}

tfcl_value tfcl_take_nd(tfcl_builder *b, const tfcl_args *args, tfcl_value x, tfcl_value indices) {
  tfcl_require(b, x->shape.rank >= 1, "params must have rank 1 or more");
  tfcl_require(b, tfcl_size(x) || !tfcl_size(indices), "params is empty, and there are indices");
  tfcl_value positions = linearize_indices(b, args, &x, indices, b->unchecked);
  return tfcl_take(b, x, positions, 0, 0);
}

tfcl_value tfcl_put_nd(tfcl_builder *b, const tfcl_args *args, tfcl_opcode combiner, tfcl_value x,
                       tfcl_value indices, tfcl_value updates) {
  tfcl_require(b, tfcl_size(x) || (!tfcl_size(indices) && !tfcl_size(updates)),
               "Indices and updates specified for empty output");
  if (indices->shape.rank == 1 && updates->shape.rank == x->shape.rank) {  // Scalar indices.
    if (!ignores_bad_indices(args)) tfcl_assert_in_range(b, indices, x->shape.dims[0], "index");
    return tfcl_put(b, combiner, x, indices, updates);
  }
  tfcl_value rows = x, positions = linearize_indices(b, args, &rows, indices, false);
  tfcl_require(b, updates->shape.rank || (!positions->shape.rank && rows->shape.rank == 1),
               "the updates must not be a scalar");
  return tfcl_reshape(b, tfcl_put(b, combiner, rows, positions, updates), x->shape);
}

// Where the low padding is not constant, pads both sides by the maximum and slices dynamically.
tfcl_value tfcl_pad_at(tfcl_builder *b, tfcl_value x, tfcl_value fill, tfcl_shape shape,
                       tfcl_pad_attrs pad, const tfcl_value *lows) {
  tfcl_shape oversized = shape;
  for (int d = 0; d < shape.rank; d++) {
    int64_t slack =
        shape.dims[d] - tfcl_max_i64(0, (x->shape.dims[d] - 1) * (pad.interior[d] + 1) + 1);
    pad.low[d] = tfcl_is_splat(lows[d]) ? lows[d]->constant.splat.i : slack;
    if (!tfcl_is_splat(lows[d])) oversized.dims[d] += slack;
  }
  x = tfcl_pad(b, x, fill, oversized, pad);
  for (int d = 0; d < shape.rank && !b->error; d++) {
    tfcl_value start = tfcl_sub(b, tfcl_integer(b, lows[d]->dtype, pad.low[d]), lows[d]);
    x = tfcl_slice_at(b, x, d, start, shape.dims[d]);
  }
  return x;
}

// The position of set bit number `rank` in each word, by binary search.
static tfcl_value find_set_bit(tfcl_builder *b, tfcl_value words, tfcl_value rank) {
  tfcl_value position = tfcl_number(b, rank, 0);
  for (int width = 16; width; width /= 2) {
    tfcl_value part = tfcl_and(b, tfcl_binary(b, TFCL_SHR, words, position),
                               tfcl_number(b, words, (1 << width) - 1));
    tfcl_value below = tfcl_unary(b, TFCL_POPCOUNT, part), beyond = tfcl_le(b, below, rank);
    position = tfcl_select(b, beyond, tfcl_plus(b, position, width), position);
    rank = tfcl_select(b, beyond, tfcl_sub(b, rank, below), rank);
  }
  return position;
}

// The mask is read once and packed into words. Each word marks where its positions start in the
// result, and a running maximum tells each position its word.
tfcl_value tfcl_true_positions(tfcl_builder *b, tfcl_value mask, int64_t count) {
  tfcl_dtype type = tfcl_index_type(tfcl_size(mask));
  tfcl_value none = tfcl_zeros(b, type, TFCL_SHAPE(count));
  if (!tfcl_size(mask)) return none;
  tfcl_shape rows = TFCL_SHAPE(tfcl_ceil_div(tfcl_size(mask), 32), 32);
  tfcl_value bits = tfcl_pad(b, tfcl_convert(b, mask, TFCL_I32), tfcl_integer(b, TFCL_I32, 0),
                             TFCL_SHAPE(tfcl_elements(&rows)), (tfcl_pad_attrs){0});
  bits = tfcl_binary(b, TFCL_SHL, tfcl_reshape(b, bits, rows), tfcl_iota(b, TFCL_I32, rows, 1));
  tfcl_value words = tfcl_reduce(b, TFCL_OR, bits, 2);
  tfcl_value counts = tfcl_convert(b, tfcl_unary(b, TFCL_POPCOUNT, words), type);
  tfcl_value starts = tfcl_sub(b, tfcl_scan(b, TFCL_ADD, counts, 0), counts);
  tfcl_value marks = tfcl_put_with(
      b, TFCL_REPLACE, none, tfcl_where_else(b, tfcl_convert(b, words, TFCL_BOOL), starts, -1),
      tfcl_iota(b, type, words->shape, 0), TFCL_NO_DUPLICATES);
  tfcl_value word = tfcl_scan(b, TFCL_MAX, marks, 0);
  tfcl_value rank =
      tfcl_sub(b, tfcl_iota(b, type, none->shape, 0), tfcl_gather(b, starts, word, 0));
  tfcl_value bit = find_set_bit(b, tfcl_gather(b, words, word, 0), tfcl_convert(b, rank, TFCL_I32));
  return tfcl_add(b, tfcl_scaled(b, word, 32), tfcl_convert(b, bit, type));
}

// Maps `x` to unsigned integers of the same order. -0 equals +0, and +-NaN sorts beyond +-inf.
static tfcl_value sort_keys(tfcl_builder *b, tfcl_value x) {
  if (tfcl_dtype_in(x->dtype, TFCL_HALVES | TFCL_BOOLS)) x = tfcl_convert(b, x, TFCL_F32);
  if (tfcl_dtype_in(x->dtype, TFCL_UNSIGNED)) return x;
  int size = tfcl_dtype_size(x->dtype);
  tfcl_value bits = tfcl_bitcast(b, x, tfcl_signed_type(size));
  tfcl_value sign = tfcl_integer(b, bits->dtype, (int64_t)(UINT64_C(1) << (8 * size - 1)));
  if (tfcl_dtype_in(x->dtype, TFCL_FLOATS))
    bits = tfcl_select(b, tfcl_lt(b, bits, tfcl_number(b, bits, 0)), tfcl_sub(b, sign, bits), bits);
  return tfcl_bitcast(b, tfcl_binary(b, TFCL_XOR, bits, sign), tfcl_unsigned_type(size));
}

tfcl_value tfcl_argsort(tfcl_builder *b, tfcl_value x, bool descending, int64_t count) {
  tfcl_value keys = sort_keys(b, x);
  return tfcl_sort_order(b, descending ? tfcl_not(b, keys) : keys, count);
}
