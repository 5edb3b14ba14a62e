// launch.h: a printed kernel, and how one or several of them become a launch of the plan.
#pragma once

#include "compiler/nest/unit.h"
#include "compiler/print/print.h"

typedef struct {
  tfcl_launch launch;  // Its label, cost, fills and alternatives. All is in the unit's arena.
  tfcl_printed printed;
  tfcl_ints operands;  // Node ids.
  uint32_t written;    // A bit mask over `operands`.
  uint32_t paths;      // The vendor paths that it uses.
  int batch;           // On a GPU, only kernels of one batch may share a launch.
  int64_t first_task;  // Within a horizontally fused launch.
  int64_t awaited;     // Within a persistent kernel: see tfcl_launch_part.
  bool persistent;
  bool alone;  // It shares no launch, since it is large or has alternatives.
} tfcl_emitted;

typedef TFCL_LIST(tfcl_emitted) tfcl_emitted_list;

// horizontal_fusion.c: how many kernels from `first` on share a launch. Sets their `first_task`.
int tfcl_fuse_horizontally(const tfcl_unit *unit, const tfcl_plan *plan,
                           const tfcl_emitted_list *kernels, int first);

// Makes a region's kernels the parts of one persistent kernel, if they allow it.
void tfcl_make_persistent(const tfcl_unit *unit, const tfcl_plan *plan, tfcl_emitted_list *kernels);

// launch.c: adds one launch for all `parts` to the plan, in `arena`, and lists its source.
void tfcl_add_launch(const tfcl_unit *unit, const tfcl_emitted *parts, int count, tfcl_arena *arena,
                     tfcl_plan *plan, tfcl_listing *listing);
