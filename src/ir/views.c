// views.c: the builder's constructors for views. Most are one primitive, and
// concatenation is a choice among padded operands.
#include "ir/builder.h"

// Each element of a concatenation tests every part, so long ones are built as a tree.
enum { CONCAT_FAN_IN = 8 };

bool tfcl_broadcast_shape(const tfcl_shape *x, const tfcl_shape *y, tfcl_shape *out) {
  *out = (tfcl_shape){.rank = tfcl_most(x->rank, y->rank)};
  for (int64_t back = 1; back <= out->rank; back++) {
    int64_t a = back <= x->rank ? x->dims[x->rank - back] : 1;
    int64_t b = back <= y->rank ? y->dims[y->rank - back] : 1;
    if (a != b && a != 1 && b != 1) return false;
    out->dims[out->rank - back] = a == 1 ? b : a;
  }
  return true;
}

tfcl_view_attrs tfcl_whole_view(int64_t rank) {
  tfcl_view_attrs view = {0};
  for (int d = 0; d < rank; d++) view.axis[d] = d, view.step[d] = 1;
  return view;
}

tfcl_value tfcl_view(tfcl_builder *b, tfcl_value x, tfcl_shape shape, tfcl_view_attrs view) {
  tfcl_node node = {.op = TFCL_VIEW, .dtype = x->dtype, .shape = shape, .in = {x}};
  bool whole = tfcl_same_shape(&shape, &x->shape);
  for (int d = 0; d < x->shape.rank; d++) node.view.start[d] = view.start[d];
  for (int d = 0; d < shape.rank; d++) {
    node.view.axis[d] = view.axis[d];
    node.view.step[d] = view.axis[d] < 0 ? 0 : view.step[d];
    whole = whole && view.axis[d] == d && view.step[d] == 1 && view.start[d] == 0;
  }
  return whole ? x : tfcl_add_node(b, node);
}

tfcl_value tfcl_reshape(tfcl_builder *b, tfcl_value x, tfcl_shape shape) {
  if (x->op == TFCL_RESHAPE) x = x->in[0];
  if (tfcl_same_shape(&shape, &x->shape)) return x;
  return tfcl_add_node(b, (tfcl_node){TFCL_RESHAPE, x->dtype, shape, .in = {x}});
}

tfcl_value tfcl_broadcast(tfcl_builder *b, tfcl_value x, tfcl_shape shape) {
  tfcl_shape common;
  if (!tfcl_broadcast_shape(&x->shape, &shape, &common) || !tfcl_same_shape(&common, &shape))
    return tfcl_fail(b, TFCL_INVALID_ARGUMENT, "cannot broadcast %s to %s",
                     tfcl_shape_text(b->arena, &x->shape), tfcl_shape_text(b->arena, &shape));
  if (tfcl_is_splat(x)) return tfcl_splat(b, x->dtype, shape, x->constant.splat);
  tfcl_view_attrs view = tfcl_whole_view(shape.rank);
  for (int d = 0; d < shape.rank; d++) {
    int64_t axis = d - (shape.rank - x->shape.rank);
    view.axis[d] = axis >= 0 && x->shape.dims[axis] == shape.dims[d] ? axis : -1;
  }
  return tfcl_view(b, x, shape, view);
}

tfcl_value tfcl_broadcast_along(tfcl_builder *b, tfcl_value x, tfcl_shape shape, int64_t axis) {
  tfcl_require(b, x->shape.rank == 1 && x->shape.dims[0] == shape.dims[axis],
               "expected a vector as long as axis %d of %s, got %s", (int)axis,
               tfcl_shape_text(b->arena, &shape), tfcl_shape_text(b->arena, &x->shape));
  tfcl_view_attrs view = tfcl_whole_view(shape.rank);
  for (int d = 0; d < shape.rank; d++) view.axis[d] = d == axis ? 0 : -1;
  return tfcl_view(b, x, shape, view);
}

tfcl_value tfcl_transpose(tfcl_builder *b, tfcl_value x, const int64_t *permutation) {
  tfcl_shape shape = x->shape;
  tfcl_view_attrs view = tfcl_whole_view(shape.rank);
  for (int d = 0; d < shape.rank; d++) {
    view.axis[d] = permutation[d];
    shape.dims[d] = x->shape.dims[permutation[d]];
  }
  return tfcl_view(b, x, shape, view);
}

tfcl_value tfcl_move_axis(tfcl_builder *b, tfcl_value x, int64_t from, int64_t to) {
  int64_t permutation[TFCL_MAX_RANK] = {0};
  for (int64_t d = 0, next = 0; d < x->shape.rank; d++) {
    next += next == from;
    permutation[d] = d == to ? from : next++;
  }
  return b->error ? x : tfcl_transpose(b, x, permutation);
}

tfcl_value tfcl_reverse(tfcl_builder *b, tfcl_value x, uint32_t axes) {
  tfcl_view_attrs view = tfcl_whole_view(x->shape.rank);
  for (int d = 0; d < x->shape.rank; d++)
    if (tfcl_has_bit(axes, d)) view.step[d] = -1, view.start[d] = x->shape.dims[d] - 1;
  return tfcl_view(b, x, x->shape, view);
}

tfcl_value tfcl_slice(tfcl_builder *b, tfcl_value x, int64_t axis, int64_t start, int64_t size) {
  tfcl_shape shape = x->shape;
  tfcl_view_attrs view = tfcl_whole_view(shape.rank);
  shape.dims[axis] = size;
  view.start[axis] = start;
  return tfcl_view(b, x, shape, view);
}

tfcl_value tfcl_slice_at(tfcl_builder *b, tfcl_value x, int64_t axis, tfcl_value start,
                         int64_t size) {
  int64_t room = x->shape.dims[axis] - size;
  if (tfcl_is_splat(start) || !room)
    return tfcl_slice(b, x, axis, room ? tfcl_clamp(start->constant.splat.i, 0, room) : 0, size);
  tfcl_node node = {.op = TFCL_SLICE, .dtype = x->dtype, .shape = x->shape, .in = {x, start}};
  node.shape.dims[axis] = size;
  node.axis = axis;
  return tfcl_add_node(b, node);
}

tfcl_value tfcl_pad(tfcl_builder *b, tfcl_value x, tfcl_value fill, tfcl_shape shape,
                    tfcl_pad_attrs pad) {
  for (int d = 0; d < shape.rank; d++)
    if (pad.low[d] || pad.interior[d] || shape.dims[d] != x->shape.dims[d]) pad.axes |= 1 << d;
  tfcl_node node = {.op = TFCL_PAD, .dtype = x->dtype, .shape = shape, .in = {x, fill}};
  node.pad = pad;
  return pad.axes ? tfcl_add_node(b, node) : x;
}

static tfcl_value concat_few(tfcl_builder *b, const tfcl_value *parts, int count, int64_t axis) {
  tfcl_shape shape = parts[0]->shape;
  for (int i = 1; i < count; i++) {
    tfcl_shape expected = shape;
    expected.dims[axis] = parts[i]->shape.dims[axis];
    if (!tfcl_same_shape(&parts[i]->shape, &expected))
      return tfcl_fail(b, TFCL_INVALID_ARGUMENT, "cannot join %s and %s along axis %d",
                       tfcl_shape_text(b->arena, &parts[0]->shape),
                       tfcl_shape_text(b->arena, &parts[i]->shape), (int)axis);
    shape.dims[axis] += expected.dims[axis];
  }
  tfcl_value joined = NULL, position = tfcl_iota(b, TFCL_I32, shape, axis);
  tfcl_pad_attrs pad = {0};
  for (int i = 0; i < count; pad.low[axis] += parts[i++]->shape.dims[axis]) {
    tfcl_value part = tfcl_pad(b, parts[i], tfcl_number(b, parts[i], 0), shape, pad);
    tfcl_value start = tfcl_integer(b, TFCL_I32, pad.low[axis]);
    joined = joined ? tfcl_select(b, tfcl_lt(b, position, start), joined, part) : part;
  }
  return joined;
}

tfcl_value tfcl_concat(tfcl_builder *b, const tfcl_value *parts, int count, int64_t axis) {
  if (count <= CONCAT_FAN_IN) return concat_few(b, parts, count, axis);
  int groups = (int)tfcl_ceil_div(count, CONCAT_FAN_IN);
  tfcl_value *joined = TFCL_NEW(b->arena, tfcl_value, groups);
  for (int first = 0; first < count; first += CONCAT_FAN_IN)
    joined[first / CONCAT_FAN_IN] =
        concat_few(b, parts + first, (int)tfcl_least(CONCAT_FAN_IN, count - first), axis);
  return tfcl_concat(b, joined, groups, axis);
}
