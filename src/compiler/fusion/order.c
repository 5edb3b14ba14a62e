// order.c: list scheduling of the groups. Of those that are ready it prefers one that overwrites no
// variable that is still to be read, then one that frees as much as it takes, then the earliest.
#include "compiler/fusion/fusion.h"

typedef struct {
  const tfcl_unit *unit;
  int *unread;  // Per node: how many groups have yet to read it.
  bool *done;   // Per group.
} progress;

static bool is_ready(const progress *p, const tfcl_fusion *group) {
  for (int i = 0; i < group->inputs.count; i++) {
    const tfcl_node_info *input = &p->unit->info[group->inputs.at[i]];
    if (input->root && !p->done[input->fusion]) return false;
  }
  return true;
}

static bool overwrites_too_early(const progress *p, const tfcl_fusion *group) {
  const tfcl_graph *graph = &p->unit->graph;
  for (int i = 0; i < group->members.count; i++) {
    int result = p->unit->info[group->members.at[i]].result;
    if (result < 0 || graph->results.at[result].to != TFCL_TO_PARAM) continue;
    int old = (int)graph->params.at[graph->results.at[result].param].value->id;
    if (p->unread[old] > (tfcl_ints_find(&group->inputs, old) >= 0)) return true;
  }
  return false;
}

static double scratch_bytes(const tfcl_unit *unit, int node) {
  tfcl_value x = unit->graph.nodes.at[node];
  bool temporary = unit->info[node].stored && unit->info[node].result < 0;
  return temporary ? (double)tfcl_bytes_of(x) : 0;
}

static bool grows_memory(const progress *p, const tfcl_fusion *group) {
  double growth = 0;
  for (int i = 0; i < group->members.count; i++)
    growth += scratch_bytes(p->unit, group->members.at[i]);
  for (int i = 0; i < group->inputs.count; i++)
    if (p->unread[group->inputs.at[i]] == 1) growth -= scratch_bytes(p->unit, group->inputs.at[i]);
  return growth > 0;
}

static int choose_next(const progress *p, int first) {
  int best = first, best_penalty = INT32_MAX;
  for (int g = first; g < p->unit->fusions.count && best_penalty; g++) {
    const tfcl_fusion *group = &p->unit->fusions.at[g];
    if (p->done[g] || !is_ready(p, group)) continue;
    int penalty = 2 * overwrites_too_early(p, group) + grows_memory(p, group);
    if (penalty < best_penalty) best = g, best_penalty = penalty;
  }
  return best;
}

void tfcl_order_fusions(tfcl_unit *unit) {
  int count = unit->fusions.count;
  progress p = {unit, TFCL_NEW(unit->arena, int, unit->graph.nodes.count),
                TFCL_NEW(unit->arena, bool, count)};
  for (int g = 0; g < count; g++)
    for (int i = 0; i < unit->fusions.at[g].inputs.count; i++)
      p.unread[unit->fusions.at[g].inputs.at[i]]++;

  tfcl_fusion *sorted = TFCL_NEW(unit->arena, tfcl_fusion, count);
  for (int step = 0, first = 0; step < count; step++) {
    while (p.done[first]) first++;
    int next = choose_next(&p, first);
    p.done[next] = true;
    sorted[step] = unit->fusions.at[next];
    for (int i = 0; i < sorted[step].inputs.count; i++) p.unread[sorted[step].inputs.at[i]]--;
  }
  for (int g = 0; g < count; g++) {
    unit->fusions.at[g] = sorted[g];
    for (int i = 0; i < sorted[g].members.count; i++)
      unit->info[sorted[g].members.at[i]].fusion = g;
  }
}
