// transpose.h: transposes in registers.
#pragma once

#include "compiler/codegen/emit.h"

// Writes the transpose of a square of `side` elements. The strides are between rows.
void tfcl_transpose_square(tfcl_kernel_builder *k, int side, tfcl_expr from, int64_t from_stride,
                           tfcl_expr to, int64_t stride);

// For an elementwise nest, with the result of tfcl_find_transposed_loads().
void tfcl_schedule_cpu_transpose(tfcl_emitter *e, const tfcl_transposed_loads *transposed);
