// eigh.c: the eigenvalues and eigenvectors of Hermitian matrices.
#include <math.h>

#include "ops/lib/indexing.h"
#include "ops/linalg/jacobi.h"

// Only the lower triangle counts, and of the diagonal only the real parts.
static tfcl_complex from_lower_triangle(tfcl_builder *b, tfcl_complex a) {
  tfcl_value row = tfcl_row_numbers(b, a), column = tfcl_column_numbers(b, a);
  a = tfcl_complex_select(b, tfcl_le(b, column, row), a, tfcl_adjoint(b, a));
  if (a.im) a.im = tfcl_where_else(b, tfcl_ne(b, row, column), a.im, 0);
  return a;
}

// Returns the eigenvalues in ascending order, and sets `*v` unless `v` is null.
static tfcl_value decompose(tfcl_builder *b, tfcl_complex a, tfcl_complex *v) {
  tfcl_shape per_matrix = TFCL_SHAPE(tfcl_count_of(a), 1);
  tfcl_equilibrated e = tfcl_equilibrate(b, from_lower_triangle(b, a), 1 << 1 | 1 << 2);
  tfcl_diagonalized d = tfcl_jacobi(b, tfcl_pair_or(b, e.finite, e.scaled, 0), true, v != NULL);
  tfcl_value valid = tfcl_and(b, d.converged, tfcl_reshape(b, e.finite, per_matrix));
  tfcl_assert(b, valid, NULL, TFCL_INVALID_ARGUMENT,
              "Self-adjoint eigen decomposition was not successful: is the input finite?");
  if (b->error) return a.re;
  tfcl_value order = tfcl_argsort(b, d.diagonal.re, false, tfcl_rows_of(a));
  if (v) *v = tfcl_permute_columns(b, d.v, order);
  tfcl_value values = tfcl_gather(b, d.diagonal.re, order, 1);
  return tfcl_where_else(b, valid, tfcl_mul(b, values, tfcl_reshape(b, e.unit, per_matrix)), NAN);
}

static tfcl_value self_adjoint_eig(tfcl_builder *b, const tfcl_args *args) {
  if (!tfcl_require_square(b, args->in[0])) return args->in[0];
  tfcl_complex a = tfcl_as_stack(b, tfcl_complex_input(args, 0));
  bool vectors = tfcl_int_attr(args, "compute_v");
  tfcl_complex v = tfcl_scalar_matrices(b, a, a.re->shape, 1);
  tfcl_value values = tfcl_size(a.re) && tfcl_rows_of(a) > 1
                          ? decompose(b, a, vectors ? &v : NULL)
                          : tfcl_reshape(b, a.re, tfcl_without_axis(&a.re->shape, 2));
  if (vectors)
    tfcl_output_stack(b, args, 1, v);
  else
    args->out[1] = tfcl_number(b, a.re, 0);
  return tfcl_output_stack(b, args, 0, tfcl_as_complex(values));
}

const tfcl_op_def tfcl_eigh_ops[] = {
    {"SelfAdjointEigV2", self_adjoint_eig, TFCL_INEXACT, .flags = TFCL_RAISES_AT_ONCE,
     .host_types = TFCL_INEXACT},
    {0},
};
