// horizontal_fusion.c: lets consecutive kernels share a launch, which costs as much as a small
// kernel does. Independent kernels get tasks or work-groups of their own, and run in parallel. A
// kernel with only one may also run after those that it depends on, in the same one. On a CPU,
// tasks can also wait for others, so a short loop body becomes one persistent kernel.
#include "compiler/codegen/large.h"
#include "compiler/codegen/launch.h"

// Such launches are seldom reusable, so on a CPU this is only for plans of a few small kernels.
enum { MAX_KERNELS = 48, MAX_MEAN_COST = 150000, MAX_PERSISTENT_KERNELS = 12 };

static bool is_profitable(const tfcl_unit *unit, const tfcl_emitted_list *kernels) {
  if (!tfcl_on_cpu(unit->target)) return true;
  if (!unit->static_shapes || kernels->count > MAX_KERNELS) return false;
  int64_t slack = 0;
  for (int i = 0; i < kernels->count; i++) slack += MAX_MEAN_COST - kernels->at[i].launch.cost;
  return slack > 0;
}

// A result may have the buffer of a parameter that is donated.
static tfcl_buffer_slice slice_of(const tfcl_unit *unit, const tfcl_plan *plan, int node) {
  tfcl_buffer_slice slice = unit->info[node].slice;
  if (slice.kind != TFCL_IN_RESULT || plan->donated.at[slice.index] < 0) return slice;
  return (tfcl_buffer_slice){TFCL_IN_PARAM, plan->donated.at[slice.index]};
}

static bool overlap(const tfcl_unit *unit, const tfcl_plan *plan, int first, int second) {
  tfcl_buffer_slice a = slice_of(unit, plan, first), b = slice_of(unit, plan, second);
  tfcl_value x = unit->graph.nodes.at[first], y = unit->graph.nodes.at[second];
  return a.kind == b.kind && a.index == b.index && a.offset < b.offset + tfcl_bytes_of(y) &&
         b.offset < a.offset + tfcl_bytes_of(x);
}

static bool depends_on(const tfcl_unit *unit, const tfcl_plan *plan, const tfcl_emitted *later,
                       const tfcl_emitted *earlier) {
  for (int i = 0; i < later->operands.count; i++)
    for (int k = 0; k < earlier->operands.count; k++)
      if ((tfcl_has_bit(later->written, i) || tfcl_has_bit(earlier->written, k)) &&
          overlap(unit, plan, later->operands.at[i], earlier->operands.at[k]))
        return true;
  return false;
}

static bool can_fuse(const tfcl_emitted *parts, int index) {
  const tfcl_printed *printed = &parts[index].printed;
  bool fits = !parts[index].alone && !printed->custom && !printed->words.count;
  for (int i = 0; i < index && !printed->in_tasks; i++) {
    const tfcl_printed *other = &parts[i].printed;
    fits = fits && parts[i].batch == parts[index].batch &&
           other->grid.group[0] == printed->grid.group[0] &&
           (!other->attribute || !printed->attribute || other->attribute == printed->attribute);
  }
  return fits;
}

static int64_t tasks_of(const tfcl_emitted *part) {
  return part->printed.grid.items[0] / part->printed.grid.group[0];
}

// The first task of parts[count], or -1 if its dependencies require a separate launch.
static int64_t find_task(const tfcl_unit *unit, const tfcl_plan *plan, const tfcl_emitted *parts,
                         int count) {
  int64_t next_free = 0, shared = -1;
  for (int i = 0; i < count; i++) {
    next_free = tfcl_max_i64(next_free, parts[i].first_task + tasks_of(&parts[i]));
    if (!depends_on(unit, plan, &parts[count], &parts[i])) continue;
    if (tasks_of(&parts[i]) > 1 || tasks_of(&parts[count]) > 1 ||
        (shared >= 0 && shared != parts[i].first_task))
      return -1;
    shared = parts[i].first_task;
  }
  return shared >= 0 ? shared : next_free;
}

void tfcl_make_persistent(const tfcl_unit *unit, const tfcl_plan *plan,
                          tfcl_emitted_list *kernels) {
  tfcl_emitted *parts = kernels->at;
  tfcl_ints operands = {0};
  if (!tfcl_on_cpu(unit->target) || !kernels->count || kernels->count > MAX_PERSISTENT_KERNELS)
    return;
  for (int i = 0; i < kernels->count; i++) {
    if (!parts[i].printed.in_tasks || !can_fuse(parts, i)) return;
    for (int k = 0; k < parts[i].operands.count; k++)
      tfcl_ints_add(unit->arena, &operands, parts[i].operands.at[k]);
  }
  if (operands.count > TFCL_MAX_OPERANDS) return;
  for (int i = 1; i < kernels->count; i++) {
    parts[i].first_task = parts[i - 1].first_task + tasks_of(&parts[i - 1]);
    parts[i].awaited = parts[i - 1].awaited;
    for (int k = i - 1; k >= 0 && parts[k].first_task >= parts[i].awaited; k--)
      if (depends_on(unit, plan, &parts[i], &parts[k])) parts[i].awaited = parts[i].first_task;
  }
  parts->persistent = true;
}

int tfcl_fuse_horizontally(const tfcl_unit *unit, const tfcl_plan *plan,
                           const tfcl_emitted_list *kernels, int first) {
  if (kernels->at->persistent) return kernels->count;
  if (!is_profitable(unit, kernels)) return 1;
  tfcl_emitted *parts = &kernels->at[first];
  tfcl_ints operands = {0};
  int count = 0;
  int64_t cycles = 0;
  for (; first + count < kernels->count && can_fuse(parts, count); count++) {
    for (int i = 0; i < parts[count].operands.count; i++)
      tfcl_ints_add(unit->arena, &operands, parts[count].operands.at[i]);
    int64_t task = find_task(unit, plan, parts, count);
    const tfcl_grid *grid = &parts[count].printed.grid;
    cycles += parts[count].launch.cycles;
    if (task < 0 || operands.count > TFCL_MAX_OPERANDS || cycles > unit->target->launch_cycles ||
        task * grid->group[0] + grid->items[0] > TFCL_LAUNCH_ITEMS)
      break;
    parts[count].first_task = task;
  }
  return count ? count : 1;
}
