// order.c: list scheduling of fusions. Among the ready ones it prefers one that overwrites no
// tensor that is still to be read, then one that does not grow live memory, then the earliest.
//
// On a GPU it also forms batches, whose fusions are to share a launch. A fusion that stores little
// waits while there is other work, and then joins the batch of any kernel but a dot.
#include "compiler/fusion/fusion.h"

enum {
  WINDOW = 512,  // How many fusions are looked at for a better one.
  MAX_BATCH = 16,
  LITTLE_BYTES = 1 << 20,
  ONE_GROUP = 1024,  // Up to about this many results, a kernel is a single work-group.
};

typedef struct {
  const tfcl_unit *unit;
  int *unread;                // Per node: how many fusions have yet to read it.
  bool *done;                 // Per fusion.
  tfcl_ints order, operands;  // The fusions so far, and the operands of the current batch.
  int first;                  // The first fusion that is not done.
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
    tfcl_value updated = tfcl_updated_operand(s->unit, graph->nodes.at[fusion->members.at[i]]);
    if (updated && s->unread[updated->id] > 1) return true;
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

static double memory_growth(const scheduler *s, const tfcl_fusion *fusion) {
  double growth = 0;
  for (int i = 0; i < fusion->members.count; i++)
    growth += scratch_bytes(s->unit, fusion->members.at[i]);
  for (int i = 0; i < fusion->inputs.count; i++)
    if (s->unread[fusion->inputs.at[i]] == 1)
      growth -= scratch_bytes(s->unit, fusion->inputs.at[i]);
  return growth;
}

// A dot's kernel is tuned alone, and is too costly to compile for each batch that it might be in.
static bool is_batchable(const tfcl_unit *unit, const tfcl_fusion *fusion) {
  tfcl_value x = unit->graph.nodes.at[fusion->members.at[0]];
  return !tfcl_on_cpu(unit->target) && unit->static_shapes && x->op != TFCL_DOT &&
         !tfcl_is_unfusible(x) && !tfcl_predicate_of(unit, &fusion->members);
}

static bool can_wait(const tfcl_unit *unit, const tfcl_fusion *fusion) {
  double stored = 0;
  for (int i = 0; i < fusion->members.count; i++)
    stored += scratch_bytes(unit, fusion->members.at[i]);
  return is_batchable(unit, fusion) && stored <= LITTLE_BYTES;
}

static int choose_next(const scheduler *s) {
  int best = s->first, best_penalty = INT32_MAX;
  for (int f = s->first, seen = 0; f < s->unit->fusions.count && best_penalty && seen < WINDOW;
       f++) {
    const tfcl_fusion *fusion = &s->unit->fusions.at[f];
    if (s->done[f] || !is_ready(s, fusion)) continue;
    int penalty = 3 * overwrites_too_early(s, fusion) +
                  (can_wait(s->unit, fusion) ? 2 : memory_growth(s, fusion) > 0);
    if (penalty < best_penalty) best = f, best_penalty = penalty;
    seen++;
  }
  return best;
}

static bool is_one_group(const tfcl_unit *unit, const tfcl_fusion *fusion) {
  tfcl_value x = unit->graph.nodes.at[fusion->members.at[0]];
  return x->op == TFCL_REDUCE ? tfcl_size(x) <= ONE_GROUP / 8 && !x->reduction.split_size
                              : tfcl_size(tfcl_computed_part(x)) <= ONE_GROUP;
}

// Within a launch, only a single work-group can wait for another kernel, and only for one.
static bool can_follow(const scheduler *s, const tfcl_fusion *fusion, int batch_start) {
  int awaited = 0;
  for (int at = batch_start; at < s->order.count; at++) {
    const tfcl_fusion *other = &s->unit->fusions.at[s->order.at[at]];
    bool reads = false;
    for (int i = 0; i < other->members.count; i++)
      reads = reads || tfcl_ints_find(&fusion->inputs, other->members.at[i]) >= 0;
    if (reads && (awaited++ || !is_one_group(s->unit, other) || !is_one_group(s->unit, fusion)))
      return false;
  }
  return true;
}

// Adds the fusion's operands to the batch's, unless there would be too many for one launch.
static bool add_operands(scheduler *s, const tfcl_fusion *fusion) {
  int before = s->operands.count;
  for (int i = 0; i < fusion->inputs.count; i++)
    tfcl_ints_add(s->unit->arena, &s->operands, fusion->inputs.at[i]);
  for (int i = 0; i < fusion->members.count; i++)
    if (s->unit->info[fusion->members.at[i]].stored)
      tfcl_ints_add(s->unit->arena, &s->operands, fusion->members.at[i]);
  if (s->operands.count <= TFCL_MAX_OPERANDS) return true;
  s->operands.count = before;
  return false;
}

static void take(scheduler *s, int f) {
  s->done[f] = true;
  TFCL_PUSH(s->unit->arena, s->order, f);
  while (s->first < s->unit->fusions.count && s->done[s->first]) s->first++;
}

// The batch's reads still count as unread, since nothing may overwrite them in the same launch.
static void fill_batch(scheduler *s, int start) {
  for (int f = s->first, end = f + WINDOW;
       f < tfcl_min_i64(s->unit->fusions.count, end) && s->order.count - start < MAX_BATCH; f++) {
    const tfcl_fusion *fusion = &s->unit->fusions.at[f];
    if (!s->done[f] && is_batchable(s->unit, fusion) && is_ready(s, fusion) &&
        !overwrites_too_early(s, fusion) && memory_growth(s, fusion) <= LITTLE_BYTES &&
        can_follow(s, fusion, start) && add_operands(s, fusion))
      take(s, f);
  }
}

void tfcl_order_fusions(tfcl_unit *unit) {
  int count = unit->fusions.count;
  scheduler s = {unit, TFCL_NEW(unit->arena, int, unit->graph.nodes.count),
                 TFCL_NEW(unit->arena, bool, count)};
  for (int i = 0; i < unit->graph.nodes.count; i++) s.unread[i] = unit->info[i].readers;

  tfcl_fusion *sorted = TFCL_NEW(unit->arena, tfcl_fusion, count);
  while (s.order.count < count) {
    int start = s.order.count, next = choose_next(&s);
    take(&s, next);
    s.operands.count = 0;
    if (is_batchable(unit, &unit->fusions.at[next]) && add_operands(&s, &unit->fusions.at[next]))
      fill_batch(&s, start);
    for (int at = start; at < s.order.count; at++) {
      sorted[at] = unit->fusions.at[s.order.at[at]];
      sorted[at].first = start, sorted[at].last = s.order.count - 1;
      for (int i = 0; i < sorted[at].inputs.count; i++) s.unread[sorted[at].inputs.at[i]]--;
    }
  }
  for (int f = 0; f < count; f++) {
    unit->fusions.at[f] = sorted[f];
    for (int i = 0; i < sorted[f].members.count; i++)
      unit->info[sorted[f].members.at[i]].fusion = f;
  }
}
