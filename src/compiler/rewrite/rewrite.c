// rewrite.c: copies a graph through a rule.
#include "compiler/rewrite/rewrite.h"

static tfcl_node_info *find_needed(tfcl_arena *arena, const tfcl_graph *graph) {
  tfcl_node_info *info = TFCL_NEW(arena, tfcl_node_info, graph->nodes.count);
  for (int i = 0; i <= graph->results.count; i++) {
    tfcl_value x = i < graph->results.count ? graph->results.at[i].value : graph->guard;
    if (x) info[x->id].live = info[x->id].unconditional = true;
  }
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    tfcl_value x = graph->nodes.at[i];
    for (int k = 0; k < tfcl_operands(x) && info[i].live; k++) {
      info[x->in[k]->id].live = true;
      info[x->in[k]->id].unconditional |= info[i].unconditional && (!k || x->op != TFCL_CASE);
    }
  }
  return info;
}

void tfcl_rewrite(tfcl_builder *b, const tfcl_graph *graph, tfcl_rewrite_rule *rule,
                  const tfcl_unit *unit) {
  tfcl_unit source = {unit->arena, unit->target, unit->static_shapes, *graph,
                      find_needed(unit->arena, graph)};
  tfcl_value *copies = TFCL_NEW(unit->arena, tfcl_value, graph->nodes.count);
  for (int i = 0; i < graph->params.count; i++) {
    tfcl_value x = graph->params.at[i].value;
    copies[x->id] = tfcl_add_param(b, x->dtype, x->shape, graph->params.at[i].on_host);
  }
  for (int i = 0; i < graph->nodes.count && !b->error; i++) {
    if (!source.info[i].live || copies[i]) continue;
    tfcl_node node = *graph->nodes.at[i];
    for (int k = 0; k < tfcl_operands(&node); k++) node.in[k] = copies[node.in[k]->id];
    b->origin = graph->origins.at[i];
    if (node.op == TFCL_GET && node.in[0]->op == TFCL_TUPLE)
      copies[i] = tfcl_tuple_values(unit->arena, node.in[0]).at[node.control.index];
    else
      copies[i] = rule ? rule(b, node, &source) : tfcl_add_node(b, node);
  }
  for (int i = 0; i < graph->results.count && !b->error; i++) {
    const tfcl_result *result = &graph->results.at[i];
    tfcl_add_result(b, copies[result->value->id], result->to, result->param);
  }
  if (graph->guard) b->graph.guard = copies[graph->guard->id];
}
