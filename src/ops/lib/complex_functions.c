// complex_functions.c: the elementary functions of complex numbers. The square root, tanh and the
// inverse functions use the identities of Kahan's "Branch cuts for complex elementary functions",
// which do not cancel, and which take the side of a cut from the sign of a zero.
#include <math.h>

#include "ops/lib/complex.h"

static tfcl_value is_zero(tfcl_builder *b, tfcl_value x) {
  return tfcl_eq(b, x, tfcl_number(b, x, 0));
}

// x * y, but `y` where that is zero, even if x has overflowed.
static tfcl_value times_unless_zero(tfcl_builder *b, tfcl_value x, tfcl_value y) {
  return tfcl_select(b, is_zero(b, y), y, tfcl_mul(b, x, y));
}

static tfcl_complex plus(tfcl_builder *b, tfcl_complex z, double term) {
  return (tfcl_complex){tfcl_plus(b, z.re, term), z.im};
}

static tfcl_complex exponential(tfcl_builder *b, tfcl_complex z) {
  tfcl_value length = tfcl_exp(b, z.re), re = tfcl_mul(b, length, tfcl_unary(b, TFCL_COS, z.im));
  return (tfcl_complex){re, times_unless_zero(b, length, tfcl_unary(b, TFCL_SIN, z.im))};
}

// The real part is expm1(x) cos(y) + (cos(y) - 1), and cos(y) - 1 is -2 sin(y / 2)^2.
static tfcl_complex exponential_minus_one(tfcl_builder *b, tfcl_complex z) {
  tfcl_value half_sine = tfcl_unary(b, TFCL_SIN, tfcl_scaled(b, z.im, 0.5));
  tfcl_value re = tfcl_mul(b, tfcl_unary(b, TFCL_EXPM1, z.re), tfcl_unary(b, TFCL_COS, z.im));
  re = tfcl_sub(b, re, tfcl_scaled(b, tfcl_square(b, half_sine), 2));
  return (tfcl_complex){re, exponential(b, z).im};
}

static tfcl_complex logarithm(tfcl_builder *b, tfcl_complex z) {
  tfcl_value re = tfcl_ln(b, tfcl_complex_abs(b, z));
  return (tfcl_complex){re, tfcl_angle(b, z)};
}

// Near zero, |1 + z|^2 - 1 is formed as 2x + |z|^2.
static tfcl_complex logarithm_of_one_plus(tfcl_builder *b, tfcl_complex z) {
  tfcl_complex far = logarithm(b, plus(b, z, 1));
  tfcl_value squared = tfcl_abs_squared(b, z);
  tfcl_value near = tfcl_unary(b, TFCL_LOG1P, tfcl_add(b, tfcl_scaled(b, z.re, 2), squared));
  tfcl_value is_near = tfcl_lt(b, squared, tfcl_number(b, squared, 0.25));
  return (tfcl_complex){tfcl_select(b, is_near, tfcl_scaled(b, near, 0.5), far.re), far.im};
}

static tfcl_complex square_root(tfcl_builder *b, tfcl_complex z) {
  tfcl_value height = tfcl_abs(b, z.im), infinity = tfcl_number(b, height, INFINITY);
  tfcl_value mean = tfcl_scaled(b, tfcl_abs(b, z.re), 0.5);
  mean = tfcl_add(b, mean, tfcl_scaled(b, tfcl_complex_abs(b, z), 0.5));
  tfcl_value is_infinite = tfcl_eq(b, height, infinity);
  tfcl_value large = tfcl_select(b, is_infinite, infinity, tfcl_sqrt(b, mean));
  tfcl_value small = tfcl_select(b, tfcl_or(b, is_infinite, is_zero(b, large)), large,
                                 tfcl_div(b, tfcl_scaled(b, height, 0.5), large));
  tfcl_value is_left = tfcl_lt(b, z.re, tfcl_number(b, z.re, 0));
  tfcl_value re = tfcl_select(b, is_left, small, large);
  return (tfcl_complex){re, tfcl_copy_sign(b, tfcl_select(b, is_left, large, small), z.im)};
}

// sinh(z) or cosh(z), as `op` says.
static tfcl_complex hyperbolic(tfcl_builder *b, tfcl_opcode op, tfcl_complex z) {
  tfcl_value same = tfcl_unary(b, op, z.re);
  tfcl_value other = tfcl_unary(b, op == TFCL_SINH ? TFCL_COSH : TFCL_SINH, z.re);
  tfcl_value re = tfcl_mul(b, same, tfcl_unary(b, TFCL_COS, z.im));
  return (tfcl_complex){re, times_unless_zero(b, other, tfcl_unary(b, TFCL_SIN, z.im))};
}

// Beyond a real part of 20, the result is 1 or -1 to within float64's precision.
static tfcl_complex hyperbolic_tangent(tfcl_builder *b, tfcl_complex z) {
  tfcl_value tangent = tfcl_unary(b, TFCL_TAN, z.im);
  tfcl_value sine = tfcl_unary(b, TFCL_SINH, tfcl_clip(b, z.re, -20, 20));
  tfcl_value cosine = tfcl_sqrt(b, tfcl_plus(b, tfcl_square(b, sine), 1));
  tfcl_value secant_sine = tfcl_mul(b, tfcl_plus(b, tfcl_square(b, tangent), 1), sine);
  tfcl_value divisor = tfcl_plus(b, tfcl_mul(b, secant_sine, sine), 1);
  tfcl_value re = tfcl_div(b, tfcl_mul(b, secant_sine, cosine), divisor);
  return (tfcl_complex){re, tfcl_div(b, tangent, divisor)};
}

// asin(z), acos(z) or acosh(z), from the square roots of 1 + z and of 1 - z or z - 1.
static tfcl_complex inverse_circular(tfcl_builder *b, tfcl_opcode op, tfcl_complex z) {
  tfcl_complex above = square_root(b, plus(b, z, 1));
  tfcl_complex below =
      square_root(b, op == TFCL_ACOSH ? plus(b, z, -1) : plus(b, tfcl_complex_neg(b, z), 1));
  tfcl_complex mixed = tfcl_complex_mul(b, tfcl_conj(b, below), above);
  tfcl_value length = tfcl_unary(b, TFCL_ASINH, op == TFCL_ACOSH ? mixed.re : mixed.im);
  if (op == TFCL_ASIN)
    return (tfcl_complex){tfcl_binary(b, TFCL_ATAN2, z.re, tfcl_complex_mul(b, below, above).re),
                          length};
  tfcl_value half = tfcl_binary(b, TFCL_ATAN2, op == TFCL_ACOSH ? below.im : below.re, above.re);
  tfcl_value angle = tfcl_scaled(b, half, 2);
  return op == TFCL_ACOSH ? (tfcl_complex){length, angle}
                          : (tfcl_complex){angle, tfcl_neg(b, length)};
}

static tfcl_complex inverse_hyperbolic_tangent(tfcl_builder *b, tfcl_complex z) {
  tfcl_complex twice = logarithm_of_one_plus(b, z);
  twice = tfcl_complex_sub(b, twice, logarithm_of_one_plus(b, tfcl_complex_neg(b, z)));
  return TFCL_MAP_PARTS(tfcl_scaled, b, twice, 0.5);
}

// -i f(iz), which turns an odd hyperbolic function into its circular twin, and back.
static tfcl_complex rotated(tfcl_builder *b, tfcl_opcode twin, tfcl_complex z) {
  tfcl_complex w = tfcl_complex_unary(b, twin, tfcl_times_i(b, z));
  return (tfcl_complex){w.im, tfcl_neg(b, w.re)};
}

static tfcl_complex undefined(tfcl_builder *b, tfcl_opcode op) {
  return tfcl_as_complex(tfcl_fail(b, TFCL_UNIMPLEMENTED, "%s does not take complex numbers",
                                   tfcl_primitives[op].name));
}

tfcl_complex tfcl_complex_unary(tfcl_builder *b, tfcl_opcode op, tfcl_complex z) {
  if (!z.im) return tfcl_as_complex(tfcl_unary(b, op, z.re));
  switch (op) {
    case TFCL_NEG: return tfcl_complex_neg(b, z);
    case TFCL_ABS: return tfcl_as_complex(tfcl_complex_abs(b, z));
    case TFCL_SQRT: return square_root(b, z);
    case TFCL_EXP: return exponential(b, z);
    case TFCL_EXPM1: return exponential_minus_one(b, z);
    case TFCL_LOG: return logarithm(b, z);
    case TFCL_LOG1P: return logarithm_of_one_plus(b, z);
    case TFCL_SINH:
    case TFCL_COSH: return hyperbolic(b, op, z);
    case TFCL_TANH: return hyperbolic_tangent(b, z);
    case TFCL_SIN: return rotated(b, TFCL_SINH, z);
    case TFCL_COS: return hyperbolic(b, TFCL_COSH, tfcl_times_i(b, z));
    case TFCL_TAN: return rotated(b, TFCL_TANH, z);
    case TFCL_ASIN:
    case TFCL_ACOS:
    case TFCL_ACOSH: return inverse_circular(b, op, z);
    case TFCL_ASINH: return rotated(b, TFCL_ASIN, z);
    case TFCL_ATANH: return inverse_hyperbolic_tangent(b, z);
    case TFCL_ATAN: return rotated(b, TFCL_ATANH, z);
    default: return undefined(b, op);
  }
}

// x^0 is 1 for any x, and otherwise 0^y is 0 where y has a positive real part.
static tfcl_complex power(tfcl_builder *b, tfcl_complex x, tfcl_complex y) {
  tfcl_complex zero = tfcl_complex_number(b, x, 0);
  tfcl_complex z = exponential(b, tfcl_complex_mul(b, y, logarithm(b, x)));
  tfcl_value vanishes = tfcl_and(b, tfcl_complex_eq(b, x, zero), tfcl_lt(b, zero.re, y.re));
  z = tfcl_complex_select(b, vanishes, zero, z);
  return tfcl_complex_select(b, tfcl_complex_eq(b, y, zero), tfcl_complex_number(b, x, 1), z);
}

tfcl_complex tfcl_complex_binary(tfcl_builder *b, tfcl_opcode op, tfcl_complex x, tfcl_complex y) {
  if (!x.im && !y.im) return tfcl_as_complex(tfcl_binary(b, op, x.re, y.re));
  switch (op) {
    case TFCL_ADD: return tfcl_complex_add(b, x, y);
    case TFCL_SUB: return tfcl_complex_sub(b, x, y);
    case TFCL_MUL: return tfcl_complex_mul(b, x, y);
    case TFCL_DIV: return tfcl_complex_div(b, x, y);
    case TFCL_POW: return power(b, x, y);
    case TFCL_EQ: return tfcl_as_complex(tfcl_complex_eq(b, x, y));
    case TFCL_NE: return tfcl_as_complex(tfcl_not(b, tfcl_complex_eq(b, x, y)));
    default: return undefined(b, op);
  }
}

tfcl_complex tfcl_complex_reciprocal(tfcl_builder *b, tfcl_complex z) {
  return tfcl_complex_div(b, tfcl_complex_number(b, z, 1), z);
}

tfcl_complex tfcl_complex_sigmoid(tfcl_builder *b, tfcl_complex z) {
  if (!z.im) return tfcl_as_complex(tfcl_sigmoid(b, z.re));
  tfcl_complex half = hyperbolic_tangent(b, TFCL_MAP_PARTS(tfcl_scaled, b, z, 0.5));
  tfcl_complex right = plus(b, TFCL_MAP_PARTS(tfcl_scaled, b, half, 0.5), 0.5);
  // On the left that would cancel, and e^z / (1 + e^z) cannot overflow.
  tfcl_complex e = exponential(b, z), left = tfcl_complex_div(b, e, plus(b, e, 1));
  return tfcl_complex_select(b, tfcl_lt(b, z.re, tfcl_number(b, z.re, 0)), left, right);
}
