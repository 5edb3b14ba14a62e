// host_ops.c: for tfcl.explain() and TFCL_DEBUG, finds the ops that do tensor math on the host, on
// more than TFCL_SMALL elements. Sizes come from shape inference; an unknown size counts as large,
// except for int32, which is nearly always a shape.
#include <string.h>

#include "ir/interpret.h"
#include "plugin/grappler/graph.h"

bool tfcl_is_math(const char *op) {
  static const char *const families[] = {"Dataset",         "Iterator",    "Optional",
                                         "PartitionedCall", "Placeholder", "Queue",
                                         "Summary",         "Switch",      "TensorList"};
  const tfcl_op_def *def = tfcl_find_op(op);
  if (def) return !(def->flags & TFCL_CLUSTER_ONLY);
  for (size_t i = 0; i < TFCL_COUNT(families); i++)
    if (strstr(op, families[i])) return false;
  return !tfcl_starts_with(op, "__") &&  // A function.
         !tfcl_is_one_of(op,
                         "_Arg _Retval _EagerConst _Send _Recv Merge Enter Exit NextIteration If "
                         "StatelessIf While StatelessWhile Case StatelessCase Assert StringFormat "
                         "SaveV2 RestoreV2 VariableV2");
}

static bool runs_on_host(const tfcl_tf_node *n) {
  // TensorFlow's default kernels for these take host memory on any device.
  return tfcl_is_placed_on_cpu(n->node_def) ||
         (!n->op.def && tfcl_op_is(n, "Unique ParallelDynamicStitch LinSpace"));
}

static bool is_large(const Tf__TensorProperties *tensor) {
  if (tensor->dtype == TF_RESOURCE || tensor->dtype == TF_VARIANT || tensor->dtype == TF_STRING)
    return false;
  tfcl_shape shape = TFCL_SCALAR;
  bool known = !tensor->shape->unknown_rank;
  for (size_t d = 0; known && d < tensor->shape->n_dim; d++) {
    known = tensor->shape->dim[d]->size >= 0;
    tfcl_shape_add(&shape, tensor->shape->dim[d]->size);
  }
  return known ? tfcl_elements(&shape) > TFCL_SMALL : tensor->dtype != TF_INT32;
}

void tfcl_find_host_ops(tfcl_tf_graph *graph) {
  graph->host_ops.arena = graph->arena;
  for (int i = 0; i < graph->nodes.count && !graph->is_clustered; i++) {
    const tfcl_tf_node *n = graph->nodes.at[i];
    if (!runs_on_host(n) || !tfcl_is_math(n->node_def->op) ||
        tfcl_op_is(n, tfcl_string(&graph->host_ops)))
      continue;
    bool large = false;
    for (tfcl_side side = TFCL_INPUTS; side <= TFCL_OUTPUTS; side++) {
      tfcl_properties tensors = tfcl_infer_shapes(graph, n, side);
      for (int k = 0; k < tensors.count; k++) large = large || is_large(tensors.at[k]);
    }
    if (large) tfcl_appendf(&graph->host_ops, "%s ", n->node_def->op);
  }
}
