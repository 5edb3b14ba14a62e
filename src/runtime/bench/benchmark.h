// benchmark.h: runs a graph without TensorFlow, to check it and to time it. Not thread-safe.
#pragma once

#include "runtime/exec/executable.h"

typedef struct {
  tfcl_arena *arena;
  const tfcl_graph *graph;  // Its parameters and results are all on the device.
  void *const *inputs;      // The parameters' elements, on the host.
  tfcl_shape_mode shape_mode;
  tfcl_executable *executable;
  tfcl_bindings bindings;
  TFCL_LIST(void *) allocations;
} tfcl_benchmark;

// Seeded elements for each parameter: floats from -1 to 1, and integers from 0 to 9.
void **tfcl_random_inputs(tfcl_arena *arena, const tfcl_graph *graph);

// Compiles the graph, and runs it once. Set the first four members beforehand, and call
// tfcl_end_benchmark() afterwards, even on failure.
tfcl_status tfcl_begin_benchmark(tfcl_benchmark *bench, tfcl_device *device);
void tfcl_end_benchmark(tfcl_benchmark *bench);

// Downloads a result into the benchmark's arena.
tfcl_status tfcl_benchmark_result(const tfcl_benchmark *bench, int index, tfcl_tensor *result);

// Fails with INTERNAL on a mismatch. Finite floats may differ by `tolerance` times the largest.
tfcl_status tfcl_compare(tfcl_arena *scratch, const tfcl_tensor *actual, const void *expected,
                         double tolerance);

// Compares samples of each result with tfcl_interpret_element().
tfcl_status tfcl_check_benchmark(const tfcl_benchmark *bench, double tolerance);

// Calls `run` repeatedly for about `budget` seconds, and gives the best time per call.
tfcl_status tfcl_time_work(tfcl_device *device, tfcl_status (*run)(void *context), void *context,
                           double budget, double *seconds);
tfcl_status tfcl_time_benchmark(tfcl_benchmark *bench, double budget, double *seconds);
