// arrays.c: ops that move elements about: transposes, joins, pads and gathers.
#include "ops/formula.h"

static tfcl_value transpose(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  tfcl_require_rank(b, args->in[1], 1, "the permutation");
  const int64_t *listed = tfcl_known_list(b, args->in[1], x->shape.rank, "the permutation");
  int64_t permutation[TFCL_MAX_RANK] = {0};
  uint32_t seen = 0;
  for (int d = 0; d < x->shape.rank; d++) {
    permutation[d] = tfcl_axis(b, listed[d], x->shape.rank);
    seen |= 1U << permutation[d];
  }
  tfcl_require(b, seen == tfcl_all_axes(x), "the permutation leaves an axis out");
  return tfcl_transpose(b, x, permutation);
}

static tfcl_value reverse(tfcl_builder *b, const tfcl_args *args) {
  tfcl_numbers listed = tfcl_known(b, args->in[1]);
  if (!args->in[0]->shape.rank) return args->in[0];
  tfcl_require_rank(b, args->in[1], 1, "the axes");
  uint32_t axes = 0;
  for (int64_t i = 0; i < listed.count; i++) {
    int axis = (int)tfcl_axis(b, listed.at[i], args->in[0]->shape.rank);
    tfcl_require(b, !tfcl_has_bit(axes, axis), "axis %d is listed twice", axis);
    axes |= 1U << axis;
  }
  return tfcl_reverse(b, args->in[0], axes);
}

static tfcl_value broadcast_to(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_broadcast(b, args->in[0], tfcl_known_shape(b, args->in[1]));
}

static tfcl_value tile(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  tfcl_require_rank(b, args->in[1], 1, "multiples");
  const int64_t *multiples = tfcl_known_list(b, args->in[1], x->shape.rank, "multiples");
  tfcl_shape single = TFCL_SCALAR, repeated = TFCL_SCALAR, shape = TFCL_SCALAR;
  for (int d = 0; d < x->shape.rank; d++) {
    tfcl_require(b, multiples[d] >= 0, "multiples must not be negative");
    if (multiples[d] != 1) tfcl_shape_add(&single, 1), tfcl_shape_add(&repeated, multiples[d]);
    if (x->shape.dims[d] != 1)
      tfcl_shape_add(&single, x->shape.dims[d]), tfcl_shape_add(&repeated, x->shape.dims[d]);
    tfcl_shape_add(&shape, tfcl_elements(&TFCL_SHAPE(multiples[d], x->shape.dims[d])));
  }
  return tfcl_reshape(b, tfcl_broadcast(b, tfcl_reshape(b, x, single), repeated), shape);
}

static tfcl_value concat(tfcl_builder *b, const tfcl_args *args) {
  int count = args->inputs - 1;
  return tfcl_concat(b, args->in, count,
                     tfcl_known_axis(b, args->in[count], args->in[0]->shape.rank));
}

static tfcl_value pack(tfcl_builder *b, const tfcl_args *args) {
  const tfcl_shape *shape = &args->in[0]->shape;
  int64_t axis = tfcl_axis(b, tfcl_int_attr(args, "axis"), shape->rank + 1);
  tfcl_value *parts = TFCL_NEW(b->arena, tfcl_value, args->inputs);
  for (int k = 0; k < args->inputs; k++) {
    tfcl_require_shape(b, args->in[k], *shape, "every input");
    parts[k] = tfcl_reshape(b, args->in[k], tfcl_with_axis(shape, axis, 1));
  }
  return b->error ? parts[0] : tfcl_concat(b, parts, args->inputs, axis);
}

static tfcl_value pad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0], fill = args->inputs > 2 ? args->in[2] : tfcl_number(b, x, 0);
  tfcl_shape shape = x->shape;
  tfcl_require_shape(b, args->in[1], TFCL_SHAPE(shape.rank, 2), "paddings");
  tfcl_require_rank(b, fill, 0, "the padding value");
  const int64_t *amounts = tfcl_known_list(b, args->in[1], 2 * shape.rank, "paddings");
  tfcl_pad_attrs attrs = {0};
  for (int64_t d = 0; d < shape.rank; d++) {
    int64_t low = amounts[2 * d], high = amounts[2 * d + 1];
    if (!tfcl_require(b, (uint64_t)(low | high) < INT64_MAX / 4, "paddings must not be negative"))
      return x;
    attrs.low[d] = low;
    shape.dims[d] += low + high;
  }
  return tfcl_pad(b, x, fill, shape, attrs);
}

tfcl_value tfcl_take(tfcl_builder *b, tfcl_value x, tfcl_value indices, int64_t axis,
                     int64_t batch) {
  const tfcl_shape *from = &x->shape, *by = &indices->shape;
  tfcl_require(b, batch >= 0 && batch <= axis && batch <= by->rank && axis < from->rank,
               "batch_dims and the axis do not fit the ranks");
  for (int d = 0; d < batch && !b->error; d++)
    tfcl_require(b, from->dims[d] == by->dims[d], "the batch sizes differ");
  if (b->error) return x;
  tfcl_shape shape = TFCL_SCALAR;
  tfcl_shape_extend(&shape, from, 0, axis);
  tfcl_shape_extend(&shape, by, batch, by->rank);
  tfcl_shape_extend(&shape, from, axis + 1, from->rank);
  tfcl_value zero = tfcl_number(b, x, 0);
  if (!tfcl_size(x)) return tfcl_broadcast(b, zero, shape);

  // Both become [batch, outer, the axis, inner].
  tfcl_shape four = TFCL_SHAPE(tfcl_extent(from, 0, batch), tfcl_extent(from, batch, axis),
                               from->dims[axis], tfcl_extent(from, axis + 1, from->rank));
  x = tfcl_reshape(b, x, four);
  four.dims[2] = tfcl_extent(by, batch, by->rank);
  indices = tfcl_reshape(b, indices, TFCL_SHAPE(four.dims[0], four.dims[2]));
  indices = tfcl_view(b, indices, four, (tfcl_view_attrs){{0, -1, 1, -1}, {1, 0, 1, 0}});
  tfcl_value wide = tfcl_convert(b, indices, indices->dtype == TFCL_I64 ? TFCL_I64 : TFCL_I32);
  tfcl_value valid = tfcl_and(b, tfcl_le(b, tfcl_number(b, wide, 0), wide),
                              tfcl_lt(b, wide, tfcl_integer(b, wide->dtype, from->dims[axis])));
  return tfcl_reshape(b, tfcl_select(b, valid, tfcl_gather(b, x, indices, 2), zero), shape);
}

static tfcl_value gather(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0], indices = args->in[1];
  int64_t batch = tfcl_int_attr(args, "batch_dims");
  return tfcl_take(b, x, indices, tfcl_known_axis(b, args->in[2], x->shape.rank),
                   batch < 0 ? batch + indices->shape.rank : batch);
}

static tfcl_value one_hot(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value indices = args->in[0];
  int64_t rank = indices->shape.rank, axis = tfcl_int_attr(args, "axis");
  for (int k = 1; k < 4; k++) tfcl_require_rank(b, args->in[k], 0, "the depth and both values");
  tfcl_require(b, axis >= -1, "the axis must be -1 or more");
  axis = tfcl_axis(b, axis, rank + 1);
  tfcl_shape shape =
      tfcl_with_axis(&indices->shape, axis, tfcl_known_list(b, args->in[1], 1, "the depth")[0]);
  indices = tfcl_reshape(b, indices, tfcl_with_axis(&indices->shape, axis, 1));
  if (indices->dtype != TFCL_I64) indices = tfcl_convert(b, indices, TFCL_I32);
  return tfcl_select(b, tfcl_eq(b, indices, tfcl_iota(b, indices->dtype, shape, axis)), args->in[2],
                     args->in[3]);
}

const tfcl_op_def tfcl_array_ops[] = {
    {"Transpose", transpose, TFCL_ANY_TYPE, .fixed = TFCL_ARG(1)},
    {"ReverseV2", reverse, TFCL_ANY_TYPE, .fixed = TFCL_ARG(1)},
    {"BroadcastTo", broadcast_to, TFCL_ANY_TYPE, .fixed = TFCL_ARG(1)},
    {"Tile", tile, TFCL_ANY_TYPE, .fixed = TFCL_ARG(1)},
    {"ConcatV2", concat, TFCL_ANY_TYPE, .fixed = TFCL_ARG(1)},
    {"Pack", pack, TFCL_ANY_TYPE},
    {"Pad", pad, TFCL_ANY_TYPE, .fixed = TFCL_ARG(1)},
    {"PadV2", pad, TFCL_ANY_TYPE, .fixed = TFCL_ARG(1)},
    {"GatherV2", gather, TFCL_ANY_TYPE, .fixed = TFCL_ARG(2)},
    {"OneHot", one_hot, TFCL_ANY_TYPE, .fixed = TFCL_ARG(1)},
    {0},
};
