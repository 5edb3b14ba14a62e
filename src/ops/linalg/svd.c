// svd.c: the singular value decomposition. A tall matrix is first made square by its QR
// factorization, and a wide one is the adjoint of a tall one.
#include "ops/lib/indexing.h"
#include "ops/linalg/householder.h"
#include "ops/linalg/jacobi.h"

typedef struct {
  tfcl_complex s, u, v;
} decomposition;

// The result for zeros that are not wide.
static decomposition of_zeros(tfcl_builder *b, tfcl_complex a, bool full) {
  int64_t count = tfcl_count_of(a), rows = tfcl_rows_of(a), size = tfcl_columns_of(a);
  decomposition d = {{tfcl_zeros(b, a.re->dtype, TFCL_SHAPE(count, size))}};
  d.u = tfcl_scalar_matrices(b, a, TFCL_SHAPE(count, rows, full ? rows : size), 1);
  d.v = tfcl_scalar_matrices(b, a, TFCL_SHAPE(count, size, size), 1);
  return d;
}

// Puts `corner` in the first rows and columns of `identity`.
static tfcl_complex embed(tfcl_builder *b, tfcl_complex corner, tfcl_complex identity) {
  tfcl_value size = tfcl_integer(b, TFCL_I32, tfcl_columns_of(corner));
  corner = tfcl_resize_matrices(b, corner, tfcl_rows_of(identity), tfcl_columns_of(identity));
  return tfcl_complex_select(b, tfcl_lt(b, tfcl_column_numbers(b, corner), size), corner, identity);
}

// Replaces `*d`, the result for zeros, by that for `a`.
static void decompose(tfcl_builder *b, tfcl_complex a, bool vectors, decomposition *d) {
  int64_t count = tfcl_count_of(a), size = tfcl_columns_of(a);
  bool is_tall = tfcl_rows_of(a) > size;
  tfcl_equilibrated e = tfcl_equilibrate(b, a, 1 << 1 | 1 << 2);
  tfcl_complex square = tfcl_pair_or(b, e.finite, e.scaled, 0);
  tfcl_reflections f;
  if (is_tall) f = tfcl_householder(b, square), square = tfcl_upper_factor(b, &f, size, size);
  tfcl_diagonalized j = tfcl_jacobi(b, square, false, vectors);
  if (b->error) return;

  // A matrix that is not finite gives what TensorFlow's CPU kernel gives.
  double failure = tfcl_failure_fill(a);
  tfcl_value valid = tfcl_and(b, tfcl_reshape(b, j.converged, e.finite->shape), e.finite);
  tfcl_value s = tfcl_complex_abs(b, j.diagonal), order = tfcl_argsort(b, s, true, size);
  s = tfcl_reshape(b, tfcl_gather(b, s, order, 1), TFCL_SHAPE(count, 1, size));
  s = tfcl_where_else(b, valid, tfcl_mul(b, s, e.unit), failure);
  d->s.re = tfcl_reshape(b, s, TFCL_SHAPE(count, size));
  if (!vectors) return;

  tfcl_complex phase = TFCL_MAP_PARTS(tfcl_reshape, b, j.diagonal, s->shape);
  tfcl_value is_zero = tfcl_complex_eq(b, phase, tfcl_complex_number(b, phase, 0));
  phase = tfcl_complex_sign(b, tfcl_pair_or(b, tfcl_not(b, is_zero), phase, 1));
  tfcl_complex u = tfcl_permute_columns(b, tfcl_complex_mul(b, j.u, phase), order);
  if (is_tall) u = tfcl_times_q(b, &f, embed(b, u, d->u));
  d->u = tfcl_pair_or(b, valid, u, failure);
  d->v = tfcl_pair_or(b, valid, tfcl_permute_columns(b, j.v, order), failure);
}

static tfcl_value svd(tfcl_builder *b, const tfcl_args *args) {
  tfcl_complex a = tfcl_as_stack(b, tfcl_complex_input(args, 0));
  if (b->error) return args->in[0];
  bool vectors = tfcl_int_attr(args, "compute_uv"), is_wide = tfcl_rows_of(a) < tfcl_columns_of(a);
  if (is_wide) a = tfcl_adjoint(b, a);
  decomposition d = of_zeros(b, a, vectors && tfcl_int_attr(args, "full_matrices"));
  if (tfcl_size(a.re)) decompose(b, a, vectors, &d);
  if (vectors) {
    tfcl_output_stack(b, args, 1, is_wide ? d.v : d.u);
    tfcl_output_stack(b, args, 2, is_wide ? d.u : d.v);
  } else {
    args->out[1] = args->out[2] = tfcl_number(b, a.re, 0);
  }
  return tfcl_output_stack(b, args, 0, d.s);
}

const tfcl_op_def tfcl_svd_ops[] = {
    {"Svd", svd, TFCL_INEXACT, .host_types = TFCL_INEXACT},
    {0},
};
