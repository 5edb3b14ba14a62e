// autotune.c: times candidates on a few problems of each kind, and keeps the winners.
#include "runtime/autotune/autotune.h"

#include <math.h>

#include "base/log.h"
#include "base/system.h"
#include "compiler/gpu/tile_config.h"
#include "runtime/bench/benchmark.h"
#include "runtime/bench/problems.h"
#include "runtime/cache/disk_cache.h"
#include "runtime/conformance/conformance.h"

#define KNOB(name) (1U << TFCL_##name)

enum { PROBLEMS = 2, EVERY_KNOB = (1U << TFCL_TILE_PARAM_COUNT) - 1 };

// Less of a gain than this may be noise.
static const double tolerance = 1e-4, worthwhile = 1.03, longest_timing = 0.1;

// A problem's first size is per compute unit, so that it fills any device for about as long.
static const struct {
  const char *name;
  uint32_t knobs;
  struct {
    const char *kind;
    int per_unit;
    const char *sizes;
  } problems[PROBLEMS];
} kinds[TFCL_KIND_COUNT] = {
    [TFCL_DEFAULT_DOT] = {"usual products",
                          EVERY_KNOB,
                          {{"product-nt", 256, "320 96"}, {"conv", 1, "32 32 64 3 2"}}},
    [TFCL_LARGE_DOT] = {"large products",
                        EVERY_KNOB & ~KNOB(WAVES),
                        {{"product", 256, "512 512"}, {"conv", 2, "32 32 256 3 2"}}},
    [TFCL_SMALL_N_DOT] = {"products with few columns",
                          EVERY_KNOB & ~KNOB(WAVES),
                          {{"product", 2048, "128 32"}, {"conv", 2, "32 8 16 5 1"}}},
    [TFCL_SMALL_M_DOT] = {"products with few rows",
                          EVERY_KNOB,
                          {{"product", 0, "32 1024 2048"}, {"product-nt", 0, "8 1024 4096"}}},
    [TFCL_LARGE_K_DOT] = {"deep products",
                          EVERY_KNOB,
                          {{"product-tn", 0, "128 8192 64"}, {"conv-filter", 8, "32 16 32 3 2"}}},
    [TFCL_REDUCTION] = {"reductions",
                        KNOB(GROUP_M) | KNOB(WAVES),
                        {{"softmax", 256, "1000"}, {"sum-columns", 4096, "64"}}},
    [TFCL_ELEMENTWISE] = {"elementwise kernels",
                          KNOB(GROUP_M) | KNOB(VECTOR),
                          {{"add", 256, "1024"}, {"tanh", 256, "1024"}}},
};

// Format 1: under this key, the winner has knob k in its byte k, from the least significant.
static tfcl_fingerprint key_of(tfcl_kernel_kind kind) {
  char key[] = "tiling 1 of kind ?";
  key[sizeof key - 2] = (char)('0' + kind);
  return tfcl_fingerprint_of(key, sizeof key - 1);
}

static int64_t packed(tfcl_gpu_tile_config tiling) {
  int64_t bytes = 0;
  for (int k = 0; k < TFCL_TILE_PARAM_COUNT; k++) bytes |= (int64_t)tiling.params[k] << 8 * k;
  return bytes;
}

const char *tfcl_list_tuned_devices(tfcl_device **devices, int *count) {
  const char *problem = tfcl_list_checked_devices(tfcl_check_once, devices, count);
  for (int i = 0; i < *count; i++) {
    tfcl_target *target = &(*devices)[i].target;
    for (tfcl_kernel_kind kind = 0; kind < TFCL_KIND_COUNT && target->schedule == TFCL_SCHEDULE_GPU;
         kind++) {
      uint64_t bytes = tfcl_disk_find_tuning(&(*devices)[i].compiler, key_of(kind));
      tfcl_gpu_tile_config stored = {0};
      for (int k = 0; k < TFCL_TILE_PARAM_COUNT; k++) stored.params[k] = (uint8_t)(bytes >> 8 * k);
      if (tfcl_gpu_config_fits(target, kind, stored)) target->tile_configs[kind] = stored;
    }
  }
  return problem;
}

// The search for one kind.
typedef struct {
  tfcl_device *device;
  const tfcl_autotune_options *search;
  tfcl_kernel_kind kind;
  double deadline, timing;
  tfcl_arena *arena;
  tfcl_builder builders[PROBLEMS];
  void **inputs[PROBLEMS];
  void *expected[PROBLEMS];  // The first right results.
  tfcl_map tried;
  tfcl_gpu_tile_config best;
  double best_seconds, seconds;  // Geometric means: of the best, and of the latest candidate.
} race;

// Samples show that the first results are right; after that, every element counts.
static tfcl_status check(race *r, int p, const tfcl_benchmark *trial) {
  if (!r->expected[p]) TFCL_RETURN_IF_ERROR(tfcl_check_benchmark(trial, tolerance));
  tfcl_tensor result;
  TFCL_RETURN_IF_ERROR(tfcl_benchmark_result(trial, 0, &result));
  if (!r->expected[p])
    r->expected[p] =
        tfcl_arena_copy(r->arena, result.data, tfcl_bytes(result.dtype, &result.shape));
  return tfcl_compare(trial->arena, &result, r->expected[p], tolerance);
}

static tfcl_status measure(tfcl_arena *scratch, void *context) {
  race *r = context;
  r->seconds = 1;
  for (int p = 0; p < PROBLEMS; p++) {
    tfcl_benchmark trial = {scratch, &r->builders[p].graph, r->inputs[p]};
    double seconds = 0;
    tfcl_status status = tfcl_begin_benchmark(&trial, r->device);
    if (status == TFCL_OK) status = check(r, p, &trial);
    if (status == TFCL_OK) status = tfcl_time_benchmark(&trial, r->timing, &seconds);
    tfcl_end_benchmark(&trial);
    TFCL_RETURN_IF_ERROR(status);
    r->seconds *= pow(seconds, 1.0 / PROBLEMS);
  }
  return TFCL_OK;
}

static const char *describe(const race *r, tfcl_gpu_tile_config t) {
  const uint8_t *k = t.params;
  int items = (int)tfcl_group_items(t);
  if (r->kind == TFCL_ELEMENTWISE)
    return tfcl_format(r->arena, "group %d, vector %d", items, k[TFCL_VECTOR]);
  if (r->kind == TFCL_REDUCTION)
    return tfcl_format(r->arena, "group %d, waves %d", items, k[TFCL_WAVES]);
  return tfcl_format(r->arena, "group %dx%d, item %dx%d, depth %d, vector %d, waves %d",
                     k[TFCL_GROUP_M], k[TFCL_GROUP_N], k[TFCL_ITEM_M], k[TFCL_ITEM_N],
                     k[TFCL_TILE_K], k[TFCL_VECTOR], k[TFCL_WAVES]);
}

// Returns whether the candidate is the new best.
static bool try_tiling(race *r, tfcl_gpu_tile_config t) {
  int number = (int)r->tried.count;
  if ((number && tfcl_now() > r->deadline) ||
      !tfcl_gpu_config_fits(&r->device->target, r->kind, t) ||
      tfcl_map_add(&r->tried, &t, sizeof t, number) < number)
    return false;
  const char *name = kinds[r->kind].name;
  r->search->show(tfcl_format(r->arena, "%s, try %d: %s", name, number + 1, describe(r, t)), true);
  r->device->target.tile_configs[r->kind] = t;
  tfcl_status status = tfcl_with_arena(measure, r);
  bool better = status == TFCL_OK && r->seconds * worthwhile < r->best_seconds;
  if (better) r->best = t, r->best_seconds = r->seconds;
  r->device->target.tile_configs[r->kind] = r->best;
  if (status)
    r->search->show(
        tfcl_format(r->arena, "%s: leaving out %s: %.200s", name, describe(r, t), status->message),
        false);
  tfcl_status_free(status);
  return better;
}

// Doubles one knob and halves another. Either may be TFCL_TILE_PARAM_COUNT, for none.
static tfcl_gpu_tile_config turned(const race *r, tfcl_tile_param up, tfcl_tile_param down) {
  tfcl_gpu_tile_config t = r->best;
  t.params[up] *= 2, t.params[down] /= 2;
  if (down == TFCL_ITEM_N && t.params[TFCL_VECTOR] > t.params[down]) t.params[TFCL_VECTOR] /= 2;
  if (up == TFCL_VECTOR && r->kind < TFCL_REDUCTION && t.params[up] > t.params[TFCL_ITEM_N])
    t.params[TFCL_ITEM_N] *= 2;
  return t;
}

// Returns whether it found a better tiling.
static bool try_neighbours(race *r) {
  enum { NONE = TFCL_TILE_PARAM_COUNT };
  static const int moves[][2] = {{TFCL_ITEM_M, NONE},         {TFCL_ITEM_N, NONE},
                                 {TFCL_VECTOR, NONE},         {TFCL_WAVES, NONE},
                                 {TFCL_TILE_K, NONE},         {TFCL_GROUP_M, NONE},
                                 {TFCL_GROUP_N, NONE},        {TFCL_GROUP_M, TFCL_GROUP_N},
                                 {TFCL_ITEM_M, TFCL_GROUP_M}, {TFCL_ITEM_N, TFCL_GROUP_N}};
  bool gained = false;
  for (size_t m = 0; m < TFCL_COUNT(moves); m++) {
    if (((1U << moves[m][0]) | (1U << moves[m][1])) & EVERY_KNOB & ~kinds[r->kind].knobs) continue;
    for (int way = 0; way < 2; way++)
      while (try_tiling(r, turned(r, moves[m][way], moves[m][!way]))) gained = true;
  }
  return gained;
}

static tfcl_status pose(race *r, int p) {
  int per_unit = kinds[r->kind].problems[p].per_unit;
  const char *first =
      per_unit ? tfcl_format(r->arena, " %d", per_unit * r->device->target.compute_units) : "";
  tfcl_builder *b = &r->builders[p];
  *b = tfcl_new_builder(r->arena);
  tfcl_build_problem(b, tfcl_format(r->arena, "%s%s %s", kinds[r->kind].problems[p].kind, first,
                                    kinds[r->kind].problems[p].sizes));
  r->inputs[p] = tfcl_random_inputs(r->arena, &b->graph);
  return tfcl_builder_status(b);
}

// The store only warns of trouble, but here that would waste the search.
static tfcl_status store(const race *r) {
  tfcl_disk_add_tuning(&r->device->compiler, key_of(r->kind), packed(r->best));
  if (tfcl_disk_find_tuning(&r->device->compiler, key_of(r->kind)) == packed(r->best))
    return TFCL_OK;
  return tfcl_error(TFCL_FAILED_PRECONDITION,
                    "the results cannot be stored: the disk cache is off or cannot be written");
}

static tfcl_status run_race(tfcl_arena *arena, void *context) {
  race *r = context;
  const char *name = kinds[r->kind].name;
  r->arena = r->tried.arena = arena;
  TFCL_RETURN_IF_ERROR(store(r));
  for (int p = 0; p < PROBLEMS; p++) TFCL_RETURN_IF_ERROR(pose(r, p));
  try_tiling(r, r->best);
  double before = r->best_seconds;
  while (try_neighbours(r)) continue;
  if (isinf(r->best_seconds)) return tfcl_error(TFCL_INTERNAL, "no tiling of %s works", name);
  r->search->show(
      tfcl_format(arena, "%s: %s: %.3f ms, was %.3f; tried %d%s", name, describe(r, r->best),
                  1e3 * r->best_seconds, 1e3 * before, (int)r->tried.count,
                  tfcl_now() > r->deadline ? ", until time ran out" : ""),
      false);
  return store(r);
}

tfcl_status tfcl_autotune(tfcl_device *device, const tfcl_autotune_options *search) {
  double end = tfcl_now() + search->seconds;
  for (tfcl_kernel_kind kind = 0; kind < TFCL_KIND_COUNT; kind++) {
    double share = (end - tfcl_now()) / (TFCL_KIND_COUNT - kind);
    race r = {device,
              search,
              kind,
              tfcl_now() + share,
              fmin(longest_timing, share / 100),
              .best = tfcl_gpu_config_of(&device->target, kind),
              .best_seconds = INFINITY};
    TFCL_RETURN_IF_ERROR(tfcl_with_arena(run_race, &r));
  }
  return TFCL_OK;
}
