// shared.h: what one family of ops offers to another.
#pragma once

#include "ops/lib/indexing.h"

// slices.c: `x` with `value` in the slice that the op's inputs 1 to 3 and its masks select.
tfcl_value tfcl_assign_slice(tfcl_builder *b, const tfcl_args *args, tfcl_value x,
                             tfcl_value value);

// sorting.c: for each element of the vector `x`, how many before it are equal to it.
tfcl_value tfcl_count_repeats(tfcl_builder *b, tfcl_value x);
