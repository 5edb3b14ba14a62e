// autotune.c: times candidate tile configs on a few problems per kernel kind, and stores the best.
#include "runtime/autotune/autotune.h"

#include <math.h>

#include "base/system.h"
#include "compiler/gpu/gpu.h"
#include "runtime/bench/benchmark.h"
#include "runtime/bench/problems.h"
#include "runtime/cache/disk_cache.h"
#include "runtime/conformance/conformance.h"

#define PARAM(name) (1U << TFCL_##name)

enum { PROBLEMS = 2, ALL_PARAMS = (1U << TFCL_TILE_PARAM_COUNT) - 1 };

// A speedup below `min_speedup` may be noise.
static const double tolerance = 1e-4, min_speedup = 1.03, max_timing_seconds = 0.1;

// A problem's first size is per compute unit, so that it fills any device for about as long.
static const struct {
  const char *name;
  uint32_t tuned_params;
  struct {
    const char *kind;
    int per_unit;
    const char *sizes;
  } problems[PROBLEMS];
} kinds[TFCL_KIND_COUNT] = {
    [TFCL_DEFAULT_DOT] = {"default matmuls",
                          ALL_PARAMS,
                          {{"product-nt", 256, "320 96"}, {"conv", 1, "32 32 64 3 2"}}},
    [TFCL_LARGE_DOT] = {"large matmuls",
                        ALL_PARAMS & ~PARAM(WAVES),
                        {{"product", 256, "512 512"}, {"conv", 2, "32 32 256 3 2"}}},
    [TFCL_SMALL_N_DOT] = {"matmuls with small N",
                          ALL_PARAMS & ~PARAM(WAVES),
                          {{"product", 2048, "128 32"}, {"conv", 2, "32 8 16 5 1"}}},
    [TFCL_SMALL_M_DOT] = {"matmuls with small M",
                          ALL_PARAMS,
                          {{"product", 0, "32 1024 2048"}, {"product-nt", 0, "8 1024 4096"}}},
    [TFCL_LARGE_K_DOT] = {"matmuls with large K",
                          ALL_PARAMS,
                          {{"product-tn", 0, "128 8192 64"}, {"conv-filter", 8, "32 16 32 3 2"}}},
    [TFCL_REDUCTION] = {"reductions",
                        PARAM(GROUP_M) | PARAM(WAVES),
                        {{"softmax", 256, "1000"}, {"sum-columns", 4096, "64"}}},
    [TFCL_ELEMENTWISE] = {"elementwise kernels",
                          PARAM(GROUP_M) | PARAM(VECTOR),
                          {{"add", 256, "1024"}, {"tanh", 256, "1024"}}},
};

// Format 1: the value under this key has parameter k in byte k, from the least significant.
static tfcl_fingerprint key_of(tfcl_kernel_kind kind) {
  char key[] = "tiling 1 of kind ?";
  key[sizeof key - 2] = (char)('0' + kind);
  return tfcl_fingerprint_of(key, sizeof key - 1);
}

static int64_t pack_config(tfcl_gpu_tile_config config) {
  int64_t bytes = 0;
  for (int k = 0; k < TFCL_TILE_PARAM_COUNT; k++) bytes |= (int64_t)config.params[k] << 8 * k;
  return bytes;
}

const char *tfcl_list_tuned_devices(tfcl_device **devices, int *count) {
  const char *problem = tfcl_list_devices(tfcl_check_once, devices, count);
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
  const tfcl_autotune_options *options;
  tfcl_kernel_kind kind;
  double deadline, timing_seconds;
  tfcl_arena *arena;
  tfcl_builder builders[PROBLEMS];
  void **inputs[PROBLEMS];
  void *expected[PROBLEMS];  // The results of the first correct candidate.
  tfcl_map tried;
  tfcl_gpu_tile_config best;
  double best_seconds, seconds;  // Geometric means: of the best, and of the latest candidate.
} tuner;

// Samples of the first results are checked by the interpreter. Later ones are compared with those.
static tfcl_status verify(tuner *t, int p, const tfcl_benchmark *benchmark) {
  if (!t->expected[p]) TFCL_RETURN_IF_ERROR(tfcl_check_benchmark(benchmark, tolerance));
  tfcl_tensor result;
  TFCL_RETURN_IF_ERROR(tfcl_benchmark_result(benchmark, 0, &result));
  if (!t->expected[p])
    t->expected[p] =
        tfcl_arena_copy(t->arena, result.data, tfcl_bytes(result.dtype, &result.shape));
  return tfcl_compare(benchmark->arena, &result, t->expected[p], tolerance);
}

static tfcl_status time_candidate(tfcl_arena *scratch, tuner *t) {
  t->seconds = 1;
  for (int p = 0; p < PROBLEMS; p++) {
    tfcl_benchmark benchmark = {scratch, &t->builders[p].graph, t->inputs[p]};
    double seconds = 0;
    tfcl_status status = tfcl_begin_benchmark(&benchmark, t->device);
    if (status == TFCL_OK) status = verify(t, p, &benchmark);
    if (status == TFCL_OK) status = tfcl_time_benchmark(&benchmark, t->timing_seconds, &seconds);
    tfcl_end_benchmark(&benchmark);
    TFCL_RETURN_IF_ERROR(status);
    t->seconds *= pow(seconds, 1.0 / PROBLEMS);
  }
  return TFCL_OK;
}

static const char *describe(const tuner *t, tfcl_gpu_tile_config config) {
  const uint8_t *k = config.params;
  int items = (int)tfcl_group_items(config);
  if (t->kind == TFCL_ELEMENTWISE)
    return tfcl_format(t->arena, "group %d, vector %d", items, k[TFCL_VECTOR]);
  if (t->kind == TFCL_REDUCTION)
    return tfcl_format(t->arena, "group %d, waves %d", items, k[TFCL_WAVES]);
  return tfcl_format(t->arena, "group %dx%d, item %dx%d, K tile %d, vector %d, waves %d",
                     k[TFCL_GROUP_M], k[TFCL_GROUP_N], k[TFCL_ITEM_M], k[TFCL_ITEM_N],
                     k[TFCL_TILE_K], k[TFCL_VECTOR], k[TFCL_WAVES]);
}

// Returns whether the candidate is the new best.
static bool try_candidate(tuner *t, tfcl_gpu_tile_config config) {
  int number = (int)t->tried.count;
  if ((number && tfcl_now() > t->deadline) ||
      !tfcl_gpu_config_fits(&t->device->target, t->kind, config) ||
      tfcl_map_add(&t->tried, &config, sizeof config, number) < number)
    return false;
  const char *name = kinds[t->kind].name;
  t->options->show(tfcl_format(t->arena, "%s, try %d: %s", name, number + 1, describe(t, config)),
                   true);
  t->device->target.tile_configs[t->kind] = config;
  tfcl_status status = TFCL_WITH_ARENA(time_candidate, t);
  bool better = status == TFCL_OK && t->seconds * min_speedup < t->best_seconds;
  if (better) t->best = config, t->best_seconds = t->seconds;
  t->device->target.tile_configs[t->kind] = t->best;
  if (status)
    t->options->show(tfcl_format(t->arena, "%s: skipping %s: %.200s", name, describe(t, config),
                                 status->message),
                     false);
  tfcl_status_free(status);
  return better;
}

// The best config with one parameter doubled and one halved. TFCL_TILE_PARAM_COUNT stands for none.
static tfcl_gpu_tile_config neighbour(const tuner *t, tfcl_tile_param up, tfcl_tile_param down) {
  tfcl_gpu_tile_config config = t->best;
  config.params[up] *= 2, config.params[down] /= 2;
  if (down == TFCL_ITEM_N && config.params[TFCL_VECTOR] > config.params[down])
    config.params[TFCL_VECTOR] /= 2;
  if (up == TFCL_VECTOR && t->kind < TFCL_REDUCTION &&
      config.params[up] > config.params[TFCL_ITEM_N])
    config.params[TFCL_ITEM_N] *= 2;
  return config;
}

// Returns whether it found a better config.
static bool try_neighbours(tuner *t) {
  enum { NONE = TFCL_TILE_PARAM_COUNT };
  static const int moves[][2] = {{TFCL_ITEM_M, NONE},         {TFCL_ITEM_N, NONE},
                                 {TFCL_VECTOR, NONE},         {TFCL_WAVES, NONE},
                                 {TFCL_TILE_K, NONE},         {TFCL_GROUP_M, NONE},
                                 {TFCL_GROUP_N, NONE},        {TFCL_GROUP_M, TFCL_GROUP_N},
                                 {TFCL_ITEM_M, TFCL_GROUP_M}, {TFCL_ITEM_N, TFCL_GROUP_N}};
  bool improved = false;
  for (size_t m = 0; m < TFCL_COUNT(moves); m++) {
    if (((1U << moves[m][0]) | (1U << moves[m][1])) & ALL_PARAMS & ~kinds[t->kind].tuned_params)
      continue;
    for (int flip = 0; flip < 2; flip++)
      while (try_candidate(t, neighbour(t, moves[m][flip], moves[m][!flip]))) improved = true;
  }
  return improved;
}

static tfcl_status build_problem(tuner *t, int p) {
  int per_unit = kinds[t->kind].problems[p].per_unit;
  const char *first =
      per_unit ? tfcl_format(t->arena, " %d", per_unit * t->device->target.compute_units) : "";
  tfcl_builder *b = &t->builders[p];
  *b = tfcl_new_builder(t->arena);
  tfcl_build_problem(b, tfcl_format(t->arena, "%s%s %s", kinds[t->kind].problems[p].kind, first,
                                    kinds[t->kind].problems[p].sizes));
  t->inputs[p] = tfcl_random_inputs(t->arena, &b->graph);
  return tfcl_builder_status(b);
}

// The disk cache only warns when a write fails, but here that would waste the search.
static tfcl_status store_best(const tuner *t) {
  tfcl_disk_add_tuning(&t->device->compiler, key_of(t->kind), pack_config(t->best));
  if (tfcl_disk_find_tuning(&t->device->compiler, key_of(t->kind)) == pack_config(t->best))
    return TFCL_OK;
  return tfcl_error(TFCL_FAILED_PRECONDITION,
                    "the results cannot be stored: the disk cache is off or cannot be written");
}

static tfcl_status tune_kind(tfcl_arena *arena, tuner *t) {
  const char *name = kinds[t->kind].name;
  t->arena = t->tried.arena = arena;
  TFCL_RETURN_IF_ERROR(store_best(t));
  for (int p = 0; p < PROBLEMS; p++) TFCL_RETURN_IF_ERROR(build_problem(t, p));
  try_candidate(t, t->best);
  double before = t->best_seconds;
  while (try_neighbours(t)) continue;
  if (isinf(t->best_seconds)) return tfcl_error(TFCL_INTERNAL, "no tile config for %s works", name);
  t->options->show(
      tfcl_format(arena, "%s: %s: %.3f ms, was %.3f; tried %d%s", name, describe(t, t->best),
                  1e3 * t->best_seconds, 1e3 * before, (int)t->tried.count,
                  tfcl_now() > t->deadline ? ", until time ran out" : ""),
      false);
  return store_best(t);
}

tfcl_status tfcl_autotune(tfcl_device *device, const tfcl_autotune_options *options) {
  double end = tfcl_now() + options->seconds;
  for (tfcl_kernel_kind kind = 0; kind < TFCL_KIND_COUNT; kind++) {
    double budget = (end - tfcl_now()) / (TFCL_KIND_COUNT - kind);
    tuner t = {device, options, kind, .deadline = tfcl_now() + budget, .best_seconds = INFINITY};
    t.timing_seconds = fmin(max_timing_seconds, budget / 100);
    t.best = tfcl_gpu_config_of(&device->target, kind);
    TFCL_RETURN_IF_ERROR(TFCL_WITH_ARENA(tune_kind, &t));
  }
  return TFCL_OK;
}
