// schedule.c: hands a group to its schedule, and keeps what that has written, with a label.
#include "compiler/schedule.h"

#include <string.h>

#include "compiler/cpu/cpu.h"
#include "compiler/gpu/gpu.h"

enum { LABELS_SHOWN = 8 };

static bool fits_in_int(const tfcl_nest *body) {
  for (tfcl_loop_kind role = 0; role < TFCL_LOOP_KIND_COUNT; role++)
    if (tfcl_loop_extent(body, role) > TFCL_MAX_INDEX) return false;
  for (int i = 0; i < body->instrs.count; i++) {
    const tfcl_instr *instr = &body->instrs.at[i];
    if (instr->live && (instr->low < INT32_MIN || instr->high > INT32_MAX)) return false;
  }
  return true;
}

// Collects the ops that went into `x`, down to the tensors in memory.
static void find_origins(const tfcl_unit *unit, tfcl_value x, tfcl_map *seen, tfcl_strbuf *label) {
  for (int k = 0; k < tfcl_operands(x); k++)
    if (!tfcl_is_in_memory(unit, x->in[k]) && (!k || x->in[k] != x->in[k - 1]))
      find_origins(unit, x->in[k], seen, label);
  const char *origin = unit->graph.origins.at[x->id];
  int known = (int)seen->count;
  // The views that an op puts on its result are read by others, but are no work of that op.
  bool idle =
      !tfcl_operands(x) || (tfcl_is_view(x->op) && origin == unit->graph.origins.at[x->in[0]->id]);
  if (!origin || (idle && !unit->info[x->id].root)) return;
  if (tfcl_map_add(seen, origin, strlen(origin), known) < known) return;
  if (known <= LABELS_SHOWN)
    tfcl_appendf(label, "%s%s", known ? "+" : "", known < LABELS_SHOWN ? origin : "...");
}

static const char *label_of(const tfcl_unit *unit, const tfcl_fusion *group, tfcl_arena *arena) {
  tfcl_map seen = {.arena = arena};
  tfcl_strbuf label = {.arena = arena};
  for (int i = 0; i < group->members.count; i++)
    find_origins(unit, unit->graph.nodes.at[group->members.at[i]], &seen, &label);
  tfcl_value last = unit->graph.nodes.at[group->members.at[group->members.count - 1]];
  if (last->op == TFCL_OUTPUT) last = unit->graph.nodes.at[group->members.at[1]];  // No scratch.
  tfcl_appendf(&label, " %s", tfcl_type_text(arena, last));
  return label.data;
}

static int64_t effort_of(const tfcl_emitter *e, tfcl_value first) {
  enum { POINTS_PER_EFFORT = 2, PRODUCTS_PER_EFFORT = 40, UNKNOWN = INT32_MAX };
  if (first->op == TFCL_KERNEL) return UNKNOWN;
  if (tfcl_is_unfusible(first))
    return tfcl_size(first) + tfcl_size(first->in[tfcl_operands(first) - 1]);
  tfcl_value x = e->nest->reduction;
  if (!x) return tfcl_size(first) / POINTS_PER_EFFORT;
  return tfcl_size(x) * tfcl_split_size(e->nest) /
         (x->op == TFCL_DOT ? PRODUCTS_PER_EFFORT : POINTS_PER_EFFORT);
}

// The group's predicate, unless the kernel has a conditional's operand to copy when that fails.
static tfcl_value exit_test(const tfcl_unit *unit, const tfcl_ints *members) {
  for (int i = 0; i < members->count; i++) {
    tfcl_value x = unit->graph.nodes.at[members->at[i]];
    if (x->op == TFCL_CONDITIONAL && !tfcl_is_in_place(unit, x)) return NULL;
  }
  return tfcl_predicate_of(unit, members);
}

typedef struct {
  const tfcl_unit *unit;
  const tfcl_fusion *group;
  tfcl_value first;
  int configuration;
  tfcl_emitted *draft;
} request;

static void keep(tfcl_emitter *e, const request *r) {
  tfcl_arena *arena = r->unit->arena;
  tfcl_emitted *d = r->draft;
  *d = (tfcl_emitted){{tfcl_format(arena, "%s", label_of(r->unit, r->group, e->arena)), e->grid,
                       effort_of(e, r->first)},
                      tfcl_format(arena, "%s", tfcl_string(&e->preamble)),
                      tfcl_format(arena, "%s", tfcl_string(e->out)),
                      .math_widths = e->math_widths,
                      .half_widths = e->half_widths,
                      .scratch_bytes = e->scratch_bytes,
                      .in_tasks = e->in_tasks,
                      .any_group = e->any_group,
                      .user_kernel = r->first->op == TFCL_KERNEL};
  d->custom = d->user_kernel || e->customs.count;
  if (!d->user_kernel)
    d->launch.grid = (tfcl_grid){{e->groups * e->group_size, 1, 1}, {e->group_size, 1, 1}};
  for (int i = 0; i < e->nest->operands.count; i++) {
    TFCL_PUSH(arena, d->operands, e->nest->operands.at[i]);
    if (tfcl_ints_find(&r->group->members, d->operands.at[i]) >= 0) d->written |= 1U << i;
  }
  for (int i = 0; i < e->fills.count; i++) TFCL_PUSH(arena, d->launch.fills, e->fills.at[i]);
  for (int i = 0; i < e->words.count; i++) TFCL_PUSH(arena, d->launch.words, e->words.at[i]);
  if (e->words.count % 2)
    TFCL_PUSH(arena, d->launch.words, 0);  // The struct has no hidden padding.
}

static tfcl_status write_draft(tfcl_arena *arena, void *context) {
  const request *r = context;
  tfcl_value first = r->first;
  const tfcl_ints *members = &r->group->members;
  // Most templates gain nothing from literal sizes, and a sort's steps share one kernel without.
  bool sized = first->op == TFCL_KERNEL || first->op == TFCL_WINOGRAD_CONV;
  tfcl_nest body = {.static_shapes = sized && r->unit->static_shapes};
  if (tfcl_is_unfusible(first)) {
    for (int k = 0; k < tfcl_operands(first); k++)
      TFCL_PUSH(arena, body.operands, (int)tfcl_skip_reshape(first->in[k])->id);
    for (int i = first->op == TFCL_KERNEL; i < members->count; i++)
      TFCL_PUSH(arena, body.operands, members->at[i]);
  } else if (!tfcl_build_nest(arena, r->unit, members, TFCL_STORE_NEEDED, &body) ||
             !fits_in_int(&body)) {
    return tfcl_error(TFCL_UNIMPLEMENTED, "%s has too many axes, or over %d elements to visit",
                      label_of(r->unit, r->group, arena), TFCL_MAX_INDEX);
  }

  tfcl_strbuf statements = {.arena = arena};
  tfcl_emitter e = {arena, r->unit->target, &body, .out = &statements, .indent = 1, .width = 1};
  e.preamble.arena = arena;
  e.names = TFCL_NEW(arena, const char *, body.instrs.count);
  e.numbers = TFCL_NEW(arena, const char *, (size_t)body.instrs.count *(TFCL_MAX_TERMS + 1));
  tfcl_value predicate = exit_test(r->unit, members);
  if (predicate)
    tfcl_emit_line(&e, "if (!*p%d) return;",
                   tfcl_ints_add(arena, &body.operands, (int)predicate->id));
  if (first->op == TFCL_KERNEL)
    tfcl_schedule_custom(&e, r->unit, first, r->configuration);
  else if (first->op == TFCL_WINOGRAD_CONV)
    tfcl_emit_lines(&e, tfcl_winograd_conv_text(&e, first));
  else if (tfcl_is_unfusible(first))
    tfcl_schedule_unfusible(&e, r->unit, first);
  else if (e.target->schedule == TFCL_SCHEDULE_GPU)
    tfcl_schedule_gpu(&e);
  else if (first->op == TFCL_DOT)
    tfcl_schedule_cpu_dot(&e);
  else
    tfcl_schedule_cpu(&e);
  keep(&e, r);
  if (predicate) r->draft->launch.cost = 0;
  return TFCL_OK;
}

tfcl_status tfcl_emit_fusion(const tfcl_unit *unit, const tfcl_fusion *group,
                             tfcl_emitted_list *drafts) {
  tfcl_value first = unit->graph.nodes.at[group->members.at[0]];
  int count = first->op == TFCL_KERNEL ? first->custom.source->configurations.count : 1;
  for (int c = 0; c < count; c++) {
    tfcl_emitted draft;
    TFCL_RETURN_IF_ERROR(tfcl_with_arena(write_draft, &(request){unit, group, first, c, &draft}));
    draft.launch.alternatives = c ? 0 : count - 1;
    if (draft.launch.alternatives)
      draft.launch.tuning_key = tfcl_custom_fingerprint(unit->arena, first->custom.source, true);
    TFCL_PUSH(unit->arena, *drafts, draft);
  }
  return TFCL_OK;
}
