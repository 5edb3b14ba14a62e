// executable.h: a compiled graph, ready to run on one device. Thread-safe.
#pragma once

#include <stdatomic.h>

#include "ir/assertions.h"
#include "runtime/cache/kernels.h"

typedef struct tfcl_executable {
  tfcl_device *device;
  tfcl_plan plan;
  tfcl_shared_kernel **kernels;  // Per launch; null for a candidate that is ruled out.
  atomic_int *best;  // Per launch with alternatives: the one to use, or -1 until it is tuned.
  tfcl_kernel_origins origins;
  tfcl_assertion_outputs reporting;  // Set for a function's executable.

  // If not null, the hoisted work that depends only on constant parameters. It takes those
  // listed in `constants`, and its results are this executable's extra parameters.
  struct tfcl_executable *packing;
  tfcl_ints constants;
  tfcl_fingerprint packing_key;  // The fingerprint of the hoisted graph.

  // If not null, the executable that does all the work, on a device that has float64.
  struct tfcl_executable *offloaded;

  // For an eager op: see background.h.
  bool deferrable;      // Its runs need nothing of the host once they are submitted.
  bool predictable;     // The interpreter gives the same bits as its kernels, and soon.
  atomic_bool unbuilt;  // Some kernel is not known to be ready, so it can only be submitted.
  atomic_bool fault;    // Nor will it be. Its runs are interpreted, and a new call compiles again.
  tfcl_kernel_source *sources;  // Per launch, if it was made unbuilt.
  tfcl_graph graph;             // For the interpreter, if it was made unbuilt or is predictable.
  struct tfcl_executable *next_unbuilt;

  size_t bytes;  // Host memory held, for the cache's limit.
  atomic_bool has_run;
  atomic_int references;
  tfcl_arena arena;
} tfcl_executable;

// The IR and the kernel sources as text, with those of the hoisted part first.
typedef struct {
  tfcl_arena *arena;
  TFCL_LIST(const char *) graphs, sources;
} tfcl_listing_text;  // Start from {.arena = arena}.

// Compiles the graph, and loads or builds its kernels. The caller owns the only reference. Fills
// `text`, if not null. With a null `out`, builds nothing.
tfcl_status tfcl_make_executable(tfcl_device *device, const tfcl_graph *graph,
                                 tfcl_shape_mode shape_mode, tfcl_listing_text *text,
                                 tfcl_executable **out);

// Likewise with dynamic shapes, but leaves a deferrable executable `unbuilt` if a kernel is
// missing.
tfcl_status tfcl_make_unbuilt_executable(tfcl_device *device, const tfcl_graph *graph,
                                         tfcl_executable **out);

// Whether each kernel is ready, and accepts its work-groups.
bool tfcl_can_launch(const tfcl_executable *executable);

// Those of the vendor paths in the bit mask that the device may not use. The first question about
// a path may take seconds.
uint32_t tfcl_rejected_paths(tfcl_device *device, uint32_t paths);

tfcl_executable *tfcl_retain(tfcl_executable *executable);
void tfcl_release(tfcl_executable *executable);

// The memory for one run, each a device address or a host pointer as the plan's graph says.
// Results that overwrite a parameter need none. The blocks have the sizes in `plan.blocks`, and may
// be freed or reused as soon as the run has been collected.
typedef struct {
  void *const *params, *const *results, *const *blocks;
  int64_t counter;     // Inside a run, that of the innermost loop.
  int64_t iterations;  // How many of them a persistent kernel is to run.
  double *seconds;  // If not null, each launch is timed in isolation, and adds to its entry here.
} tfcl_bindings;

// For a result in device memory.
static inline void *tfcl_result_address(const tfcl_graph *graph, int index,
                                        const tfcl_bindings *bindings) {
  const tfcl_result *r = &graph->results.at[index];
  return r->to == TFCL_TO_PARAM ? bindings->params[r->param] : bindings->results[index];
}

void *tfcl_slice_address(const tfcl_bindings *bindings, tfcl_buffer_slice slice);

// Calls tfcl_note_write() for each result in device memory.
void tfcl_note_results(const tfcl_graph *graph, const tfcl_bindings *bindings);

// Enqueues the work. Host parameters have been read when it returns.
tfcl_status tfcl_run(tfcl_executable *executable, const tfcl_bindings *bindings);

// tfcl_run() for an executable that runs on its own device.
tfcl_status tfcl_replay(tfcl_executable *executable, const tfcl_bindings *bindings);

// Runs one launch in isolation, and times it.
typedef tfcl_status tfcl_launch_timer(tfcl_executable *executable, int index,
                                      const tfcl_bindings *bindings, double *seconds);

// After tfcl_run(): lets the work start.
tfcl_status tfcl_end_run(tfcl_executable *executable);

// Likewise, and fills in the host results, waiting for the device only if they need it. Then it
// sets `waited`, unless that is null.
tfcl_status tfcl_collect(tfcl_executable *executable, const tfcl_bindings *bindings, bool *waited);
