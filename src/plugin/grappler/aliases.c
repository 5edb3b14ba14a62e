// aliases.c: finds the nodes that only hand on a variable or a tensor from outside, such as reads
// and reshapes. Inside a cluster they cost nothing, but as its output they would be copied, where
// TensorFlow's kernel shares the buffer. A loop's gradient may keep such a tensor for every turn.
#include "plugin/grappler/graph.h"

static bool is_alias(const tfcl_vertex *v) {
  if (!v->eligible || v->ports.def->flags != TFCL_CLUSTER_ONLY || tfcl_op_is(v, "AssignVariableOp"))
    return false;
  for (int k = 0; k < v->inputs.count; k++)
    if (v->inputs.at[k].from->eligible && !v->inputs.at[k].from->alias) return false;
  return true;
}

// Where all its readers run together, it need not run otherwise.
static void follow_readers(tfcl_vertex *v) {
  for (int r = 0; r < v->readers.count; r++)
    if (!v->readers.at[r]->eligible || v->readers.at[r]->context != v->readers.at[0]->context)
      return;
  if (v->readers.count) v->context = v->readers.at[0]->context;
}

static bool is_read_outside(const tfcl_vertex *v) {
  for (int r = 0; r < v->readers.count; r++) {
    const tfcl_vertex *reader = v->readers.at[r];
    // A guaranteed constant is known by the buffer in which it enters its cluster.
    if (reader->eligible && reader->context == v->context && !tfcl_op_is(reader, "GuaranteeConst"))
      continue;
    for (int k = 0; k < reader->inputs.count; k++)
      if (reader->inputs.at[k].from == v && reader->inputs.at[k].output != TFCL_CONTROL)
        return true;
  }
  return false;
}

void tfcl_place_aliases(tfcl_tf_graph *graph) {
  for (int i = 0; i < graph->sorted.count; i++)
    graph->sorted.at[i]->alias = is_alias(graph->sorted.at[i]);
  for (int i = graph->sorted.count - 1; i >= 0; i--) {
    tfcl_vertex *v = graph->sorted.at[i];
    if (!v->alias) continue;
    follow_readers(v);
    v->eligible = !is_read_outside(v);
  }
}
