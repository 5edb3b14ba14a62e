// qr.c: the QR factorization.
#include "ops/linalg/householder.h"

static tfcl_value qr(tfcl_builder *b, const tfcl_args *args) {
  tfcl_complex a = tfcl_as_stack(b, tfcl_complex_input(args, 0));
  if (b->error) return args->in[0];
  int64_t count = tfcl_count_of(a), rows = tfcl_rows_of(a), columns = tfcl_columns_of(a);
  int64_t inner = tfcl_int_attr(args, "full_matrices") ? rows : tfcl_min_i64(rows, columns);
  tfcl_complex q = tfcl_scalar_matrices(b, a, TFCL_SHAPE(count, rows, inner), 1);
  tfcl_complex r = tfcl_scalar_matrices(b, a, TFCL_SHAPE(count, inner, columns), 0);
  if (tfcl_size(a.re)) {
    // Scaling a column scales that of R, and leaves Q alone.
    tfcl_equilibrated e = tfcl_equilibrate(b, a, 1 << 1);
    tfcl_reflections f = tfcl_householder(b, e.scaled);
    q = tfcl_times_q(b, &f, q);
    r = tfcl_upper_factor(b, &f, inner, columns);
    r = TFCL_MAP_PARTS(tfcl_mul, b, r, e.unit);
  }
  tfcl_output_stack(b, args, 1, r);
  return tfcl_output_stack(b, args, 0, q);
}

const tfcl_op_def tfcl_qr_ops[] = {
    {"Qr", qr, TFCL_INEXACT},
    {0},
};
