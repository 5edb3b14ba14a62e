// approximation.c: Chebyshev fits, Bernoulli numbers and Gauss-Legendre rules.
#include "ops/special/approximation.h"

enum { SAMPLES = 48 };  // More than any fit has terms.

tfcl_value tfcl_polynomial(tfcl_builder *b, tfcl_value x, const long double *coefficients,
                           int count) {
  tfcl_value sum = tfcl_number(b, x, (double)coefficients[count - 1]);
  for (int k = count - 2; k >= 0; k--)
    sum = tfcl_plus(b, tfcl_mul(b, sum, x), (double)coefficients[k]);
  return sum;
}

// The function of v that is f(v), or with a scale, f(x) where v = x / (x + scale).
typedef struct {
  tfcl_reference *f;
  int variant;
  long double scale, center, radius;
} target;

// Sets the Chebyshev coefficients, and returns how many matter at a precision of `epsilon`.
static int chebyshev_series(target t, double epsilon, long double *series) {
  long double cosines[4 * SAMPLES], largest = 0;
  for (int i = 0; i < 4 * SAMPLES; i++) cosines[i] = cosl(TFCL_PI * i / (2 * SAMPLES));
  for (int i = 1; i < 2 * SAMPLES; i += 2) {
    long double v = t.center + t.radius * cosines[i];
    long double y = t.f(t.scale ? t.scale * v / (1 - v) : v, t.variant);
    largest = fmaxl(largest, fabsl(y));
    for (int k = 0; k < SAMPLES; k++)
      series[k] += y * cosines[i * k % (4 * SAMPLES)] * (k ? 2 : 1) / SAMPLES;
  }
  int count = SAMPLES;
  while (count > 1 && fabsl(series[count - 1]) < largest * epsilon / 8) count--;
  return count;
}

// Horner's scheme is cheaper than Clenshaw's, and as accurate for series that decay this fast.
static tfcl_value fit(tfcl_builder *b, tfcl_value v, target t, double low, double high) {
  t.center = (float)((low + high) / 2);  // It is exact in either type.
  t.radius = fmaxl(high - t.center, t.center - low);
  long double series[SAMPLES] = {0}, powers[SAMPLES] = {0};
  long double chebyshev[2][SAMPLES + 1] = {{1}};  // The last two polynomials, in powers.
  int count = chebyshev_series(t, tfcl_epsilon_of(v), series);
  for (int k = 0; k < count; k++) {
    long double *current = chebyshev[k % 2], *next = chebyshev[1 - k % 2];
    for (int i = 0; i <= k; i++) powers[i] += series[k] * current[i];
    for (int i = 0; i <= k + 1; i++)
      next[i] = (i ? (k ? 2 : 1) * current[i - 1] / t.radius : 0) - next[i];
  }
  return tfcl_polynomial(b, tfcl_sub(b, v, tfcl_number(b, v, (double)t.center)), powers, count);
}

tfcl_value tfcl_fit(tfcl_builder *b, tfcl_value x, tfcl_reference *f, int variant, double low,
                    double high) {
  return fit(b, x, (target){f, variant}, low, high);
}

tfcl_value tfcl_fit_beyond(tfcl_builder *b, tfcl_value x, tfcl_reference *f, int variant,
                           double low, double scale) {
  x = tfcl_min(b, x, tfcl_number(b, x, 1e30));
  return fit(b, tfcl_div(b, x, tfcl_plus(b, x, scale)), (target){f, variant, scale},
             low / (low + scale), 1);
}

tfcl_bernoulli tfcl_bernoulli_series(void) {
  tfcl_bernoulli series = {{1}};
  for (int n = 1; n < TFCL_BERNOULLI_COUNT; n++) {
    long double factorial = 1;
    for (int k = 1; k <= n; k++) series.at[n] -= series.at[n - k] / (factorial *= k + 1);
  }
  return series;
}

// The nodes are the roots of a Legendre polynomial, found by Newton's method.
tfcl_quadrature tfcl_gauss_legendre(tfcl_builder *b, tfcl_dtype dtype, int count) {
  double *nodes = TFCL_NEW(b->arena, double, count), *weights = TFCL_NEW(b->arena, double, count);
  for (int i = 0; i < count; i++) {
    long double x = cosl(TFCL_PI * (i + 0.75L) / (count + 0.5L)), slope = 0;
    for (int step = 0; step < 6; step++) {
      long double value = 1, previous = 0;
      for (int n = 1; n <= count; n++) {
        long double next = ((2 * n - 1) * x * value - (n - 1) * previous) / n;
        previous = value, value = next;
      }
      slope = count * (previous - x * value) / (1 - x * x);
      x -= value / slope;
    }
    long double weight = 1 / ((1 - x * x) * slope * slope);
    tfcl_store_scalar(dtype, nodes, i, (tfcl_scalar){.f = (double)((1 + x) / 2)});
    tfcl_store_scalar(dtype, weights, i, (tfcl_scalar){.f = (double)weight});
  }
  return (tfcl_quadrature){tfcl_constant(b, dtype, TFCL_SHAPE(count, 1), nodes),
                           tfcl_constant(b, dtype, TFCL_SHAPE(count, 1), weights)};
}
