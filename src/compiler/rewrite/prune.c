// prune.c: removes control flow that is not worth having: cheap cases, and dead carried values.
#include "compiler/rewrite/rewrite.h"
#include "ir/control.h"

// About what a device does while the host waits for a condition.
enum { CHEAP_ELEMENTS = 1 << 16, CHEAP_NODES = 128 };

// Spends the budget on what only cases need of `x`. Returns whether some is left.
static bool is_cheap(const tfcl_unit *unit, tfcl_value x, int64_t *budget) {
  if (unit->info[x->id].unconditional || !tfcl_operands(x)) return true;
  int64_t elements = x->op == TFCL_DOT ? tfcl_reduction_length(x) : 1;
  elements *= tfcl_size(x->op == TFCL_REDUCE ? x->in[0] : x);
  *budget -= tfcl_max_i64(tfcl_is_view(x->op) ? 0 : elements, CHEAP_ELEMENTS / CHEAP_NODES);
  if (*budget < 0 || tfcl_is_unfusible(x) || tfcl_is_custom(x->op)) return false;
  for (int k = 0; k < tfcl_operands(x); k++)
    if (!is_cheap(unit, x->in[k], budget)) return false;
  return true;
}

tfcl_value tfcl_select_cheap_cases(tfcl_builder *b, tfcl_node node, const tfcl_unit *unit) {
  tfcl_value x = unit->graph.nodes.at[node.id];
  int64_t budget = CHEAP_ELEMENTS - tfcl_size(x);
  if (x->op == TFCL_CASE && budget >= 0 && is_cheap(unit, x->in[1], &budget) &&
      is_cheap(unit, x->in[2], &budget))
    return tfcl_select(b, node.in[0], node.in[1], node.in[2]);
  return tfcl_add_node(b, node);
}

// The carried values whose final values are read, and those that their next values depend on.
static tfcl_ints find_needed(tfcl_builder *b, const tfcl_unit *unit, int64_t id,
                             const tfcl_loop *loop) {
  tfcl_ints needed = {0};
  TFCL_PUSH(b->arena, needed, 0);
  for (int64_t i = id + 1; i < unit->graph.nodes.count; i++) {
    tfcl_value x = unit->graph.nodes.at[i];
    if (x->op == TFCL_GET && x->in[0]->id == id && unit->info[i].live)
      tfcl_ints_add(b->arena, &needed, (int)x->control.index);
  }
  tfcl_region region = {.positions = {b->arena}};
  for (int i = 0, seen = 0; i < needed.count; i++) {
    tfcl_extend_region(&region, loop->carried.at[needed.at[i]].next, loop->depth);
    for (; seen < region.nodes.count; seen++)
      if (region.nodes.at[seen]->op == TFCL_CARRIED)
        tfcl_ints_add(b->arena, &needed, (int)region.nodes.at[seen]->control.index);
  }
  return needed;
}

tfcl_value tfcl_prune_loops(tfcl_builder *b, tfcl_node node, const tfcl_unit *unit) {
  if (node.op != TFCL_WHILE) return tfcl_add_node(b, node);
  tfcl_loop loop = tfcl_loop_of(b, &node), pruned = {loop.depth, loop.limit};
  tfcl_ints needed = find_needed(b, unit, node.id, &loop);
  tfcl_value *values = TFCL_NEW(b->arena, tfcl_value, loop.carried.count);
  for (int i = 0; i < needed.count; i++) {
    const tfcl_carried *old = &loop.carried.at[needed.at[i]];
    tfcl_carry(b, &pruned, old->initial);
    pruned.carried.at[i].next = old->next, values[needed.at[i]] = pruned.carried.at[i].current;
  }
  tfcl_replace_carried(b, &pruned, values);
  tfcl_add_while(b, &pruned);
  for (int i = 0; i < loop.carried.count; i++) values[i] = loop.carried.at[i].initial;
  for (int i = 0; i < needed.count; i++) values[needed.at[i]] = pruned.carried.at[i].final;
  return tfcl_tuple(b, values, loop.carried.count);
}
