// solvers.h: Cholesky's factorization and triangular solves, of real or complex matrices. The last
// two axes of an operand are a matrix, and the others its batch.
#pragma once

#include "ops/lib/complex.h"

// Which triangle of a matrix is read, and what is solved with.
typedef struct {
  bool lower;
  bool unit_diagonal;  // The diagonal is taken to be ones.
  bool adjoint;        // Solves with the triangle's conjugate transpose.
} tfcl_triangle;

// With `lower`, the L for which L L^H = a, and otherwise L^H. Only that triangle of `a` is read,
// and the result's other one is zero. Its own is NaN if the matrix is not positive definite.
tfcl_complex tfcl_cholesky(tfcl_builder *b, tfcl_complex a, bool lower);

// The x for which a x = rhs, by substitution. The batches broadcast. Both operands are real, or
// both complex. A zero on the diagonal gives infinities or NaN.
tfcl_complex tfcl_triangular_solve(tfcl_builder *b, tfcl_complex a, tfcl_complex rhs,
                                   tfcl_triangle triangle);
