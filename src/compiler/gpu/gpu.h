// gpu.h: the gpu schedule. Adjacent work-items access adjacent 16-byte vectors, and issue their
// loads well before they need them. No result depends on the order in which work-items run.
#pragma once

#include "compiler/codegen/emit.h"

void tfcl_schedule_gpu_elementwise(tfcl_emitter *e);
void tfcl_schedule_gpu_reduce(tfcl_emitter *e);
void tfcl_schedule_gpu_dot(tfcl_emitter *e);

// Returns why the block kernel does not fit the device, or null.
const char *tfcl_schedule_gpu_block(tfcl_kernel_builder *k, const tfcl_configuration *c);

// A scatter updates a result that already holds its table, which the copy kernel ensures.
void tfcl_schedule_gpu_scatter(tfcl_emitter *e, tfcl_value x);
void tfcl_schedule_scatter_copy(tfcl_kernel_builder *k, tfcl_value x);

// These primitives fuse with nothing. Their operands, and then their result, are those of `k`.
void tfcl_schedule_gpu_scan(tfcl_kernel_builder *k, tfcl_value x);
void tfcl_schedule_bitonic_sort(tfcl_kernel_builder *k, tfcl_value x);

// Whether a scatter adds with atomics, and so needs no order among its indices.
static inline bool tfcl_scatters_atomically(tfcl_value x) {
  return x->reduction.combiner == TFCL_ADD && tfcl_has_atomic_add(x->dtype) &&
         x->reduction.duplicates != TFCL_NO_DUPLICATES;
}

// The longest run that a bitonic sort can take.
int64_t tfcl_bitonic_sort_capacity(const tfcl_target *target);

// `widest`, or 4, if that divides `extent`; and otherwise 1. With dynamic shapes this makes the
// divisibility of sizes a size class, so call it before making any.
static inline int tfcl_vector_width(tfcl_kernel_builder *k, int64_t extent, int widest) {
  int width = extent % widest == 0 ? widest : widest > 4 && extent % 4 == 0 ? 4 : 1;
  k->granule = (int)tfcl_max_i64(k->granule, width);
  return width;
}

// Doubles a width that suits float32, if all that varies along `loop` has narrower elements.
int tfcl_widest_vector(const tfcl_nest *nest, int loop, int float_width);
