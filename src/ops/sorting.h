// sorting.h: duplicate counting, which the sparse optimizers share.
#pragma once

#include "ops/lib/indexing.h"

// For each element of the vector `x`, returns the number of earlier elements equal to it.
tfcl_value tfcl_count_repeats(tfcl_builder *b, tfcl_value x);
