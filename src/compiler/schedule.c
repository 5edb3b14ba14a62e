// schedule.c: dispatches each fusion to its schedule, and labels the emitted kernel.
#include "compiler/schedule.h"

#include <string.h>

#include "compiler/cpu/cpu.h"
#include "compiler/gpu/gpu.h"

enum { LABELS_SHOWN = 8 };

static bool fits_in_int(const tfcl_nest *nest) {
  for (tfcl_loop_kind kind = 0; kind < TFCL_LOOP_KIND_COUNT; kind++)
    if (tfcl_loop_extent(nest, kind) > TFCL_MAX_INDEX) return false;
  for (int i = 0; i < nest->instrs.count; i++) {
    const tfcl_instr *instr = &nest->instrs.at[i];
    if (instr->live && (instr->low < INT32_MIN || instr->high > INT32_MAX)) return false;
  }
  return true;
}

// Appends to `label` the source ops of `x` and of everything inlined into it.
static void find_origins(const tfcl_unit *unit, tfcl_value x, tfcl_map *seen, tfcl_strbuf *label) {
  for (int k = 0; k < tfcl_operands(x); k++)
    if (!tfcl_is_in_memory(unit, x->in[k]) && (!k || x->in[k] != x->in[k - 1]))
      find_origins(unit, x->in[k], seen, label);
  const char *origin = unit->graph.origins.at[x->id];
  int count = (int)seen->count;
  // A view that an op puts on its result is inlined into consumers, but is no work of that op.
  bool trivial =
      !tfcl_operands(x) || (tfcl_is_view(x->op) && origin == unit->graph.origins.at[x->in[0]->id]);
  if (!origin || (trivial && !unit->info[x->id].root)) return;
  if (tfcl_map_add(seen, origin, strlen(origin), count) < count) return;
  if (count <= LABELS_SHOWN)
    tfcl_appendf(label, "%s%s", count ? "+" : "", count < LABELS_SHOWN ? origin : "...");
}

static const char *label_of(const tfcl_unit *unit, const tfcl_fusion *fusion, tfcl_arena *arena) {
  tfcl_map seen = {.arena = arena};
  tfcl_strbuf label = {.arena = arena};
  for (int i = 0; i < fusion->members.count; i++)
    find_origins(unit, unit->graph.nodes.at[fusion->members.at[i]], &seen, &label);
  tfcl_value last = unit->graph.nodes.at[fusion->members.at[fusion->members.count - 1]];
  if (last->op == TFCL_OUTPUT) last = unit->graph.nodes.at[fusion->members.at[1]];  // Not scratch.
  tfcl_appendf(&label, " %s", tfcl_type_text(arena, last));
  return label.data;
}

static int64_t estimate_cost(const tfcl_emitter *e, tfcl_value first) {
  enum { ELEMENTS_PER_NS = 2, FMAS_PER_NS = 40, UNKNOWN = INT32_MAX };
  if (first->op == TFCL_KERNEL) return UNKNOWN;
  if (tfcl_is_unfusible(first))
    return tfcl_size(first) + tfcl_size(first->in[tfcl_operands(first) - 1]);
  tfcl_value x = e->nest->reduction;
  if (!x) return tfcl_size(first) / ELEMENTS_PER_NS;
  return tfcl_size(x) * tfcl_split_size(e->nest) /
         (x->op == TFCL_DOT ? FMAS_PER_NS : ELEMENTS_PER_NS);
}

// The fusion's predicate, or null if the kernel must copy a conditional's operand when it is false.
static tfcl_value early_exit_predicate(const tfcl_unit *unit, const tfcl_ints *members) {
  for (int i = 0; i < members->count; i++) {
    tfcl_value x = unit->graph.nodes.at[members->at[i]];
    if (x->op == TFCL_CONDITIONAL && !tfcl_is_in_place(unit, x)) return NULL;
  }
  return tfcl_predicate_of(unit, members);
}

// Copies what was emitted from the emitter's temporary arena to the unit's.
static void copy_out(tfcl_emitter *e, const tfcl_unit *unit, const tfcl_fusion *fusion,
                     tfcl_value first, tfcl_emitted *out) {
  tfcl_arena *arena = unit->arena;
  *out = (tfcl_emitted){{tfcl_format(arena, "%s", label_of(unit, fusion, e->arena)), e->grid,
                         estimate_cost(e, first)},
                        tfcl_format(arena, "%s", tfcl_string(&e->preamble)),
                        tfcl_format(arena, "%s", tfcl_string(e->out)),
                        .needs = e->needs,
                        .user_kernel = first->op == TFCL_KERNEL};
  out->custom = out->user_kernel || e->customs.count;
  if (!out->user_kernel)
    out->launch.grid = (tfcl_grid){{e->groups * e->group_size, 1, 1}, {e->group_size, 1, 1}};
  for (int i = 0; i < e->nest->operands.count; i++) {
    TFCL_PUSH(arena, out->operands, e->nest->operands.at[i]);
    if (tfcl_ints_find(&fusion->members, out->operands.at[i]) >= 0) out->written |= 1U << i;
  }
  for (int i = 0; i < e->fills.count; i++) TFCL_PUSH(arena, out->launch.fills, e->fills.at[i]);
  for (int i = 0; i < e->words.count; i++) TFCL_PUSH(arena, out->launch.words, e->words.at[i]);
  // An even count leaves the argument struct without hidden padding.
  if (e->words.count % 2) TFCL_PUSH(arena, out->launch.words, 0);
}

static tfcl_status emit_kernel(tfcl_arena *arena, const tfcl_unit *unit, const tfcl_fusion *fusion,
                               tfcl_value first, int configuration, tfcl_emitted *kernel) {
  const tfcl_ints *members = &fusion->members;
  // Most templates gain nothing from static shapes, and without them a sort's steps share a kernel.
  bool specialized = first->op == TFCL_KERNEL || first->op == TFCL_WINOGRAD_CONV;
  tfcl_nest nest = {.static_shapes = specialized && unit->static_shapes};
  if (tfcl_is_unfusible(first)) {
    for (int k = 0; k < tfcl_operands(first); k++)
      TFCL_PUSH(arena, nest.operands, (int)tfcl_skip_reshape(first->in[k])->id);
    for (int i = first->op == TFCL_KERNEL; i < members->count; i++)
      TFCL_PUSH(arena, nest.operands, members->at[i]);
  } else if (!tfcl_build_nest(arena, unit, members, TFCL_STORE_NEEDED, &nest) ||
             !fits_in_int(&nest)) {
    return tfcl_error(TFCL_UNIMPLEMENTED, "%s has too many axes, or over %d elements to visit",
                      label_of(unit, fusion, arena), TFCL_MAX_INDEX);
  }

  tfcl_strbuf statements = {.arena = arena};
  tfcl_emitter e = {arena, unit->target, &nest, .out = &statements, .indent = 1, .width = 1};
  e.preamble.arena = arena;
  e.names = TFCL_NEW(arena, const char *, nest.instrs.count);
  e.numbers = TFCL_NEW(arena, const char *, (size_t)nest.instrs.count *(TFCL_MAX_TERMS + 1));
  tfcl_value predicate = early_exit_predicate(unit, members);
  if (predicate)
    tfcl_emit_line(&e, "if (!*p%d) return;",
                   tfcl_ints_add(arena, &nest.operands, (int)predicate->id));
  if (first->op == TFCL_KERNEL)
    tfcl_schedule_custom(&e, unit, first, configuration);
  else if (first->op == TFCL_WINOGRAD_CONV)
    tfcl_schedule_winograd_conv(&e, first);
  else if (tfcl_is_unfusible(first))
    tfcl_schedule_unfusible(&e, unit, first);
  else if (!tfcl_on_cpu(e.target))
    tfcl_schedule_gpu(&e);
  else if (first->op == TFCL_DOT)
    tfcl_schedule_cpu_dot(&e);
  else
    tfcl_schedule_cpu(&e);
  copy_out(&e, unit, fusion, first, kernel);
  if (predicate) kernel->launch.cost = 0;
  return tfcl_emitter_status(&e);
}

tfcl_status tfcl_emit_fusion(const tfcl_unit *unit, const tfcl_fusion *fusion,
                             tfcl_emitted_list *kernels) {
  tfcl_value first = unit->graph.nodes.at[fusion->members.at[0]];
  int count = first->op == TFCL_KERNEL ? first->custom.source->configurations.count : 1;
  for (int c = 0; c < count; c++) {
    tfcl_emitted kernel;
    TFCL_RETURN_IF_ERROR(TFCL_WITH_ARENA(emit_kernel, unit, fusion, first, c, &kernel));
    kernel.launch.alternatives = c ? 0 : count - 1;
    if (kernel.launch.alternatives)
      kernel.launch.tuning_key = tfcl_custom_fingerprint(unit->arena, first->custom.source, true);
    TFCL_PUSH(unit->arena, *kernels, kernel);
  }
  return TFCL_OK;
}
