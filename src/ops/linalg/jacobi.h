// jacobi.h: diagonalizes square matrices by two-sided rotations.
#pragma once

#include "ops/linalg/stacks.h"

// U diag(diagonal) V^H, in no order. U and V are unitary, whatever the rank.
typedef struct {
  tfcl_complex diagonal;  // [count, size].
  tfcl_complex u, v;      // Null unless they are wanted. A Hermitian matrix has only V.
  tfcl_value converged;   // [count, 1].
} tfcl_diagonalized;

// The stack must be finite and not empty, and each matrix zero or with a norm that is not far
// from 1: see tfcl_equilibrate().
tfcl_diagonalized tfcl_jacobi(tfcl_builder *b, tfcl_complex a, bool hermitian, bool vectors);
