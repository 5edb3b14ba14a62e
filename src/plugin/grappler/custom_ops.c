// swaps.c: in a graph, a custom op with a fallback is a call of that fallback, which runs anywhere,
// even without tfcl. The call's attribute `_tfcl` is the serialized node that may take its place.
#include "plugin/grappler/graph.h"
#include "plugin/lowering/lowering.h"

// Whether the call's list of types is that of the ports, and then so many `more`. An optimizer that
// has rewritten the call has also dropped `sizes`, which no fallback uses.
static bool has_types(const Tf__Node *call, const char *attr, const tfcl_ports *ports,
                      const Tf__Value *more) {
  const Tf__Value__List *list = tfcl_list_attr(call, attr);
  int64_t count = (int64_t)list->n_types;
  bool same = count >= ports->count && count - ports->count == (more ? more->integer : 0);
  for (int k = 0; same && k < ports->count; k++) same = list->types[k] == ports->at[k].type;
  return same;
}

static bool swap(tfcl_arena *arena, Tf__Node *call) {
  const Tf__Value *carried = tfcl_on_device(call) ? tfcl_node_attr(call, "_tfcl") : NULL;
  Tf__Node *node =
      carried ? tfcl_parse(arena, &tf__node__descriptor, carried->string.data, carried->string.len)
              : NULL;
  if (!node || !tfcl_equal(node->op, TFCL_CUSTOM_OP)) return false;
  tfcl_interface ports = tfcl_interface_of(arena, node);
  if (!ports.def ||
      !has_types(call, "Tin", &ports.inputs, tfcl_node_attr(call, "_tfcl_captures")) ||
      !has_types(call, "Tout", &ports.outputs, NULL))
    return false;
  // A Case, until TensorFlow folds it, begins with its index. Both end with the fallback's
  // captures.
  size_t first = tfcl_equal(call->op, "StatelessCase");
  node->inputs = call->inputs, node->n_inputs = 0;
  for (size_t k = first; k < call->n_inputs; k++)
    if (k < first + ports.inputs.count || *call->inputs[k] == '^')
      node->inputs[node->n_inputs++] = call->inputs[k];
  node->name = call->name, node->device = call->device;
  *call = *node;
  return true;
}

tfcl_status tfcl_swap_in_kernels(tfcl_tf_graph *graph) {
  bool changed = false;
  for (size_t i = 0; i < graph->message->n_nodes; i++)
    changed |= swap(graph->arena, graph->message->nodes[i]);
  return changed ? tfcl_index_graph(graph) : TFCL_OK;
}
