// vectorize.c: each primitive's rule for operands that have gained a first axis.
#include "compiler/rewrite/vectorize.h"

#include "ir/interpret.h"
#include "ir/shape.h"

// One iteration of a larger value is work enough for a launch.
enum { MAX_STACKED_BYTES = 64 << 20 };

bool tfcl_fits_stacked(const tfcl_vectorizer *v, tfcl_value x) {
  int64_t limit = tfcl_min_i64(MAX_STACKED_BYTES, v->unit->target->max_allocation / 4);
  return x->shape.rank + 2 <= TFCL_MAX_RANK && tfcl_bytes_of(x) <= limit / v->count;
}

bool tfcl_is_vectorizable(const tfcl_vectorizer *v, tfcl_value x) {
  if (tfcl_is_view(x->op))
    return x->shape.rank + 2 <= TFCL_MAX_RANK && tfcl_size(x) <= INT32_MAX / 2 / v->count &&
           (x->op != TFCL_PAD || !tfcl_varies(x->in[1], v->depth));
  bool has_rule = tfcl_is_elementwise(x->op) || x->op == TFCL_COUNTER || x->op == TFCL_GATHER ||
                  (tfcl_is_reduction(x) && !x->reduction.panel && !x->reduction.split_size);
  return has_rule && tfcl_fits_stacked(v, x);
}

static tfcl_value repeat(const tfcl_vectorizer *v, tfcl_value x) {
  return tfcl_broadcast(v->b, x, tfcl_with_axis(&x->shape, 0, v->count));
}

static bool is_progression(const tfcl_vectorizer *v, tfcl_value starts, int64_t last,
                           tfcl_progression *out) {
  const void *data = starts ? tfcl_interpret(v->b->arena, starts, NULL) : NULL;
  for (int64_t i = 0; data && i < v->count; i++) {
    int64_t start = tfcl_clamp(tfcl_load_scalar(starts->dtype, data, i).i, 0, last);
    if (i == 0) *out = (tfcl_progression){start};
    if (i == 1) out->step = start - out->first;
    if (start != out->first + i * out->step) return false;
  }
  return data;
}

// `in` has the vectorized operands.
static tfcl_value dynamic_slice(const tfcl_vectorizer *v, tfcl_value x, const tfcl_value *in) {
  tfcl_builder *b = v->b;
  int64_t axis = x->axis + 1, last = x->in[0]->shape.dims[x->axis] - x->shape.dims[x->axis];
  tfcl_shape shape = tfcl_with_axis(&x->shape, 0, v->count);
  tfcl_progression p;
  if (!tfcl_varies(x->in[1], v->depth))
    return tfcl_slice_at(b, in[0], axis, x->in[1], shape.dims[axis]);
  if (!tfcl_varies(x->in[0], v->depth) && is_progression(v, in[1], last, &p)) {
    tfcl_view_attrs view = tfcl_whole_view(shape.rank);
    for (int d = 1; d < shape.rank; d++) view.axis[d] = d - 1;
    view.axis[0] = x->axis, view.step[0] = p.step, view.start[x->axis] = p.first;
    return tfcl_view(b, x->in[0], shape, view);
  }
  tfcl_value starts = tfcl_max(b, tfcl_convert(b, in[1], TFCL_I64), tfcl_integer(b, TFCL_I64, 0));
  starts = tfcl_broadcast_along(b, tfcl_min(b, starts, tfcl_integer(b, TFCL_I64, last)), shape, 0);
  return tfcl_gather(b, in[0], tfcl_add(b, starts, tfcl_iota(b, TFCL_I64, shape, axis)), axis);
}

// If one operand is invariant, the iterations become more of M or of N.
static tfcl_value dot(const tfcl_vectorizer *v, tfcl_value x, const tfcl_value *in) {
  tfcl_builder *b = v->b;
  int batch = x->reduction.batch, contracting = x->reduction.contracting;
  if (!tfcl_varies(x->in[1], v->depth)) {
    tfcl_value lhs = tfcl_move_axis(b, in[0], 0, batch);
    return tfcl_move_axis(b, tfcl_dot(b, lhs, x->in[1], batch, contracting), batch, 0);
  }
  if (tfcl_varies(x->in[0], v->depth)) return tfcl_dot(b, in[0], in[1], batch + 1, contracting);
  tfcl_value rhs = tfcl_move_axis(b, in[1], 0, batch + contracting);
  return tfcl_move_axis(b, tfcl_dot(b, x->in[0], rhs, batch, contracting), tfcl_dot_first_n_axis(x),
                        0);
}

static void shift_axes(tfcl_value x, tfcl_node *node) {
  for (int d = 1; d < TFCL_MAX_RANK && x->op == TFCL_VIEW; d++) {
    node->view.axis[d] = x->view.axis[d - 1] + (x->view.axis[d - 1] >= 0 && d <= x->shape.rank);
    node->view.step[d] = x->view.step[d - 1], node->view.start[d] = x->view.start[d - 1];
  }
  for (int d = 1; d < TFCL_MAX_RANK && x->op == TFCL_PAD; d++)
    node->pad.low[d] = x->pad.low[d - 1], node->pad.interior[d] = x->pad.interior[d - 1];
  if (x->op == TFCL_VIEW) node->view.axis[0] = node->view.start[0] = 0, node->view.step[0] = 1;
  if (x->op == TFCL_PAD)
    node->pad.low[0] = node->pad.interior[0] = 0, node->pad.axes <<= 1, node->in[1] = x->in[1];
  if (x->op == TFCL_GATHER) node->axis++;
  if (x->op == TFCL_REDUCE) node->reduction.axes <<= 1;
}

static tfcl_value vectorize_node(tfcl_builder *b, tfcl_node node, void *context) {
  const tfcl_vectorizer *v = context;
  tfcl_value x = b->graph.nodes.at[node.id];
  for (int i = 0; i < v->stacks.count; i++)
    if (v->stacked.at[i] == x) return v->stacks.at[i];
  if (!tfcl_is_vectorizable(v, x)) return NULL;
  for (int k = 0; k < tfcl_operands(x); k++)
    if (!node.in[k]) return NULL;
  for (int k = 0; k < tfcl_operands(x); k++)
    if (!tfcl_varies(x->in[k], v->depth)) node.in[k] = repeat(v, x->in[k]);
  if (x->op == TFCL_COUNTER) return tfcl_iota(b, TFCL_I64, TFCL_SHAPE(v->count), 0);
  if (x->op == TFCL_DYNAMIC_SLICE) return dynamic_slice(v, x, node.in);
  if (x->op == TFCL_DOT) return dot(v, x, node.in);
  node.shape = tfcl_with_axis(&x->shape, 0, v->count);
  shift_axes(x, &node);
  return tfcl_simplify(b, node, v->unit);
}

tfcl_value tfcl_vectorize(tfcl_vectorizer *v, tfcl_value x) {
  if (!tfcl_varies(x, v->depth)) return repeat(v, x);
  return tfcl_rewrite_value(v->b, x, v->depth, vectorize_node, v);
}

tfcl_value tfcl_reduce_iterations(tfcl_vectorizer *v, tfcl_opcode combiner, tfcl_value x) {
  tfcl_builder *b = v->b;
  bool linear = combiner == TFCL_ADD && tfcl_varies(x, v->depth);
  for (int i = 0; i < v->stacked.count; i++) linear = linear && v->stacked.at[i] != x;
  if (linear && (x->op == TFCL_RESHAPE || x->op == TFCL_VIEW)) {
    tfcl_node node = *x;
    node.in[0] = tfcl_reduce_iterations(v, combiner, x->in[0]);
    return tfcl_simplify(b, node, v->unit);
  }
  if (!linear || x->op != TFCL_DOT) return tfcl_reduce(b, combiner, tfcl_vectorize(v, x), 1);
  b->origin = b->graph.origins.at[x->id];
  int batch = x->reduction.batch, contracting = x->reduction.contracting;
  tfcl_value lhs =
      tfcl_move_axis(b, tfcl_vectorize(v, x->in[0]), 0, x->in[0]->shape.rank - contracting);
  tfcl_value rhs = tfcl_move_axis(b, tfcl_vectorize(v, x->in[1]), 0, batch);
  return tfcl_dot(b, lhs, rhs, batch, contracting + 1);
}

bool tfcl_find_progression(tfcl_vectorizer *v, tfcl_value x, tfcl_progression *out) {
  int64_t last = x->op == TFCL_UPDATE_SLICE
                     ? tfcl_last_update_start(x)
                     : x->in[0]->shape.dims[x->axis] - x->shape.dims[x->axis];
  return is_progression(v, tfcl_vectorize(v, x->in[tfcl_operands(x) - 1]), last, out);
}
