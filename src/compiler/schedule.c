// schedule.c: dispatches each fusion to its schedule, and labels the emitted kernel.
#include "compiler/schedule.h"

#include <string.h>

#include "compiler/codegen/large.h"
#include "compiler/codegen/unfusible.h"
#include "compiler/codegen/work.h"
#include "compiler/cpu/cpu.h"
#include "compiler/gpu/gpu.h"
#include "compiler/rewrite/blocks.h"

enum { LABELS_SHOWN = 8 };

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

// The fusion's predicate, or null if the kernel must copy a conditional's operand when it is false.
static tfcl_value early_exit_predicate(const tfcl_unit *unit, const tfcl_ints *members) {
  for (int i = 0; i < members->count; i++) {
    tfcl_value x = unit->graph.nodes.at[members->at[i]];
    if (x->op == TFCL_CONDITIONAL && !tfcl_is_in_place(unit, x)) return NULL;
  }
  return tfcl_predicate_of(unit, members);
}

// A user's outputs start as zeros, or in a checked run as bytes that show what was not written.
static void add_fills(const tfcl_unit *unit, tfcl_value x, int configuration, tfcl_launch *launch) {
  const tfcl_custom *custom = x->custom.source;
  const tfcl_declarations *outputs = &custom->configurations.at[configuration].outputs;
  for (int i = 0; i < outputs->count; i++) {
    const tfcl_declaration *d = &outputs->at[i];
    int operand = custom->inputs.count + i;
    int64_t start = custom->margin * tfcl_dtype_size(d->dtype);
    if (custom->margin)
      TFCL_PUSH(unit->arena, launch->fills,
                (tfcl_operand_fill){operand, TFCL_MARGIN_BYTE, 0,
                                    tfcl_bytes_of(unit->graph.nodes.at[x->id + 1 + i])});
    if (custom->margin || d->zeroed)
      TFCL_PUSH(unit->arena, launch->fills,
                (tfcl_operand_fill){operand, d->zeroed ? 0 : 0xFF, start,
                                    tfcl_bytes(d->dtype, &d->shape)});
  }
}

static void schedule_sort(tfcl_kernel_builder *k, tfcl_value x) {
  if (x->sort.merges)
    tfcl_schedule_merge(k, x);
  else if (x->sort.run <= TFCL_SHORT_RUN)
    tfcl_schedule_rank_sort(k, x);
  else
    (tfcl_on_cpu(k->target) ? tfcl_schedule_radix_sort : tfcl_schedule_bitonic_sort)(k, x);
}

static bool needs_copy_kernel(const tfcl_unit *unit, tfcl_value x) {
  return x->op == TFCL_SCATTER && !tfcl_on_cpu(unit->target) && !tfcl_is_in_place(unit, x);
}

// `part` counts the kernels of the fusion.
static void schedule(tfcl_emitter *e, const tfcl_unit *unit, tfcl_value x, int part) {
  tfcl_kernel_builder *k = e->k;
  bool on_cpu = tfcl_on_cpu(k->target);
  switch (tfcl_is_unfusible(x) || x->op == TFCL_DOT ? x->op : TFCL_REDUCE) {
    case TFCL_RANDOM: tfcl_schedule_random(k, x); break;
    case TFCL_SORT: schedule_sort(k, x); break;
    case TFCL_SCAN: (on_cpu ? tfcl_schedule_cpu_scan : tfcl_schedule_gpu_scan)(k, x); break;
    case TFCL_TO_WINOGRAD:
    case TFCL_FROM_WINOGRAD: tfcl_schedule_winograd_transform(k, x); break;
    case TFCL_WINOGRAD_CONV: tfcl_schedule_winograd_conv(k, x); break;
    case TFCL_DOT: (on_cpu ? tfcl_schedule_cpu_dot : tfcl_schedule_gpu_dot)(e); break;
    case TFCL_SCATTER:
      if (on_cpu)
        tfcl_schedule_cpu_scatter(e, x, tfcl_is_in_place(unit, x));
      else if (part < needs_copy_kernel(unit, x))
        tfcl_schedule_scatter_copy(k, x);
      else
        tfcl_schedule_gpu_scatter(e, x);
      break;
    default:
      if (on_cpu)
        tfcl_schedule_cpu_loops(e);
      else
        (e->nest->reduction ? tfcl_schedule_gpu_reduce : tfcl_schedule_gpu_elementwise)(e);
  }
}

// An unfusible primitive other than a scatter has only operands in its nest. Most gain nothing from
// static shapes, and without them the merges of a sort share a kernel.
static tfcl_status build_nest(tfcl_arena *arena, const tfcl_unit *unit, const tfcl_fusion *fusion,
                              tfcl_value first, tfcl_nest *nest) {
  const tfcl_ints *members = &fusion->members;
  if (!tfcl_is_unfusible(first) || first->op == TFCL_SCATTER) {
    if (tfcl_build_nest(arena, unit, members, TFCL_STORE_NEEDED, nest)) return TFCL_OK;
    return tfcl_error(TFCL_UNIMPLEMENTED, "%s has too many axes", label_of(unit, fusion, arena));
  }
  bool specialized = first->op == TFCL_KERNEL || first->op == TFCL_WINOGRAD_CONV;
  *nest = (tfcl_nest){arena, specialized && unit->static_shapes, unit->graph.nodes.at};
  for (int k = 0; k < tfcl_operands(first); k++)
    TFCL_PUSH(arena, nest->operands, (int)tfcl_skip_reshape(first->in[k])->id);
  for (int i = first->op == TFCL_KERNEL; i < members->count; i++)
    TFCL_PUSH(arena, nest->operands, members->at[i]);
  return TFCL_OK;
}

// `out` is in the unit's arena.
static tfcl_status emit_kernel(tfcl_arena *arena, const tfcl_unit *unit, const tfcl_fusion *fusion,
                               tfcl_value first, int part, tfcl_emitted *out) {
  tfcl_nest nest;
  TFCL_RETURN_IF_ERROR(build_nest(arena, unit, fusion, first, &nest));
  tfcl_value predicate = early_exit_predicate(unit, &fusion->members);
  int condition = predicate ? tfcl_ints_add(arena, &nest.operands, (int)predicate->id) : -1;
  *out = (tfcl_emitted){{tfcl_format(unit->arena, "%s", label_of(unit, fusion, arena)),
                         .cost = predicate ? 0 : tfcl_estimate_cost(&nest, first)}};
  if (!predicate) tfcl_count_work(&nest, first, &out->launch);
  tfcl_kernel_builder *k = tfcl_new_kernel(arena, unit->target, nest.static_shapes);
  for (int i = 0; i < nest.operands.count; i++) {
    bool written = tfcl_ints_find(&fusion->members, nest.operands.at[i]) >= 0;
    TFCL_PUSH(unit->arena, out->operands, nest.operands.at[i]);
    out->written |= (uint32_t)written << i;
    tfcl_k_add_operand(k, unit->graph.nodes.at[nest.operands.at[i]]->dtype, !written);
  }
  if (first->op == TFCL_KERNEL && tfcl_is_block_kernel(first->custom.source)) {
    const char *problem = tfcl_schedule_block(k, &first->custom.source->configurations.at[part]);
    if (problem) return tfcl_error(TFCL_UNIMPLEMENTED, "%s: %s", out->launch.label, problem);
    out->alone = true;
  } else if (first->op == TFCL_KERNEL) {
    add_fills(unit, first, part, &out->launch);
    tfcl_print_user_kernel(unit->arena, k, first, part, &out->printed);
    return TFCL_OK;
  } else {
    if (!tfcl_fit_to_sizes(k, &nest, first))
      return tfcl_error(TFCL_UNIMPLEMENTED, "%s has too many elements to visit", out->launch.label);
    tfcl_emitter e = tfcl_new_emitter(k, &nest);
    IF (predicate ? LOAD(OPERAND(condition), 0, 1) : NULL) schedule(&e, unit, first, part);
  }
  out->paths = k->paths;
  tfcl_limit_launches(k, &out->launch);
  return tfcl_print_kernel(unit->arena, k, &out->printed);
}

tfcl_status tfcl_emit_fusion(const tfcl_unit *unit, const tfcl_fusion *fusion,
                             tfcl_emitted_list *kernels) {
  tfcl_value first = unit->graph.nodes.at[fusion->members.at[0]];
  int alternatives = first->op == TFCL_KERNEL ? first->custom.source->configurations.count - 1 : 0;
  int start = kernels->count;
  for (int part = 0; part <= alternatives + needs_copy_kernel(unit, first); part++) {
    tfcl_emitted kernel;
    TFCL_RETURN_IF_ERROR(TFCL_WITH_ARENA(emit_kernel, unit, fusion, first, part, &kernel));
    kernel.batch = fusion->first;
    kernel.launch.alternatives = part ? 0 : alternatives;
    if (kernel.launch.alternatives)
      kernel.launch.tuning_key = tfcl_custom_fingerprint(unit->arena, first->custom.source, true);
    TFCL_PUSH(unit->arena, *kernels, kernel);
    // Autotuning compares single launches, so a kernel that takes several has its first config.
    if (alternatives && kernel.printed.launch_groups) {
      kernels->count = start + 1, kernels->at[start].launch.alternatives = 0;
      break;
    }
  }
  return TFCL_OK;
}
