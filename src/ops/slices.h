// slices.h: strided slice assignment, which the ops on variables share.
#pragma once

#include "ops/lib/indexing.h"

// Returns `x` with `value` in the slice given by the op's masks and inputs 1 to 3.
tfcl_value tfcl_assign_slice(tfcl_builder *b, const tfcl_args *args, tfcl_value x,
                             tfcl_value value);
