// search.c: checks and times candidate tile configs.
#include "runtime/autotune/search.h"

#include <math.h>

#include "base/system.h"
#include "compiler/gpu/tile_config.h"
#include "runtime/autotune/tunings.h"
#include "runtime/bench/benchmark.h"

#define PARAM(name) (1U << TFCL_##name)

enum { NONE = TFCL_TILE_PARAM_COUNT };

// A speedup below `min_speedup` may be noise.
static const double min_speedup = 1.03, max_timing_seconds = 0.1;

typedef struct {
  tfcl_arena *arena;
  tfcl_device *device;
  const tfcl_search *search;
  const tfcl_autotune_options *options;
  const tfcl_matrix_unit *unit;
  uint32_t params;  // Those that affect these kernels, as a bit mask.
  double deadline;
  int count;
  void **inputs[TFCL_MAX_TUNED_GRAPHS];
  void *expected[TFCL_MAX_TUNED_GRAPHS];  // The results of the first correct candidate.
  tfcl_map tried;
  tfcl_tuning best;
  double best_seconds, seconds;  // Geometric means: of the best, and of the latest candidate.
} tuner;

// Samples of the first results are checked by the interpreter. Later ones are compared with those.
static tfcl_status verify(tuner *t, int p, const tfcl_benchmark *benchmark) {
  double tolerance = t->unit && t->unit->path == TFCL_TF32_UNIT ? 2e-3 : 1e-4;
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
  for (int p = 0; p < t->count; p++) {
    tfcl_benchmark benchmark = {scratch, t->search->graphs[p], t->inputs[p]};
    double seconds = 0, budget = fmin(max_timing_seconds, t->options->seconds / 100);
    tfcl_status status = tfcl_begin_benchmark(&benchmark, t->device);
    if (status == TFCL_OK) status = verify(t, p, &benchmark);
    if (status == TFCL_OK) status = tfcl_time_benchmark(&benchmark, budget, &seconds);
    tfcl_end_benchmark(&benchmark);
    TFCL_RETURN_IF_ERROR(status);
    t->seconds *= pow(seconds, 1.0 / t->count);
  }
  return TFCL_OK;
}

// Returns whether the candidate is the new best.
static bool try_candidate(tuner *t, tfcl_tuning candidate) {
  int number = (int)t->tried.count;
  if ((number && tfcl_now() > t->deadline) ||
      !tfcl_gpu_config_fits(&t->device->target, t->search->reduction, candidate.config) ||
      tfcl_map_add(&t->tried, &candidate.config, sizeof candidate.config, number) < number)
    return false;
  const char *text = tfcl_config_text(t->arena, candidate.config, t->params);
  t->options->show(tfcl_format(t->arena, "%s, try %d: %s", candidate.name, number + 1, text), true);
  tfcl_set_tuning(t->device, candidate);
  tfcl_status status = TFCL_WITH_ARENA(time_candidate, t);
  bool better = status == TFCL_OK && t->seconds * min_speedup < t->best_seconds;
  if (better) t->best = candidate, t->best_seconds = t->seconds;
  tfcl_set_tuning(t->device, t->best);
  if (status)
    t->options->show(
        tfcl_format(t->arena, "%s: skipping %s: %.200s", candidate.name, text, status->message),
        false);
  tfcl_status_free(status);
  return better;
}

// The best config with one parameter doubled and one halved.
static tfcl_tuning neighbour(const tuner *t, int up, int down) {
  tfcl_tuning tuning = t->best;
  if (up != NONE) tuning.config.params[up] *= 2;
  if (down != NONE) tuning.config.params[down] /= 2;
  return tuning;
}

// Returns whether it found a better config.
static bool try_neighbours(tuner *t) {
  static const int moves[][2] = {
      {TFCL_ITEM_M, NONE},        {TFCL_ITEM_N, NONE},          {TFCL_VECTOR, NONE},
      {TFCL_WAVES, NONE},         {TFCL_TILE_K, NONE},          {TFCL_STAGES, NONE},
      {TFCL_UNROLL, NONE},        {TFCL_TILE_K, TFCL_STAGES},   {TFCL_GROUP_M, NONE},
      {TFCL_GROUP_N, NONE},       {TFCL_GROUP_M, TFCL_GROUP_N}, {TFCL_ITEM_M, TFCL_GROUP_M},
      {TFCL_ITEM_N, TFCL_GROUP_N}};
  bool improved = false;
  for (size_t m = 0; m < TFCL_COUNT(moves); m++) {
    if ((1U << moves[m][0] | 1U << moves[m][1]) & ~(t->params | 1U << NONE)) continue;
    for (int flip = 0; flip < 2; flip++)
      while (try_candidate(t, neighbour(t, moves[m][flip], moves[m][!flip]))) improved = true;
  }
  return improved;
}

tfcl_status tfcl_run_search(tfcl_arena *arena, tfcl_device *device, const tfcl_search *search,
                            const tfcl_autotune_options *options) {
  tfcl_value x = search->reduction;
  tuner t = {arena,
             device,
             search,
             options,
             .params = PARAM(GROUP_M) | PARAM(VECTOR) | (x ? PARAM(WAVES) : 0),
             .deadline = tfcl_now() + options->seconds,
             .tried = {.arena = arena},
             .best = tfcl_tuning_for(&device->target, x, search->by_shape),
             .best_seconds = INFINITY};
  if (x && x->op == TFCL_DOT) {
    t.unit = tfcl_matrix_unit_of(&device->target, x->in[0]->dtype);
    t.params = ((1U << NONE) - 1) & ~(t.unit ? PARAM(VECTOR) : 0);
  }
  t.best.config = tfcl_gpu_config_of(&device->target, x);
  TFCL_RETURN_IF_ERROR(tfcl_store_tuning(arena, device, t.best));
  for (; t.count < TFCL_MAX_TUNED_GRAPHS && search->graphs[t.count]; t.count++)
    t.inputs[t.count] = tfcl_random_inputs(arena, search->graphs[t.count]);
  try_candidate(&t, t.best);
  double before = t.best_seconds;
  while (try_neighbours(&t)) continue;
  if (isinf(t.best_seconds))
    return tfcl_error(TFCL_INTERNAL, "no tile config for %s works", t.best.name);
  options->show(tfcl_format(arena, "%s: %s: %.3f ms, was %.3f; tried %d%s", t.best.name,
                            tfcl_config_text(arena, t.best.config, t.params), 1e3 * t.best_seconds,
                            1e3 * before, (int)t.tried.count,
                            tfcl_now() > t.deadline ? ", until time ran out" : ""),
                false);
  return tfcl_store_tuning(arena, device, t.best);
}
