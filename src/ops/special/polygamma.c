// polygamma.c: the derivatives of ln Gamma, and the Hurwitz zeta function that gives most of them.
#include "ops/special/polygamma.h"

#include "ops/special/approximation.h"

// x (digamma(x) - ln x). The recurrence raises x to where the asymptotic series is accurate.
static long double digamma_factor(long double x, int variant) {
  (void)variant;
  enum { SHIFT = 16 };
  tfcl_bernoulli series = tfcl_bernoulli_series();
  long double z = x + SHIFT, sum = log1pl(SHIFT / x) - 0.5L / z, term = 1 / (z * z);
  for (int k = 0; k < SHIFT; k++) sum -= 1 / (x + k);
  for (int n = 2; n < TFCL_BERNOULLI_COUNT; n += 2)
    sum -= series.at[n] * term, term *= n * (n + 1) / (z * z);
  return x * sum;
}

tfcl_value tfcl_digamma_minus_log(tfcl_builder *b, tfcl_value x) {
  return tfcl_div(b, tfcl_fit_beyond(b, x, digamma_factor, 0, 1, 0.5), x);
}

// digamma(x) is digamma(x + 1) - 1 / x, and for x <= 0, digamma(1 - x) - pi cot(pi x).
static tfcl_value digamma(tfcl_builder *b, tfcl_value x) {
  tfcl_value z = tfcl_plus(b, tfcl_abs(b, x), 1), positive = tfcl_above(b, x, 0);
  tfcl_value fraction = tfcl_sub(b, x, tfcl_unary(b, TFCL_RINT, x));
  tfcl_value tangent = tfcl_unary(b, TFCL_TAN, tfcl_scaled(b, fraction, M_PI));
  tangent = tfcl_override(b, tfcl_equals(b, fraction, 0), NAN, tfcl_scaled(b, tangent, M_1_PI));
  return tfcl_sub(b, tfcl_add(b, tfcl_ln(b, z), tfcl_digamma_minus_log(b, z)),
                  tfcl_reciprocal(b, tfcl_select(b, positive, x, tangent)));
}

// 1/2 plus the Euler-Maclaurin corrections, in units of the term w^-s at which the sum stops.
static tfcl_value euler_maclaurin(tfcl_builder *b, tfcl_value s, tfcl_value w) {
  tfcl_bernoulli series = tfcl_bernoulli_series();
  int last = s->dtype == TFCL_F64 ? 20 : 8;
  // Beyond the limit that term is negligible, and the series could overflow.
  tfcl_value step = tfcl_reciprocal(b, w);
  tfcl_value ratio = tfcl_min(b, tfcl_mul(b, s, step), tfcl_number(b, s, 64));
  tfcl_value sum = tfcl_number(b, s, (double)series.at[last]);
  for (int n = last - 2; n; n -= 2) {
    for (int k = n - 1; k <= n; k++)
      sum = tfcl_mul(b, sum, tfcl_add(b, ratio, tfcl_scaled(b, step, k)));
    sum = tfcl_plus(b, sum, (double)series.at[n]);
  }
  return tfcl_plus(b, tfcl_mul(b, sum, ratio), 0.5);
}

// factor * zeta(s, q) for s > 1 and q > 0. The terms are summed relative to the first.
static tfcl_value positive_zeta(tfcl_builder *b, tfcl_value s, tfcl_value q, tfcl_value factor) {
  int terms = s->dtype == TFCL_F64 ? 8 : 4;
  s = tfcl_min(b, s, tfcl_number(b, s, tfcl_largest_float(s->dtype)));
  tfcl_value step = tfcl_reciprocal(b, q), sum = NULL, integral = NULL,
             excess = tfcl_plus(b, s, -1);
  for (int k = terms; k; k--) {
    tfcl_value growth = tfcl_scaled(b, step, k), log = tfcl_unary(b, TFCL_LOG1P, growth);
    tfcl_value term = tfcl_exp(b, tfcl_mul(b, tfcl_neg(b, s), log));
    if (!sum) integral = tfcl_div(b, tfcl_exp(b, tfcl_mul(b, tfcl_neg(b, excess), log)), excess);
    sum = sum ? tfcl_add(b, sum, term)
              : tfcl_mul(b, term, euler_maclaurin(b, s, tfcl_plus(b, q, terms)));
  }
  sum = tfcl_add(b, tfcl_mul(b, tfcl_plus(b, sum, 1), step), integral);
  // q^(1 - s) is applied in two halves, so that it does not underflow before the result.
  tfcl_value root = tfcl_power(b, q, tfcl_scaled(b, excess, -0.5));
  return tfcl_mul(b, tfcl_mul(b, factor, root), tfcl_mul(b, sum, root));
}

static tfcl_value is_integer(tfcl_builder *b, tfcl_value x) {
  return tfcl_eq(b, x, tfcl_floor(b, x));
}

// factor * zeta(s, q). For q < 0, s must be an integer. Then the sum over the positive terms is
// zeta(s, q - floor q), and that over the others (-1)^s (zeta(s, ceil q - q) - zeta(s, 1 - q)).
static tfcl_value hurwitz_zeta(tfcl_builder *b, tfcl_value s, tfcl_value q, tfcl_value factor) {
  tfcl_value positive = tfcl_above(b, q, 0), even = is_integer(b, tfcl_scaled(b, s, 0.5));
  tfcl_value y =
      positive_zeta(b, s, tfcl_select(b, positive, q, tfcl_sub(b, q, tfcl_floor(b, q))), factor);
  tfcl_value rest = tfcl_sub(b, positive_zeta(b, s, tfcl_sub(b, tfcl_ceil(b, q), q), factor),
                             positive_zeta(b, s, tfcl_one_minus(b, q), factor));
  rest = tfcl_where_else(b, is_integer(b, s), tfcl_negated_if(b, tfcl_not(b, even), rest), NAN);
  tfcl_value pole = tfcl_where_else(b, even, tfcl_number(b, s, INFINITY), NAN);
  y = tfcl_select(b, positive, y, tfcl_select(b, is_integer(b, q), pole, tfcl_add(b, y, rest)));
  return tfcl_override(b, tfcl_equals(b, s, 1), INFINITY,
                       tfcl_where_else(b, tfcl_above(b, s, 1), y, NAN));
}

static tfcl_value zeta(tfcl_builder *b, const tfcl_args *args) {
  return hurwitz_zeta(b, args->in[0], args->in[1], tfcl_number(b, args->in[0], 1));
}

// Looks n! up in a table that ends with the first to overflow.
static tfcl_value factorial(tfcl_builder *b, tfcl_value n) {
  enum { COUNT = 172 };
  double *table = TFCL_NEW(b->arena, double, COUNT);
  long double product = 1;
  for (int k = 0; k < COUNT; k++) {
    tfcl_store_scalar(n->dtype, table, k, (tfcl_scalar){.f = (double)product});
    product *= k + 1;
  }
  tfcl_value found = tfcl_gather(b, tfcl_constant(b, n->dtype, TFCL_SHAPE(COUNT), table),
                                 tfcl_flatten(b, tfcl_convert(b, n, TFCL_I32)), 0);
  return tfcl_reshape(b, found, n->shape);
}

static tfcl_value polygamma(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value n = args->in[0], x = args->in[1];
  tfcl_value y = hurwitz_zeta(b, tfcl_plus(b, n, 1), x, factorial(b, n));
  y = tfcl_negated_if(b, is_integer(b, tfcl_scaled(b, n, 0.5)), y);
  return tfcl_select(b, tfcl_equals(b, n, 0), digamma(b, x),
                     tfcl_where_else(b, is_integer(b, n), y, NAN));
}

static tfcl_value digamma_op(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  return tfcl_override(b, tfcl_equals(b, x, 0), -INFINITY, digamma(b, x));
}

const tfcl_op_def tfcl_polygamma_ops[] = {
    {"Digamma", digamma_op, TFCL_FLOATS},
    {"Polygamma", polygamma, TFCL_FLOATS},
    {"Zeta", zeta, TFCL_FLOATS},
    {0},
};
