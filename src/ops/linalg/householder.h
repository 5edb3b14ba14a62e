// householder.h: the QR factorization by Householder reflections, with LAPACK's signs.
#pragma once

#include "ops/linalg/stacks.h"

// Q is a product of one I - V T V^H for each *panel* of adjacent columns: the compact WY form.
typedef struct {
  tfcl_complex packed;  // R, and below the diagonal each V. Columns of zeros complete the panels.
  tfcl_complex t;       // [count, panels * width, width].
} tfcl_reflections;

// Factors a stack that is not empty, and whose elements are not much above 1. What is far below 1
// counts as zero: see tfcl_equilibrate().
tfcl_reflections tfcl_householder(tfcl_builder *b, tfcl_complex a);

// The first rows and columns of R.
tfcl_complex tfcl_upper_factor(tfcl_builder *b, const tfcl_reflections *f, int64_t rows,
                               int64_t columns);

// Q z, for the square Q.
tfcl_complex tfcl_times_q(tfcl_builder *b, const tfcl_reflections *f, tfcl_complex z);
