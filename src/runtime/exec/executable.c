// executable.c: compiles a graph and builds its kernels.
#include "runtime/exec/executable.h"

#include <stdlib.h>

#include "base/counters.h"
#include "base/log.h"
#include "compiler/compile.h"
#include "compiler/print/print.h"
#include "compiler/rewrite/hoist.h"
#include "compiler/rewrite/rewrite.h"
#include "runtime/exec/candidates.h"

// Autotuning candidates are built one by one, and all other kernels in one batch.
static tfcl_status get_kernels(tfcl_arena *scratch, tfcl_executable *e,
                               const tfcl_kernel_source *sources) {
  const tfcl_launch *launches = e->plan.launches.at;
  tfcl_ints indices = {0};
  TFCL_LIST(tfcl_kernel_source) batch = {0};
  for (int i = 0; i < e->plan.launches.count; i += 1 + launches[i].alternatives) {
    if (launches[i].alternatives) {
      TFCL_RETURN_IF_ERROR(tfcl_prepare_candidates(e, sources, i));
      continue;
    }
    TFCL_PUSH(scratch, indices, i);
    TFCL_PUSH(scratch, batch, sources[i]);
  }
  tfcl_shared_kernel **kernels = TFCL_NEW(scratch, tfcl_shared_kernel *, indices.count);
  tfcl_status status = tfcl_get_kernels(e->device, batch.at, batch.count, kernels, &e->origins);
  for (int i = 0; i < indices.count; i++) e->kernels[indices.at[i]] = kernels[i];
  return status;
}

static void unref_kernels(tfcl_executable *e) {
  for (int i = 0; e->kernels && i < e->plan.launches.count; i++) tfcl_unref_kernel(e->kernels[i]);
  e->kernels = NULL;
}

static int64_t group_size(const tfcl_launch *launch) {
  return launch->grid.group[0] * launch->grid.group[1] * launch->grid.group[2];
}

bool tfcl_can_launch(const tfcl_executable *e) {
  for (int i = 0; i < e->plan.launches.count; i++) {
    tfcl_kernel kernel = tfcl_kernel_on(e->kernels[i], e->device);
    int64_t items = group_size(&e->plan.launches.at[i]);
    if (!kernel || (items > 1 && items > tfcl_kernel_max_group_size(e->device, kernel)))
      return false;
  }
  return true;
}

// A kernel that needs many registers has a lower work-group limit than the device, which is known
// only once it is built. Lowers the target's limit to match, and returns whether it changed.
static bool lower_group_limit(const tfcl_executable *e, tfcl_target *target) {
  const tfcl_launch *launches = e->plan.launches.at;
  int before = target->max_group_size;
  for (int i = 0; i < e->plan.launches.count; i += 1 + launches[i].alternatives) {
    int64_t items = group_size(&launches[i]);
    if (launches[i].alternatives || items == 1) continue;
    int64_t limit = tfcl_kernel_max_group_size(e->device, tfcl_kernel_on(e->kernels[i], e->device));
    while (items > limit && target->max_group_size > tfcl_max_i64(limit, 1))
      target->max_group_size /= 2;
  }
  return target->max_group_size < before;
}

// A custom kernel's work-group size or local memory may exceed the device's limits.
static tfcl_status check_custom_launches(const tfcl_executable *e,
                                         const tfcl_kernel_source *sources) {
  const tfcl_launch *launches = e->plan.launches.at;
  for (int i = 0; i < e->plan.launches.count; i += 1 + launches[i].alternatives)
    if (!launches[i].alternatives && sources[i].custom)
      TFCL_RETURN_IF_ERROR(
          tfcl_check_launch(e->device, tfcl_kernel_on(e->kernels[i], e->device), &launches[i]));
  return TFCL_OK;
}

static bool needs_missing_float64(const tfcl_device *device, const tfcl_graph *graph) {
  for (int i = 0; i < graph->nodes.count && !device->has_float64; i++)
    if (graph->nodes.at[i]->dtype == TFCL_F64) return true;
  return false;
}

// Compiles for another device that has float64. If there is none, TensorFlow keeps such ops on the
// CPU, but it cannot see inside a StableHLO module.
static tfcl_status compile_offloaded(tfcl_arena *scratch, tfcl_executable *e,
                                     const tfcl_graph *graph, tfcl_shape_mode shape_mode) {
  tfcl_device *other = tfcl_device_with_float64();
  if (!other)
    return tfcl_error(TFCL_UNIMPLEMENTED, "%s cannot compute in float64", e->device->name);
  tfcl_release(e->packing);
  e->packing = NULL, e->constants.count = 0;
  tfcl_graph unhoisted = *graph;
  unhoisted.params.at =
      tfcl_arena_copy(scratch, unhoisted.params.at, unhoisted.params.count * sizeof(tfcl_param));
  for (int i = 0; i < unhoisted.params.count; i++)
    unhoisted.params.at[i].constant = TFCL_MAY_CHANGE;
  tfcl_status status = tfcl_make_executable(other, &unhoisted, shape_mode, NULL, &e->offloaded);
  if (!e->offloaded) return status;
  e->plan = (tfcl_plan){e->offloaded->plan.graph, .donated = e->offloaded->plan.donated};
  e->origins = e->offloaded->origins;
  e->bytes = sizeof *e + tfcl_arena_bytes(&e->arena) + e->offloaded->bytes;
  return TFCL_OK;
}

static void append_listing(tfcl_listing_text *text, const tfcl_listing *listing) {
  TFCL_PUSH(text->arena, text->graphs, tfcl_graph_text(text->arena, &listing->graph));
  for (int i = 0; i < listing->sources.count; i++)
    TFCL_PUSH(text->arena, text->sources,
              tfcl_print_program(text->arena, &listing->sources.at[i], 1));
}

uint32_t tfcl_rejected_paths(tfcl_device *device, uint32_t paths) {
  uint32_t rejected = 0;
  for (tfcl_vendor_path path = 0; path < TFCL_PATH_COUNT && device->path_fault; path++)
    if (tfcl_has_bit(paths, path) && device->path_fault(device, path)) rejected |= 1U << path;
  return rejected;
}

// A vendor path is checked only once some plan would use it.
static tfcl_status make_plan(tfcl_arena *scratch, tfcl_executable *e, const tfcl_graph *graph,
                             tfcl_shape_mode shape_mode, tfcl_target *target,
                             tfcl_listing *listing) {
  for (;;) {
    TFCL_RETURN_IF_ERROR(
        tfcl_compile(&e->arena, scratch, graph, target, shape_mode, &e->plan, listing));
    uint32_t rejected = tfcl_rejected_paths(e->device, e->plan.paths);
    if (!rejected) return TFCL_OK;
    target->paths &= ~rejected;
  }
}

// Sets `again` if it has changed the target, because the driver refuses kernels made for it.
static tfcl_status build_plan(tfcl_arena *scratch, tfcl_executable *e, const tfcl_listing *listing,
                              tfcl_target *target, bool *again) {
  tfcl_status status = get_kernels(scratch, e, listing->sources.at);
  *again = status ? status->code == TFCL_INTERNAL && e->plan.paths : lower_group_limit(e, target);
  if (!status || !*again) return status;
  tfcl_log(TFCL_LOG_COMPILES, "using portable kernels, since %s", status->message);
  tfcl_status_free(status);
  target->paths &= ~e->plan.paths;
  return TFCL_OK;
}

// Only kernels that are all but sure to build and launch may be deferred. These vendors' compilers
// fit a kernel's registers to its work-group size.
static bool is_deferrable(const tfcl_executable *e, const tfcl_graph *graph) {
  const tfcl_plan *plan = &e->plan;
  int64_t vendor = e->device->vendor_id;
  bool deferrable = !e->packing && !plan->paths &&
                    (e->device->kind == TFCL_CPU_DEVICE || vendor == TFCL_AMD ||
                     vendor == TFCL_INTEL || vendor == TFCL_NVIDIA);
  for (int i = 0; i < plan->commands.count; i++)
    deferrable = deferrable && !plan->commands.at[i].control;
  // Also, the copy of the graph that deferring keeps would outlive a custom op's source.
  for (int i = 0; i < graph->nodes.count; i++)
    deferrable = deferrable && !tfcl_is_custom(graph->nodes.at[i]->op);
  return deferrable;
}

// Integers have the same bits in the interpreter as in kernels. It may take long only to spare the
// host a wait, since most results on the device are never asked for early.
static bool is_predictable(const tfcl_graph *graph, const tfcl_plan *plan) {
  int64_t steps = 0;
  for (int i = 0; i < graph->nodes.count; i++) {
    tfcl_value x = graph->nodes.at[i];
    if (tfcl_dtype_in(x->dtype, TFCL_FLOATS)) return false;
    steps += x->op == TFCL_SCATTER ? tfcl_size(x) * tfcl_size(x->in[1]) : tfcl_size(x);
  }
  return steps <= (plan->downloads.count ? 1 << 20 : 1 << 10);
}

static void leave_unbuilt(tfcl_executable *e, const tfcl_listing *listing) {
  int count = e->plan.launches.count;
  e->sources = tfcl_arena_copy(&e->arena, listing->sources.at, count * sizeof *e->sources);
  for (tfcl_kernel_source *s = e->sources; s < e->sources + count; s++) {
    s->name = tfcl_format(&e->arena, "%s", s->name);
    s->text = tfcl_format(&e->arena, "%s", s->text);
    s->label = tfcl_format(&e->arena, "%s", s->label);
  }
  e->unbuilt = true;
}

static tfcl_status prepare_to_defer(tfcl_arena *scratch, tfcl_executable *e,
                                    const tfcl_graph *graph, const tfcl_listing *listing) {
  TFCL_RETURN_IF_ERROR(
      tfcl_ref_kernels(e->device, listing->sources.at, e->plan.launches.count, e->kernels));
  if (!tfcl_can_launch(e)) leave_unbuilt(e, listing);
  e->predictable = is_predictable(graph, &e->plan);
  if (!e->unbuilt && !e->predictable) return TFCL_OK;
  tfcl_builder kept = tfcl_new_builder(&e->arena);
  kept.cse.arena = scratch;
  tfcl_rewrite(&kept, graph, NULL, &(tfcl_unit){scratch});
  e->graph = kept.graph;
  return tfcl_builder_status(&kept);
}

typedef enum { ONLY_LIST, BUILD, BUILD_LATER } build_mode;

static tfcl_status compile(tfcl_arena *scratch, tfcl_executable *e, const tfcl_graph *graph,
                           tfcl_shape_mode shape_mode, tfcl_listing_text *text, build_mode mode) {
  tfcl_hoisted parts;
  TFCL_RETURN_IF_ERROR(tfcl_hoist(scratch, graph, &e->device->target, &parts));
  if (parts.once.results.count) {
    for (int i = 0; i < parts.constants.count; i++)
      TFCL_PUSH(&e->arena, e->constants, parts.constants.at[i]);
    e->packing_key = tfcl_graph_fingerprint(scratch, &parts.once);
    TFCL_RETURN_IF_ERROR(tfcl_make_executable(e->device, &parts.once, TFCL_DYNAMIC_SHAPES, text,
                                              mode != ONLY_LIST ? &e->packing : NULL));
    e->bytes = e->packing ? e->packing->bytes : 0;
  }
  tfcl_listing listing;
  tfcl_target target = e->device->target;
  for (bool again = true; again; text = NULL) {
    unref_kernels(e);
    TFCL_RETURN_IF_ERROR(make_plan(scratch, e, &parts.always, shape_mode, &target, &listing));
    // Only the first attempt is listed, so that the text does not depend on the mode.
    if (text) append_listing(text, &listing);
    if (mode == ONLY_LIST) return TFCL_OK;
    if (e->plan.launches.count && needs_missing_float64(e->device, &listing.graph))
      return compile_offloaded(scratch, e, graph, shape_mode);
    if (tfcl_logging(TFCL_LOG_SOURCE))
      tfcl_log(TFCL_LOG_SOURCE, "the graph:\n%s", tfcl_graph_text(scratch, &listing.graph));
    e->kernels = TFCL_NEW(&e->arena, tfcl_shared_kernel *, e->plan.launches.count);
    e->best = TFCL_NEW(&e->arena, atomic_int, e->plan.launches.count);
    e->deferrable = mode == BUILD_LATER && is_deferrable(e, graph);
    if (e->deferrable) {
      TFCL_RETURN_IF_ERROR(prepare_to_defer(scratch, e, graph, &listing));
      break;
    }
    TFCL_RETURN_IF_ERROR(build_plan(scratch, e, &listing, &target, &again));
  }
  if (e->device->on_compile) e->device->on_compile(e->device, &target, &listing.unsplit);
  e->bytes += sizeof *e + tfcl_arena_bytes(&e->arena);
  return check_custom_launches(e, listing.sources.at);
}

static void destroy(tfcl_executable *executable) {
  unref_kernels(executable);
  tfcl_release(executable->offloaded);
  tfcl_release(executable->packing);
  tfcl_arena_release(&executable->arena);
  free(executable);
}

static tfcl_status make(tfcl_device *device, const tfcl_graph *graph, tfcl_shape_mode shape_mode,
                        tfcl_listing_text *text, build_mode mode, tfcl_executable **out) {
  tfcl_executable *e = calloc(1, sizeof *e);
  if (out) *out = NULL;
  if (!e) return tfcl_out_of_memory();
  e->device = device;
  tfcl_status status = TFCL_WITH_ARENA(compile, e, graph, shape_mode, text, mode);
  if (status != TFCL_OK || !out) {
    destroy(e);
    return status;
  }
  tfcl_count(TFCL_EXECUTABLES, 1);
  *out = tfcl_retain(e);
  return TFCL_OK;
}

tfcl_status tfcl_make_executable(tfcl_device *device, const tfcl_graph *graph,
                                 tfcl_shape_mode shape_mode, tfcl_listing_text *text,
                                 tfcl_executable **out) {
  return make(device, graph, shape_mode, text, out ? BUILD : ONLY_LIST, out);
}

tfcl_status tfcl_make_unbuilt_executable(tfcl_device *device, const tfcl_graph *graph,
                                         tfcl_executable **out) {
  return make(device, graph, TFCL_DYNAMIC_SHAPES, NULL, BUILD_LATER, out);
}

tfcl_executable *tfcl_retain(tfcl_executable *executable) {
  executable->references++;
  return executable;
}

void tfcl_release(tfcl_executable *executable) {
  if (!executable || --executable->references) return;
  tfcl_count(TFCL_EXECUTABLES_RELEASED, 1);
  destroy(executable);
}
