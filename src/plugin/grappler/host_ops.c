// fallbacks.c: finds the ops of a graph that do tensor math on the host, on more than TFCL_SMALL
// elements. Sizes come from shape inference; an unknown one counts as large, except in int32,
// which is nearly always a shape.
#include <string.h>

#include "ir/interpret.h"
#include "plugin/grappler/graph.h"
#include "plugin/grappler/pass.h"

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

static bool runs_on_host(const tfcl_vertex *v) {
  // TensorFlow's default kernels for these take host memory on any device.
  return tfcl_on_cpu(v->node) ||
         (!v->ports.def && tfcl_op_is(v, "Unique ParallelDynamicStitch LinSpace"));
}

static bool is_large(const Tf__TensorProperties *tensor) {
  if (tensor->type == TF_RESOURCE || tensor->type == TF_VARIANT || tensor->type == TF_STRING)
    return false;
  tfcl_shape shape = TFCL_SCALAR;
  bool known = !tensor->shape->unknown_rank;
  for (size_t d = 0; known && d < tensor->shape->n_axes; d++) {
    known = tensor->shape->axes[d]->size >= 0;
    tfcl_shape_add(&shape, tensor->shape->axes[d]->size);
  }
  return known ? tfcl_elements(&shape) > TFCL_SMALL : tensor->type != TF_INT32;
}

void tfcl_find_fallbacks(tfcl_tf_graph *graph) {
  graph->fallbacks.arena = graph->arena;
  for (int i = 0; i < graph->sorted.count; i++)
    if (tfcl_op_is(graph->sorted.at[i], TFCL_CLUSTER_OP)) return;  // It carries the list already.
  for (int i = 0; i < graph->sorted.count; i++) {
    const tfcl_vertex *v = graph->sorted.at[i];
    if (!runs_on_host(v) || !tfcl_is_math(v->node->op) ||
        tfcl_op_is(v, tfcl_string(&graph->fallbacks)))
      continue;
    bool large = false;
    for (tfcl_side side = TFCL_OF_INPUTS; side <= TFCL_OF_OUTPUTS; side++) {
      tfcl_inferred tensors = tfcl_infer(graph, v, side);
      for (int k = 0; k < tensors.count; k++) large = large || is_large(tensors.at[k]);
    }
    if (large) tfcl_appendf(&graph->fallbacks, "%s ", v->node->op);
  }
}
