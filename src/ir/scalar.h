// scalar.h: the semantics of the elementwise primitives, on one element.
#pragma once

#include "ir/ir.h"

// Applies elementwise `op` to `in`, whose last entry has type `source`, giving type `result`.
tfcl_scalar tfcl_apply_scalar(tfcl_opcode op, tfcl_dtype source, tfcl_dtype result,
                              const tfcl_scalar *in);

tfcl_scalar tfcl_scalar_of(tfcl_dtype dtype, double value);

// The identity element of `combiner`, which a reduction starts from.
tfcl_scalar tfcl_identity(tfcl_opcode combiner, tfcl_dtype dtype);
