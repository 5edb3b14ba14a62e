// clusters.c: forms the clusters. Each node gets a level, which rises by one on every edge that
// leaves a would-be cluster. A cluster is the eligible nodes of one level, context and device. No
// path that leaves it can come back to its level, so clusters make no cycle.
#include <string.h>

#include "plugin/grappler/graph.h"

// How much higher `v` must be than the source of its input `k`.
static int rise(const tfcl_vertex *v, int k) {
  const tfcl_vertex *from = v->inputs.at[k].from;
  if (!from->eligible) return 0;
  if (!v->eligible || v->context != from->context ||
      !tfcl_equal(v->node->device, from->node->device))
    return 1;
  // A shape that is computed from device data must reach the host before `v` can be compiled.
  return k < v->ports.inputs.count && v->ports.inputs.at[k].is_const && !from->known;
}

static bool is_forward(tfcl_edge edge) {
  return !edge.inlined && !tfcl_op_is(edge.from, "NextIteration RefNextIteration");
}

static const char *cluster_key(tfcl_arena *arena, const tfcl_vertex *v, int level) {
  return tfcl_format(arena, "%d %d %s", level, v->context, v->node->device);
}

// All but `occupied` are indexed by a node's `step`.
typedef struct {
  tfcl_tf_graph *graph;
  tfcl_map occupied;  // The keys of the clusters that compute, at the earliest levels.
  int *earliest, top;
  bool *pinned;  // A pinned node stays at its earliest level.
} levelling;

// Raises `v` as far as its readers allow, but an eligible node only into a cluster that exists.
static void delay(levelling *l, tfcl_vertex *v) {
  int highest = l->pinned[v->step] ? l->earliest[v->step] : l->top;
  for (int r = 0; r < v->readers.count; r++) {
    const tfcl_vertex *reader = v->readers.at[r];
    for (int k = 0; k < reader->inputs.count; k++)
      if (reader->inputs.at[k].from == v && is_forward(reader->inputs.at[k]))
        highest = (int)tfcl_min_i64(highest, reader->level - rise(reader, k));
  }
  for (v->level = highest; v->eligible && v->level > l->earliest[v->step]; v->level--) {
    const char *key = cluster_key(l->graph->arena, v, v->level);
    if (tfcl_map_get(&l->occupied, key, strlen(key)) >= 0) break;
  }
}

// Pins each node that would otherwise leave the work that it could fuse with. Returns whether any.
static bool pin_to_producers(levelling *l) {
  bool changed = false;
  for (int i = 0; i < l->graph->sorted.count; i++) {
    tfcl_vertex *v = l->graph->sorted.at[i];
    for (int k = 0; v->eligible && k < v->ports.inputs.count && v->level > l->earliest[i]; k++) {
      const tfcl_vertex *from = v->inputs.at[k].from;
      if (!from->eligible || from->alias || from->known || from->level != l->earliest[i]) continue;
      changed = l->pinned[i] = true;
      v->level = l->earliest[i];
    }
  }
  return changed;
}

// Work that needs nothing of an early cluster joins a later one. Otherwise the early one would
// exist for that alone, or copy variables for the later one.
static void assign_levels(tfcl_tf_graph *graph) {
  int count = graph->sorted.count;
  levelling l = {graph,
                 {.arena = graph->arena},
                 TFCL_NEW(graph->arena, int, count),
                 0,
                 TFCL_NEW(graph->arena, bool, count)};
  for (int i = 0; i < count; i++) {
    tfcl_vertex *v = graph->sorted.at[i];
    v->step = i;

    for (int k = 0; k < v->inputs.count; k++)
      if (is_forward(v->inputs.at[k]))
        v->level = (int)tfcl_max_i64(v->level, v->inputs.at[k].from->level + rise(v, k));
    l.earliest[i] = v->level;
    l.top = (int)tfcl_max_i64(l.top, v->level + 1);
    const char *key = v->eligible && !v->alias ? cluster_key(graph->arena, v, v->level) : "";
    tfcl_map_add(&l.occupied, key, strlen(key), 0);
  }
  do {
    for (int i = count - 1; i >= 0; i--) delay(&l, graph->sorted.at[i]);
  } while (pin_to_producers(&l));
}

// TensorFlow's own kernels run the rest without a launch or a copy.
static bool computes(const tfcl_vertices *members) {
  for (int i = 0; i < members->count; i++)
    if (!(members->at[i]->ports.def->flags & TFCL_CLUSTER_ONLY)) return true;
  return false;
}

void tfcl_form_clusters(tfcl_tf_graph *graph) {
  assign_levels(graph);
  tfcl_map by_key = {.arena = graph->arena};
  TFCL_LIST(tfcl_vertices) found = {TFCL_NEW(graph->arena, tfcl_vertices, 16), 0, 16};
  for (int i = 0; i < graph->sorted.count; i++) {
    tfcl_vertex *v = graph->sorted.at[i];
    if (!v->eligible) continue;
    const char *key = cluster_key(graph->arena, v, v->level);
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
