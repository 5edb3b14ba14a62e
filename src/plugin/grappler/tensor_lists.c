// lists.c: TensorFlow's own kernels run TensorLists on the device, with two gaps that would cost a
// copy to the host in every turn of a loop.
//
// They lack bool, as in a recurrent layer's mask, and most integer types. Such a list gets a type
// that holds the same values, with a cast wherever an element goes in or out.
//
// And they keep int32 on the device, such as the counters and shapes that a loop saves for its
// gradient. A list that is only pushed and popped never looks into its elements, so it is told to
// take and give them in host memory.
//
// Either needs every node that handles the list to be in this graph.
#include "plugin/grappler/graph.h"

// What is known of the nodes that one list passes through. It is kept with the first of them.
typedef struct {
  int parent;
  int type;      // Of the elements, or 0.
  bool escapes;  // Some node is of another kind, or TensorFlow refers to it.
  bool indexed;  // It is more than a stack.
  char *device;  // An OpenCL device that has one of the nodes, or null.
} family;

static bool is_list_op(const tfcl_vertex *v) {
  return tfcl_starts_with(v->node->op, "TensorList") || tfcl_op_is(v, "EmptyTensorList");
}

static bool passes_list_on(const tfcl_vertex *v) {
  if (!tfcl_op_is(v, "Enter Exit Merge Switch NextIteration Identity")) return false;
  const Tf__Value *type = tfcl_node_attr(v->node, "T");
  return type && type->type == TF_VARIANT;
}

// No list op has an argument with several tensors.
static const Tf__Op__Arg *arg_of(const tfcl_vertex *v, tfcl_side side, int k) {
  static const Tf__Op__Arg none = TF__OP__ARG__INIT;
  const Tf__Op *schema = is_list_op(v) ? tfcl_schema_of(v->node->op) : NULL;
  if (!schema || k < 0 ||
      (size_t)k >= (side == TFCL_OF_INPUTS ? schema->n_inputs : schema->n_outputs))
    return &none;
  return (side == TFCL_OF_INPUTS ? schema->inputs : schema->outputs)[k];
}

static bool is_element(const Tf__Op__Arg *arg) {
  return arg->type_attr && tfcl_equal(arg->type_attr, "element_dtype");
}

static bool takes_list(const tfcl_vertex *v, int k) {
  if (v->inputs.at[k].output == TFCL_CONTROL) return false;
  if (passes_list_on(v)) return k == 0 || tfcl_op_is(v, "Merge");
  return arg_of(v, TFCL_OF_INPUTS, k)->type == TF_VARIANT;
}

static bool gives_list(tfcl_edge edge) {
  if (passes_list_on(edge.from))
    return edge.output == 0 || (edge.output == 1 && tfcl_op_is(edge.from, "Switch"));
  return arg_of(edge.from, TFCL_OF_OUTPUTS, edge.output)->type == TF_VARIANT;
}

static family *family_of(family *all, const tfcl_vertex *v) {
  int at = v->step;
  while (all[at].parent != at) at = all[at].parent = all[all[at].parent].parent;
  return &all[at];
}

static family *find_families(const tfcl_tf_graph *graph) {
  family *all = TFCL_NEW(graph->arena, family, graph->sorted.count);
  for (int i = 0; i < graph->sorted.count; i++) all[i].parent = graph->sorted.at[i]->step = i;
  for (int i = 0; i < graph->sorted.count; i++) {
    const tfcl_vertex *v = graph->sorted.at[i];
    for (int k = 0; k < v->inputs.count; k++)
      if (takes_list(v, k) && gives_list(v->inputs.at[k]))
        family_of(all, v)->parent = family_of(all, v->inputs.at[k].from)->parent;
  }
  for (int i = 0; i < graph->sorted.count; i++) {
    const tfcl_vertex *v = graph->sorted.at[i];
    family *own = family_of(all, v);
    for (int k = 0; k < v->inputs.count; k++)
      if (takes_list(v, k) != gives_list(v->inputs.at[k]))
        (takes_list(v, k) ? own : family_of(all, v->inputs.at[k].from))->escapes = true;
    const Tf__Value *type = is_list_op(v) ? tfcl_node_attr(v->node, "element_dtype") : NULL;
    own->escapes |= v->preserved || (type && own->type && own->type != type->type);
    own->indexed |= type && !tfcl_op_is(v, "EmptyTensorList TensorListPushBack TensorListPopBack");
    if (type) own->type = type->type;
    if (tfcl_on_device(v->node)) own->device = v->node->device;
  }
  return all;
}

// The type that stands in for the family's, or 0.
static int carrier_of(const family *f) {
  if (f->escapes || !f->device) return 0;
  switch (f->type) {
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

typedef TFCL_LIST(Tf__Node *) nodes;

// Puts a cast before input `k` of the node.
static void cast_input(tfcl_arena *arena, nodes *all, Tf__Node *node, int k, int from, int to,
                       char *device) {
  Tf__Node *cast = tfcl_new_node(
      arena, tfcl_format(arena, "%s/tfcl_cast_%d", node->name, all->count), "Cast", device);
  tfcl_set_type_attr(arena, cast, "SrcT", from);
  tfcl_set_type_attr(arena, cast, "DstT", to);
  tfcl_add_attr(arena, cast, "Truncate")->has_flag = true;
  cast->inputs = tfcl_arena_copy(arena, &node->inputs[k], sizeof(char *));
  cast->n_inputs = 1;
  node->inputs[k] = cast->name;
  TFCL_PUSH(arena, *all, cast);
}

// The element is the second input of a push, and the second output of a pop.
static void keep_on_host(tfcl_arena *arena, const tfcl_vertex *v) {
  if (tfcl_op_is(v, "TensorListPushBack")) tfcl_use_host_memory(arena, v->node, TFCL_OF_INPUTS, 2);
  if (tfcl_op_is(v, "TensorListPopBack")) tfcl_use_host_memory(arena, v->node, TFCL_OF_OUTPUTS, 2);
}

tfcl_status tfcl_place_lists(tfcl_tf_graph *graph) {
  tfcl_arena *arena = graph->arena;
  family *families = find_families(graph);
  int count = graph->sorted.count;
  nodes all = {graph->message->nodes, count, count};
  for (int i = 0; i < count; i++) {
    const tfcl_vertex *v = graph->sorted.at[i];
    const family *own = family_of(families, v);
    for (int k = 0; k < v->inputs.count; k++) {
      tfcl_edge edge = v->inputs.at[k];
      const family *source = family_of(families, edge.from);
      if (carrier_of(source) && is_element(arg_of(edge.from, TFCL_OF_OUTPUTS, edge.output)))
        cast_input(arena, &all, v->node, k, carrier_of(source), source->type, source->device);
      if (carrier_of(own) && is_element(arg_of(v, TFCL_OF_INPUTS, k)))
        cast_input(arena, &all, v->node, k, own->type, carrier_of(own), own->device);
    }
    if (own->type == TF_INT32 && !own->escapes && !own->indexed) keep_on_host(arena, v);
    if (!carrier_of(own)) continue;
    v->node->device = own->device;
    v->node->has_full_type = false;
    if (tfcl_node_attr(v->node, "element_dtype"))
      tfcl_set_type_attr(arena, v->node, "element_dtype", carrier_of(own));
  }
  if (all.count == count) return TFCL_OK;
  graph->message->nodes = all.at, graph->message->n_nodes = all.count;
  return tfcl_index_graph(graph);
}
