// large.c: chooses a kernel's index type, and cuts its grid into launches.
#include "compiler/codegen/large.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// These leave the schedules room to step past the end, and to estimate costs.
static const int64_t MAX_NUMBER = INT64_C(1) << 48;
static const double MAX_ITERATIONS = 0x1p56;

// The greatest magnitude among an instruction's bounds and the numbers of its index arithmetic.
static int64_t largest_in(const tfcl_instr *instr) {
  if (instr->kind > TFCL_DO_GUARDED) return 0;
  int64_t largest = tfcl_max_i64(llabs(instr->imm), tfcl_max_i64(-instr->low, instr->high));
  for (int i = 0; i < instr->term_count; i++)
    largest = tfcl_max_i64(largest, llabs(instr->terms[i].scale));
  return largest;
}

static int64_t largest_number(const tfcl_nest *nest, tfcl_value first) {
  // A sort counts whole runs, the last of which may be almost empty.
  int64_t largest = first->op == TFCL_SORT ? 2 * tfcl_size(first) : 0;
  if (first->op == TFCL_SCATTER)
    largest = tfcl_size(first->in[2]);  // It numbers its updates' elements.
  for (int i = 0; i < nest->operands.count; i++)
    largest = tfcl_max_i64(largest, tfcl_size(nest->nodes[nest->operands.at[i]]));
  for (tfcl_loop_kind kind = 0; kind < TFCL_LOOP_KIND_COUNT; kind++)
    largest = tfcl_max_i64(largest, tfcl_loop_extent(nest, kind));
  for (int i = 0; i < nest->instrs.count; i++)
    if (nest->instrs.at[i].live) largest = tfcl_max_i64(largest, largest_in(&nest->instrs.at[i]));
  return largest;
}

bool tfcl_fit_to_sizes(tfcl_kernel_builder *k, const tfcl_nest *nest, tfcl_value first) {
  int64_t largest = largest_number(nest, first);
  k->index_type = k->target->long_indices ? TFCL_I64 : tfcl_index_type(largest);
  double iterations = 1;
  for (tfcl_loop_kind kind = TFCL_LOOP_BATCH; kind < TFCL_LOOP_KIND_COUNT; kind++)
    iterations *= (double)tfcl_loop_extent(nest, kind);
  return largest <= MAX_NUMBER && iterations <= MAX_ITERATIONS;
}

// With fewer work-groups than compute units, a launch would take no less time.
void tfcl_limit_launches(tfcl_kernel_builder *k, tfcl_launch *whole) {
  const tfcl_target *target = k->target;
  k->launch_items = target->launch_items ? target->launch_items : TFCL_LAUNCH_ITEMS;
  if (!target->launch_cycles || k->error) return;
  double cycles = tfcl_k_item_cycles(k), items = (double)k->groups * (double)k->group_size;
  whole->cycles = (int64_t)fmin(cycles * items, MAX_ITERATIONS);
  int64_t most = tfcl_max_i64((int64_t)((double)target->launch_cycles / cycles),
                              target->compute_units * k->group_size);
  k->launch_items = tfcl_min_i64(k->launch_items, most);
}

static void add_launches(tfcl_arena *arena, const tfcl_emitted *whole, tfcl_emitted_list *list) {
  const tfcl_printed *printed = &whole->printed;
  int64_t size = printed->grid.group[0], groups = printed->grid.items[0] / size;
  int64_t count = tfcl_ceil_div(groups, printed->launch_groups);
  for (int64_t first = 0; first < groups; first += printed->launch_groups) {
    tfcl_emitted part = *whole;
    part.launch.cost /= count, part.launch.cycles /= count;
    part.launch.bytes /= count, part.launch.flops /= count;
    part.printed.grid.items[0] = size * tfcl_min_i64(printed->launch_groups, groups - first);
    part.printed.words.at =
        tfcl_arena_copy(arena, printed->words.at, printed->words.count * sizeof(int32_t));
    memcpy(part.printed.words.at, &first, sizeof first);
    TFCL_PUSH(arena, *list, part);
  }
}

void tfcl_split_launches(tfcl_arena *arena, tfcl_emitted_list *kernels) {
  tfcl_emitted_list all = {0};
  for (int i = 0; i < kernels->count; i++) {
    if (kernels->at[i].printed.launch_groups)
      add_launches(arena, &kernels->at[i], &all);
    else
      TFCL_PUSH(arena, all, kernels->at[i]);
  }
  *kernels = all;
}
