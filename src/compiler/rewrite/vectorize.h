// vectorize.h: computes a value of a counted loop for all iterations at once, along a new first
// axis, as JAX's vmap does.
#pragma once

#include "compiler/rewrite/rewrite.h"
#include "ir/control.h"

typedef struct {
  tfcl_builder *b;
  const tfcl_unit *unit;
  int64_t depth, count;
  // The values that the loop itself stacks, and their stacks.
  tfcl_values stacked, stacks;
} tfcl_vectorizer;

// Whether all iterations' values of `x` may be in memory together.
bool tfcl_fits_stacked(const tfcl_vectorizer *v, tfcl_value x);

// Whether `x` can be vectorized if its operands are.
bool tfcl_is_vectorizable(const tfcl_vectorizer *v, tfcl_value x);

// Returns null if `x` depends on a carried value, or on a node that is not vectorizable, other than
// through a stacked value.
tfcl_value tfcl_vectorize(tfcl_vectorizer *v, tfcl_value x);

// Likewise, and combines the iterations. A sum of dots becomes one dot.
tfcl_value tfcl_reduce_iterations(tfcl_vectorizer *v, tfcl_opcode combiner, tfcl_value x);

// Whether the start of the DYNAMIC_SLICE or UPDATE_SLICE `x`, once clamped, is a constant plus a
// constant times the counter. This tries every iteration, so the start may have any form.
typedef struct {
  int64_t first, step;
} tfcl_progression;

bool tfcl_find_progression(tfcl_vectorizer *v, tfcl_value x, tfcl_progression *out);
