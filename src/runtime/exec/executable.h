// executable.h: a compiled graph, ready to run on one device. Any thread may call, at any time.
#pragma once

#include <stdatomic.h>

#include "ir/assertions.h"
#include "runtime/cache/kernels.h"

typedef struct tfcl_executable {
  tfcl_device *device;
  tfcl_plan plan;
  tfcl_shared_kernel **kernels;  // Per launch; null for a rival that is out of the race.
  atomic_int *best;  // Per launch that has rivals: the launch to use, or -1 before the race.
  tfcl_kernel_origins origins;
  tfcl_assertion_outputs reporting;  // Set for a function's executable.

  // If not null, the work that depends on constant parameters alone. Its parameters are those in
  // `constants`, and its results are this one's parameters after those of the given graph.
  struct tfcl_executable *packing;
  tfcl_ints constants;
  tfcl_fingerprint packing_key;  // Equal for equal work.

  // If not null, it does all the work, on a device that has a type which this one lacks.
  struct tfcl_executable *offloaded;

  size_t bytes;  // Of the host's memory.
  atomic_bool has_run;
  atomic_int references;
  tfcl_arena arena;
} tfcl_executable;

// The caller gets the one reference.
tfcl_status tfcl_make_executable(tfcl_device *device, const tfcl_graph *graph,
                                 tfcl_shape_mode sizes, tfcl_executable **made);
tfcl_executable *tfcl_retain(tfcl_executable *executable);
void tfcl_release(tfcl_executable *executable);

// The memory for one run, each a device address or a host pointer as the plan's graph says.
// Results that overwrite a parameter need none. The blocks have the sizes in `plan.blocks`, and may
// be freed or reused as soon as the run has been collected.
typedef struct {
  void *const *params, *const *results, *const *blocks;
} tfcl_bindings;

// Queues the work. Host parameters have been read when it returns.
tfcl_status tfcl_run(tfcl_executable *executable, const tfcl_bindings *bindings);

// tfcl_run() for an executable that runs on its own device.
tfcl_status tfcl_replay(tfcl_executable *executable, const tfcl_bindings *bindings);

// Runs one launch by itself, and times it.
typedef tfcl_status tfcl_launch_timer(tfcl_executable *executable, int index,
                                      const tfcl_bindings *bindings, double *seconds);
tfcl_launch_timer tfcl_time_launch;

// After tfcl_run(): fills in the host results, waiting for the device only if they need it.
tfcl_status tfcl_collect(tfcl_executable *executable, const tfcl_bindings *bindings);
