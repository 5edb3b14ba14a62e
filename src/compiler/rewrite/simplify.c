// simplify.c: algebraic simplification. Afterwards no kernel reads or writes an empty tensor.
#include <string.h>

#include "compiler/rewrite/rewrite.h"
#include "ir/control.h"
#include "ir/scalar.h"

static tfcl_value remove_empty(tfcl_builder *b, tfcl_value x) {
  if (!tfcl_size(x)) return tfcl_splat(b, x->dtype, x->shape, (tfcl_scalar){0});
  if (tfcl_is_reduction(x) && !tfcl_reduction_length(x))
    return tfcl_splat(b, x->dtype, x->shape, tfcl_identity(x->reduction.combiner, x->dtype));
  if (x->op == TFCL_PAD && !tfcl_size(x->in[0])) return tfcl_broadcast(b, x->in[1], x->shape);
  if (x->op == TFCL_SCATTER && !tfcl_size(x->in[1])) return x->in[0];
  return NULL;
}

static tfcl_value compose_views(tfcl_builder *b, tfcl_value x, tfcl_shape shape,
                                tfcl_view_attrs outer) {
  if (tfcl_is_splat(x)) return tfcl_splat(b, x->dtype, shape, x->constant.splat);
  if (x->op != TFCL_VIEW) return tfcl_view(b, x, shape, outer);
  return tfcl_view(b, x->in[0], shape,
                   tfcl_composed_view(&x->view, x->shape.rank, &outer, shape.rank));
}

// Whether `x` is a view that only adds, drops or moves axes of size 1.
static bool is_reshape(tfcl_value x) {
  if (x->op != TFCL_VIEW || tfcl_size(x) != tfcl_size(x->in[0])) return false;
  int64_t last = -1;
  for (int d = 0; d < x->shape.rank; d++) {
    int64_t axis = x->view.axis[d];
    if (x->shape.dims[d] == 1) continue;
    if (axis <= last || x->view.step[d] != 1 || x->shape.dims[d] != x->in[0]->shape.dims[axis])
      return false;
    last = axis;
  }
  return true;
}

static bool is_number(tfcl_value x, double number) {
  return tfcl_is_splat(x) && x->constant.splat.i == tfcl_scalar_of(x->dtype, number).i;
}

static tfcl_value remove_identity(tfcl_builder *b, tfcl_value x) {
  tfcl_value first = x->in[0], second = x->in[1];
  switch (x->op) {
    case TFCL_MUL: return is_number(first, 1) ? second : is_number(second, 1) ? first : NULL;
    case TFCL_DIV: return is_number(second, 1) ? first : NULL;
    case TFCL_SUB: return is_number(second, 0) ? first : NULL;
    case TFCL_POW:
      return is_number(second, 1) ? first : is_number(second, 2) ? tfcl_mul(b, first, first) : NULL;
    case TFCL_SELECT: return is_number(first, 1) ? second : is_number(first, 0) ? x->in[2] : NULL;
    default: return NULL;
  }
}

// If every operand is a splat or the same broadcast, computes first and broadcasts the result.
static tfcl_value sink_broadcast(tfcl_builder *b, tfcl_node node) {
  int count = tfcl_operands(&node);
  tfcl_value broadcast = NULL;
  tfcl_scalar splats[3];
  for (int k = 0; k < count; k++) {
    tfcl_value x = node.in[k];
    splats[k] = x->constant.splat;
    if (tfcl_is_splat(x)) continue;
    if (x->op != TFCL_VIEW || tfcl_size(x->in[0]) >= tfcl_size(x)) return NULL;
    if (!broadcast) broadcast = x;
    if (!tfcl_same_shape(&x->in[0]->shape, &broadcast->in[0]->shape) ||
        memcmp(&x->view, &broadcast->view, sizeof x->view) != 0)
      return NULL;
  }
  if (!broadcast)
    return tfcl_splat(b, node.dtype, node.shape,
                      tfcl_apply_scalar(node.op, node.in[count - 1]->dtype, node.dtype, splats));
  node.shape = broadcast->in[0]->shape;
  for (int k = 0; k < count; k++) {
    tfcl_value x = node.in[k];
    node.in[k] = tfcl_is_splat(x) ? tfcl_splat(b, x->dtype, node.shape, splats[k]) : x->in[0];
  }
  return compose_views(b, tfcl_add_node(b, node), broadcast->shape, broadcast->view);
}

static tfcl_value simplify_view(tfcl_builder *b, tfcl_value x, const tfcl_unit *unit) {
  return x->op == TFCL_VIEW ? tfcl_simplify(b, *x, unit) : x;
}

// Turns a sum over a dot's whole batch, as in a shared weight's gradient, into contracting axes.
static tfcl_value contract_batch(tfcl_builder *b, tfcl_value sum, const tfcl_unit *unit) {
  tfcl_value dot = sum->in[0];
  int batch = dot->reduction.batch, contracting = dot->reduction.contracting;
  if (sum->reduction.combiner != TFCL_ADD || dot->op != TFCL_DOT || !batch ||
      sum->reduction.axes != (1U << batch) - 1 || sum->reduction.split_size)
    return NULL;
  tfcl_value lhs = dot->in[0];
  for (int d = 0; d < batch; d++)
    lhs = simplify_view(b, tfcl_move_axis(b, lhs, 0, lhs->shape.rank - contracting - 1), unit);
  return tfcl_dot(b, lhs, dot->in[1], 0, batch + contracting);
}

// In a loop, the gradient of a slice is added to a sum as a whole tensor of mostly zeros. This adds
// only the slice.
static tfcl_value add_to_slice(tfcl_builder *b, tfcl_value sum, tfcl_value sparse) {
  if (sparse->op != TFCL_UPDATE_SLICE || !sparse->loops || !is_number(sparse->in[0], 0))
    return NULL;
  tfcl_node node = *sparse;
  tfcl_value part = tfcl_slice_at(b, sum, node.axis, node.in[2], node.in[1]->shape.dims[node.axis]);
  if (!tfcl_same_type(part, node.in[1])) return NULL;
  node.in[0] = sum, node.in[1] = tfcl_add(b, part, node.in[1]);
  return tfcl_add_node(b, node);
}

tfcl_value tfcl_simplify(tfcl_builder *b, tfcl_node node, const tfcl_unit *unit) {
  tfcl_value simpler = remove_empty(b, &node);
  if (simpler) return simpler;
  if (node.op == TFCL_VIEW) {
    simpler = compose_views(b, node.in[0], node.shape, node.view);
    return is_reshape(simpler) ? tfcl_reshape(b, simpler->in[0], node.shape) : simpler;
  }
  if (node.op == TFCL_RESHAPE && tfcl_is_splat(node.in[0]))
    return tfcl_splat(b, node.dtype, node.shape, node.in[0]->constant.splat);
  if (node.op == TFCL_RESHAPE) return tfcl_reshape(b, node.in[0], node.shape);
  if (node.op == TFCL_CONDITIONAL && tfcl_is_splat(node.in[2]))
    return node.in[node.in[2]->constant.splat.i];
  if (node.op == TFCL_DYNAMIC_SLICE)
    return simplify_view(
        b, tfcl_slice_at(b, node.in[0], node.axis, node.in[1], node.shape.dims[node.axis]), unit);
  if (node.op == TFCL_CASE) return tfcl_case(b, node.in[0], node.in[1], node.in[2]);
  for (int k = 0; k < 2 && node.op == TFCL_ADD; k++)
    if ((simpler = add_to_slice(b, node.in[k], node.in[!k]))) return simpler;
  if (node.op == TFCL_REDUCE) simpler = contract_batch(b, &node, unit);
  if (tfcl_is_elementwise(node.op)) {
    simpler = remove_identity(b, &node);
    if (!simpler) simpler = sink_broadcast(b, node);
  }
  return simpler ? simpler : tfcl_add_node(b, node);
}
