// large.h: kernels whose sizes pass 32 bits, or that would run for so long that the system resets
// the GPU. Only those get 64-bit indices or several launches, so with dynamic shapes each of the
// two is a size class.
#pragma once

#include "compiler/codegen/launch.h"
#include "compiler/nest/nest.h"

// Drivers count a launch's work-items in 32 bits, and a CPU's counter runs to twice its tasks.
enum { TFCL_LAUNCH_ITEMS = INT32_MAX };

// Sets the index type for the kernel of `first` and its nest. Returns false if its sizes are beyond
// any device.
bool tfcl_fit_to_sizes(tfcl_kernel_builder *k, const tfcl_nest *nest, tfcl_value first);

// Sets the limit on the launches of a finished kernel, and the cycles of `whole`.
void tfcl_limit_launches(tfcl_kernel_builder *k, tfcl_launch *whole);

// Replaces each kernel that needs several launches by a copy for each.
void tfcl_split_launches(tfcl_arena *arena, tfcl_emitted_list *kernels);
