// placement.c: TensorFlow's optimizers run after placement, and may make ops that the device has no
// kernel for; those go to the CPU. An op that a TensorArray has drawn to the CPU comes back. And a
// call that asks for XLA, which knows no OpenCL device, becomes an ordinary call, whose body then
// comes through this pass.
#include <string.h>

#include "plugin/grappler/graph.h"

static bool matches(const Tf__Kernel *kernel, const Tf__Node *node) {
  if (!tfcl_is_one_of(kernel->device_type, TFCL_DEVICE_TYPE " DEFAULT")) return false;
  for (size_t i = 0; i < kernel->n_constraints; i++) {
    const Tf__Value *allowed = kernel->constraints[i]->value;
    const Tf__Value *given = tfcl_node_attr(node, kernel->constraints[i]->name);
    if (given && given->has_type && !tfcl_lists_type(allowed, given->type)) return false;
    for (size_t k = 0; given && given->list && k < given->list->n_types; k++)
      if (!tfcl_lists_type(allowed, given->list->types[k])) return false;
  }
  return true;
}

// Asking TensorFlow for an op's kernels is slow, so each op is asked about once.
typedef struct {
  tfcl_map by_op;
  TFCL_LIST(const Tf__Kernels *) lists;
  TF_Status *status;
} catalogue;

static bool lacks_kernel(catalogue *c, const Tf__Node *node) {
  tfcl_arena *arena = c->by_op.arena;
  int at = tfcl_map_add(&c->by_op, node->op, strlen(node->op), c->lists.count);
  if (at == c->lists.count) {
    TFCL_PUSH(arena, c->lists,
              tfcl_parse_buffer(arena, &tf__kernels__descriptor,
                                tf.GetRegisteredKernelsForOp(node->op, c->status)));
    tfcl_status_free(tfcl_take_status(c->status));
  }
  const Tf__Kernels *list = c->lists.at[at];
  if (!list || !list->n_kernels) return false;  // A function has no kernel anywhere.
  for (size_t i = 0; i < list->n_kernels; i++)
    if (matches(list->kernels[i], node)) return false;
  return true;
}

// TensorFlow 1 ties a TensorArray, which only the CPU has, to the op that makes its elements.
static bool fills_tensor_array(const tfcl_vertex *v) {
  for (int i = 0; i < v->readers.count; i++)
    if (tfcl_starts_with(v->readers.at[i]->node->op, "TensorArray")) return true;
  return false;
}

// Null if an input is computed or kept on the CPU, since then the program may want the op there.
static char *device_of_inputs(const tfcl_vertex *v) {
  char *device = NULL;
  for (int i = 0; i < v->inputs.count && v->inputs.at[i].output != TFCL_CONTROL; i++) {
    const tfcl_vertex *from = v->inputs.at[i].from;
    if (tfcl_on_device(from->node))
      device = from->node->device;
    else if (!tfcl_op_is(from, "Const Placeholder _Arg"))
      return NULL;
  }
  return device;
}

// XLA on the CPU cannot reach these.
static bool takes_device_variable(const tfcl_vertex *v) {
  const Tf__Value__List *types = tfcl_list_attr(v->node, "Tin");
  for (int k = 0; k < v->inputs.count && (size_t)k < types->n_types; k++)
    if (types->types[k] == TF_RESOURCE && tfcl_on_device(v->inputs.at[k].from->node)) return true;
  return false;
}

// TensorFlow's functions for plugins add only lists and optionals, and it is not known what a
// variant holds until it arrives.
static bool has_other_variants(const tfcl_tf_graph *graph) {
  for (int i = 0; i < graph->sorted.count; i++) {
    const char *op = graph->sorted.at[i]->node->op;
    if (strstr(op, "TensorMap") || (strstr(op, "RaggedTensor") && strstr(op, "Variant")))
      return true;
  }
  return false;
}

static bool computes_on_variants(const tfcl_vertex *v) {
  const Tf__Value *type = tfcl_op_is(v, "AddN ZerosLike") ? tfcl_node_attr(v->node, "T") : NULL;
  return type && type->type == TF_VARIANT;
}

void tfcl_repair_placement(tfcl_tf_graph *graph) {
  catalogue c = {.by_op = {.arena = graph->arena}, .status = graph->status};
  bool other_variants = has_other_variants(graph);
  for (int i = 0; i < graph->sorted.count; i++) {
    tfcl_vertex *v = graph->sorted.at[i];
    Tf__Node *node = v->node;
    if (!tfcl_on_device(node) && tfcl_find_op(node->op) && fills_tensor_array(v) &&
        device_of_inputs(v) && !lacks_kernel(&c, node))
      node->device = device_of_inputs(v);
    const char *type = tfcl_on_device(node);
    if (type || takes_device_variable(v)) tfcl_drop_attr(node, "_XlaMustCompile");
    if (!type) continue;
    if ((other_variants && computes_on_variants(v)) ||
        (!v->ports.def && (tfcl_op_is(v, TFCL_CUSTOM_OP) || lacks_kernel(&c, node))))
      node->device =
          tfcl_format(graph->arena, "%.*sCPU:0", (int)(type - node->device), node->device);
  }
}
