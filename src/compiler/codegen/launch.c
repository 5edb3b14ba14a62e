// launch.c: wraps emitted kernels in a signature, names that by a hash, and adds it to the plan.
#include <inttypes.h>
#include <string.h>

#include "compiler/codegen/kernel.h"

extern const char tfcl_task_loop_cl[], tfcl_division_cl[], tfcl_half_cl[], tfcl_math_cl[],
    tfcl_prefetch_cl[];

typedef struct {
  const tfcl_unit *unit;
  const tfcl_emitted *parts;
  int count;
  tfcl_emitted all;  // The union of the parts' operands and requirements.
} kernel;

static tfcl_emitted merge_parts(tfcl_arena *arena, const tfcl_emitted *parts, int count) {
  tfcl_emitted all = parts[0];
  if (count > 1) all.operands = (tfcl_ints){0};
  for (int p = 0; p < count && count > 1; p++) {
    const tfcl_emitted *part = &parts[p];
    for (int i = 0; i < part->operands.count; i++)
      tfcl_ints_add(arena, &all.operands, part->operands.at[i]);
    all.needs.math_widths |= part->needs.math_widths;
    all.needs.half_widths |= part->needs.half_widths;
    all.needs.scratch_bytes = tfcl_max_i64(all.needs.scratch_bytes, part->needs.scratch_bytes);
    all.launch.grid.items[0] =
        tfcl_max_i64(all.launch.grid.items[0], part->first_task + part->launch.grid.items[0]);
    if (!p) continue;
    all.launch.cost += part->launch.cost;
    all.launch.label = tfcl_format(arena, "%s; %s", all.launch.label, part->launch.label);
  }
  return all;
}

static const char *type_of(const kernel *k, const tfcl_emitted *part, int operand) {
  return tfcl_memory_type(k->unit->graph.nodes.at[part->operands.at[operand]]->dtype);
}

static const char *pointer_text(tfcl_arena *arena, const kernel *k, const tfcl_emitted *part,
                                int operand) {
  int at = k->count > 1 ? tfcl_ints_find(&k->all.operands, part->operands.at[operand]) : operand;
  return tfcl_format(arena, "(__global %s *)(tfcl_memory%d + tfcl_args.offset[%d])",
                     type_of(k, part, operand), at, at);
}

// A task is a function, since PoCL compiles three copies of whatever is inlined in a kernel; it
// crashes if the function is static. Without min_vector_width, Clang uses half of AVX-512's width.
static void define_task(tfcl_strbuf *out, const kernel *k, int p, const char *name) {
  const tfcl_emitted *part = &k->parts[p];
  tfcl_appendf(out, "__attribute__((noinline, min_vector_width(%d)))\nvoid %s_%d(const int task",
               32 * k->unit->target->vector_width, name, p);
  for (int i = 0; i < part->operands.count; i++)
    tfcl_appendf(out, ", __global %s *p%d", type_of(k, part, i), i);
  if (part->needs.scratch_bytes) tfcl_appendf(out, ", __local char *scratch");
  if (part->launch.words.count) tfcl_appendf(out, ", %s_args tfcl_args", name);
  tfcl_appendf(out, ") {\n%s}\n", part->statements);
}

static void call_task(tfcl_strbuf *out, const kernel *k, int p, const char *name) {
  const tfcl_emitted *part = &k->parts[p];
  int first = (int)part->first_task;
  if (k->count > 1)
    tfcl_appendf(out, "if (task - %d < %d) ", first, (int)part->launch.grid.items[0]);
  tfcl_appendf(out, "%s_%d(task - %d", name, p, first);
  for (int i = 0; i < part->operands.count; i++)
    tfcl_appendf(out, ", %s", pointer_text(out->arena, k, part, i));
  tfcl_appendf(out, "%s%s);\n", part->needs.scratch_bytes ? ", scratch" : "",
               part->launch.words.count ? ", tfcl_args" : "");
}

static void write_task_loop(tfcl_emitter *e, const kernel *k, const char *name) {
  tfcl_strbuf calls = {.arena = e->arena};
  for (int p = 0; p < k->count; p++) call_task(&calls, k, p, name);
  if (k->all.needs.scratch_bytes)
    tfcl_emit_line(e, "__local char scratch[%d] __attribute__((aligned(64)));",
                   (int)k->all.needs.scratch_bytes);
  TFCL_EMIT(e, tfcl_task_loop_cl, {"CALLS", calls.data});
}

static void write_statements(tfcl_strbuf *out, const kernel *k) {
  const tfcl_emitted *all = &k->all;
  for (int i = 0; !all->user_kernel && i < all->operands.count; i++)
    tfcl_appendf(out, "  __global %s *p%d = %s;\n", type_of(k, all, i), i,
                 pointer_text(out->arena, k, all, i));
  tfcl_appendf(out, "%s", all->statements);
}

static const char *text_of(tfcl_emitter *e, const kernel *k, const char *name) {
  const tfcl_emitted *all = &k->all;
  const int64_t *group = all->launch.grid.group;
  tfcl_strbuf *out = e->out = TFCL_NEW(e->arena, tfcl_strbuf, 1);
  out->arena = e->arena;
  // Contraction into FMAs could round two copies of one value differently.
  if (!all->user_kernel) tfcl_appendf(out, "#pragma OPENCL FP_CONTRACT OFF\n");
  if (all->needs.in_tasks) tfcl_appendf(out, "%s", TFCL_EXPAND(e, tfcl_prefetch_cl, {0}));
  for (int width = 1; width <= 16; width *= 2) {
    tfcl_binding suffix = {"N", tfcl_width_suffix(e, width)};
    if (all->needs.math_widths & width && k->unit->target->inexact_division)
      tfcl_appendf(out, "%s", TFCL_EXPAND(e, tfcl_division_cl, suffix));
    if (all->needs.math_widths & width && tfcl_uses_own_math(k->unit->target))
      tfcl_appendf(out, "%s", TFCL_EXPAND(e, tfcl_math_cl, suffix));
    if (all->needs.half_widths & width)
      tfcl_appendf(out, "%s", TFCL_EXPAND(e, tfcl_half_cl, suffix));
  }
  tfcl_appendf(out, "%stypedef struct { ulong offset[%d]; ", all->preamble, all->operands.count);
  if (all->launch.words.count) tfcl_appendf(out, "int word[%d]; ", all->launch.words.count);
  tfcl_appendf(out, "} %s_args;\n", name);
  for (int p = 0; p < k->count && all->needs.in_tasks; p++) define_task(out, k, p, name);
  tfcl_appendf(out, "__kernel");
  if (!all->needs.any_group)
    tfcl_appendf(out, " __attribute__((reqd_work_group_size(%d, %d, %d)))", (int)group[0],
                 (int)group[1], (int)group[2]);
  tfcl_appendf(out, "\nvoid %s(", name);
  for (int i = 0; i < all->operands.count; i++)
    tfcl_appendf(out, "__global char *tfcl_memory%d, ", i);
  tfcl_appendf(out, "%s_args tfcl_args%s) {\n", name,
               all->needs.in_tasks ? ", __global uint *tfcl_task_counter" : "");
  if (all->needs.in_tasks)
    write_task_loop(e, k, name);
  else
    write_statements(out, k);
  tfcl_appendf(out, "}\n");
  return out->data;
}

tfcl_status tfcl_add_launch(const tfcl_unit *unit, const tfcl_emitted *parts, int count,
                            tfcl_arena *arena, tfcl_plan *plan, tfcl_listing *listing) {
  kernel k = {unit, parts, count, merge_parts(unit->arena, parts, count)};
  tfcl_emitter e = {unit->arena, .indent = 1};
  const char *text = text_of(&e, &k, "");
  tfcl_fingerprint hash = tfcl_fingerprint_of(text, strlen(text));
  const char *name = tfcl_format(unit->arena, "k%016" PRIx64 "%016" PRIx64, hash.high, hash.low);

  tfcl_launch launch = k.all.launch;
  launch.fused_kernels = count;
  launch.dynamic_scheduling = k.all.needs.in_tasks;
  launch.label = tfcl_format(arena, "%s", launch.label);
  launch.words.at = tfcl_arena_copy(arena, launch.words.at, launch.words.count * sizeof(int32_t));
  launch.fills.at =
      tfcl_arena_copy(arena, launch.fills.at, launch.fills.count * sizeof(tfcl_operand_fill));
  for (int d = 0; d < 3; d++)
    launch.grid.items[d] = tfcl_round_up(launch.grid.items[d], launch.grid.group[d]);
  for (int i = 0; i < k.all.operands.count; i++)
    TFCL_PUSH(arena, launch.operands, unit->info[k.all.operands.at[i]].slice);
  TFCL_PUSH(arena, plan->launches, launch);
  TFCL_PUSH(unit->arena, listing->sources,
            (tfcl_kernel_source){name, text_of(&e, &k, name), launch.label, k.all.custom});
  return tfcl_emitter_status(&e);
}
