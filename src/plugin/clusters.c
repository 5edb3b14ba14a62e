// clusters.c: forms the clusters. Each node gets a level, which rises by one on every edge that
// leaves a would-be cluster. A cluster is the eligible nodes of one level, context and device. No
// path that leaves it can come back to its level, so clusters make no cycle.
#include <string.h>

#include "plugin/graph.h"

// How much higher `v` must be than the source of its input `k`.
static int rise(const tfcl_vertex *v, int k) {
  const tfcl_vertex *from = v->inputs.at[k].from;
  if (!from->eligible) return 0;
  if (!v->eligible || v->context != from->context ||
      !tfcl_equal(v->node->device, from->node->device))
    return 1;
  // A shape that is computed from device data must reach the host before `v` can be compiled.
  return k < v->ports.inputs.count && v->ports.inputs.at[k].fixed && !from->known;
}

static bool is_forward(tfcl_edge edge) {
  return !edge.inlined && !tfcl_op_is(edge.from, "NextIteration RefNextIteration");
}

// Reads of variables, and whatever only relabels those or a graph's inputs. Left at the lowest
// level, they would make an early cluster copy tensors for a later one.
static bool is_light(const tfcl_vertex *v, const bool *light) {
  if (!v->eligible || !(v->ports.def->flags & TFCL_BUILT_IN) || !v->ports.outputs.count)
    return false;
  for (int k = 0; k < v->ports.inputs.count; k++)
    if (v->inputs.at[k].from->eligible && !light[v->inputs.at[k].from->step]) return false;
  return true;
}

static void sink(tfcl_vertex *v) {
  int highest = INT32_MAX;
  for (int r = 0; r < v->readers.count; r++) {
    const tfcl_vertex *reader = v->readers.at[r];
    for (int k = 0; k < reader->inputs.count; k++)
      if (reader->inputs.at[k].from == v)
        highest = (int)tfcl_least(highest, reader->level - rise(reader, k));
  }
  if (v->readers.count) v->level = highest;
}

static void assign_levels(tfcl_tf_graph *graph) {
  bool *light = TFCL_NEW(graph->arena, bool, graph->sorted.count);
  for (int i = 0; i < graph->sorted.count; i++) {
    tfcl_vertex *v = graph->sorted.at[i];
    v->step = i;
    light[i] = is_light(v, light);
    for (int k = 0; k < v->inputs.count; k++)
      if (is_forward(v->inputs.at[k]))
        v->level = (int)tfcl_most(v->level, v->inputs.at[k].from->level + rise(v, k));
  }
  for (int i = graph->sorted.count - 1; i >= 0; i--)
    if (light[i]) sink(graph->sorted.at[i]);
}

// TensorFlow's own kernels run the rest without a launch or a copy.
static bool computes(const tfcl_vertices *members) {
  for (int i = 0; i < members->count; i++)
    if (!(members->at[i]->ports.def->flags & TFCL_BUILT_IN)) return true;
  return false;
}

void tfcl_form_clusters(tfcl_tf_graph *graph) {
  assign_levels(graph);
  tfcl_map by_key = {.arena = graph->arena};
  TFCL_LIST(tfcl_vertices) found = {TFCL_NEW(graph->arena, tfcl_vertices, 16), 0, 16};
  for (int i = 0; i < graph->sorted.count; i++) {
    tfcl_vertex *v = graph->sorted.at[i];
    if (!v->eligible) continue;
    const char *key = tfcl_format(graph->arena, "%d %d %s", v->level, v->context, v->node->device);
    int at = tfcl_map_add(&by_key, key, strlen(key), found.count);
    if (at == found.count) TFCL_PUSH(graph->arena, found, (tfcl_vertices){0});
    TFCL_PUSH(graph->arena, found.at[at], v);
  }
  for (int c = 0; c < found.count; c++) {
    if (!computes(&found.at[c])) continue;
    int number = TFCL_PUSH(graph->arena, graph->clusters,
                           (tfcl_cluster){found.at[c], found.at[c].at[0]->node->device});
    for (int i = 0; i < found.at[c].count; i++) found.at[c].at[i]->cluster = number;
  }
  // A cluster reports the graph's fallbacks when it runs, so there must be one, if only empty.
  for (int i = 0; i < graph->sorted.count && graph->fallbacks.length && !graph->clusters.count;
       i++) {
    Tf__Node *node = graph->sorted.at[i]->node;
    if (tfcl_on_device(node))
      TFCL_PUSH(graph->arena, graph->clusters, (tfcl_cluster){.device = node->device});
  }
}
