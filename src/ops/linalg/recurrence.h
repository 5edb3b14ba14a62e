// recurrence.h: runs many independent recurrences of n steps, in a number of launches that grows
// only as log n.
#pragma once

#include "ops/lib/complex.h"

// A few tensors of one shape.
typedef struct {
  int count;
  tfcl_complex at[4];
} tfcl_pairs;

// Gives the next state by elementwise primitives, in whatever builder it is given.
typedef tfcl_pairs tfcl_step_fn(tfcl_builder *b, const tfcl_pairs *state, const tfcl_pairs *inputs);

// `inputs` are [1, n, lanes], and `initial` is [1, 1, lanes]. Nothing may be empty. Returns the
// state before each step, as [1, n, lanes].
tfcl_pairs tfcl_run_recurrence(tfcl_builder *b, tfcl_pairs initial, const tfcl_pairs *inputs,
                               tfcl_step_fn *step);
