// list_sets.c: joins the two ends of each edge that carries a list.
#include "plugin/grappler/list_sets.h"

static bool is_list_op(const tfcl_tf_node *n) {
  return tfcl_starts_with(n->node_def->op, "TensorList") || tfcl_op_is(n, "EmptyTensorList");
}

static bool forwards_list(const tfcl_tf_node *n) {
  return tfcl_op_is(n, "Enter Exit Merge Switch _SwitchN NextIteration Identity AddN ZerosLike") &&
         tfcl_node_type(n) == TF_VARIANT;
}

bool tfcl_handles_list(const tfcl_tf_node *n) { return is_list_op(n) || forwards_list(n); }

// No list op has an argument with several tensors.
const Tf__ArgDef *tfcl_list_arg(const tfcl_tf_node *n, tfcl_side side, int k) {
  static const Tf__ArgDef none = TF__ARG_DEF__INIT;
  const Tf__OpDef *tf_op = is_list_op(n) ? tfcl_find_tf_op(n->node_def->op) : NULL;
  if (!tf_op || k < 0 ||
      (size_t)k >= (side == TFCL_INPUTS ? tf_op->n_input_arg : tf_op->n_output_arg))
    return &none;
  return (side == TFCL_INPUTS ? tf_op->input_arg : tf_op->output_arg)[k];
}

static bool consumes_list(const tfcl_tf_node *n, int k) {
  if (tfcl_is_control_edge(n->inputs.at[k])) return false;
  if (forwards_list(n)) return k == 0 || tfcl_op_is(n, "Merge AddN");
  return tfcl_list_arg(n, TFCL_INPUTS, k)->type == TF_VARIANT;
}

static bool produces_list(tfcl_edge edge) {
  if (forwards_list(edge.src))
    return edge.output == 0 || (edge.output > 0 && !tfcl_op_is(edge.src, "Merge"));
  return tfcl_list_arg(edge.src, TFCL_OUTPUTS, edge.output)->type == TF_VARIANT;
}

tfcl_list_set *tfcl_list_set_of(tfcl_list_set *all, const tfcl_tf_node *n) {
  int at = n->index;
  while (all[at].parent != at) at = all[at].parent = all[all[at].parent].parent;
  return &all[at];
}

tfcl_list_set *tfcl_find_list_sets(const tfcl_tf_graph *graph) {
  tfcl_list_set *all = TFCL_NEW(graph->arena, tfcl_list_set, graph->nodes.count);
  for (int i = 0; i < graph->nodes.count; i++) all[i].parent = graph->nodes.at[i]->index = i;
  for (int i = 0; i < graph->nodes.count; i++) {
    const tfcl_tf_node *n = graph->nodes.at[i];
    for (int k = 0; k < n->inputs.count; k++)
      if (consumes_list(n, k) && produces_list(n->inputs.at[k]))
        tfcl_list_set_of(all, n)->parent = tfcl_list_set_of(all, n->inputs.at[k].src)->parent;
  }
  for (int i = 0; i < graph->nodes.count; i++) {
    const tfcl_tf_node *n = graph->nodes.at[i];
    tfcl_list_set *set = tfcl_list_set_of(all, n);
    for (int k = 0; k < n->inputs.count; k++)
      if (consumes_list(n, k) != produces_list(n->inputs.at[k]))
        (consumes_list(n, k) ? set : tfcl_list_set_of(all, n->inputs.at[k].src))->escapes = true;
    const Tf__AttrValue *type = is_list_op(n) ? tfcl_node_attr(n->node_def, "element_dtype") : NULL;
    set->escapes |= n->preserved || (type && set->type && set->type != type->type);
    set->random_access |=
        type && !tfcl_op_is(n, "EmptyTensorList TensorListPushBack TensorListPopBack");
    set->summed |= tfcl_op_is(n, "AddN ZerosLike");
    set->compiled |= tfcl_node_attr(n->node_def, TFCL_LIST_ATTR) != NULL;
    if (type) set->type = type->type;
    if (tfcl_on_device(n->node_def)) set->device = n->node_def->device;
  }
  return all;
}
