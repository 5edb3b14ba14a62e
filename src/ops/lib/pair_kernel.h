// pair_kernel.h: builds a formula's block kernel, whose operands are real or complex. If it does
// not fit the device, the host fallback runs the op.
#pragma once

#include "ir/block.h"
#include "ops/lib/complex.h"

typedef struct {
  tfcl_builder *outer, body;
  const char *name;
  tfcl_values inputs;
  TFCL_LIST(tfcl_complex *) outputs;
} tfcl_pair_kernel;

tfcl_pair_kernel tfcl_begin_pair_kernel(tfcl_builder *b, const char *name);

// Make a value an input, unless it is one already, and return it as a tensor of the body.
tfcl_value tfcl_kernel_input(tfcl_pair_kernel *k, tfcl_value x);
tfcl_complex tfcl_pair_input(tfcl_pair_kernel *k, tfcl_complex z);

// Makes `x` an input, and returns its first element as a tile. Null stands for an int32 zero.
tfcl_value tfcl_scalar_input(tfcl_pair_kernel *k, tfcl_value x);

// Makes `tile` a result. The whole output is stored in `*output` when the kernel ends.
void tfcl_pair_result(tfcl_pair_kernel *k, tfcl_complex tile, tfcl_complex *output);

// Adds the kernel to the outer graph. `extents` and `steps` are as for tfcl_add_program().
void tfcl_end_pair_kernel(tfcl_pair_kernel *k, tfcl_shape extents, tfcl_shape steps);

// The indices that the current tile has along an axis of the grid, if its step is `count`.
tfcl_value tfcl_own_indices(tfcl_builder *body, int64_t axis, int64_t count);
