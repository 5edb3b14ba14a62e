// bessel.c: the Bessel functions I, K, J and Y of orders 0 and 1. Near zero each follows its power
// series. Further out it is its asymptotic form, times a fitted factor.
#include <complex.h>

#include "ops/special/approximation.h"

enum { ORDER = 1, SCALED = 2, SECOND_KIND = 4 };  // The bits of a variant.

// The sum of z^k / (k! (k + order)!), with SECOND_KIND weighted by the mean of digamma(k + 1) and
// digamma(k + order + 1). z is x^2 / 4 for I and K, and its negative for J and Y.
static long double power_series(long double z, int variant) {
  int order = variant & ORDER;
  long double sum = 0, term = 1, weight = order / 2.0L - TFCL_EULER_GAMMA;
  for (int k = 1; fabsl(term) > 1e-24L; k++) {
    sum += variant & SECOND_KIND ? term * weight : term;
    term *= z / (k * (k + order));
    weight += 0.5L / k + 0.5L / (k + order);
  }
  return sum;
}

// sqrt(2 z / pi) e^z K(z), by the trapezoidal rule on an integral with a Gaussian weight.
static long double complex hankel_factor(long double complex z, int order) {
  long double complex sum = order ? 0 : 0.5L, rate = 0.5L / z;
  for (int i = 1; i < 44; i++) {
    long double square = i * i / 36.0L;
    long double complex root = csqrtl(1 + square * rate);
    sum += expl(-square) * (order ? 2 * square * root : 1 / root);
  }
  return sum / (3 * sqrtl(TFCL_PI));
}

static const double SHIFT = 1.5;  // It keeps the factors below nearly constant.

// e^-x I0(x) sqrt(x + SHIFT), or e^-x I1(x) (x + SHIFT)^1.5 / x.
static long double i_factor(long double x, int order) {
  long double y = 0, term = 1 / sqrtl(2 * TFCL_PI * x);
  if (x < 25)
    y = expl(-x) * power_series(x * x / 4, order) * (order ? x / 2 : 1);
  else
    for (int k = 1; k < 50; k++)
      y += term, term *= ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * x);
  return order ? y * powl(x + SHIFT, 1.5L) / x : y * sqrtl(x + SHIFT);
}

static tfcl_value bessel_i(tfcl_builder *b, const tfcl_args *args) {
  int order = args->def->variant & ORDER;
  tfcl_value x = tfcl_abs(b, args->in[0]);
  tfcl_value y = tfcl_fit_beyond(b, x, i_factor, order, 0, x->dtype == TFCL_F64 ? 10 : 6);
  y = tfcl_div(b, y, tfcl_sqrt(b, tfcl_plus(b, x, SHIFT)));
  if (order) {
    tfcl_value finite = tfcl_min(b, x, tfcl_number(b, x, 1e30));
    y = tfcl_mul(b, y, tfcl_div(b, finite, tfcl_plus(b, finite, SHIFT)));
    y = tfcl_negated_if(b, tfcl_below(b, args->in[0], 0), y);
  }
  return args->def->variant & SCALED ? y : tfcl_mul(b, y, tfcl_exp(b, x));
}

// (x / 2)^order times the series, for z between 0 and `bound`. With SECOND_KIND, the series is
// first multiplied by ln(x / 2), and the weighted one subtracted.
static tfcl_value near_zero(tfcl_builder *b, tfcl_value x, int variant, double bound) {
  tfcl_value half = tfcl_scaled(b, x, 0.5), z = tfcl_square(b, half);
  if (bound < 0) z = tfcl_neg(b, z);
  double low = fmin(bound, 0), high = fmax(bound, 0);
  tfcl_value y = tfcl_fit(b, z, power_series, variant & ORDER, low, high);
  if (variant & SECOND_KIND)
    y = tfcl_sub(b, tfcl_mul(b, tfcl_plus(b, tfcl_ln(b, x), -M_LN2), y),
                 tfcl_fit(b, z, power_series, variant, low, high));
  return variant & ORDER ? tfcl_mul(b, half, y) : y;
}

static long double k_factor(long double x, int order) {
  return sqrtl(TFCL_PI / 2) * creall(hankel_factor(x, order));
}

static tfcl_value bessel_k(tfcl_builder *b, const tfcl_args *args) {
  int variant = args->def->variant;
  tfcl_value x = args->in[0], near = near_zero(b, x, variant | SECOND_KIND, 0.25);
  near = variant & ORDER ? tfcl_add(b, tfcl_reciprocal(b, x), near) : tfcl_neg(b, near);
  tfcl_value far =
      tfcl_div(b, tfcl_fit_beyond(b, x, k_factor, variant & ORDER, 1, 1), tfcl_sqrt(b, x));
  if (variant & SCALED)
    near = tfcl_mul(b, near, tfcl_exp(b, x));
  else
    far = tfcl_mul(b, far, tfcl_exp(b, tfcl_neg(b, x)));
  return tfcl_override(b, tfcl_le(b, x, tfcl_number(b, x, 0)), INFINITY,
                       tfcl_select(b, tfcl_below(b, x, 1), near, far));
}

// The real or with SECOND_KIND the imaginary part of sqrt(x) e^-ix (J(x) + i Y(x)).
static long double oscillating_factor(long double x, int variant) {
  long double complex y =
      hankel_factor(-I * x, variant & ORDER) * (variant & ORDER ? -1 - I : 1 - I);
  return (variant & SECOND_KIND ? cimagl(y) : creall(y)) / sqrtl(TFCL_PI);
}

// J or Y from x = 2 on. The phase is x itself, so it has no rounding error.
static tfcl_value oscillation(tfcl_builder *b, tfcl_value x, int variant) {
  tfcl_value re = tfcl_fit_beyond(b, x, oscillating_factor, variant & ORDER, 2, 2);
  tfcl_value im = tfcl_fit_beyond(b, x, oscillating_factor, variant | SECOND_KIND, 2, 2);
  tfcl_value cos = tfcl_unary(b, TFCL_COS, x), sin = tfcl_unary(b, TFCL_SIN, x);
  tfcl_value y = variant & SECOND_KIND ? tfcl_add(b, tfcl_mul(b, re, sin), tfcl_mul(b, im, cos))
                                       : tfcl_sub(b, tfcl_mul(b, re, cos), tfcl_mul(b, im, sin));
  return tfcl_div(b, y, tfcl_sqrt(b, x));
}

static tfcl_value bessel_j(tfcl_builder *b, const tfcl_args *args) {
  int order = args->def->variant;
  tfcl_value x = args->in[0], magnitude = tfcl_abs(b, x), far = oscillation(b, magnitude, order);
  if (order) far = tfcl_negated_if(b, tfcl_below(b, x, 0), far);
  return tfcl_select(b, tfcl_below(b, magnitude, 2), near_zero(b, x, order, -1), far);
}

static tfcl_value bessel_y(tfcl_builder *b, const tfcl_args *args) {
  int variant = args->def->variant | SECOND_KIND;
  tfcl_value x = args->in[0], near = near_zero(b, x, variant, -1);
  if (variant & ORDER) near = tfcl_sub(b, near, tfcl_reciprocal(b, x));
  tfcl_value y =
      tfcl_select(b, tfcl_below(b, x, 2), tfcl_scaled(b, near, M_2_PI), oscillation(b, x, variant));
  return tfcl_override(b, tfcl_le(b, x, tfcl_number(b, x, 0)), -INFINITY, y);
}

const tfcl_op_def tfcl_bessel_ops[] = {
    {"BesselI0", bessel_i, TFCL_FLOATS, 0},
    {"BesselI1", bessel_i, TFCL_FLOATS, 1},
    {"BesselI0e", bessel_i, TFCL_FLOATS, 0 | SCALED},
    {"BesselI1e", bessel_i, TFCL_FLOATS, 1 | SCALED},
    {"BesselK0", bessel_k, TFCL_FLOATS, 0},
    {"BesselK1", bessel_k, TFCL_FLOATS, 1},
    {"BesselK0e", bessel_k, TFCL_FLOATS, 0 | SCALED},
    {"BesselK1e", bessel_k, TFCL_FLOATS, 1 | SCALED},
    {"BesselJ0", bessel_j, TFCL_FLOATS, 0},
    {"BesselJ1", bessel_j, TFCL_FLOATS, 1},
    {"BesselY0", bessel_y, TFCL_FLOATS, 0},
    {"BesselY1", bessel_y, TFCL_FLOATS, 1},
    {0},
};
