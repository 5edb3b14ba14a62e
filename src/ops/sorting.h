// sorting.h: duplicate counting and binary search, which other families share.
#pragma once

#include "ops/lib/indexing.h"

// For each element of the vector `x`, returns the number of earlier elements equal to it.
tfcl_value tfcl_count_repeats(tfcl_builder *b, tfcl_value x);

// For each of `values` [rows, m], counts the elements of `sorted` [rows, n] that are less than it,
// or with `upper` not greater.
tfcl_value tfcl_search_sorted(tfcl_builder *b, tfcl_value sorted, tfcl_value values, bool upper);
