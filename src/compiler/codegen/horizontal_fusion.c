// horizontal_fusion.c: lets neighbouring kernels of the cpu schedule share a launch, which costs a
// processor as much as a small kernel does. Those that are independent get tasks of their own, and
// run side by side. A kernel of one task may also follow others in that same task.
#include "compiler/codegen/kernel.h"

// Bundles are seldom alike, so they are for plans that compile quickly and consist of small
// kernels.
enum { MOST_KERNELS = 48, MEAN_EFFORT = 150000 };

static bool is_worth_it(const tfcl_unit *unit, const tfcl_emitted_list *drafts) {
  if (!unit->static_shapes || drafts->count > MOST_KERNELS) return false;
  int64_t spare = 0;
  for (int i = 0; i < drafts->count; i++) spare += MEAN_EFFORT - drafts->at[i].launch.cost;
  return spare > 0;
}

static bool overlap(const tfcl_unit *unit, int first, int second) {
  tfcl_buffer_slice a = unit->info[first].slice, b = unit->info[second].slice;
  tfcl_value x = unit->graph.nodes.at[first], y = unit->graph.nodes.at[second];
  return a.kind == b.kind && a.index == b.index && a.offset < b.offset + tfcl_bytes_of(y) &&
         b.offset < a.offset + tfcl_bytes_of(x);
}

static bool must_follow(const tfcl_unit *unit, const tfcl_emitted *later,
                        const tfcl_emitted *earlier) {
  for (int i = 0; i < later->operands.count; i++)
    for (int k = 0; k < earlier->operands.count; k++)
      if ((tfcl_has_bit(later->written, i) || tfcl_has_bit(earlier->written, k)) &&
          overlap(unit, later->operands.at[i], earlier->operands.at[k]))
        return true;
  return false;
}

static bool may_share(const tfcl_emitted *d) {
  return d->in_tasks && !d->custom && !d->launch.words.count;
}

static int64_t tasks_of(const tfcl_emitted *d) { return d->launch.grid.items[0]; }

// The first task of parts[count], or -1 if it needs a launch to wait for the others.
static int64_t find_task(const tfcl_unit *unit, const tfcl_emitted *parts, int count) {
  int64_t fresh = 0, shared = -1;
  for (int i = 0; i < count; i++) {
    fresh = tfcl_max_i64(fresh, parts[i].first_task + tasks_of(&parts[i]));
    if (!must_follow(unit, &parts[count], &parts[i])) continue;
    if (tasks_of(&parts[i]) > 1 || tasks_of(&parts[count]) > 1 ||
        (shared >= 0 && shared != parts[i].first_task))
      return -1;
    shared = parts[i].first_task;
  }
  return shared >= 0 ? shared : fresh;
}

int tfcl_fuse_horizontally(const tfcl_unit *unit, const tfcl_emitted_list *drafts, int first) {
  if (!is_worth_it(unit, drafts)) return 1;
  tfcl_emitted *parts = &drafts->at[first];
  tfcl_ints operands = {0};
  int count = 0;
  for (; first + count < drafts->count && may_share(&parts[count]); count++) {
    for (int i = 0; i < parts[count].operands.count; i++)
      tfcl_ints_add(unit->arena, &operands, parts[count].operands.at[i]);
    int64_t task = find_task(unit, parts, count);
    if (task < 0 || operands.count > TFCL_MAX_OPERANDS) break;
    parts[count].first_task = task;
  }
  return count ? count : 1;
}
