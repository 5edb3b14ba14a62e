// kernels.h: what tfcl's kernels are measured against.
#pragma once

#include "runtime/bench/benchmark.h"
#include "runtime/bench/problems.h"

// The roofline: the peak rates per second that simple kernels reach on the device.
typedef struct {
  double operations;    // Of float32 multiplication and addition.
  double cached_bytes;  // Read and written, in a buffer that a CPU's last-level cache holds,
  double bytes;         // and in one that no cache does.
} ceilings;

tfcl_status measure_ceilings(tfcl_arena *arena, tfcl_device *device, double budget, ceilings *peak);

// Times CLBlast on the benchmark's buffers, and leaves its result there. `seconds` is 0 if CLBlast
// is not installed, or does not support the problem.
tfcl_status time_clblast(const tfcl_problem *problem, tfcl_benchmark *benchmark, double budget,
                         double *seconds);
