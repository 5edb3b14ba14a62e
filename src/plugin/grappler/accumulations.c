// accumulations.c: Grappler's memory optimizer turns a large AddN into additions to a temporary
// variable. That would end a cluster, in which the sum takes no memory at all. This turns it back.
// Switching that optimizer off would make TensorFlow print a warning.
#include "plugin/grappler/graph.h"

// Whether the optimizer made `part` for `sum`, which has the AddN's name.
static bool is_part_of(tfcl_arena *arena, const tfcl_tf_node *part, const tfcl_tf_node *sum) {
  return !part->preserved &&
         tfcl_starts_with(part->node_def->name,
                          tfcl_format(arena, "%s/tmp_var", sum->node_def->name));
}

// Its inputs are the variable's initializer, and then a control edge from each addition.
static bool is_accumulation(tfcl_arena *arena, const tfcl_tf_node *sum) {
  bool matches = tfcl_op_is(sum, "DestroyTemporaryVariable") && tfcl_on_device(sum->node_def) &&
                 sum->inputs.count > 1;
  for (int k = 0; k < sum->inputs.count && matches; k++) {
    const tfcl_tf_node *part = sum->inputs.at[k].src;
    matches = is_part_of(arena, part, sum) && tfcl_op_is(part, k ? "AssignAdd" : "Assign") &&
              part->inputs.count == 2;
  }
  return matches;
}

static void restore(tfcl_tf_graph *graph, const tfcl_tf_node *sum) {
  Tf__NodeDef *node = sum->node_def;
  node->op = "AddN", node->n_input--;
  for (size_t k = 0; k < node->n_input; k++)
    node->input[k] = sum->inputs.at[k + 1].src->node_def->input[1];
  tfcl_remove_attr(node, "var_name");
  tfcl_add_int_attr(graph->arena, node, "N", (int64_t)node->n_input);
  // The zeros that it started from may be shared with another sum, and are left to be pruned.
  for (int k = 0; k < sum->inputs.count; k++) sum->inputs.at[k].src->node_def->op = "";
  sum->inputs.at[0].src->inputs.at[0].src->node_def->op = "";
}

tfcl_status tfcl_restore_sums(tfcl_tf_graph *graph) {
  bool changed = false;
  for (int i = 0; i < graph->nodes.count; i++)
    if (is_accumulation(graph->arena, graph->nodes.at[i]))
      restore(graph, graph->nodes.at[i]), changed = true;
  return changed ? tfcl_reindex_graph(graph, (tfcl_node_defs){0}) : TFCL_OK;
}
