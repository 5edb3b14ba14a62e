// constants.c: a body is compiled once, so the shapes and axes in it must not change. This traces
// each back to shapes, literals and inputs of the region. A slice's start is exempt where it does
// not affect the size. A list that grows needs its loop's trip count as a constant too.
#include "plugin/grappler/regions/region.h"

tfcl_loop_role tfcl_role_of(const tfcl_tf_node *variable) {
  tfcl_edge next = tfcl_source_of(tfcl_next_edge(variable), variable->scope);
  if (!tfcl_op_is(next.src, "TensorListPushBack TensorListPopBack") || next.output ||
      tfcl_source_of(next.src->inputs.at[0], variable->scope).src != variable ||
      !tfcl_is_loop_body(next.src->scope))
    return TFCL_IS_CARRIED;
  return tfcl_op_is(next.src, "TensorListPushBack") ? TFCL_IS_PUSHED : TFCL_IS_POPPED;
}

static bool is_literal(const tfcl_tf_region *r, tfcl_edge edge, int index, int64_t *value) {
  const tfcl_tf_node *n = tfcl_source_of(edge, NULL).src;
  if (tfcl_op_is(n, "Pack"))
    return index < n->op.inputs.count && is_literal(r, n->inputs.at[index], 0, value);
  const Tf__AttrValue *tensor =
      tfcl_op_is(n, "Const") ? tfcl_node_attr(n->node_def, "value") : NULL;
  return tensor && tensor->tensor &&
         tfcl_read_integer(r->graph->arena, tensor->tensor, index, value);
}

// What each iteration adds to a loop variable, if that is a literal. Otherwise 0.
static int64_t literal_step(const tfcl_tf_region *r, const tfcl_tf_node *variable) {
  const tfcl_tf_node *next = tfcl_source_of(tfcl_next_edge(variable), r->scope).src;
  int type = tfcl_node_type(variable);
  int64_t step;
  if (!tfcl_op_is(next, "Add AddV2 Sub") || (type != TF_INT32 && type != TF_INT64)) return 0;
  for (int k = 0; k < (tfcl_op_is(next, "Sub") ? 1 : 2); k++)
    if (tfcl_input_source(r, next, k).src == variable &&
        is_literal(r, next->inputs.at[!k], 0, &step))
      return tfcl_op_is(next, "Sub") ? -step : step;
  return 0;
}

static bool is_computed_from_inputs(const tfcl_tf_node *n) {
  if (!n->op.def || n->op.def->flags & (TFCL_SEEDED | TFCL_OPAQUE)) return false;
  return !n->op.inputs.count || n->op.inputs.at[0].type != TF_RESOURCE;
}

// Returns whether the tensor can be a compile-time constant, and if so makes it one. In a whole
// function a loop's results are taken on trust, since nothing could run in its place.
static bool require_constant(tfcl_tf_region *r, tfcl_edge edge) {
  tfcl_arena *arena = r->graph->arena;
  TFCL_LIST(tfcl_edge) pending = {0};
  TFCL_PUSH(arena, pending, edge);
  while (pending.count) {
    edge = tfcl_source_of(pending.at[--pending.count], r->scope);
    const tfcl_tf_node *n = edge.src;
    int count = (int)r->known.count;
    if (!tfcl_is_member(r, n)) {
      TFCL_PUSH(arena, r->constants, edge);
    } else if (tfcl_op_is(n, "TensorListPopBack") && edge.output) {
      const tfcl_tf_node *list = tfcl_input_source(r, n, 0).src;
      if (!tfcl_is_loop_variable(list)) return false;
      tfcl_tf_node *pushed = tfcl_source_of(tfcl_initial_edge(list), NULL).src;
      if (!tfcl_is_loop_variable(pushed) || tfcl_role_of(pushed) != TFCL_IS_PUSHED) return false;
      pushed->holds_constants = true;
      TFCL_PUSH(arena, pending, tfcl_initial_edge(list));
    } else if (tfcl_is_loop_variable(n)) {
      if (r->scope) return false;
    } else if (!is_computed_from_inputs(n)) {
      return false;
    } else if (!(n->op.def->flags & TFCL_SHAPE_ONLY) &&
               tfcl_map_add(&r->known, &n, sizeof(void *), count) == count) {
      for (int k = 0; k < n->op.inputs.count; k++) TFCL_PUSH(arena, pending, n->inputs.at[k]);
    }
  }
  return true;
}

// Which entries of input `k` determine a shape, as a bit mask.
static uint32_t shaping_entries(const tfcl_tf_region *r, const tfcl_tf_node *n, int k) {
  uint32_t entries = 0;
  int64_t size;
  if (tfcl_op_is(n, "Slice") && k == 1) {
    for (int d = 0; d < TFCL_MAX_RANK; d++)
      if (is_literal(r, n->inputs.at[2], d, &size) && size < 0) entries |= 1U << d;
    return entries;
  }
  if (!tfcl_node_attr(n->node_def, "shrink_axis_mask") || (k != 1 && k != 2)) return UINT32_MAX;
  const char *masks[] = {"shrink_axis_mask", "ellipsis_mask", "new_axis_mask",
                         k == 1 ? "begin_mask" : "end_mask"};
  for (int d = 0; is_literal(r, n->inputs.at[3], d, &size) && d < 32; d++) entries |= 1U << d;
  if (!entries) return UINT32_MAX;
  for (size_t i = 0; i < TFCL_COUNT(masks); i++)
    entries &= ~tfcl_node_attr(n->node_def, masks[i])->i;
  return entries;
}

static bool require_entries(tfcl_tf_region *r, tfcl_edge edge, uint32_t entries) {
  const tfcl_tf_node *n = tfcl_source_of(edge, r->scope).src;
  if (entries == UINT32_MAX || !tfcl_op_is(n, "Pack") || !tfcl_is_member(r, n))
    return !entries || require_constant(r, edge);
  for (int k = 0; k < n->op.inputs.count && k < 32; k++)
    if (tfcl_has_bit(entries, k) && !require_constant(r, n->inputs.at[k])) return false;
  return true;
}

// The direction in which the tensor moves by a literal step in each iteration of `frame`, or 0.
static int direction_of(tfcl_tf_region *r, const tfcl_scope *frame, tfcl_edge edge) {
  const tfcl_tf_node *n = tfcl_source_of(edge, r->scope).src;
  int64_t step = 0;
  if (tfcl_op_is(n, "Add AddV2 Sub") && tfcl_is_member(r, n) &&
      is_literal(r, n->inputs.at[1], 0, &step))
    return direction_of(r, frame, n->inputs.at[0]);
  step = n->scope == frame && tfcl_is_loop_variable(n) ? literal_step(r, n) : 0;
  return step && require_constant(r, tfcl_initial_edge(n)) ? (step > 0 ? 1 : -1) : 0;
}

// Whether a condition makes the trip count follow from compile-time constants. Sets `bounded` if it
// compares an induction variable, and is not only invariant.
static bool is_countable(tfcl_tf_region *r, const tfcl_scope *frame, tfcl_edge edge,
                         bool *bounded) {
  const tfcl_tf_node *n = tfcl_source_of(edge, r->scope).src;
  if (tfcl_op_is(n, "LogicalAnd") && tfcl_is_member(r, n))
    return is_countable(r, frame, n->inputs.at[0], bounded) &&
           is_countable(r, frame, n->inputs.at[1], bounded);
  bool compares = tfcl_op_is(n, "Less LessEqual Greater GreaterEqual") && tfcl_is_member(r, n);
  for (int k = 0; k < 2 && compares; k++) {
    int wanted = tfcl_op_is(n, "Less LessEqual") == (k == 0) ? 1 : -1;
    if (direction_of(r, frame, n->inputs.at[k]) == wanted)
      return *bounded = require_constant(r, n->inputs.at[!k]);
  }
  return require_constant(r, edge);
}

static void check_growing_lists(tfcl_tf_region *r, const tfcl_scope *frame) {
  bool grows = false, bounded = false;
  for (int k = 0; k < frame->variables.count; k++)
    grows |= tfcl_role_of(frame->variables.at[k]) != TFCL_IS_CARRIED;
  if (!grows) return;
  if (!is_countable(r, frame, frame->condition->inputs.at[0], &bounded) || !bounded)
    TFCL_REFUSE(r, "it keeps values for a gradient, and its trip count depends on its own results");
  for (int k = 0; k < frame->variables.count && !r->refusal; k++) {
    tfcl_tf_node *n = frame->variables.at[k];
    bool known = literal_step(r, n) && is_literal(r, tfcl_initial_edge(n), 0, &(int64_t){0});
    if (tfcl_role_of(n) == TFCL_IS_PUSHED && n->holds_constants) {
      known = require_constant(r, tfcl_source_of(tfcl_next_edge(n), r->scope).src->inputs.at[1]);
      if (!known) TFCL_REFUSE(r, "its gradient needs a shape that changes in each iteration");
    }
    if (known) TFCL_PUSH(r->graph->arena, r->constants, (tfcl_edge){n});
  }
}

void tfcl_check_constants(tfcl_tf_region *r) {
  for (int i = r->members.count - 1; i >= 0 && !r->refusal; i--) {
    const tfcl_tf_node *n = r->members.at[i];
    for (int k = 0; k < n->op.inputs.count; k++)
      if (n->op.inputs.at[k].is_const &&
          !require_entries(r, n->inputs.at[k], shaping_entries(r, n, k)))
        TFCL_REFUSE(r, "%s at node %s has a shape or an axis that is computed as the loop runs",
                    n->node_def->op, n->node_def->name);
    if (tfcl_op_is(n, "LoopCond")) check_growing_lists(r, n->scope);
  }
}
