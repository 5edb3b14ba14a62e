// counters.c: keeps the counters of loops on the host whatever their type, as int32 ones are
// anyway. If a loop's condition follows from integer scalars alone, and so do their next values,
// the nodes that carry those round the loop are told to use host memory. The loop then waits for
// the device at most once, for their first values.
#include "plugin/grappler/graph.h"

static bool is_whole(int type) {
  tfcl_dtype dtype;
  return tfcl_dtype_from(type, &dtype) && !tfcl_dtype_in(dtype, TFCL_FLOATS);
}

static bool is_carrier(const tfcl_vertex *v) {
  return tfcl_op_is(v, "Enter Merge Switch NextIteration Identity");
}

static int carried_type(const tfcl_vertex *v) {
  const Tf__Value *type = tfcl_node_attr(v->node, "T");
  return type ? type->type : 0;
}

// How many of the node's inputs its output follows from, or -1 if that is no counter.
static int sources_of(tfcl_tf_graph *graph, const tfcl_vertex *v, int output) {
  if (!tfcl_on_device(v->node)) return -1;
  if (v->ports.def) {
    if (!is_whole(v->ports.outputs.at[output].type) || v->ports.def->flags & TFCL_SEEDED) return -1;
    return v->ports.def->flags & TFCL_SHAPE_ONLY ? 0 : v->ports.inputs.count;
  }
  if (!is_carrier(v) || !is_whole(carried_type(v))) return -1;
  if (carried_type(v) == TF_INT32) return 0;
  if (!tfcl_op_is(v, "Enter Merge")) return 1;
  tfcl_inferred outputs = tfcl_infer(graph, v, TFCL_OF_OUTPUTS);
  if (!outputs.count || outputs.at[0]->shape->unknown_rank || outputs.at[0]->shape->n_axes)
    return -1;
  return tfcl_op_is(v, "Merge") ? 2 : 0;
}

static void carry_on_host(tfcl_arena *arena, tfcl_vertex *v) {
  v->on_host = true;
  tfcl_use_host_memory(arena, v->node, TFCL_OF_INPUTS, tfcl_op_is(v, "Merge") ? 3 : 1);
  tfcl_use_host_memory(arena, v->node, TFCL_OF_OUTPUTS, tfcl_op_is(v, "Switch") ? 3 : 1);
}

static void follow_condition(tfcl_tf_graph *graph, const tfcl_vertex *condition) {
  tfcl_map seen = {.arena = graph->arena};
  TFCL_LIST(tfcl_edge) found = {0};
  TFCL_PUSH(graph->arena, found, condition->inputs.at[0]);
  for (int i = 0; i < found.count; i++) {
    const tfcl_vertex *v = found.at[i].from;
    int sources =
        found.at[i].output == TFCL_CONTROL ? -1 : sources_of(graph, v, found.at[i].output);
    if (sources < 0 || sources > v->inputs.count) return;
    for (int k = 0; k < sources; k++)
      if (tfcl_map_add(&seen, &v->inputs.at[k].from, sizeof(void *), found.count) == found.count)
        TFCL_PUSH(graph->arena, found, v->inputs.at[k]);
  }
  for (int i = 0; i < found.count; i++) {
    tfcl_vertex *v = found.at[i].from;
    if (is_carrier(v) && carried_type(v) != TF_INT32) carry_on_host(graph->arena, v);
  }
}

void tfcl_find_counters(tfcl_tf_graph *graph) {
  for (int i = 0; i < graph->sorted.count; i++) {
    const tfcl_vertex *v = graph->sorted.at[i];
    if (tfcl_op_is(v, "LoopCond") && tfcl_on_device(v->node)) follow_condition(graph, v);
  }
}
