// kernels.h: what tfcl's kernels are measured against.
#pragma once

#include "runtime/bench/benchmark.h"
#include "runtime/bench/problems.h"

// ceilings.c: the most that plain kernels get out of the device, per second.
typedef struct {
  double operations;    // Of float32 multiplication and addition.
  double cached_bytes;  // Read and written, in a buffer that a processor's last cache holds,
  double bytes;         // and in one that no cache does.
} ceilings;

tfcl_status measure_ceilings(tfcl_arena *arena, tfcl_device *device, double budget,
                             ceilings *found);

// clblast.c: times CLBlast on the trial's buffers, and leaves its result there. `seconds` is 0 if
// CLBlast is not installed, or has no routine for the problem.
tfcl_status time_clblast(const tfcl_problem *problem, tfcl_benchmark *trial, double budget,
                         double *seconds);
