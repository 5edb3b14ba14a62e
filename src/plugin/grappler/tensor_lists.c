// tensor_lists.c: TensorFlow's own kernels run TensorLists on the device. This stage works around
// two gaps in them, each of which would cost a copy to the host in every loop iteration.
//
// They lack bool, as in a recurrent layer's mask, and most integer types. Such a list gets a
// storage type that holds the same values, with a Cast wherever an element goes in or out.
//
// They keep int32 on the device, such as the counters and shapes that a loop saves for its
// gradient. A list that is only pushed and popped never reads them, so they can be in host memory.
//
// Both rewrites need every node that handles the list to be in this graph.
#include "plugin/grappler/graph.h"

// A union-find set of the nodes that one list passes through. Only the root's entry is filled in.
typedef struct {
  int parent;
  int type;            // Of the elements, or 0.
  bool escapes;        // It reaches a preserved node, or an op of another kind.
  bool random_access;  // It is not only pushed and popped.
  char *device;        // An OpenCL device that has one of the nodes, or null.
} list_set;

static bool is_list_op(const tfcl_tf_node *n) {
  return tfcl_starts_with(n->node_def->op, "TensorList") || tfcl_op_is(n, "EmptyTensorList");
}

static bool forwards_list(const tfcl_tf_node *n) {
  return tfcl_op_is(n, "Enter Exit Merge Switch NextIteration Identity") &&
         tfcl_node_type(n) == TF_VARIANT;
}

// No list op has an argument with several tensors.
static const Tf__ArgDef *arg_def_of(const tfcl_tf_node *n, tfcl_side side, int k) {
  static const Tf__ArgDef none = TF__ARG_DEF__INIT;
  const Tf__OpDef *tf_op = is_list_op(n) ? tfcl_find_tf_op(n->node_def->op) : NULL;
  if (!tf_op || k < 0 ||
      (size_t)k >= (side == TFCL_INPUTS ? tf_op->n_input_arg : tf_op->n_output_arg))
    return &none;
  return (side == TFCL_INPUTS ? tf_op->input_arg : tf_op->output_arg)[k];
}

static bool is_element(const Tf__ArgDef *arg) {
  return arg->type_attr && tfcl_equal(arg->type_attr, "element_dtype");
}

static bool consumes_list(const tfcl_tf_node *n, int k) {
  if (n->inputs.at[k].output == TFCL_CONTROL_SLOT) return false;
  if (forwards_list(n)) return k == 0 || tfcl_op_is(n, "Merge");
  return arg_def_of(n, TFCL_INPUTS, k)->type == TF_VARIANT;
}

static bool produces_list(tfcl_edge edge) {
  if (forwards_list(edge.src))
    return edge.output == 0 || (edge.output == 1 && tfcl_op_is(edge.src, "Switch"));
  return arg_def_of(edge.src, TFCL_OUTPUTS, edge.output)->type == TF_VARIANT;
}

static list_set *find_set(list_set *all, const tfcl_tf_node *n) {
  int at = n->index;
  while (all[at].parent != at) at = all[at].parent = all[all[at].parent].parent;
  return &all[at];
}

static list_set *build_sets(const tfcl_tf_graph *graph) {
  list_set *all = TFCL_NEW(graph->arena, list_set, graph->nodes.count);
  for (int i = 0; i < graph->nodes.count; i++) all[i].parent = graph->nodes.at[i]->index = i;
  for (int i = 0; i < graph->nodes.count; i++) {
    const tfcl_tf_node *n = graph->nodes.at[i];
    for (int k = 0; k < n->inputs.count; k++)
      if (consumes_list(n, k) && produces_list(n->inputs.at[k]))
        find_set(all, n)->parent = find_set(all, n->inputs.at[k].src)->parent;
  }
  for (int i = 0; i < graph->nodes.count; i++) {
    const tfcl_tf_node *n = graph->nodes.at[i];
    list_set *set = find_set(all, n);
    for (int k = 0; k < n->inputs.count; k++)
      if (consumes_list(n, k) != produces_list(n->inputs.at[k]))
        (consumes_list(n, k) ? set : find_set(all, n->inputs.at[k].src))->escapes = true;
    const Tf__AttrValue *type = is_list_op(n) ? tfcl_node_attr(n->node_def, "element_dtype") : NULL;
    set->escapes |= n->preserved || (type && set->type && set->type != type->type);
    set->random_access |=
        type && !tfcl_op_is(n, "EmptyTensorList TensorListPushBack TensorListPopBack");
    if (type) set->type = type->type;
    if (tfcl_on_device(n->node_def)) set->device = n->node_def->device;
  }
  return all;
}

// The storage type for the list's elements, or 0 if they stay as they are.
static int storage_type(const list_set *set) {
  if (set->escapes || !set->device) return 0;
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
  list_set *sets = build_sets(graph);
  int count = graph->nodes.count;
  tfcl_node_defs all = {graph->graph_def->node, count, count};
  for (int i = 0; i < count; i++) {
    const tfcl_tf_node *n = graph->nodes.at[i];
    const list_set *set = find_set(sets, n);
    for (int k = 0; k < n->inputs.count; k++) {
      tfcl_edge edge = n->inputs.at[k];
      const list_set *src = find_set(sets, edge.src);
      if (storage_type(src) && is_element(arg_def_of(edge.src, TFCL_OUTPUTS, edge.output)))
        cast_input(arena, &all, n->node_def, k, storage_type(src), src->type, src->device);
      if (storage_type(set) && is_element(arg_def_of(n, TFCL_INPUTS, k)))
        cast_input(arena, &all, n->node_def, k, set->type, storage_type(set), set->device);
    }
    if (set->type == TF_INT32 && !set->escapes && !set->random_access) use_host_elements(arena, n);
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
