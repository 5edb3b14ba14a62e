// stacks.h: what all of linear algebra shares. It works on *stacks* of matrices, whose shape is
// [count, rows, columns].
#pragma once

#include <math.h>

#include "ops/lib/complex.h"
#include "ops/lib/formula.h"

static inline int64_t tfcl_count_of(tfcl_complex z) { return z.re->shape.dims[0]; }
static inline int64_t tfcl_rows_of(tfcl_complex z) { return z.re->shape.dims[1]; }
static inline int64_t tfcl_columns_of(tfcl_complex z) { return z.re->shape.dims[2]; }

// Like tfcl_require(), these return false if the builder has an error. The last two axes of an
// operand are a matrix, and the others its batch.
bool tfcl_require_square(tfcl_builder *b, tfcl_value a);
bool tfcl_require_same_batch(tfcl_builder *b, tfcl_value a, tfcl_value rhs);

// Merges the batch axes into one. Fewer than two axes are an error.
tfcl_complex tfcl_as_stack(tfcl_builder *b, tfcl_complex z);

static inline int64_t tfcl_element_bytes(tfcl_complex z) {
  return (z.im ? 2L : 1L) * tfcl_dtype_size(z.re->dtype);
}

// What TensorFlow's kernels fill a failed result with: C++'s quiet NaN, which is zero if complex.
static inline double tfcl_failure_fill(tfcl_complex z) { return z.im ? 0 : NAN; }

// Sets output `k` to `z`, with the input's batch axes in place of its first. Returns its real part.
tfcl_value tfcl_output_stack(tfcl_builder *b, const tfcl_args *args, int k, tfcl_complex z);

// Each element's row or column, in a matrix of the size of those of `z`.
tfcl_value tfcl_row_numbers(tfcl_builder *b, tfcl_complex z);
tfcl_value tfcl_column_numbers(tfcl_builder *b, tfcl_complex z);

// Replaces the rows at `axis`, and the columns after them, by the diagonal of those square
// matrices.
tfcl_value tfcl_diagonal_of(tfcl_builder *b, tfcl_value x, int64_t axis);

// The line at `index` along `axis`, as a masked sum. A slice would take a GPU's tile through local
// memory.
tfcl_value tfcl_line_of(tfcl_builder *b, tfcl_value x, int64_t axis, tfcl_value index);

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
