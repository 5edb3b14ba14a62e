// loop_counters.c: keeps loop counters of any integer type in host memory, where int32 ones already
// are. If a loop's condition depends only on integer scalars, and so do their next values, the
// control-flow nodes that carry those are set to use host memory. The loop then waits for the
// device at most once, for their initial values.
#include "plugin/grappler/graph.h"

static bool is_integral(int type) {
  tfcl_dtype dtype;
  return tfcl_dtype_from(type, &dtype) && !tfcl_dtype_in(dtype, TFCL_FLOATS);
}

static bool is_forwarding(const tfcl_tf_node *n) {
  return tfcl_op_is(n, "Enter Merge Switch NextIteration Identity");
}

// How many of the node's leading inputs the output depends on, or -1 if it cannot be a counter.
static int count_sources(tfcl_tf_graph *graph, const tfcl_tf_node *n, int output) {
  if (!tfcl_on_device(n->node_def)) return -1;
  if (n->op.def) {
    if (!is_integral(n->op.outputs.at[output].type) || n->op.def->flags & TFCL_SEEDED) return -1;
    return n->op.def->flags & TFCL_SHAPE_ONLY ? 0 : n->op.inputs.count;
  }
  if (!is_forwarding(n) || !is_integral(tfcl_node_type(n))) return -1;
  if (tfcl_node_type(n) == TF_INT32) return 0;
  if (!tfcl_op_is(n, "Enter Merge")) return 1;
  tfcl_properties outputs = tfcl_infer_shapes(graph, n, TFCL_OUTPUTS);
  if (!outputs.count || outputs.at[0]->shape->unknown_rank || outputs.at[0]->shape->n_dim)
    return -1;
  return tfcl_op_is(n, "Merge") ? 2 : 0;
}

static void forward_on_host(tfcl_arena *arena, tfcl_tf_node *n) {
  n->host_memory = true;
  tfcl_use_host_memory(arena, n->node_def, TFCL_INPUTS, tfcl_op_is(n, "Merge") ? 3 : 1);
  tfcl_use_host_memory(arena, n->node_def, TFCL_OUTPUTS, tfcl_op_is(n, "Switch") ? 3 : 1);
}

static void place_condition(tfcl_tf_graph *graph, const tfcl_tf_node *condition) {
  tfcl_map seen = {.arena = graph->arena};
  TFCL_LIST(tfcl_edge) edges = {0};
  TFCL_PUSH(graph->arena, edges, condition->inputs.at[0]);
  for (int i = 0; i < edges.count; i++) {
    const tfcl_tf_node *n = edges.at[i].src;
    int sources =
        edges.at[i].output == TFCL_CONTROL_SLOT ? -1 : count_sources(graph, n, edges.at[i].output);
    if (sources < 0 || sources > n->inputs.count) return;
    for (int k = 0; k < sources; k++)
      if (tfcl_map_add(&seen, &n->inputs.at[k].src, sizeof(void *), edges.count) == edges.count)
        TFCL_PUSH(graph->arena, edges, n->inputs.at[k]);
  }
  for (int i = 0; i < edges.count; i++) {
    tfcl_tf_node *n = edges.at[i].src;
    if (is_forwarding(n) && tfcl_node_type(n) != TF_INT32) forward_on_host(graph->arena, n);
  }
}

void tfcl_place_loop_counters(tfcl_tf_graph *graph) {
  for (int i = 0; i < graph->nodes.count; i++) {
    const tfcl_tf_node *n = graph->nodes.at[i];
    if (tfcl_op_is(n, "LoopCond") && tfcl_on_device(n->node_def)) place_condition(graph, n);
  }
}
