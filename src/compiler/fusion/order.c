// order.c: list scheduling of fusions. Among the ready ones it prefers one that overwrites no
// variable that is still to be read, then one that does not grow live memory, then the earliest.
#include "compiler/fusion/fusion.h"

typedef struct {
  const tfcl_unit *unit;
  int *unread;  // Per node: how many fusions have yet to read it.
  bool *done;   // Per fusion.
} scheduler;

static bool is_ready(const scheduler *s, const tfcl_fusion *fusion) {
  for (int i = 0; i < fusion->inputs.count; i++) {
    const tfcl_node_info *input = &s->unit->info[fusion->inputs.at[i]];
    if (input->root && !s->done[input->fusion]) return false;
  }
  return true;
}

static bool overwrites_too_early(const scheduler *s, const tfcl_fusion *fusion) {
  const tfcl_graph *graph = &s->unit->graph;
  for (int i = 0; i < fusion->members.count; i++) {
    int result = s->unit->info[fusion->members.at[i]].result;
    if (result < 0 || graph->results.at[result].to != TFCL_TO_PARAM) continue;
    int old = (int)graph->params.at[graph->results.at[result].param].value->id;
    if (s->unread[old] > (tfcl_ints_find(&fusion->inputs, old) >= 0)) return true;
  }
  return false;
}

static double scratch_bytes(const tfcl_unit *unit, int node) {
  tfcl_value x = unit->graph.nodes.at[node];
  bool temporary = unit->info[node].stored && unit->info[node].result < 0;
  return temporary ? (double)tfcl_bytes_of(x) : 0;
}

static bool grows_memory(const scheduler *s, const tfcl_fusion *fusion) {
  double growth = 0;
  for (int i = 0; i < fusion->members.count; i++)
    growth += scratch_bytes(s->unit, fusion->members.at[i]);
  for (int i = 0; i < fusion->inputs.count; i++)
    if (s->unread[fusion->inputs.at[i]] == 1)
      growth -= scratch_bytes(s->unit, fusion->inputs.at[i]);
  return growth > 0;
}

static int choose_next(const scheduler *s, int first) {
  int best = first, best_penalty = INT32_MAX;
  for (int f = first; f < s->unit->fusions.count && best_penalty; f++) {
    const tfcl_fusion *fusion = &s->unit->fusions.at[f];
    if (s->done[f] || !is_ready(s, fusion)) continue;
    int penalty = 2 * overwrites_too_early(s, fusion) + grows_memory(s, fusion);
    if (penalty < best_penalty) best = f, best_penalty = penalty;
  }
  return best;
}

void tfcl_order_fusions(tfcl_unit *unit) {
  int count = unit->fusions.count;
  scheduler s = {unit, TFCL_NEW(unit->arena, int, unit->graph.nodes.count),
                 TFCL_NEW(unit->arena, bool, count)};
  for (int i = 0; i < unit->graph.nodes.count; i++) s.unread[i] = unit->info[i].readers;

  tfcl_fusion *sorted = TFCL_NEW(unit->arena, tfcl_fusion, count);
  for (int step = 0, first = 0; step < count; step++) {
    while (s.done[first]) first++;
    int next = choose_next(&s, first);
    s.done[next] = true;
    sorted[step] = unit->fusions.at[next];
    for (int i = 0; i < sorted[step].inputs.count; i++) s.unread[sorted[step].inputs.at[i]]--;
  }
  for (int f = 0; f < count; f++) {
    unit->fusions.at[f] = sorted[f];
    for (int i = 0; i < sorted[f].members.count; i++)
      unit->info[sorted[f].members.at[i]].fusion = f;
  }
}
