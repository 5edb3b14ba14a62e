// gamma.c: the regularized incomplete gamma and beta functions, and the former's derivatives.
//
// Each is a tail of a distribution: its density's factor, times the integral of exp(-h(t)) over the
// logarithm of the distance from x, where h is convex and starts at 0. A Gauss-Legendre rule covers
// that up to where it is negligible. Unlike a continued fraction's, the work is the same for all
// arguments. A small parameter would stretch the integrand, so a recurrence first raises it.
#include "ops/special/approximation.h"
#include "ops/special/polygamma.h"

typedef struct {
  int nodes;
  int shift;      // By how much the recurrence raises the parameter.
  double cutoff;  // The integral ends where h has at least this value.
} precision;

static precision precision_of(tfcl_value x) {
  return x->dtype == TFCL_F64 ? (precision){26, 5, 39} : (precision){12, 3, 19};
}

// e^t - 1 - t, to full precision for |t| < 2. That is Taylor's series for t / 8, doubled thrice.
static tfcl_value exp_remainder(tfcl_builder *b, tfcl_value t) {
  enum { DOUBLINGS = 3, MAX_TERMS = 12 };
  long double series[MAX_TERMS] = {0.5L};
  for (int k = 1; k < MAX_TERMS; k++) series[k] = series[k - 1] / (k + 2);
  tfcl_value part = tfcl_scaled(b, t, ldexp(1, -DOUBLINGS));
  tfcl_value y = tfcl_polynomial(b, part, series, t->dtype == TFCL_F64 ? MAX_TERMS : MAX_TERMS / 2);
  y = tfcl_mul(b, y, tfcl_square(b, part));
  for (int k = DOUBLINGS; k; k--) {
    tfcl_value expm1 = tfcl_add(b, y, tfcl_scaled(b, t, ldexp(1, -k)));
    y = tfcl_add(b, tfcl_scaled(b, y, 2), tfcl_square(b, expm1));
  }
  return y;
}

// ln(ratio), given also `excess`, which is ratio - 1 without its rounding error.
static tfcl_value log_ratio(tfcl_builder *b, tfcl_value ratio, tfcl_value excess) {
  ratio = tfcl_min(b, ratio, tfcl_number(b, ratio, tfcl_largest_float(ratio->dtype)));
  tfcl_value lost = tfcl_div(b, tfcl_sub(b, excess, tfcl_plus(b, ratio, -1)), ratio);
  tfcl_value near = tfcl_below(b, tfcl_abs(b, excess), 0.5);
  return tfcl_add(b, tfcl_ln(b, ratio), tfcl_where_else(b, near, lost, 0));
}

// x - a - a ln(x / a), from x / a and x - a. Its terms cancel for x near a.
static tfcl_value deviance(tfcl_builder *b, tfcl_value a, tfcl_value ratio, tfcl_value difference) {
  tfcl_value log = log_ratio(b, ratio, tfcl_div(b, difference, a));
  return tfcl_select(b, tfcl_below(b, tfcl_abs(b, log), 1), tfcl_mul(b, a, exp_remainder(b, log)),
                     tfcl_sub(b, difference, tfcl_mul(b, a, log)));
}

// sqrt(a) a^a e^-a / a!, for large a by Stirling's series.
static long double stirling_factor(long double a, int variant) {
  (void)variant;
  if (a < 12) return powl(a, a + 0.5L) * expl(-a) / tgammal(a + 1);
  tfcl_bernoulli series = tfcl_bernoulli_series();
  long double sum = 0, term = 1 / a;
  for (int n = 2; n < TFCL_BERNOULLI_COUNT; n += 2)
    sum += series.at[n] * term, term *= (n - 1) * n / (a * a);
  return expl(-sum) / sqrtl(2 * TFCL_PI);
}

// a^a e^-a / a!, which is the value at a + 1 times e (a / (a + 1))^a.
static tfcl_value poisson_peak(tfcl_builder *b, tfcl_value a) {
  tfcl_value small = tfcl_below(b, a, 1), z = tfcl_select(b, small, tfcl_plus(b, a, 1), a);
  tfcl_value y = tfcl_div(b, tfcl_fit_beyond(b, z, stirling_factor, 0, 1, 0.5), tfcl_sqrt(b, z));
  tfcl_value power = tfcl_exp(b, tfcl_mul(b, a, tfcl_ln(b, tfcl_div(b, a, z))));
  return tfcl_mul(b, y, tfcl_where_else(b, small, tfcl_scaled(b, power, M_E), 1));
}

// A t at which h has passed the cutoff, given its slope and curvature at 0. The latter falls no
// faster than e^-t, so h(t) >= slope t + curvature t^2 / (2 + t).
static tfcl_value reach_of(tfcl_builder *b, tfcl_value slope, tfcl_value curvature) {
  double cutoff = precision_of(slope).cutoff;
  tfcl_value linear = tfcl_plus(b, slope, -cutoff / 2), quadratic = tfcl_add(b, slope, curvature);
  tfcl_value root =
      tfcl_sqrt(b, tfcl_add(b, tfcl_square(b, linear), tfcl_scaled(b, quadratic, 2 * cutoff)));
  return tfcl_div(b, tfcl_number(b, slope, 2 * cutoff), tfcl_add(b, linear, root));
}

// Broadcasts the inputs against each other, and flattens them. Returns their common shape.
static tfcl_shape flatten_inputs(tfcl_builder *b, const tfcl_args *args, tfcl_value *flat) {
  tfcl_value all = args->in[0];
  for (int k = 1; k < args->inputs; k++) all = tfcl_add(b, all, args->in[k]);
  for (int k = 0; k < args->inputs; k++)
    flat[k] = tfcl_flatten(b, tfcl_broadcast(b, args->in[k], all->shape));
  return all->shape;
}

typedef struct {
  tfcl_value value, slope;  // The slope is the derivative by a.
} dual;

// The upper or else the lower tail of the gamma distribution, over x^a e^-x / a!.
static dual gamma_tail(tfcl_builder *b, tfcl_value a, tfcl_value x, tfcl_value upper) {
  precision p = precision_of(x);
  tfcl_value shift = tfcl_override(b, upper, 0, tfcl_number(b, x, p.shift));
  tfcl_value slope = tfcl_sub(b, tfcl_sub(b, x, a), shift), raised = tfcl_add(b, a, shift);
  tfcl_value lower_reach = reach_of(b, tfcl_abs(b, slope), x), reach = lower_reach;
  for (int step = 0; step < 2; step++)  // The upper tail falls faster than that.
    reach =
        tfcl_unary(b, TFCL_LOG1P, tfcl_div(b, tfcl_plus(b, tfcl_mul(b, a, reach), p.cutoff), x));
  reach = tfcl_select(b, upper, reach, tfcl_neg(b, lower_reach));

  tfcl_quadrature rule = tfcl_gauss_legendre(b, x->dtype, p.nodes);
  tfcl_value t = tfcl_mul(b, rule.nodes, reach);
  tfcl_value h = tfcl_add(b, tfcl_mul(b, slope, t), tfcl_mul(b, x, exp_remainder(b, t)));
  tfcl_value terms = tfcl_mul(b, rule.weights, tfcl_exp(b, tfcl_neg(b, h)));
  tfcl_value sum = tfcl_reduce(b, TFCL_ADD, terms, 1), length = tfcl_abs(b, reach);
  tfcl_value moment = tfcl_reduce(b, TFCL_ADD, tfcl_mul(b, terms, t), 1);
  dual tail = {tfcl_mul(b, tfcl_mul(b, raised, length), sum),
               tfcl_mul(b, length, tfcl_add(b, sum, tfcl_mul(b, raised, moment)))};

  dual lower = tail;
  for (int k = p.shift; k; k--) {
    tfcl_value z = tfcl_plus(b, a, k), ratio = tfcl_div(b, x, z);
    lower.slope = tfcl_mul(b, ratio, tfcl_sub(b, lower.slope, tfcl_div(b, lower.value, z)));
    lower.value = tfcl_plus(b, tfcl_mul(b, ratio, lower.value), 1);
  }
  return (dual){tfcl_select(b, upper, tail.value, lower.value),
                tfcl_select(b, upper, tail.slope, lower.slope)};
}

// The derivative by a of ln(x^a e^-x / a!).
static tfcl_value log_density_slope(tfcl_builder *b, tfcl_value a, tfcl_value x) {
  tfcl_value z = tfcl_plus(b, a, 1), excess = tfcl_div(b, tfcl_plus(b, tfcl_sub(b, x, a), -1), z);
  tfcl_value log = log_ratio(b, tfcl_div(b, x, z), excess);
  // The ratio underflows for the least numbers, to which samples are rounded up.
  log = tfcl_select(b, tfcl_is_finite(b, log), log, tfcl_sub(b, tfcl_ln(b, x), tfcl_ln(b, z)));
  return tfcl_sub(b, log, tfcl_digamma_minus_log(b, z));
}

enum { LOWER, UPPER, DERIVATIVE, SAMPLE_DERIVATIVE };

// A sample's derivative is that of the x at which the function keeps its value.
static tfcl_value incomplete_gamma(tfcl_builder *b, const tfcl_args *args) {
  int variant = args->def->variant;
  tfcl_value in[2] = {0};
  tfcl_shape shape = flatten_inputs(b, args, in);
  if (b->error) return args->in[0];
  tfcl_value a = in[0], x = in[1], ratio = tfcl_div(b, x, a);
  tfcl_value upper =
      tfcl_and(b, tfcl_above(b, x, 1), tfcl_binary(b, variant == UPPER ? TFCL_LE : TFCL_LT, a, x));
  dual tail = gamma_tail(b, a, x, upper);
  tfcl_value y = tail.value, factor = ratio;
  if (variant >= DERIVATIVE)
    y = tfcl_add(b, tfcl_mul(b, y, log_density_slope(b, a, x)), tail.slope);
  if (variant != SAMPLE_DERIVATIVE)
    factor = tfcl_mul(b, poisson_peak(b, a),
                      tfcl_exp(b, tfcl_neg(b, deviance(b, a, ratio, tfcl_sub(b, x, a)))));
  tfcl_value inside = tfcl_and(b, tfcl_above(b, factor, 0), tfcl_is_finite(b, x));
  y = tfcl_mul(b, factor, y);
  y = tfcl_where_else(b, inside, variant == SAMPLE_DERIVATIVE ? tfcl_neg(b, y) : y, 0);
  tfcl_value other = variant >= DERIVATIVE ? tfcl_neg(b, y) : tfcl_one_minus(b, y);
  y = variant == UPPER ? tfcl_select(b, upper, y, other) : tfcl_select(b, upper, other, y);
  tfcl_value valid = tfcl_and(b, tfcl_above(b, a, 0), tfcl_le(b, tfcl_number(b, x, 0), x));
  y = tfcl_where_else(b, valid, y, NAN);
  if (variant != UPPER) y = tfcl_override(b, tfcl_equals(b, x, 0), 0, y);
  return tfcl_reshape(b, y, shape);
}

// The beta distribution with parameters p and q, at x = 1 - y. `slope` is p y - q x.
typedef struct {
  tfcl_value p, q, x, y, slope;
} beta_point;

// x^p y^q / (p B(p, q)).
static tfcl_value beta_factor(tfcl_builder *b, beta_point at) {
  tfcl_value n = tfcl_add(b, at.p, at.q);
  tfcl_value exponent =
      tfcl_add(b, deviance(b, at.p, tfcl_mul(b, at.x, tfcl_div(b, n, at.p)), tfcl_neg(b, at.slope)),
               deviance(b, at.q, tfcl_mul(b, at.y, tfcl_div(b, n, at.q)), at.slope));
  tfcl_value peak = tfcl_mul(b, poisson_peak(b, at.p), tfcl_div(b, at.q, n));
  peak = tfcl_mul(b, peak, tfcl_div(b, poisson_peak(b, at.q), poisson_peak(b, n)));
  return tfcl_mul(b, peak, tfcl_exp(b, tfcl_neg(b, exponent)));
}

// The lower tail over that factor. t is the distance in log-odds, and h is p t + n ln(y + x e^-t).
// That is slope t + n (ln(1 + m (e^u - 1)) - m u), both for (m, u) = (y, t) and for (x, -t). With
// the lesser m, and written with exp_remainder(), little of it cancels.
static tfcl_value beta_tail(tfcl_builder *b, beta_point at) {
  precision p = precision_of(at.x);
  tfcl_value total = tfcl_add(b, at.p, at.q), n = tfcl_plus(b, total, p.shift);
  tfcl_value slope = tfcl_add(b, at.slope, tfcl_scaled(b, at.y, p.shift));
  tfcl_value reach = reach_of(b, slope, tfcl_mul(b, tfcl_mul(b, n, at.x), at.y));
  for (int step = 0; step < 2; step++) {  // Each step of this iteration stays beyond the cutoff.
    tfcl_value rise = tfcl_div(b, tfcl_plus(b, tfcl_mul(b, at.q, reach), p.cutoff), n);
    reach = tfcl_unary(b, TFCL_LOG1P, tfcl_div(b, tfcl_unary(b, TFCL_EXPM1, rise), at.y));
  }
  tfcl_quadrature rule = tfcl_gauss_legendre(b, at.x->dtype, p.nodes);
  tfcl_value least = tfcl_min(b, at.x, at.y), inverted = tfcl_lt(b, at.x, at.y);
  tfcl_value t = tfcl_mul(b, rule.nodes, tfcl_negated_if(b, inverted, reach));
  tfcl_value rest = exp_remainder(b, t);
  tfcl_value log = tfcl_unary(b, TFCL_LOG1P, tfcl_mul(b, least, tfcl_add(b, t, rest)));
  tfcl_value bend = tfcl_sub(b, tfcl_mul(b, least, rest), exp_remainder(b, log));
  tfcl_value h = tfcl_add(b, tfcl_mul(b, slope, tfcl_abs(b, t)), tfcl_mul(b, n, bend));
  tfcl_value sum =
      tfcl_reduce(b, TFCL_ADD, tfcl_mul(b, rule.weights, tfcl_exp(b, tfcl_neg(b, h))), 1);
  tfcl_value tail = tfcl_mul(b, tfcl_mul(b, tfcl_plus(b, at.p, p.shift), reach), sum);
  for (int k = p.shift; k; k--) {
    tfcl_value ratio =
        tfcl_div(b, tfcl_mul(b, at.x, tfcl_plus(b, total, k - 1)), tfcl_plus(b, at.p, k));
    tail = tfcl_plus(b, tfcl_mul(b, ratio, tail), 1);
  }
  return tail;
}

// Beyond x = (p + 1) / (p + q + 2), the mirrored distribution gives the complement.
static tfcl_value incomplete_beta(tfcl_builder *b, const tfcl_args *args) {
  for (int k = 0; k < 3; k++) {
    const tfcl_shape *first = &args->in[k]->shape, *second = &args->in[(k + 1) % 3]->shape;
    tfcl_require(b, !first->rank || !second->rank || tfcl_same_shape(first, second),
                 "Shapes of %c and %c are inconsistent", "abx"[k], "bxa"[k]);
  }
  tfcl_value in[3] = {0};
  tfcl_shape shape = flatten_inputs(b, args, in);
  if (b->error) return args->in[0];
  tfcl_value p = in[0], q = in[1], x = in[2], y = tfcl_one_minus(b, x);
  tfcl_value slope = tfcl_sub(b, tfcl_mul(b, p, y), tfcl_mul(b, q, x));
  tfcl_value mirrored = tfcl_lt(b, slope, tfcl_sub(b, x, y));
  beta_point at = {tfcl_select(b, mirrored, q, p), tfcl_select(b, mirrored, p, q),
                   tfcl_select(b, mirrored, y, x), tfcl_select(b, mirrored, x, y),
                   tfcl_negated_if(b, mirrored, slope)};
  tfcl_value tail = beta_tail(b, at), factor = beta_factor(b, at);
  tail = tfcl_override(b, tfcl_equals(b, factor, 0), 0, tfcl_mul(b, factor, tail));
  tail = tfcl_min(b, tail, tfcl_number(b, x, 1));
  tfcl_value result = tfcl_select(b, mirrored, tfcl_one_minus(b, tail), tail);
  tfcl_value margin = tfcl_min(b, x, y), zero = tfcl_number(b, x, 0);
  result = tfcl_select(b, tfcl_equals(b, margin, 0), tfcl_abs(b, x), result);
  tfcl_value invalid = tfcl_or(b, tfcl_le(b, p, zero), tfcl_le(b, q, zero));
  invalid = tfcl_or(b, invalid, tfcl_below(b, margin, 0));
  return tfcl_reshape(b, tfcl_override(b, invalid, NAN, result), shape);
}

// TensorFlow can neither run nor differentiate the incomplete gamma function in half types.
enum { WIDE_FLOATS = TFCL_FLOATS & ~TFCL_HALVES };

const tfcl_op_def tfcl_gamma_ops[] = {
    {"Igamma", incomplete_gamma, WIDE_FLOATS, LOWER},
    {"Igammac", incomplete_gamma, WIDE_FLOATS, UPPER},
    {"IgammaGradA", incomplete_gamma, WIDE_FLOATS, DERIVATIVE},
    {"RandomGammaGrad", incomplete_gamma, WIDE_FLOATS, SAMPLE_DERIVATIVE},
    {"Betainc", incomplete_beta, TFCL_FLOATS, .host_types = 1 << TFCL_F64},
    {0},
};
