// kernel.h: an emitted kernel: the statements that a schedule wrote, before they get a signature.
#pragma once

#include "compiler/codegen/emit.h"

typedef struct {
  tfcl_launch launch;  // Complete but for `operands`. All memory is in the unit's arena.
  const char *preamble, *statements;
  tfcl_ints operands;  // Node ids.
  uint32_t written;    // A bit mask over `operands`.
  tfcl_requirements needs;
  bool user_kernel;    // A user's kernel, which declares its own pointers.
  bool custom;         // It contains a user's source.
  int64_t first_task;  // Within a horizontally fused launch.
} tfcl_emitted;

typedef TFCL_LIST(tfcl_emitted) tfcl_emitted_list;

// horizontal_fusion.c: how many kernels from `first` on share a launch. Sets their `first_task`.
int tfcl_fuse_horizontally(const tfcl_unit *unit, const tfcl_emitted_list *kernels, int first);

// launch.c: adds one launch for all `parts` to the plan, in `arena`, and lists its source.
tfcl_status tfcl_add_launch(const tfcl_unit *unit, const tfcl_emitted *parts, int count,
                            tfcl_arena *arena, tfcl_plan *plan, tfcl_listing *listing);
