// commands.c: a fusion becomes launches, a loop or a branch. An update that is not in place starts
// with a copy, and a variable's new value that is not in place ends with one.
#include "compiler/commands.h"

#include "compiler/codegen/large.h"
#include "compiler/schedule.h"

typedef struct {
  const tfcl_unit *unit;
  tfcl_arena *arena;
  tfcl_plan *plan;
  tfcl_listing *listing;
  tfcl_commands *commands;
  tfcl_emitted_list pending;  // Kernels that may yet share launches.
} emitter;

static void launch_pending(emitter *e) {
  tfcl_split_launches(e->unit->arena, &e->pending);
  for (int first = 0, count, alternatives = 0; first < e->pending.count; first += count) {
    count = tfcl_fuse_horizontally(e->unit, e->plan, &e->pending, first);
    if (!alternatives--) {
      TFCL_PUSH(e->arena, *e->commands, (tfcl_command){TFCL_LAUNCH, e->plan->launches.count});
      alternatives = e->pending.at[first].launch.alternatives;
    }
    tfcl_add_launch(e->unit, &e->pending.at[first], count, e->arena, e->plan, e->listing);
  }
  e->pending.count = 0;
}

static void add_command(emitter *e, tfcl_command command) {
  launch_pending(e);
  TFCL_PUSH(e->arena, *e->commands, command);
}

static tfcl_buffer_slice slice_of(const emitter *e, tfcl_value x) {
  return e->unit->info[tfcl_skip_reshape(x)->id].slice;
}

static void add_copy(emitter *e, tfcl_value x, tfcl_buffer_slice to) {
  add_command(e, (tfcl_command){TFCL_COPY, 0, slice_of(e, x), to, tfcl_bytes_of(x)});
}

static void add_call(emitter *e, tfcl_value x) {
  const tfcl_call_site *site = tfcl_call_site_of(e->unit, x);
  tfcl_control *control = site->control;
  if (site->selector) control->on_device = slice_of(e, site->selector);
  for (int c = 0; c < site->callee_count; c++) {
    const tfcl_values *captured = &site->callees[c].captured;
    for (int i = 0; i < x->control.outputs; i++)
      TFCL_PUSH(e->arena, control->regions[c].params, e->unit->info[x->id + 1 + i].slice);
    for (int i = 0; i < captured->count; i++)
      TFCL_PUSH(e->arena, control->regions[c].params, slice_of(e, captured->at[i]));
  }
  add_command(
      e, (tfcl_command){site->callee_count == 1 ? TFCL_LOOP : TFCL_BRANCH, .control = control});
}

static tfcl_status add_fusion(emitter *e, const tfcl_fusion *fusion) {
  const tfcl_unit *unit = e->unit;
  for (int i = 0; i < fusion->members.count; i++) {
    tfcl_value x = unit->graph.nodes.at[fusion->members.at[i]];
    tfcl_value old = tfcl_updated_operand(unit, x);
    if (old && (x->op == TFCL_UPDATE_SLICE || x->op == TFCL_GET) && !tfcl_is_in_place(unit, x))
      add_copy(e, old, slice_of(e, x));
  }
  tfcl_value first = unit->graph.nodes.at[fusion->members.at[0]];
  if (first->op != TFCL_CALL) return tfcl_emit_fusion(unit, fusion, &e->pending);
  add_call(e, first);
  return TFCL_OK;
}

tfcl_status tfcl_emit_commands(const tfcl_unit *unit, tfcl_arena *arena, tfcl_plan *plan,
                               tfcl_listing *listing) {
  emitter e = {unit, arena, plan, listing,
               unit->region ? &unit->region->commands : &plan->commands};
  for (int i = 0; i < unit->fusions.count; i++)
    TFCL_RETURN_IF_ERROR(add_fusion(&e, &unit->fusions.at[i]));
  if (unit->region && !e.commands->count) tfcl_make_persistent(unit, plan, &e.pending);
  launch_pending(&e);
  for (int i = 0; i < unit->graph.nodes.count && !unit->region; i++) {
    const tfcl_node_info *info = &unit->info[i];
    const tfcl_result *result = info->result < 0 ? NULL : &unit->graph.results.at[info->result];
    if (result && result->to == TFCL_TO_PARAM && info->slice.kind == TFCL_IN_BLOCK)
      add_command(&e, (tfcl_command){TFCL_COPY,
                                     0,
                                     info->slice,
                                     {TFCL_IN_PARAM, result->param},
                                     tfcl_bytes_of(result->value)});
  }
  return TFCL_OK;
}
