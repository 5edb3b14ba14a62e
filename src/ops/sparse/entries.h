// entries.h: what the sparse ops share. A sparse tensor's *entries* are the rows of its matrix of
// indices, each with its value.
#pragma once

#include "ops/lib/indexing.h"

// Checks the shapes of a sparse tensor's parts. Returns false if the builder has an error.
bool tfcl_require_sparse(tfcl_builder *b, tfcl_value indices, tfcl_value values,
                         tfcl_value dense_shape);

// Asserts that `holds` for each entry. "{}" in the message is the first one for which it does not.
void tfcl_assert_entries(tfcl_builder *b, tfcl_value holds, const char *message);

// One coordinate of every entry.
static inline tfcl_value tfcl_column(tfcl_builder *b, tfcl_value indices, int64_t axis) {
  return tfcl_index_axis(b, indices, 1, axis);
}

// The slices of `x` at a vector of positions along its first axis. Those are clamped, so that
// unlike tfcl_take() this needs no mask.
tfcl_value tfcl_rows_at(tfcl_builder *b, tfcl_value x, tfcl_value positions);

// How often each integer below `size` is among `ids`, as int32.
tfcl_value tfcl_histogram(tfcl_builder *b, tfcl_value ids, int64_t size);

// The stable order of a vector of integers in [0, 2^32).
tfcl_value tfcl_order_of(tfcl_builder *b, tfcl_value keys);
