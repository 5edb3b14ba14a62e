// cpu.h: the cpu schedule. A task is one call of a function on one core, which vectorizes its
// innermost loops itself.
#pragma once

#include "compiler/codegen/emit.h"

void tfcl_schedule_cpu_loops(tfcl_emitter *e);
void tfcl_schedule_cpu_dot(tfcl_emitter *e);
void tfcl_schedule_cpu_scatter(tfcl_emitter *e, tfcl_value x, bool in_place);

// Returns why the block kernel does not fit the device, or null.
const char *tfcl_schedule_cpu_block(tfcl_kernel_builder *k, const tfcl_configuration *c);

// These primitives fuse with nothing. Their operands, and then their result, are those of `k`.
void tfcl_schedule_winograd_conv(tfcl_kernel_builder *k, tfcl_value x);
void tfcl_schedule_random(tfcl_kernel_builder *k, tfcl_value x);
void tfcl_schedule_cpu_scan(tfcl_kernel_builder *k, tfcl_value x);
void tfcl_schedule_radix_sort(tfcl_kernel_builder *k, tfcl_value x);

// The longest run that a radix sort can take.
int64_t tfcl_radix_sort_capacity(const tfcl_target *target);
