// aliases.c: finds the nodes that only forward a variable or a tensor from outside, such as reads
// and reshapes. Inside a cluster they are free, but as its output they would be copied, whereas
// TensorFlow's kernel shares the buffer. A loop's gradient may keep such a tensor per iteration.
#include "plugin/grappler/graph.h"

static bool is_alias(const tfcl_tf_node *n) {
  if (!n->is_candidate || n->op.def->flags != TFCL_CLUSTER_ONLY ||
      tfcl_op_is(n, "AssignVariableOp"))
    return false;
  for (int k = 0; k < n->inputs.count; k++)
    if (n->inputs.at[k].src->is_candidate && !n->inputs.at[k].src->is_alias) return false;
  return true;
}

// If all its consumers execute together, an alias needs to execute only when they do.
static void sink_to_consumers(tfcl_tf_node *n) {
  for (int j = 0; j < n->consumers.count; j++)
    if (!n->consumers.at[j]->is_candidate ||
        n->consumers.at[j]->deadness != n->consumers.at[0]->deadness)
      return;
  if (n->consumers.count) n->deadness = n->consumers.at[0]->deadness;
}

static bool is_used_outside(const tfcl_tf_node *n) {
  for (int j = 0; j < n->consumers.count; j++) {
    const tfcl_tf_node *consumer = n->consumers.at[j];
    // A guaranteed constant is identified by the buffer in which it enters its cluster.
    if (consumer->is_candidate && consumer->deadness == n->deadness &&
        !tfcl_op_is(consumer, "GuaranteeConst"))
      continue;
    for (int k = 0; k < consumer->inputs.count; k++)
      if (consumer->inputs.at[k].src == n && consumer->inputs.at[k].output != TFCL_CONTROL_SLOT)
        return true;
  }
  return false;
}

void tfcl_place_aliases(tfcl_tf_graph *graph) {
  for (int i = 0; i < graph->nodes.count; i++)
    graph->nodes.at[i]->is_alias = is_alias(graph->nodes.at[i]);
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    tfcl_tf_node *n = graph->nodes.at[i];
    if (!n->is_alias) continue;
    sink_to_consumers(n);
    n->is_candidate = !is_used_outside(n);
  }
}
