// placement.c: repairs placement. Grappler's optimizers run after the placer, and may create ops
// that the device has no kernel for; those move to the CPU. XLA has no OpenCL backend, so a call
// that requires XLA becomes an ordinary call, whose body then comes through this pass.
#include <string.h>

#include "plugin/grappler/graph.h"

static bool kernel_matches(const Tf__KernelDef *kernel, const Tf__NodeDef *node) {
  if (!tfcl_is_one_of(kernel->device_type, TFCL_DEVICE_TYPE " DEFAULT")) return false;
  for (size_t i = 0; i < kernel->n_constraint; i++) {
    const Tf__AttrValue *allowed = kernel->constraint[i]->value;
    const Tf__AttrValue *actual = tfcl_node_attr(node, kernel->constraint[i]->name);
    if (actual && actual->has_type && !tfcl_list_has_type(allowed, actual->type)) return false;
    for (size_t k = 0; actual && actual->list && k < actual->list->n_type; k++)
      if (!tfcl_list_has_type(allowed, actual->list->type[k])) return false;
  }
  return true;
}

// Asking TensorFlow for an op's KernelDefs is slow, so the answers are cached.
typedef struct {
  tfcl_map by_op;
  TFCL_LIST(const Tf__KernelList *) lists;
  TF_Status *status;
} kernel_cache;

static bool lacks_kernel(kernel_cache *cache, const Tf__NodeDef *node) {
  tfcl_arena *arena = cache->by_op.arena;
  int at = tfcl_map_add(&cache->by_op, node->op, strlen(node->op), cache->lists.count);
  if (at == cache->lists.count) {
    TFCL_PUSH(arena, cache->lists,
              tfcl_parse_tf_buffer(arena, &tf__kernel_list__descriptor,
                                   tf.GetRegisteredKernelsForOp(node->op, cache->status)));
    tfcl_status_free(tfcl_status_from_tf(cache->status));
  }
  const Tf__KernelList *list = cache->lists.at[at];
  if (!list || !list->n_kernel) return false;  // A function has no kernel anywhere.
  for (size_t i = 0; i < list->n_kernel; i++)
    if (kernel_matches(list->kernel[i], node)) return false;
  return true;
}

// XLA on the CPU cannot access a variable on the device.
static bool takes_device_variable(const tfcl_tf_node *n) {
  const Tf__ListValue *types = tfcl_list_attr(n->node_def, "Tin");
  for (int k = 0; k < n->inputs.count && (size_t)k < types->n_type; k++)
    if (types->type[k] == TF_RESOURCE && tfcl_on_device(n->inputs.at[k].src->node_def)) return true;
  return false;
}

// TF_AddNVariant and TF_ZerosLikeVariant support only lists and optionals, and what a variant holds
// is not known until run time. So one map or ragged variant moves all such ops to the CPU.
static bool has_unsupported_variants(const tfcl_tf_graph *graph) {
  for (int i = 0; i < graph->nodes.count; i++) {
    const char *op = graph->nodes.at[i]->node_def->op;
    if (strstr(op, "TensorMap") || (strstr(op, "RaggedTensor") && strstr(op, "Variant")))
      return true;
  }
  return false;
}

// Inferring shapes is slow, so this does it only where some length would do.
static bool has_long_input(tfcl_tf_graph *graph, const tfcl_tf_node *n) {
  if (!n->op.def || !tfcl_is_faster_on_host(n->op.def, INT64_MAX)) return false;
  tfcl_properties inputs = tfcl_infer_shapes(graph, n, TFCL_INPUTS);
  const Tf__TensorShapeProto *shape = inputs.count ? inputs.at[0]->shape : NULL;
  return shape && shape->n_dim &&
         tfcl_is_faster_on_host(n->op.def, shape->dim[shape->n_dim - 1]->size);
}

// A stack of handles is one of tfcl's arrays, and any other is TensorFlow's. No attribute of
// StackCloseV2 says which it has, so only the graph can choose its kernel.
static bool closes_array(const tfcl_tf_node *n) {
  if (!tfcl_op_is(n, "StackCloseV2")) return false;
  do n = n->inputs.at[0].src;
  while (tfcl_op_is(n, "Identity Enter Switch"));
  return tfcl_op_is(n, "StackV2") && tfcl_node_attr(n->node_def, "elem_type")->type == TF_RESOURCE;
}

void tfcl_repair_placement(tfcl_tf_graph *graph) {
  kernel_cache cache = {.by_op = {.arena = graph->arena}, .status = graph->status};
  bool bad_variants = has_unsupported_variants(graph);
  for (int i = 0; i < graph->nodes.count; i++) {
    tfcl_tf_node *n = graph->nodes.at[i];
    Tf__NodeDef *node = n->node_def;
    const char *type = tfcl_on_device(node);
    if (type || takes_device_variable(n)) tfcl_remove_attr(node, "_XlaMustCompile");
    if (!type || tfcl_node_attr(node, TFCL_LIST_ATTR)) continue;
    if (closes_array(n)) node->op = "TensorArrayCloseV3";
    if (has_long_input(graph, n) ||
        (bad_variants && tfcl_op_is(n, "AddN ZerosLike") && tfcl_node_type(n) == TF_VARIANT) ||
        (!n->op.def && (tfcl_op_is(n, TFCL_CUSTOM_OP) || lacks_kernel(&cache, node))))
      node->device =
          tfcl_format(graph->arena, "%.*sCPU:0", (int)(type - node->device), node->device);
  }
}
