// custom_ops.c: in a graph, a custom op with a fallback is a call of that fallback, which runs even
// without tfcl. The call's `_tfcl` attribute is the serialized TfclCustom node that replaces it.
#include "plugin/grappler/graph.h"
#include "plugin/lowering/lowering.h"

// Whether the call's type list is that of `args` plus `captures` more. If another optimizer has
// rewritten the call, it has dropped `sizes`, which no fallback uses, and so this is false.
static bool has_types(const Tf__NodeDef *call, const char *attr, const tfcl_node_args *args,
                      const Tf__AttrValue *captures) {
  const Tf__ListValue *list = tfcl_list_attr(call, attr);
  int64_t count = (int64_t)list->n_type;
  bool same = count >= args->count && count - args->count == (captures ? captures->i : 0);
  for (int k = 0; same && k < args->count; k++) same = list->type[k] == args->at[k].type;
  return same;
}

static bool substitute(tfcl_arena *arena, Tf__NodeDef *call) {
  const Tf__AttrValue *serialized = tfcl_on_device(call) ? tfcl_node_attr(call, "_tfcl") : NULL;
  if (!serialized) return false;
  Tf__NodeDef *node = TFCL_PARSE(arena, node_def, serialized->s.data, serialized->s.len);
  if (!node || !tfcl_equal(node->op, TFCL_CUSTOM_OP)) return false;
  tfcl_resolved_op resolved = tfcl_resolve_op(arena, node);
  if (!resolved.def ||
      !has_types(call, "Tin", &resolved.inputs, tfcl_node_attr(call, "_tfcl_captures")) ||
      !has_types(call, "Tout", &resolved.outputs, NULL))
    return false;
  // A Case that is not yet folded has its branch index first. Any call ends with the captures.
  size_t first = tfcl_equal(call->op, "StatelessCase");
  node->input = call->input, node->n_input = 0;
  for (size_t k = first; k < call->n_input; k++)
    if (k < first + resolved.inputs.count || *call->input[k] == '^')
      node->input[node->n_input++] = call->input[k];
  node->name = call->name, node->device = call->device;
  *call = *node;
  return true;
}

tfcl_status tfcl_substitute_custom_ops(tfcl_tf_graph *graph) {
  bool changed = false;
  for (size_t i = 0; i < graph->graph_def->n_node; i++)
    changed |= substitute(graph->arena, graph->graph_def->node[i]);
  return changed ? tfcl_index_graph(graph) : TFCL_OK;
}
