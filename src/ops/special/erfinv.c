// erfinv.c: the inverses of the error function and of the normal distribution. As in Giles,
// "Approximating the erfinv function", erfinv(x) / x is fitted as a function of w = -ln(1 - x^2).
#include "ops/special/erfinv.h"

#include "ops/special/approximation.h"

// erfinv(x) / x by Newton's method on ln erfc, times sqrt(2) for the normal distribution.
static long double central_factor(long double w, int normal) {
  long double x = sqrtl(-expm1l(-w)), log_tail = -w - log1pl(x), y = sqrtl(w);
  for (int step = 0; step < 7; step++) {
    long double tail = erfcl(y);
    y += (logl(tail) - log_tail) * tail * expl(y * y) * sqrtl(TFCL_PI) / 2;
  }
  return y / x * sqrtl(1 + normal);
}

// The same over sqrt(w), as a function of w^(-1/4).
static long double tail_factor(long double v, int normal) {
  return central_factor(1 / (v * v * v * v), normal) * v * v;
}

// `complement` is 1 - x^2, which the caller computes without cancellation.
static tfcl_value inverse(tfcl_builder *b, tfcl_value x, tfcl_value complement, bool normal) {
  enum { TAIL = 8 };
  double last = pow(x->dtype == TFCL_F64 ? 745 : 104, -0.25);  // For the least positive number.
  tfcl_value w = tfcl_neg(b, tfcl_ln(b, complement)), root = tfcl_sqrt(b, w);
  tfcl_value v = tfcl_max(b, tfcl_reciprocal(b, tfcl_sqrt(b, root)), tfcl_number(b, x, last));
  tfcl_value tail = tfcl_mul(b, root, tfcl_fit(b, v, tail_factor, normal, last, pow(TAIL, -0.25)));
  tfcl_value central = tfcl_fit(b, w, central_factor, normal, 0, TAIL);
  return tfcl_mul(b, x, tfcl_select(b, tfcl_below(b, w, TAIL), central, tail));
}

tfcl_value tfcl_normal_quantile(tfcl_builder *b, tfcl_value p) {
  return inverse(b, tfcl_plus(b, tfcl_scaled(b, p, 2), -1),
                 tfcl_mul(b, tfcl_scaled(b, p, 4), tfcl_one_minus(b, p)), true);
}

static tfcl_value erfinv(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = tfcl_plus(b, args->in[0], 0);  // On the CPU, either zero gives +0.
  return inverse(b, x, tfcl_mul(b, tfcl_one_minus(b, x), tfcl_plus(b, x, 1)), false);
}

static tfcl_value ndtri(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_normal_quantile(b, args->in[0]);
}

const tfcl_op_def tfcl_erfinv_ops[] = {
    {"Erfinv", erfinv, TFCL_FLOATS},
    {"Ndtri", ndtri, TFCL_FLOATS},
    {0},
};
