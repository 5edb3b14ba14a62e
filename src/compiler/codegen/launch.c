// launch.c: joins printed kernels into a launch, with their operands, tasks and labels.
#include "compiler/codegen/launch.h"

void tfcl_add_launch(const tfcl_unit *unit, const tfcl_emitted *parts, int count, tfcl_arena *arena,
                     tfcl_plan *plan, tfcl_listing *listing) {
  tfcl_launch launch = parts->launch;
  tfcl_launch_part *placed = TFCL_NEW(unit->arena, tfcl_launch_part, count);
  tfcl_strbuf label = {.arena = unit->arena};
  tfcl_ints operands = {0};
  uint32_t paths = 0;
  launch.grid = parts->printed.grid, launch.cost = launch.cycles = launch.bytes = launch.flops = 0;
  for (int p = 0; p < count; p++) {
    const tfcl_emitted *part = &parts[p];
    placed[p] = (tfcl_launch_part){&part->printed, part->first_task, part->awaited};
    for (int i = 0; i < part->operands.count; i++)
      placed[p].slots[i] = count > 1 ? tfcl_ints_add(unit->arena, &operands, part->operands.at[i])
                                     : TFCL_PUSH(unit->arena, operands, part->operands.at[i]);
    launch.grid.items[0] =
        tfcl_max_i64(launch.grid.items[0],
                     part->first_task * launch.grid.group[0] + part->printed.grid.items[0]);
    launch.cost += part->launch.cost, launch.cycles += part->launch.cycles;
    launch.bytes += part->launch.bytes, launch.flops += part->launch.flops;
    launch.takes_counter |= part->printed.takes_counter;
    tfcl_appendf(&label, "%s%s", p ? "; " : "", part->launch.label);
    paths |= part->paths;
  }
  if (parts->persistent) {
    launch.iterations = 1, launch.takes_counter = true;
    bool serial = launch.grid.items[0] == count;
    for (int p = 0; p < count; p++) serial = serial && parts[p].awaited == p;
    if (serial) launch.grid.items[0] = 1;
  }
  launch.fused_kernels = count;
  launch.label = tfcl_format(arena, "%s", label.data);
  launch.fills.at =
      tfcl_arena_copy(arena, launch.fills.at, launch.fills.count * sizeof(tfcl_operand_fill));
  for (int i = 0; i < parts->printed.words.count; i++)
    TFCL_PUSH(arena, launch.words, parts->printed.words.at[i]);
  for (int d = 0; d < 3; d++)
    launch.grid.items[d] = tfcl_round_up(launch.grid.items[d], launch.grid.group[d]);
  for (int i = 0; i < operands.count; i++)
    TFCL_PUSH(arena, launch.operands, unit->info[operands.at[i]].slice);
  tfcl_kernel_source source = tfcl_print_source(unit->arena, unit->target, placed, count,
                                                operands.count, parts->persistent);
  source.label = launch.label, source.uses_paths = paths;
  launch.selector = source.selector;
  plan->paths |= paths;
  TFCL_PUSH(arena, plan->launches, launch);
  TFCL_PUSH(unit->arena, listing->sources, source);
}
