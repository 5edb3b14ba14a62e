// benchmark.c: allocates a graph's buffers, runs it, checks its results and times it.
#include "runtime/bench/benchmark.h"

#include <math.h>

#include "base/system.h"
#include "ir/interpret.h"
#include "ir/scalar.h"

enum { SAMPLES = 48, MIN_ROUNDS = 3, MAX_RUNS = 256 };

// A round is at least this long, so that waiting for the device is a small part of it.
static const double min_round_seconds = 1e-3;

// Uniform in [0, 1).
static double next_random(uint64_t *state) {
  *state = *state * 6364136223846793005U + 1442695040888963407U;
  return (double)(*state >> 11) * 0x1p-53;
}

void **tfcl_random_inputs(tfcl_arena *arena, const tfcl_graph *graph) {
  void **inputs = TFCL_NEW(arena, void *, graph->params.count);
  uint64_t state = 1;
  for (int p = 0; p < graph->params.count; p++) {
    tfcl_value x = graph->params.at[p].value;
    bool is_float = tfcl_dtype_in(x->dtype, TFCL_FLOATS);
    double choices = x->dtype == TFCL_BOOL ? 2 : x->dtype == TFCL_I8 ? 256 : 10;
    double least = x->dtype == TFCL_I8 ? INT8_MIN : 0;
    inputs[p] = tfcl_arena_alloc(arena, tfcl_bytes_of(x), 1);
    for (int64_t i = 0, count = tfcl_size(x); i < count; i++) {
      double u = next_random(&state);
      tfcl_store_scalar(
          x->dtype, inputs[p], i,
          tfcl_scalar_of(x->dtype, is_float ? 2 * u - 1 : least + floor(choices * u)));
    }
  }
  return inputs;
}

static tfcl_status allocate(tfcl_benchmark *bench, int64_t bytes, void **address) {
  int at = TFCL_PUSH(bench->arena, bench->allocations, NULL);
  TFCL_RETURN_IF_ERROR(tfcl_alloc(bench->executable->device, bytes, &bench->allocations.at[at]));
  *address = bench->allocations.at[at];
  return TFCL_OK;
}

static tfcl_status run_once(void *context) {
  tfcl_benchmark *bench = context;
  TFCL_RETURN_IF_ERROR(tfcl_run(bench->executable, &bench->bindings));
  return tfcl_collect(bench->executable, &bench->bindings, NULL);
}

tfcl_status tfcl_begin_benchmark(tfcl_benchmark *bench, tfcl_device *device) {
  const tfcl_graph *graph = bench->graph;
  TFCL_RETURN_IF_ERROR(
      tfcl_make_executable(device, graph, bench->shape_mode, NULL, &bench->executable));
  const tfcl_plan *plan = &bench->executable->plan;
  void **params = TFCL_NEW(bench->arena, void *, graph->params.count);
  void **results = TFCL_NEW(bench->arena, void *, graph->results.count);
  void **blocks = TFCL_NEW(bench->arena, void *, plan->blocks.count);
  for (int i = 0; i < graph->params.count; i++) {
    int64_t bytes = tfcl_bytes_of(graph->params.at[i].value);
    TFCL_RETURN_IF_ERROR(allocate(bench, bytes, &params[i]));
    TFCL_RETURN_IF_ERROR(tfcl_upload(params[i], bench->inputs[i], bytes));
  }
  for (int i = 0; i < graph->results.count; i++) {
    int64_t bytes = tfcl_bytes_of(graph->results.at[i].value);
    TFCL_RETURN_IF_ERROR(allocate(bench, bytes, &results[i]));
    TFCL_RETURN_IF_ERROR(tfcl_fill(results[i], "\xFF", 1, bytes));  // Hides stale results.
  }
  for (int i = 0; i < plan->blocks.count; i++)
    TFCL_RETURN_IF_ERROR(allocate(bench, plan->blocks.at[i], &blocks[i]));
  bench->bindings = (tfcl_bindings){params, results, blocks};
  TFCL_RETURN_IF_ERROR(run_once(bench));
  return tfcl_finish(device);
}

void tfcl_end_benchmark(tfcl_benchmark *bench) {
  for (int i = 0; i < bench->allocations.count; i++) tfcl_free(bench->allocations.at[i]);
  tfcl_release(bench->executable);
  bench->allocations.count = 0;
  bench->executable = NULL;
}

tfcl_status tfcl_benchmark_result(const tfcl_benchmark *bench, int index, tfcl_tensor *result) {
  tfcl_value x = bench->graph->results.at[index].value;
  *result = (tfcl_tensor){x->dtype, x->shape, tfcl_arena_alloc(bench->arena, tfcl_bytes_of(x), 1)};
  return tfcl_download(result->data, bench->bindings.results[index], tfcl_bytes_of(x));
}

tfcl_status tfcl_compare(tfcl_arena *scratch, const tfcl_tensor *actual, const void *expected,
                         double tolerance) {
  tfcl_dtype dtype = actual->dtype;
  int64_t count = tfcl_elements(&actual->shape);
  bool is_float = tfcl_dtype_in(dtype, TFCL_FLOATS);
  double largest = 0;
  for (int64_t i = 0; i < count && is_float; i++) {
    double size = fabs(tfcl_load_scalar(dtype, expected, i).f);
    if (isfinite(size) && size > largest) largest = size;
  }
  for (int64_t i = 0; i < count; i++) {
    tfcl_scalar x = tfcl_load_scalar(dtype, actual->data, i),
                y = tfcl_load_scalar(dtype, expected, i);
    if (x.i == y.i ||
        (is_float && (fabs(x.f - y.f) <= tolerance * largest || (isnan(x.f) && isnan(y.f)))))
      continue;
    return tfcl_error(TFCL_INTERNAL, "an element is %s, and should be %s",
                      tfcl_scalar_text(scratch, dtype, x), tfcl_scalar_text(scratch, dtype, y));
  }
  return TFCL_OK;
}

static tfcl_status check_result(const tfcl_benchmark *bench, int index, double tolerance) {
  tfcl_value x = bench->graph->results.at[index].value;
  int64_t count = tfcl_size(x), size = tfcl_dtype_size(x->dtype);
  uint64_t state = 1, actual[SAMPLES], expected[SAMPLES];
  tfcl_tensor samples = {x->dtype, TFCL_SHAPE(tfcl_min_i64(SAMPLES, count)), actual};
  for (int64_t s = 0; s < samples.shape.dims[0]; s++) {
    int64_t i = s < 2 ? s * (count - 1) : (int64_t)(next_random(&state) * (double)count);
    TFCL_RETURN_IF_ERROR(tfcl_download((char *)actual + s * size,
                                       (char *)bench->bindings.results[index] + i * size, size));
    tfcl_store_scalar(x->dtype, expected, s, tfcl_interpret_element(x, i, bench->inputs));
  }
  return tfcl_status_note(tfcl_compare(bench->arena, &samples, expected, tolerance), "result %d",
                          index);
}

tfcl_status tfcl_check_benchmark(const tfcl_benchmark *bench, double tolerance) {
  for (int i = 0; i < bench->graph->results.count; i++)
    TFCL_RETURN_IF_ERROR(check_result(bench, i, tolerance));
  return TFCL_OK;
}

tfcl_status tfcl_time_work(tfcl_device *device, tfcl_status (*run)(void *context), void *context,
                           double budget, double *seconds) {
  double end = tfcl_now() + budget;
  *seconds = INFINITY;
  for (int round = 0, runs = 1; round < MIN_ROUNDS || tfcl_now() < end; round++) {
    double start = tfcl_now();
    for (int i = 0; i < runs; i++) TFCL_RETURN_IF_ERROR(run(context));
    TFCL_RETURN_IF_ERROR(tfcl_finish(device));
    double elapsed = tfcl_now() - start;
    *seconds = fmin(*seconds, elapsed / runs);
    if (elapsed < min_round_seconds && runs < MAX_RUNS) runs *= 2;
  }
  return TFCL_OK;
}

tfcl_status tfcl_time_benchmark(tfcl_benchmark *bench, double budget, double *seconds) {
  return tfcl_time_work(bench->executable->device, run_once, bench, budget, seconds);
}
