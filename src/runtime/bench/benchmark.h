// benchmark.h: runs a graph by itself, with no TensorFlow, to check it and to time it.
// One thread at a time.
#pragma once

#include "runtime/exec/executable.h"

typedef struct {
  tfcl_arena *arena;
  const tfcl_graph *graph;  // Its parameters and results are all on the device.
  void *const *inputs;      // The parameters' elements, on the host.
  tfcl_shape_mode sizes;
  tfcl_executable *executable;
  tfcl_bindings bindings;
  TFCL_LIST(void *) allocations;
} tfcl_benchmark;

// Seeded elements for each parameter: floats from -1 to 1, and whole numbers from 0 to 9.
void **tfcl_random_inputs(tfcl_arena *arena, const tfcl_graph *graph);

// Compiles the graph, and runs it once. Set the first four members before, and
// call tfcl_end_benchmark() afterwards in any case.
tfcl_status tfcl_begin_benchmark(tfcl_benchmark *trial, tfcl_device *device);
void tfcl_end_benchmark(tfcl_benchmark *trial);

// A result, with its elements in the trial's arena.
tfcl_status tfcl_benchmark_result(const tfcl_benchmark *trial, int index, tfcl_tensor *result);

// Fails with INTERNAL if an element differs. A finite float may, by `tolerance` times the largest.
tfcl_status tfcl_compare(tfcl_arena *scratch, const tfcl_tensor *actual, const void *expected,
                         double tolerance);

// Compares samples of each result with tfcl_interpret_element().
tfcl_status tfcl_check_benchmark(const tfcl_benchmark *trial, double tolerance);

// Calls `run` for about `budget` seconds, and gives the least time that its work takes the device.
tfcl_status tfcl_time_work(tfcl_device *device, tfcl_status (*run)(void *context), void *context,
                           double budget, double *seconds);
tfcl_status tfcl_time_benchmark(tfcl_benchmark *trial, double budget, double *seconds);
