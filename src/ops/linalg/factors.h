// factors.h: what the orthogonal factorizations share. They work on *stacks* of matrices, whose
// shape is [count, rows, columns].
#pragma once

#include <float.h>

#include "ops/lib/complex.h"
#include "ops/lib/formula.h"

static inline int64_t tfcl_count_of(tfcl_complex z) { return z.re->shape.dims[0]; }
static inline int64_t tfcl_rows_of(tfcl_complex z) { return z.re->shape.dims[1]; }
static inline int64_t tfcl_columns_of(tfcl_complex z) { return z.re->shape.dims[2]; }

static inline double tfcl_epsilon_of(tfcl_complex z) {
  return z.re->dtype == TFCL_F64 ? DBL_EPSILON : FLT_EPSILON;
}

// The op's input as a stack. Returns false if the builder has an error.
bool tfcl_input_stack(tfcl_builder *b, const tfcl_args *args, tfcl_complex *stack);

// Sets output `k` to `z`, with the input's batch axes in place of its first. Returns its real part.
tfcl_value tfcl_output_stack(tfcl_builder *b, const tfcl_args *args, int k, tfcl_complex z);

// Each element's row or column, in a matrix of the size of those of `z`.
tfcl_value tfcl_row_numbers(tfcl_builder *b, tfcl_complex z);
tfcl_value tfcl_column_numbers(tfcl_builder *b, tfcl_complex z);

// A stack of `size`, with the parts and the type of `like`, and `diagonal` on each diagonal.
tfcl_complex tfcl_scalar_matrices(tfcl_builder *b, tfcl_complex like, tfcl_shape size,
                                  double diagonal);

// Crops each matrix, or pads it with zeros.
tfcl_complex tfcl_resize_matrices(tfcl_builder *b, tfcl_complex z, int64_t rows, int64_t columns);

// condition ? z : otherwise.
tfcl_complex tfcl_pair_or(tfcl_builder *b, tfcl_value condition, tfcl_complex z, double otherwise);

// The larger magnitude of the two parts.
tfcl_value tfcl_larger_part(tfcl_builder *b, tfcl_complex z);

static inline tfcl_complex tfcl_matrix_product(tfcl_builder *b, tfcl_complex x, tfcl_complex y) {
  return b->error ? x : tfcl_complex_contract(b, x, y, (int)x.re->shape.rank - 2, 1);
}

// Reorders each matrix's columns by its row of `order`.
tfcl_complex tfcl_permute_columns(tfcl_builder *b, tfcl_complex z, tfcl_value order);

// A stack that is scaled by powers of two, which is exact, so that its largest elements are near 1
// and sums of squares stay in range. What is not finite is left as it is.
typedef struct {
  tfcl_complex scaled;
  tfcl_value unit;    // What undoes the scaling, as a factor.
  tfcl_value finite;  // Whether all the elements that share a unit are.
} tfcl_equilibrated;

// The elements along `axes` share a unit.
tfcl_equilibrated tfcl_equilibrate(tfcl_builder *b, tfcl_complex z, uint32_t axes);
