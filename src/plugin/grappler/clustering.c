// clustering.c: forms the clusters. Each node gets a level, which increases on every edge that must
// leave a cluster. A cluster is the candidates of one level, deadness and device. No path that
// leaves it can return to its level, so clustering creates no cycle.
#include <string.h>

#include "plugin/grappler/graph.h"

// The minimum difference in level between `n` and the source of its input `k`.
static int level_gap(const tfcl_tf_node *n, int k) {
  const tfcl_tf_node *src = n->inputs.at[k].src;
  if (!src->is_candidate) return 0;
  if (!n->is_candidate || n->deadness != src->deadness ||
      !tfcl_equal(n->node_def->device, src->node_def->device))
    return 1;
  // A shape that is computed from device data must reach the host before `n` can be compiled.
  return k < n->op.inputs.count && n->op.inputs.at[k].is_const &&
         !tfcl_is_host_computable(n->inputs.at[k]);
}

static bool is_forward(tfcl_edge edge) {
  return !edge.inlined && !tfcl_op_is(edge.src, "NextIteration RefNextIteration");
}

static const char *cluster_key(tfcl_arena *arena, const tfcl_tf_node *n, int level) {
  return tfcl_format(arena, "%d %d %s", level, n->deadness, n->node_def->device);
}

// The arrays are indexed by a node's `index`.
typedef struct {
  tfcl_tf_graph *graph;
  tfcl_map occupied;  // The keys of the clusters that compute, with all nodes at `earliest`.
  int *earliest, max_level;
  bool *pinned;  // A pinned node stays at its earliest level.
} level_state;

// Moves `n` to the latest level that its consumers allow; a candidate only to an occupied one.
static void delay(level_state *s, tfcl_tf_node *n) {
  int latest = s->pinned[n->index] ? s->earliest[n->index] : s->max_level;
  for (int j = 0; j < n->consumers.count; j++) {
    const tfcl_tf_node *consumer = n->consumers.at[j];
    for (int k = 0; k < consumer->inputs.count; k++)
      if (consumer->inputs.at[k].src == n && is_forward(consumer->inputs.at[k]))
        latest = (int)tfcl_min_i64(latest, consumer->level - level_gap(consumer, k));
  }
  for (n->level = latest; n->is_candidate && n->level > s->earliest[n->index]; n->level--) {
    const char *key = cluster_key(s->graph->arena, n, n->level);
    if (tfcl_map_get(&s->occupied, key, strlen(key)) >= 0) break;
  }
}

// Pins each node that was delayed past a producer that it could fuse with. Returns whether any was.
static bool pin_to_producers(level_state *s) {
  bool changed = false;
  for (int i = 0; i < s->graph->nodes.count; i++) {
    tfcl_tf_node *n = s->graph->nodes.at[i];
    for (int k = 0; n->is_candidate && k < n->op.inputs.count && n->level > s->earliest[i]; k++) {
      const tfcl_tf_node *src = n->inputs.at[k].src;
      if (!src->is_candidate || src->is_alias || src->host_computable ||
          src->level != s->earliest[i])
        continue;
      changed = s->pinned[i] = true;
      n->level = s->earliest[i];
    }
  }
  return changed;
}

// Schedules nodes as soon as possible, and then as late as possible. Otherwise an early cluster
// might exist only for work that a later one could do, or copy variables for the later one.
static void assign_levels(tfcl_tf_graph *graph) {
  int count = graph->nodes.count;
  level_state s = {graph,
                   {.arena = graph->arena},
                   TFCL_NEW(graph->arena, int, count),
                   .pinned = TFCL_NEW(graph->arena, bool, count)};
  for (int i = 0; i < count; i++) {
    tfcl_tf_node *n = graph->nodes.at[i];
    n->index = i;
    for (int k = 0; k < n->inputs.count; k++)
      if (is_forward(n->inputs.at[k]))
        n->level = (int)tfcl_max_i64(n->level, n->inputs.at[k].src->level + level_gap(n, k));
    s.earliest[i] = n->level;
    s.max_level = (int)tfcl_max_i64(s.max_level, n->level + 1);
    const char *key = n->is_candidate && !n->is_alias ? cluster_key(graph->arena, n, n->level) : "";
    tfcl_map_add(&s.occupied, key, strlen(key), 0);
  }
  do {
    for (int i = count - 1; i >= 0; i--) delay(&s, graph->nodes.at[i]);
  } while (pin_to_producers(&s));
}

// If no member computes, TensorFlow's own kernels run them all without a launch or a copy.
static bool computes(const tfcl_tf_nodes *members) {
  for (int i = 0; i < members->count; i++)
    if (!(members->at[i]->op.def->flags & TFCL_CLUSTER_ONLY)) return true;
  return false;
}

void tfcl_form_clusters(tfcl_tf_graph *graph) {
  assign_levels(graph);
  tfcl_map by_key = {.arena = graph->arena};
  TFCL_LIST(tfcl_tf_nodes) groups = {TFCL_NEW(graph->arena, tfcl_tf_nodes, 16), 0, 16};
  for (int i = 0; i < graph->nodes.count; i++) {
    tfcl_tf_node *n = graph->nodes.at[i];
    if (!n->is_candidate) continue;
    const char *key = cluster_key(graph->arena, n, n->level);
    int at = tfcl_map_add(&by_key, key, strlen(key), groups.count);
    if (at == groups.count) TFCL_PUSH(graph->arena, groups, (tfcl_tf_nodes){0});
    TFCL_PUSH(graph->arena, groups.at[at], n);
  }
  for (int c = 0; c < groups.count; c++) {
    if (!computes(&groups.at[c])) continue;
    int number = TFCL_PUSH(graph->arena, graph->clusters,
                           (tfcl_cluster){groups.at[c], groups.at[c].at[0]->node_def->device});
    for (int i = 0; i < groups.at[c].count; i++) groups.at[c].at[i]->cluster = number;
  }
  // What runs on the host is reported by a cluster, so there must be one, even if it is empty.
  bool reports = graph->host_ops.length || graph->host_loops.length;
  for (int i = 0; i < graph->nodes.count && reports && !graph->clusters.count; i++) {
    Tf__NodeDef *node = graph->nodes.at[i]->node_def;
    if (tfcl_on_device(node))
      TFCL_PUSH(graph->arena, graph->clusters, (tfcl_cluster){.device = node->device});
  }
}
