// predicates.c: finds the nodes that only a conditional's replacement needs. Their kernels exit
// early unless the condition holds, so the common case pays only for their launches.
#include "compiler/fusion/fusion.h"

void tfcl_find_predicates(tfcl_unit *unit) {
  bool *used = TFCL_NEW(unit->arena, bool, unit->graph.nodes.count);
  for (int i = unit->graph.nodes.count - 1; i >= 0; i--) {
    tfcl_value x = unit->graph.nodes.at[i];
    tfcl_node_info *info = &unit->info[i];
    if (!info->live) continue;
    if (info->result >= 0 || tfcl_is_custom(x->op) || tfcl_is_control(x->op))
      info->predicate = NULL;
    tfcl_value outer = info->predicate;
    if (x->op == TFCL_CONDITIONAL) info->predicate = tfcl_skip_reshape(x->in[2]);
    for (int k = 0; k < tfcl_operands(x); k++) {
      tfcl_value wanted = k == 1 ? info->predicate : outer;
      int64_t operand = x->in[k]->id;
      bool differs = used[operand] && unit->info[operand].predicate != wanted;
      unit->info[operand].predicate = differs ? NULL : wanted;
      used[operand] = true;
    }
  }
}
