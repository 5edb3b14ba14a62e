// tensor_lists.c: TensorFlow's own kernels run the lists that are not compiled. This works around
// two gaps in them, each of which would cost a copy to the host in every loop iteration.
//
// They lack bool, as in a recurrent layer's mask, and most integer types. Such a list gets a
// storage type that holds the same values, with a Cast wherever an element goes in or out.
//
// They keep int32 on the device, such as the counters and shapes that a loop saves for its
// gradient. A list that is only pushed and popped never reads them, so they can be in host memory.
//
// Both rewrites need every node that handles the list to be in this graph.
#include "plugin/grappler/list_sets.h"

static bool is_element(const Tf__ArgDef *arg) {
  return arg->type_attr && tfcl_equal(arg->type_attr, "element_dtype");
}

// The storage type for the list's elements, or 0 if they stay as they are.
static int storage_type(const tfcl_list_set *set) {
  if (set->escapes || set->summed || set->compiled || !set->device) return 0;
  switch (set->type) {
    case TF_BOOL:
    case TF_INT8:
    case TF_UINT8: return TF_HALF;
    case TF_INT16:
    case TF_UINT16: return TF_FLOAT;
    case TF_UINT32:
    case TF_UINT64: return TF_INT64;
    default: return 0;
  }
}

// Inserts a Cast before input `k` of the node.
static void cast_input(tfcl_arena *arena, tfcl_node_defs *all, Tf__NodeDef *node, int k, int from,
                       int to, char *device) {
  Tf__NodeDef *cast = tfcl_new_node_def(
      arena, tfcl_format(arena, "%s/tfcl_cast_%d", node->name, all->count), "Cast", device);
  tfcl_set_type_attr(arena, cast, "SrcT", from);
  tfcl_set_type_attr(arena, cast, "DstT", to);
  tfcl_add_attr(arena, cast, "Truncate")->has_b = true;
  cast->input = tfcl_arena_copy(arena, &node->input[k], sizeof(char *));
  cast->n_input = 1;
  node->input[k] = cast->name;
  TFCL_PUSH(arena, *all, cast);
}

// The element is the second input of a push, and the second output of a pop.
static void use_host_elements(tfcl_arena *arena, const tfcl_tf_node *n) {
  if (tfcl_op_is(n, "TensorListPushBack")) tfcl_use_host_memory(arena, n->node_def, TFCL_INPUTS, 2);
  if (tfcl_op_is(n, "TensorListPopBack")) tfcl_use_host_memory(arena, n->node_def, TFCL_OUTPUTS, 2);
}

tfcl_status tfcl_place_tensor_lists(tfcl_tf_graph *graph) {
  tfcl_arena *arena = graph->arena;
  tfcl_list_set *sets = tfcl_find_list_sets(graph);
  int count = graph->nodes.count;
  tfcl_node_defs all = {graph->graph_def->node, count, count};
  for (int i = 0; i < count; i++) {
    const tfcl_tf_node *n = graph->nodes.at[i];
    const tfcl_list_set *set = tfcl_list_set_of(sets, n);
    for (int k = 0; k < n->inputs.count; k++) {
      tfcl_edge edge = n->inputs.at[k];
      const tfcl_list_set *src = tfcl_list_set_of(sets, edge.src);
      if (storage_type(src) && is_element(tfcl_list_arg(edge.src, TFCL_OUTPUTS, edge.output)))
        cast_input(arena, &all, n->node_def, k, storage_type(src), src->type, src->device);
      if (storage_type(set) && is_element(tfcl_list_arg(n, TFCL_INPUTS, k)))
        cast_input(arena, &all, n->node_def, k, set->type, storage_type(set), set->device);
    }
    if (set->type == TF_INT32 && !set->escapes && !set->random_access && !set->compiled)
      use_host_elements(arena, n);
    if (!storage_type(set)) continue;
    n->node_def->device = set->device;
    n->node_def->has_experimental_type = false;
    if (tfcl_node_attr(n->node_def, "element_dtype"))
      tfcl_set_type_attr(arena, n->node_def, "element_dtype", storage_type(set));
  }
  if (all.count == count) return TFCL_OK;
  graph->graph_def->node = all.at, graph->graph_def->n_node = all.count;
  return tfcl_index_graph(graph);
}
