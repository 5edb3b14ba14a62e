// custom.h: lowers an op whose implementation is OpenCL C, from Python or from a kernel library.
// Errors go to the builder.
#pragma once

#include "ops/custom/declarations.h"
#include "ops/lib/op_def.h"
#include "tfcl/library.h"

// The op's source and declarations, with the types and the inputs' shapes of this use. It has one
// configuration, with the attributes' defaults; the caller fills in the rest.
tfcl_custom *tfcl_declare_custom(tfcl_builder *b, const tfcl_op *op, const tfcl_args *args);

// The shape that the inputs broadcast to. Returns false if there is none.
bool tfcl_common_shape(const tfcl_declarations *inputs, tfcl_shape *shape);

// Each sets `args->out`.
void tfcl_lower_elementwise(tfcl_builder *b, tfcl_custom *custom, const tfcl_args *args);

// With `guarded`, the last of `args->out` says of each buffer whether the kernel wrote outside it.
void tfcl_lower_kernel(tfcl_builder *b, tfcl_custom *custom, const tfcl_args *args, bool guarded);
