// unfusible.h: the primitives that fuse with nothing and have one algorithm for both schedules.
// Their operands, and then their result, are those of `k`.
#pragma once

#include "compiler/kernel/notation.h"

void tfcl_schedule_winograd_transform(tfcl_kernel_builder *k, tfcl_value x);

// A SORT that merges pairs of runs, and one of runs no longer than TFCL_SHORT_RUN.
enum { TFCL_SHORT_RUN = 64 };
void tfcl_schedule_merge(tfcl_kernel_builder *k, tfcl_value x);
void tfcl_schedule_rank_sort(tfcl_kernel_builder *k, tfcl_value x);

// Where run number `index` of a SORT starts, counting over all lines, and how long it is.
typedef struct {
  tfcl_expr start, length;
} tfcl_sort_run;

tfcl_sort_run tfcl_locate_run(tfcl_kernel_builder *k, tfcl_value x, tfcl_expr index);

static inline int64_t tfcl_run_count(tfcl_value x) {
  return x->shape.dims[0] * tfcl_ceil_div(x->shape.dims[1], x->sort.run);
}
