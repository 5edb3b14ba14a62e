// print.h: turns the kernel IR into OpenCL C. All kernel text is made in this folder.
#pragma once

#include "compiler/kernel/kernel.h"

typedef TFCL_LIST(const char *) tfcl_strings;

// A kernel's statements, before they get a signature. Several may share one.
typedef struct {
  const char *statements;
  tfcl_strings definitions;  // Functions and macros that they use. Each may be repeated.
  const char *attribute;     // That the kernel must have, or null.
  TFCL_LIST(tfcl_dtype) operands;
  TFCL_LIST(int32_t) words;  // Sizes and constants that are passed as arguments.
  int64_t local_bytes;
  tfcl_grid grid;
  // If not 0, the grid runs in launches of so many work-groups. The first two words then hold the
  // int64 number of a launch's first.
  int64_t launch_groups;
  bool in_tasks;  // Dynamic scheduling: a work-group is one work-item, which runs tasks.
  bool takes_counter;
  bool any_group;    // The text does not depend on the work-group size.
  bool user_kernel;  // A user's kernel, which declares its own pointers.
  bool custom;       // It contains a user's source.
} tfcl_printed;

// These allocate `out` in `arena`. For a user's KERNEL `x`, `k` has only the operands.
tfcl_status tfcl_print_kernel(tfcl_arena *arena, const tfcl_kernel_builder *k, tfcl_printed *out);
void tfcl_print_user_kernel(tfcl_arena *arena, tfcl_kernel_builder *k, tfcl_value x,
                            int configuration, tfcl_printed *out);

// One kernel's place in a launch: its first task or work-group, and where each of its operands is
// among all.
typedef struct {
  const tfcl_printed *printed;
  int64_t first_task;
  int64_t awaited;  // In a persistent kernel, how many of the tasks before it must have ended.
  int slots[TFCL_MAX_OPERANDS];
} tfcl_launch_part;

// The source of a launch. Its name is a hash of its text.
tfcl_kernel_source tfcl_print_source(tfcl_arena *arena, const tfcl_target *target,
                                     const tfcl_launch_part *parts, int count, int operands,
                                     bool persistent);

// The text that a driver builds for these kernels, which must all differ.
const char *tfcl_print_program(tfcl_arena *arena, const tfcl_kernel_source *sources, int count);

// Whether the driver's library computes `op`, which may round otherwise in a vector than alone.
bool tfcl_is_library_call(const tfcl_target *target, tfcl_opcode op, tfcl_dtype dtype);
