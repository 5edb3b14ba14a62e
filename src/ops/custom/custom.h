// custom.h: lowers an op whose implementation is OpenCL C, from Python or from a kernel library.
// Errors go to the builder.
#pragma once

#include "ops/custom/declarations.h"
#include "ops/lib/op_def.h"
#include "tfcl/library.h"

// Parses the op's declarations, and binds the types and input shapes of this call. The result is in
// the builder's arena. It has one configuration, with default attributes; the caller completes it.
tfcl_custom *tfcl_declare_custom(tfcl_builder *b, const tfcl_op *op, const tfcl_args *args);

// The shape that the inputs broadcast to. Returns false if there is none.
bool tfcl_common_shape(const tfcl_declarations *inputs, tfcl_shape *shape);

// Both lowering functions store all outputs in `args->out`.
void tfcl_lower_elementwise(tfcl_builder *b, tfcl_custom *custom, const tfcl_args *args,
                            bool guarded);

// If `guarded`, an extra last output has a bool per buffer: whether the kernel wrote out of bounds.
void tfcl_lower_kernel(tfcl_builder *b, tfcl_custom *custom, const tfcl_args *args, bool guarded);
