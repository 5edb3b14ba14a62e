// lu.c: Lu, and the ops that follow from it: solves, inverses and determinants.
#include "ops/lib/formula.h"
#include "ops/linalg/panels.h"
#include "ops/linalg/pivoting.h"
#include "ops/linalg/solvers.h"

static tfcl_shape batch_of(tfcl_value matrices) {
  tfcl_shape batch = TFCL_SCALAR;
  tfcl_shape_extend(&batch, &matrices->shape, 0, matrices->shape.rank - 2);
  return batch;
}

// TensorFlow's kernels flush subnormal pivots to zero. Of NaN they reliably reject only the first.
static tfcl_lu factor_invertible(tfcl_builder *b, const tfcl_args *args, const char *subject) {
  tfcl_complex a = tfcl_as_stack(b, tfcl_complex_input(args, 0));
  tfcl_lu lu = tfcl_factor_lu(b, tfcl_int_attr(args, "adjoint") ? tfcl_adjoint(b, a) : a);
  if (b->error) return lu;
  tfcl_value size = tfcl_complex_abs(b, TFCL_MAP_PARTS(tfcl_diagonal_of, b, lu.packed, 1));
  tfcl_value least = tfcl_number(b, size, tfcl_smallest_normal(size));
  tfcl_value is_later = tfcl_convert(b, tfcl_iota(b, TFCL_I32, size->shape, 1), TFCL_BOOL);
  tfcl_value passes =
      tfcl_or(b, tfcl_le(b, least, size), tfcl_and(b, tfcl_ne(b, size, size), is_later));
  tfcl_assert(b, passes, NULL, TFCL_INVALID_ARGUMENT, "%s is not invertible.", subject);
  return lu;
}

static tfcl_value lu(tfcl_builder *b, const tfcl_args *args) {
  tfcl_complex a = tfcl_complex_input(args, 0);
  if (!tfcl_require_square(b, a.re)) return a.re;
  tfcl_shape shape = a.re->shape, vectors = tfcl_without_axis(&shape, shape.rank - 1);
  tfcl_lu lu = tfcl_size(a.re) ? factor_invertible(b, args, "Input")
                               : (tfcl_lu){a, tfcl_zeros(b, TFCL_I32, vectors)};
  args->out[1] = tfcl_reshape(b, lu.rows, vectors);
  return tfcl_complex_output(args, 0, TFCL_MAP_PARTS(tfcl_reshape, b, lu.packed, shape));
}

// Gives the op's result from right-hand sides that are permuted already.
static tfcl_value solve(tfcl_builder *b, const tfcl_args *args, const tfcl_lu *lu, tfcl_complex x) {
  x = tfcl_triangular_solve(b, lu->packed, x,
                            (tfcl_triangle){.lower = true, .unit_diagonal = true});
  x = tfcl_triangular_solve(b, lu->packed, x, (tfcl_triangle){.lower = false});
  tfcl_shape shape = args->in[args->inputs - 1]->shape;
  return tfcl_complex_output(args, 0, TFCL_MAP_PARTS(tfcl_reshape, b, x, shape));
}

static tfcl_value matrix_solve(tfcl_builder *b, const tfcl_args *args) {
  tfcl_complex rhs = tfcl_complex_input(args, 1);
  if (!tfcl_require_square(b, args->in[0]) || !tfcl_require_same_batch(b, args->in[0], rhs.re))
    return rhs.re;
  int64_t row_axis = rhs.re->shape.rank - 2;
  if (!tfcl_require(b, args->in[0]->shape.dims[row_axis] == rhs.re->shape.dims[row_axis],
                    "Input matrix and rhs are incompatible: they differ in their rows") ||
      !tfcl_size(rhs.re))
    return tfcl_complex_output(args, 0, rhs);
  tfcl_lu lu = factor_invertible(b, args, "Input matrix");
  return solve(b, args, &lu, tfcl_gather_rows(b, tfcl_as_stack(b, rhs), lu.rows));
}

static tfcl_value matrix_inverse(tfcl_builder *b, const tfcl_args *args) {
  tfcl_complex a = tfcl_complex_input(args, 0);
  if (!tfcl_require_square(b, a.re) || !tfcl_size(a.re)) return tfcl_complex_output(args, 0, a);
  tfcl_lu lu = factor_invertible(b, args, "Input");
  if (b->error) return a.re;
  tfcl_shape shape = lu.packed.re->shape;
  tfcl_value rows = tfcl_reshape(b, lu.rows, tfcl_with_size(shape, 2, 1));
  tfcl_value ones =
      tfcl_convert(b, tfcl_eq(b, rows, tfcl_iota(b, TFCL_I32, shape, 2)), a.re->dtype);
  return solve(b, args, &lu, (tfcl_complex){ones, a.im ? tfcl_zeros(b, ones->dtype, shape) : NULL});
}

// A permutation's sign is the parity of its inversions.
static tfcl_value sign_of_permutation(tfcl_builder *b, tfcl_value rows, tfcl_dtype dtype) {
  int64_t batch = rows->shape.dims[0], n = rows->shape.dims[1];
  tfcl_shape pairs = TFCL_SHAPE(batch, n, n);
  tfcl_value is_ordered =
      tfcl_lt(b, tfcl_iota(b, TFCL_I32, pairs, 1), tfcl_iota(b, TFCL_I32, pairs, 2));
  tfcl_value descends = tfcl_lt(b, tfcl_reshape(b, rows, TFCL_SHAPE(batch, 1, n)),
                                tfcl_reshape(b, rows, TFCL_SHAPE(batch, n, 1)));
  tfcl_value inversions =
      tfcl_reduce(b, TFCL_ADD, tfcl_convert(b, tfcl_and(b, is_ordered, descends), TFCL_I32), 6);
  tfcl_value is_odd = tfcl_and(b, inversions, tfcl_integer(b, TFCL_I32, 1));
  return tfcl_one_minus(b, tfcl_scaled(b, tfcl_convert(b, is_odd, dtype), 2));
}

// Returns the determinant's sign, and sets the logarithm of its magnitude.
static tfcl_complex log_determinant(tfcl_builder *b, tfcl_complex a, tfcl_value *logarithm) {
  *logarithm = a.re;
  if (!tfcl_require_square(b, a.re)) return a;
  tfcl_shape batch = batch_of(a.re);
  tfcl_value zeros = *logarithm = tfcl_zeros(b, a.re->dtype, batch);
  if (!tfcl_size(a.re)) return (tfcl_complex){tfcl_plus(b, zeros, 1), a.im ? zeros : NULL};
  tfcl_lu lu = tfcl_factor_lu(b, tfcl_as_stack(b, a));
  if (b->error) return a;
  tfcl_complex pivots = TFCL_MAP_PARTS(tfcl_diagonal_of, b, lu.packed, 1);
  tfcl_value sizes = tfcl_complex_abs(b, pivots);
  tfcl_value sum = tfcl_reduce(b, TFCL_ADD, tfcl_ln(b, sizes), 2);
  tfcl_complex sign = tfcl_complex_reduce(b, TFCL_MUL, tfcl_complex_sign(b, pivots), 2);
  sign = TFCL_MAP_PARTS(tfcl_mul, b, sign, sign_of_permutation(b, lu.rows, sum->dtype));
  *logarithm = tfcl_reshape(b, sum, batch);
  return TFCL_MAP_PARTS(tfcl_reshape, b, sign, batch);
}

static tfcl_value log_matrix_determinant(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value logarithm;
  tfcl_complex sign = log_determinant(b, tfcl_complex_input(args, 0), &logarithm);
  tfcl_value zeros = tfcl_zeros(b, logarithm->dtype, logarithm->shape);
  args->out[1] = tfcl_complex_output(args, 1, (tfcl_complex){logarithm, sign.im ? zeros : NULL});
  return tfcl_complex_output(args, 0, sign);
}

// A product of the pivots could overflow on the way.
static tfcl_value matrix_determinant(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value logarithm;
  tfcl_complex sign = log_determinant(b, tfcl_complex_input(args, 0), &logarithm);
  return tfcl_complex_output(args, 0, TFCL_MAP_PARTS(tfcl_mul, b, sign, tfcl_exp(b, logarithm)));
}

const tfcl_op_def tfcl_lu_ops[] = {
    {"Lu", lu, TFCL_INEXACT, .flags = TFCL_RAISES_AT_ONCE, .host_types = TFCL_INEXACT},
    {"MatrixSolve", matrix_solve, TFCL_INEXACT, .flags = TFCL_RAISES_AT_ONCE,
     .host_types = TFCL_INEXACT},
    {"MatrixInverse", matrix_inverse, TFCL_INEXACT, .flags = TFCL_RAISES_AT_ONCE,
     .host_types = TFCL_INEXACT},
    {"MatrixDeterminant", matrix_determinant, TFCL_INEXACT, .host_types = TFCL_INEXACT},
    {"LogMatrixDeterminant", log_matrix_determinant, TFCL_INEXACT, .host_types = TFCL_INEXACT},
    {0},
};
