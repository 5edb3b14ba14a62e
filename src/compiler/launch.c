// launch.c: puts a signature around drafts, names the kernel by its text, and adds it to the plan.
#include <inttypes.h>
#include <string.h>

#include "compiler/draft.h"

typedef struct {
  const tfcl_unit *unit;
  const tfcl_draft *parts;
  int count;
  tfcl_draft all;  // What the parts need between them.
} kernel;

static tfcl_draft join(tfcl_arena *arena, const tfcl_draft *parts, int count) {
  tfcl_draft all = parts[0];
  if (count > 1) all.operands = (tfcl_ints){0};
  for (int p = 0; p < count && count > 1; p++) {
    const tfcl_draft *part = &parts[p];
    for (int i = 0; i < part->operands.count; i++)
      tfcl_ints_add(arena, &all.operands, part->operands.at[i]);
    all.math_widths |= part->math_widths;
    all.half_widths |= part->half_widths;
    all.scratch_bytes = tfcl_most(all.scratch_bytes, part->scratch_bytes);
    all.launch.grid.items[0] =
        tfcl_most(all.launch.grid.items[0], part->first_task + part->launch.grid.items[0]);
    if (!p) continue;
    all.launch.effort += part->launch.effort;
    all.launch.label = tfcl_format(arena, "%s; %s", all.launch.label, part->launch.label);
  }
  return all;
}

static void write_part(tfcl_emitter *e, const kernel *k, const tfcl_draft *part) {
  if (k->count > 1)
    tfcl_open(e, "if (get_global_id(0) - %d < %d)", (int)part->first_task,
              (int)part->launch.grid.items[0]);
  if (part->in_tasks)
    tfcl_line(e, "const int task = get_global_id(0) - %d;", (int)part->first_task);
  for (int i = 0; !part->whole && i < part->operands.count; i++) {
    const char *type = tfcl_memory_type(k->unit->graph.nodes.at[part->operands.at[i]]->dtype);
    int at = k->count > 1 ? tfcl_ints_find(&k->all.operands, part->operands.at[i]) : i;
    tfcl_line(e, "__global %s *p%d = (__global %s *)(tfcl_memory%d + tfcl_args.offset[%d]);", type,
              i, type, at, at);
  }
  tfcl_append(e->out, part->statements, strlen(part->statements));
  if (k->count > 1) tfcl_close(e);
}

static const char *text_of(tfcl_arena *arena, const kernel *k, const char *name) {
  const tfcl_draft *all = &k->all;
  const int64_t *group = all->launch.grid.group;
  tfcl_text out = {.arena = arena};
  tfcl_emitter e = {arena, .out = &out, .depth = 1};
  // Fusing a multiply and an add at will could round two copies of one value differently.
  if (!all->whole) tfcl_print(&out, "#pragma OPENCL FP_CONTRACT OFF\n");
  for (int width = 1; width <= 16; width *= 2) {
    tfcl_binding suffix = {"N", tfcl_width_suffix(&e, width)};
    if (all->math_widths & width) tfcl_print(&out, "%s", TFCL_EXPAND(&e, tfcl_math_cl, suffix));
    if (all->half_widths & width) tfcl_print(&out, "%s", TFCL_EXPAND(&e, tfcl_half_cl, suffix));
  }
  tfcl_print(&out, "%stypedef struct { ulong offset[%d]; ", all->preamble, all->operands.count);
  if (all->launch.words.count) tfcl_print(&out, "int word[%d]; ", all->launch.words.count);
  tfcl_print(&out, "} %s_args;\n__kernel", name);
  if (!all->any_group)
    tfcl_print(&out, " __attribute__((reqd_work_group_size(%d, %d, %d)))", (int)group[0],
               (int)group[1], (int)group[2]);
  tfcl_print(&out, "\nvoid %s(", name);
  for (int i = 0; i < all->operands.count; i++)
    tfcl_print(&out, "__global char *tfcl_memory%d, ", i);
  tfcl_print(&out, "%s_args tfcl_args) {\n", name);
  if (all->scratch_bytes)
    tfcl_line(&e, "__local char scratch[%d] __attribute__((aligned(64)));",
              (int)all->scratch_bytes);
  for (int p = 0; p < k->count; p++) write_part(&e, k, &k->parts[p]);
  tfcl_print(&out, "}\n");
  return out.data;
}

void tfcl_add_launch(const tfcl_unit *unit, const tfcl_draft *parts, int count,
                     tfcl_arena *plan_arena, tfcl_plan *plan, tfcl_listing *listing) {
  kernel k = {unit, parts, count, join(unit->arena, parts, count)};
  const char *text = text_of(unit->arena, &k, "");
  tfcl_fingerprint print = tfcl_fingerprint_of(text, strlen(text));
  const char *name = tfcl_format(unit->arena, "k%016" PRIx64 "%016" PRIx64, print.high, print.low);

  tfcl_launch launch = k.all.launch;
  launch.kernels = count;
  launch.label = tfcl_format(plan_arena, "%s", launch.label);
  launch.words.at =
      tfcl_arena_copy(plan_arena, launch.words.at, launch.words.count * sizeof(int32_t));
  launch.fills.at =
      tfcl_arena_copy(plan_arena, launch.fills.at, launch.fills.count * sizeof(tfcl_filling));
  for (int d = 0; d < 3; d++)
    launch.grid.items[d] = tfcl_round_up(launch.grid.items[d], launch.grid.group[d]);
  for (int i = 0; i < k.all.operands.count; i++)
    TFCL_PUSH(plan_arena, launch.operands, unit->facts[k.all.operands.at[i]].place);
  TFCL_PUSH(plan_arena, plan->launches, launch);
  TFCL_PUSH(unit->arena, listing->sources,
            (tfcl_source){name, text_of(unit->arena, &k, name), launch.label, k.all.custom});
}
