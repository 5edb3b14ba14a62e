// kernel.h: a group's kernel as its schedule has written it, before it gets a signature.
#pragma once

#include "compiler/codegen/emit.h"

typedef struct {
  tfcl_launch launch;  // All but its places. It is in the unit's arena, as the rest is.
  const char *preamble, *statements;
  tfcl_ints operands;  // Nodes.
  uint32_t written;    // Which of those.
  uint32_t math_widths, half_widths;
  int64_t scratch_bytes;
  bool in_tasks, any_group;  // See emit.h for these and the three above.
  bool user_kernel;          // It is a user's kernel, which names its own pointers.
  bool custom;               // It has a user's text.
  int64_t first_task;        // In its bundle.
} tfcl_emitted;

typedef TFCL_LIST(tfcl_emitted) tfcl_emitted_list;

// bundle.c: how many drafts from `first` on are to share a launch. It sets their `first_task`.
int tfcl_fuse_horizontally(const tfcl_unit *unit, const tfcl_emitted_list *drafts, int first);

// launch.c: appends one launch for all `parts` to the plan, and its source to the listing.
void tfcl_add_launch(const tfcl_unit *unit, const tfcl_emitted *parts, int count,
                     tfcl_arena *plan_arena, tfcl_plan *plan, tfcl_listing *listing);
