// pivoting.h: the LU factorization with partial pivoting.
#pragma once

#include "ops/lib/complex.h"

typedef struct {
  tfcl_complex packed;  // U, and below the diagonal L, whose own diagonal is ones.
  tfcl_value rows;      // int32 [batch, n]: the row of the matrix that each row of L U equals.
} tfcl_lu;

// Factors matrices [batch, n, n], which must not be empty. A singular one has a zero in U's
// diagonal.
tfcl_lu tfcl_factor_lu(tfcl_builder *b, tfcl_complex a);

// Gathers the `rows` [batch, count] of matrices.
tfcl_complex tfcl_gather_rows(tfcl_builder *b, tfcl_complex matrices, tfcl_value rows);
