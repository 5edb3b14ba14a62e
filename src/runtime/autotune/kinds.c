// kinds.c: the problems on which each kind of kernel is tuned.
#include "base/system.h"
#include "compiler/compile.h"
#include "compiler/gpu/tile_config.h"
#include "runtime/autotune/search.h"
#include "runtime/bench/problems.h"
#include "runtime/exec/executable.h"

// A problem's first size is per compute unit, so that it fills any device for about as long.
static const struct {
  const char *kind;
  int per_unit;
  const char *sizes;
} problems[TFCL_KIND_COUNT][TFCL_MAX_TUNED_GRAPHS] = {
    [TFCL_DEFAULT_DOT] = {{"product-nt", 256, "320 96"}, {"conv", 1, "32 32 64 3 2"}},
    [TFCL_LARGE_DOT] = {{"product", 256, "512 512"}, {"conv", 2, "32 32 256 3 2"}},
    [TFCL_SMALL_N_DOT] = {{"product", 2048, "128 32"}, {"conv", 2, "32 8 16 5 1"}},
    [TFCL_SMALL_M_DOT] = {{"product", 0, "32 1024 2048"}, {"product-nt", 0, "8 1024 4096"}},
    [TFCL_LARGE_K_DOT] = {{"product-tn", 0, "128 8192 64"}, {"conv-filter", 8, "32 16 32 3 2"}},
    [TFCL_REDUCTION] = {{"softmax", 256, "1000"}, {"sum-columns", 4096, "64"}},
    [TFCL_ELEMENTWISE] = {{"add", 256, "1024"}, {"tanh", 256, "1024"}},
};

typedef struct {
  tfcl_kernel_kind kind;
  tfcl_dtype dtype;
} subject;

static tfcl_status tune_kind(tfcl_arena *arena, tfcl_device *device, subject s,
                             const tfcl_autotune_options *options) {
  tfcl_builder builders[TFCL_MAX_TUNED_GRAPHS];
  tfcl_search search = {0};
  for (int p = 0; p < TFCL_MAX_TUNED_GRAPHS; p++) {
    int per_unit = problems[s.kind][p].per_unit;
    const char *first =
        per_unit ? tfcl_format(arena, " %d", per_unit * device->target.compute_units) : "";
    builders[p] = tfcl_new_builder(arena), search.graphs[p] = &builders[p].graph;
    tfcl_build_problem(&builders[p],
                       tfcl_format(arena, "%s%s %s %s", problems[s.kind][p].kind, first,
                                   problems[s.kind][p].sizes, tfcl_dtype_name(s.dtype)));
    TFCL_RETURN_IF_ERROR(tfcl_builder_status(&builders[p]));
  }
  // A tuning is named after the reduction as the schedule gets it.
  tfcl_plan plan;
  tfcl_listing listing;
  TFCL_RETURN_IF_ERROR(tfcl_compile(arena, arena, search.graphs[0], &device->target,
                                    TFCL_STATIC_SHAPES, &plan, &listing));
  for (int i = 0; i < listing.unsplit.nodes.count; i++)
    if (listing.unsplit.nodes.at[i]->op == TFCL_DOT ||
        listing.unsplit.nodes.at[i]->op == TFCL_REDUCE)
      search.reduction = listing.unsplit.nodes.at[i];
  return tfcl_run_search(arena, device, &search, options);
}

tfcl_status tfcl_tune_kinds(tfcl_device *device, const tfcl_autotune_options *options) {
  double end = tfcl_now() + options->seconds;
  subject subjects[3 * TFCL_KIND_COUNT];
  int count = 0;
  device->target.paths &= ~tfcl_rejected_paths(device, device->target.paths);
  for (tfcl_dtype dtype = TFCL_F32; dtype >= TFCL_F16; dtype--)
    for (tfcl_kernel_kind kind = 0; kind < TFCL_KIND_COUNT; kind++)
      if (dtype == TFCL_F32 ||
          (kind < TFCL_REDUCTION && tfcl_matrix_unit_of(&device->target, dtype)))
        subjects[count++] = (subject){kind, dtype};
  for (int i = 0; i < count; i++)
    TFCL_RETURN_IF_ERROR(
        TFCL_WITH_ARENA(tune_kind, device, subjects[i],
                        &(tfcl_autotune_options){(end - tfcl_now()) / (count - i), options->show}));
  return TFCL_OK;
}
