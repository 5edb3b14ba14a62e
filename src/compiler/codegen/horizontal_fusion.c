// horizontal_fusion.c: lets consecutive kernels of the cpu schedule share a launch, which costs as
// much as a small kernel does. Independent kernels get tasks of their own, and run in parallel. A
// single-task kernel may also run after those that it depends on, in the same task.
#include "compiler/codegen/launch.h"

// Such launches are seldom reusable, so this is only for plans of a few small kernels.
enum { MAX_KERNELS = 48, MAX_MEAN_COST = 150000 };

static bool is_profitable(const tfcl_unit *unit, const tfcl_emitted_list *kernels) {
  if (!unit->static_shapes || kernels->count > MAX_KERNELS) return false;
  int64_t slack = 0;
  for (int i = 0; i < kernels->count; i++) slack += MAX_MEAN_COST - kernels->at[i].launch.cost;
  return slack > 0;
}

static bool overlap(const tfcl_unit *unit, int first, int second) {
  tfcl_buffer_slice a = unit->info[first].slice, b = unit->info[second].slice;
  tfcl_value x = unit->graph.nodes.at[first], y = unit->graph.nodes.at[second];
  return a.kind == b.kind && a.index == b.index && a.offset < b.offset + tfcl_bytes_of(y) &&
         b.offset < a.offset + tfcl_bytes_of(x);
}

static bool depends_on(const tfcl_unit *unit, const tfcl_emitted *later,
                       const tfcl_emitted *earlier) {
  for (int i = 0; i < later->operands.count; i++)
    for (int k = 0; k < earlier->operands.count; k++)
      if ((tfcl_has_bit(later->written, i) || tfcl_has_bit(earlier->written, k)) &&
          overlap(unit, later->operands.at[i], earlier->operands.at[k]))
        return true;
  return false;
}

static bool can_fuse(const tfcl_emitted *part) {
  return part->printed.in_tasks && !part->printed.custom && !part->printed.words.count;
}

static int64_t tasks_of(const tfcl_emitted *part) { return part->printed.grid.items[0]; }

// The first task of parts[count], or -1 if its dependencies require a separate launch.
static int64_t find_task(const tfcl_unit *unit, const tfcl_emitted *parts, int count) {
  int64_t next_free = 0, shared = -1;
  for (int i = 0; i < count; i++) {
    next_free = tfcl_max_i64(next_free, parts[i].first_task + tasks_of(&parts[i]));
    if (!depends_on(unit, &parts[count], &parts[i])) continue;
    if (tasks_of(&parts[i]) > 1 || tasks_of(&parts[count]) > 1 ||
        (shared >= 0 && shared != parts[i].first_task))
      return -1;
    shared = parts[i].first_task;
  }
  return shared >= 0 ? shared : next_free;
}

int tfcl_fuse_horizontally(const tfcl_unit *unit, const tfcl_emitted_list *kernels, int first) {
  if (!is_profitable(unit, kernels)) return 1;
  tfcl_emitted *parts = &kernels->at[first];
  tfcl_ints operands = {0};
  int count = 0;
  for (; first + count < kernels->count && can_fuse(&parts[count]); count++) {
    for (int i = 0; i < parts[count].operands.count; i++)
      tfcl_ints_add(unit->arena, &operands, parts[count].operands.at[i]);
    int64_t task = find_task(unit, parts, count);
    if (task < 0 || operands.count > TFCL_MAX_OPERANDS) break;
    parts[count].first_task = task;
  }
  return count ? count : 1;
}
