// integrals.c: Dawson's, the exponential, Fresnel's and Spence's integrals.
#include "ops/special/approximation.h"

// Dawson's integral times x + 1 / 2x, as a function of z = x^2.
static long double dawson_factor(long double z, int variant) {
  (void)variant;
  bool near = z < 50;
  long double sum = 0, term = near ? expl(-z) : 0.5L / z;
  if (near)
    for (int k = 0; k < 160; k++) sum += term / (2 * k + 1), term *= z / (k + 1);
  else
    for (int k = 0; k < 50; k++) sum += term, term *= (k + 0.5L) / z;
  return sum * (z + 0.5L);
}

static tfcl_value dawson(tfcl_builder *b, const tfcl_args *args) {
  enum { FAR = 5 };
  tfcl_value x = args->in[0], z = tfcl_square(b, x);
  tfcl_value y = tfcl_select(b, tfcl_below(b, z, FAR), tfcl_fit(b, z, dawson_factor, 0, 0, FAR),
                             tfcl_fit_beyond(b, z, dawson_factor, 0, FAR, 16));
  y = tfcl_div(b, y, tfcl_add(b, x, tfcl_div(b, tfcl_number(b, x, 0.5), x)));
  return tfcl_plus(b, y, 0);  // On the CPU, every zero is +0.
}

// (Ei(x) - ln x - gamma) / x.
static long double expint_series(long double x, int variant) {
  (void)variant;
  long double sum = 0, term = 1;
  for (int k = 1; k < 160; k++) sum += term / k, term *= x / (k + 1);
  return sum;
}

// x e^-x Ei(x).
static long double expint_factor(long double x, int variant) {
  if (x < 50) return x * expl(-x) * (TFCL_EULER_GAMMA + logl(x) + x * expint_series(x, variant));
  long double sum = 0, term = 1;
  for (int k = 1; k < 50; k++) sum += term, term *= k / x;
  return sum;
}

static tfcl_value expint(tfcl_builder *b, const tfcl_args *args) {
  enum { FAR = 4 };
  tfcl_value x = args->in[0];
  tfcl_value near = tfcl_add(b, tfcl_plus(b, tfcl_ln(b, x), (double)TFCL_EULER_GAMMA),
                             tfcl_mul(b, x, tfcl_fit(b, x, expint_series, 0, 0, FAR)));
  tfcl_value far = tfcl_div(b, tfcl_fit_beyond(b, x, expint_factor, 0, FAR, 16), x);
  return tfcl_select(b, tfcl_below(b, x, FAR), near, tfcl_mul(b, far, tfcl_exp(b, x)));
}

enum { COSINE, SINE };

// C(x) / x or S(x) / x^3, as a function of x^4.
static long double fresnel_series(long double z, int sine) {
  long double sum = 0, term = sine ? TFCL_PI / 2 : 1;
  for (int n = sine; n < 30; n += 2) {
    sum += term / (2 * n + 1);
    term *= -z * TFCL_PI * TFCL_PI / (4 * (n + 1) * (n + 2));
  }
  return sum;
}

// x times the auxiliary function f or with `second` g, as a function of x^2. It is the trapezoidal
// rule on an integral with a Gaussian weight.
static long double fresnel_auxiliary(long double z, int second) {
  long double sum = second ? 0 : 0.5L;
  for (int i = 1; i < 72; i++) {
    long double square = i * i / 100.0L, ratio = 2 * square / (TFCL_PI * z);
    sum += expl(-square) * (second ? ratio : 1) / (1 + ratio * ratio);
  }
  return sum / (5 * TFCL_PI * sqrtl(TFCL_PI));
}

static tfcl_value fraction(tfcl_builder *b, tfcl_value x) {
  return tfcl_sub(b, x, tfcl_unary(b, TFCL_RINT, x));
}

// pi x^2 / 2, less whole turns. Rounding x^2 would lose the phase, so x is split into two halves
// whose products are exact.
static tfcl_value fresnel_phase(tfcl_builder *b, tfcl_value x) {
  tfcl_value half = tfcl_scaled(b, x, 0.5);
  tfcl_value shifted = tfcl_scaled(b, half, ldexp(1, tfcl_fraction_bits(x->dtype) / 2 + 1) + 1);
  tfcl_value high = tfcl_sub(b, shifted, tfcl_sub(b, shifted, half)), low = tfcl_sub(b, half, high);
  tfcl_value turns = tfcl_add(b, fraction(b, tfcl_square(b, high)),
                              fraction(b, tfcl_mul(b, tfcl_scaled(b, high, 2), low)));
  turns = tfcl_add(b, turns, fraction(b, tfcl_square(b, low)));
  return tfcl_scaled(b, fraction(b, turns), 2 * M_PI);
}

static tfcl_value fresnel(tfcl_builder *b, const tfcl_args *args) {
  int sine = args->def->variant;
  tfcl_value x = tfcl_abs(b, args->in[0]);
  x = tfcl_min(b, x,
               tfcl_number(b, x, 4 / tfcl_epsilon_of(x)));  // The result is 0.5 from there on.
  tfcl_value z = tfcl_square(b, x), phase = fresnel_phase(b, x);
  tfcl_value near = tfcl_mul(b, sine ? tfcl_mul(b, x, z) : x,
                             tfcl_fit(b, tfcl_square(b, z), fresnel_series, sine, 0, 1));
  tfcl_value f = tfcl_fit_beyond(b, z, fresnel_auxiliary, false, 1, 2);
  tfcl_value g = tfcl_fit_beyond(b, z, fresnel_auxiliary, true, 1, 2);
  tfcl_value cos = tfcl_unary(b, TFCL_COS, phase), sin = tfcl_unary(b, TFCL_SIN, phase);
  tfcl_value wave = sine ? tfcl_add(b, tfcl_mul(b, f, cos), tfcl_mul(b, g, sin))
                         : tfcl_sub(b, tfcl_mul(b, g, cos), tfcl_mul(b, f, sin));
  tfcl_value far = tfcl_sub(b, tfcl_number(b, x, 0.5), tfcl_div(b, wave, x));
  return tfcl_negated_if(b, tfcl_below(b, args->in[0], 0),
                         tfcl_select(b, tfcl_below(b, x, 1), near, far));
}

// Li2(1 - e^-u) / u, whose derivative's series has the Bernoulli numbers.
static long double dilogarithm_factor(long double u, int variant) {
  (void)variant;
  tfcl_bernoulli series = tfcl_bernoulli_series();
  long double sum = 0;
  for (int n = TFCL_BERNOULLI_COUNT - 1; n >= 0; n--) sum = sum * u + series.at[n] / (n + 1);
  return sum;
}

// Li2(1 - x). Outside [1/2, 2], the formulas for 1 / x and for 1 - x lead back inside.
static tfcl_value spence(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0], log = tfcl_ln(b, x), least = tfcl_min(b, x, tfcl_reciprocal(b, x));
  tfcl_value outside = tfcl_below(b, least, 0.5), zeta_2 = tfcl_number(b, x, M_PI * M_PI / 6);
  tfcl_value u = tfcl_select(b, outside, tfcl_unary(b, TFCL_LOG1P, tfcl_neg(b, least)), log);
  u = tfcl_sub(b, tfcl_number(b, x, 0), u);
  tfcl_value inside = tfcl_mul(b, u, tfcl_fit(b, u, dilogarithm_factor, 0, -M_LN2, M_LN2));
  tfcl_value small = tfcl_sub(b, zeta_2, tfcl_add(b, inside, tfcl_mul(b, tfcl_abs(b, log), u)));
  tfcl_value large = tfcl_sub(b, tfcl_scaled(b, tfcl_square(b, log), -0.5), small);
  tfcl_value y = tfcl_select(b, outside, tfcl_select(b, tfcl_below(b, x, 1), small, large), inside);
  return tfcl_select(b, tfcl_equals(b, x, 0), zeta_2, y);
}

const tfcl_op_def tfcl_integral_ops[] = {
    {"Dawsn", dawson, TFCL_FLOATS},
    {"Expint", expint, TFCL_FLOATS},
    {"FresnelCos", fresnel, TFCL_FLOATS, COSINE},
    {"FresnelSin", fresnel, TFCL_FLOATS, SINE},
    {"Spence", spence, TFCL_FLOATS},
    {0},
};
