// approximation.h: polynomials and quadrature rules for special functions. The host computes their
// coefficients in long double when a formula is built, to the precision of the operand's type.
#pragma once

#include <math.h>

#include "ops/lib/formula.h"

#define TFCL_PI 3.14159265358979323846264338327950288L
#define TFCL_EULER_GAMMA 0.57721566490153286060651209008240243L

static inline tfcl_value tfcl_below(tfcl_builder *b, tfcl_value x, double bound) {
  return tfcl_lt(b, x, tfcl_number(b, x, bound));
}

static inline tfcl_value tfcl_above(tfcl_builder *b, tfcl_value x, double bound) {
  return tfcl_lt(b, tfcl_number(b, x, bound), x);
}

static inline tfcl_value tfcl_equals(tfcl_builder *b, tfcl_value x, double value) {
  return tfcl_eq(b, x, tfcl_number(b, x, value));
}

// condition ? value : x.
static inline tfcl_value tfcl_override(tfcl_builder *b, tfcl_value condition, double value,
                                       tfcl_value x) {
  return tfcl_select(b, condition, tfcl_number(b, x, value), x);
}

static inline tfcl_value tfcl_negated_if(tfcl_builder *b, tfcl_value condition, tfcl_value x) {
  return tfcl_select(b, condition, tfcl_neg(b, x), x);
}

// The coefficients start with the constant term.
tfcl_value tfcl_polynomial(tfcl_builder *b, tfcl_value x, const long double *coefficients,
                           int count);

// A function as the host computes it, slowly and precisely. `variant` selects one of a family.
typedef long double tfcl_reference(long double x, int variant);

// The truncated Chebyshev series of `f` on [low, high], evaluated at `x`. Its error is a fraction
// of epsilon times the largest |f|, so `f` should be smooth and of about constant magnitude.
tfcl_value tfcl_fit(tfcl_builder *b, tfcl_value x, tfcl_reference *f, int variant, double low,
                    double high);

// Likewise on [low, infinity], in powers of x / (x + scale). The degree is lowest if `f` approaches
// its limit at about `scale`.
tfcl_value tfcl_fit_beyond(tfcl_builder *b, tfcl_value x, tfcl_reference *f, int variant,
                           double low, double scale);

// B(n) / n! for the Bernoulli numbers, which are the Taylor coefficients of t / (e^t - 1).
enum { TFCL_BERNOULLI_COUNT = 24 };
typedef struct {
  long double at[TFCL_BERNOULLI_COUNT];
} tfcl_bernoulli;

tfcl_bernoulli tfcl_bernoulli_series(void);

// The Gauss-Legendre rule on [0, 1]. Both are columns [count, 1].
typedef struct {
  tfcl_value nodes, weights;
} tfcl_quadrature;

tfcl_quadrature tfcl_gauss_legendre(tfcl_builder *b, tfcl_dtype dtype, int count);
