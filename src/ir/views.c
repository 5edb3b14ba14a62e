// views.c: the builder's constructors for views.
#include "ir/builder.h"

bool tfcl_broadcast_shape(const tfcl_shape *x, const tfcl_shape *y, tfcl_shape *out) {
  *out = (tfcl_shape){.rank = tfcl_max_i64(x->rank, y->rank)};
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

tfcl_view_attrs tfcl_composed_view(const tfcl_view_attrs *inner, int64_t inner_rank,
                                   const tfcl_view_attrs *outer, int64_t outer_rank) {
  tfcl_view_attrs composed = *inner;
  for (int d = 0; d < inner_rank; d++)
    if (inner->axis[d] >= 0) composed.start[inner->axis[d]] += inner->step[d] * outer->start[d];
  for (int d = 0; d < outer_rank; d++) {
    int64_t via = outer->axis[d];
    composed.axis[d] = via < 0 ? -1 : inner->axis[via];
    composed.step[d] = via < 0 ? 0 : inner->step[via] * outer->step[d];
  }
  return composed;
}

tfcl_value tfcl_view(tfcl_builder *b, tfcl_value x, tfcl_shape shape, tfcl_view_attrs view) {
  tfcl_node node = {.op = TFCL_VIEW, .dtype = x->dtype, .shape = shape, .in = {x}};
  bool identity = tfcl_same_shape(&shape, &x->shape);
  for (int d = 0; d < x->shape.rank; d++) node.view.start[d] = view.start[d];
  for (int d = 0; d < shape.rank; d++) {
    node.view.axis[d] = view.axis[d];
    node.view.step[d] = view.axis[d] < 0 ? 0 : view.step[d];
    identity = identity && view.axis[d] == d && view.step[d] == 1 && view.start[d] == 0;
  }
  return identity ? x : tfcl_add_node(b, node);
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
  int64_t max_start = x->shape.dims[axis] - size;
  if (!max_start) return x;
  if (tfcl_is_splat(x) || (x->op == TFCL_VIEW && x->view.axis[axis] < 0))
    return tfcl_slice(b, x, axis, 0, size);
  if (tfcl_is_splat(start))
    return tfcl_slice(b, x, axis, tfcl_clamp(start->constant.splat.i, 0, max_start), size);
  tfcl_node node = tfcl_make_node(TFCL_DYNAMIC_SLICE, x->dtype, x->shape, x, start);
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
