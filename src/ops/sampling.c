// sampling.c: random samples from distributions whose parameters are tensors. Each inverts its
// distribution function at a uniform sample, so no sample is rejected.
#include "ops/lib/distributions.h"
#include "ops/sorting.h"
#include "ops/special/approximation.h"
#include "ops/special/erfinv.h"

// x * y / 2^64 for uint64, less at most 2.
static tfcl_value multiply_high(tfcl_builder *b, tfcl_value x, tfcl_value y) {
  tfcl_value mask = tfcl_number(b, x, UINT32_MAX);
  tfcl_value x_high = tfcl_with_integer(b, TFCL_SHR, x, 32),
             y_high = tfcl_with_integer(b, TFCL_SHR, y, 32);
  tfcl_value first = tfcl_with_integer(b, TFCL_SHR, tfcl_mul(b, x_high, tfcl_and(b, y, mask)), 32);
  tfcl_value second = tfcl_with_integer(b, TFCL_SHR, tfcl_mul(b, y_high, tfcl_and(b, x, mask)), 32);
  return tfcl_add(b, tfcl_mul(b, x_high, y_high), tfcl_add(b, first, second));
}

// The CPU kernel searches float64 sums for a float64 sample. These sums are integers, which need no
// float64 and are exact in any order, so a class whose weight is zero is never drawn.
static tfcl_value draw_classes(tfcl_builder *b, tfcl_philox rng, tfcl_value logits, int64_t count) {
  tfcl_value finite = tfcl_is_finite(b, logits);
  tfcl_value peak = tfcl_reduce_keep(b, TFCL_MAX, tfcl_where_else(b, finite, logits, -INFINITY), 2);
  tfcl_value weights = tfcl_where_else(b, finite, tfcl_exp(b, tfcl_sub(b, logits, peak)), 0);
  int64_t rows = logits->shape.dims[0], classes = logits->shape.dims[1];
  weights = tfcl_scaled(b, weights, classes < 1 << 23 ? 0x1p40 : 0x1p32);
  tfcl_value sums = tfcl_scan(b, TFCL_ADD, tfcl_convert(b, weights, TFCL_U64), 1);
  tfcl_value bits = tfcl_random_bits(b, rng, TFCL_F64, TFCL_SHAPE(1, rows * count), 0);
  tfcl_value fractions =
      tfcl_with_integer(b, TFCL_SHL, tfcl_reshape(b, bits, TFCL_SHAPE(rows, count)),
                        64 - tfcl_fraction_bits(TFCL_F64));
  tfcl_value targets = multiply_high(b, fractions, tfcl_slice(b, sums, 1, classes - 1, 1));
  return tfcl_search_sorted(b, sums, targets, true);
}

static tfcl_value multinomial(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value logits = args->in[0];
  tfcl_require(b, logits->shape.rank == 2, "logits should be a matrix");
  tfcl_require(b, !args->in[1]->shape.rank, "num_samples should be a scalar");
  int64_t count = tfcl_const_int(b, args->in[1], "num_samples"), rows = logits->shape.dims[0];
  tfcl_require(b, count >= 0, "num_samples should be nonnegative, got %" PRId64, count);
  tfcl_require(b, logits->shape.dims[1] > 0, "num_classes should be positive, got 0");
  if (!tfcl_require(b, rows <= INT32_MAX && logits->shape.dims[1] <= INT32_MAX,
                    "the logits are too large for int"))
    return logits;
  tfcl_value reserved =
      tfcl_scaled(b, tfcl_integer(b, TFCL_I64, rows * tfcl_round_up(count, 4)), 2);
  tfcl_philox rng = args->def->flags & TFCL_SEEDED ? tfcl_advance_philox(b, &args->in[2], reserved)
                                                   : tfcl_seed_philox(b, args->in[2]);
  return draw_classes(b, rng, logits, count);
}

// The quantile `u` of the density exp(-rate * x) on [0, length].
static tfcl_value exponential_quantile(tfcl_builder *b, tfcl_value u, tfcl_value rate,
                                       tfcl_value length) {
  rate = tfcl_neg(b, tfcl_max(b, rate, tfcl_number(b, u, tfcl_epsilon_of(u))));
  tfcl_value mass = tfcl_unary(b, TFCL_EXPM1, tfcl_mul(b, rate, length));
  return tfcl_div(b, tfcl_unary(b, TFCL_LOG1P, tfcl_mul(b, u, mass)), rate);
}

static tfcl_value normal_tail(tfcl_builder *b, tfcl_value x) {
  return tfcl_scaled(b, tfcl_unary(b, TFCL_ERFC, tfcl_scaled(b, x, M_SQRT1_2)), 0.5);
}

// The quantile `u` of a normal distribution between the bounds `near` and `far`. The former is
// nearer to the mean, and `scale` is the standard deviation with the sign of far - near.
//
// The normal tail cannot resolve a narrow interval, and underflows for a remote one. But there the
// distance d from the bound, or in the latter case low d + d^2 / 2, is very nearly exponential.
static tfcl_value truncated_quantile(tfcl_builder *b, tfcl_value u, tfcl_value mean,
                                     tfcl_value scale, tfcl_value near, tfcl_value far) {
  double epsilon = tfcl_epsilon_of(u);
  tfcl_value low = tfcl_div(b, tfcl_sub(b, near, mean), scale);
  tfcl_value beyond = normal_tail(b, tfcl_div(b, tfcl_sub(b, far, mean), scale));
  tfcl_value mass = tfcl_mul(b, tfcl_one_minus(b, u), tfcl_sub(b, normal_tail(b, low), beyond));
  tfcl_value tail = tfcl_min(b, tfcl_add(b, beyond, mass), tfcl_number(b, u, 1 - epsilon / 2));
  tfcl_value usual = tfcl_sub(b, mean, tfcl_mul(b, scale, tfcl_normal_quantile(b, tail)));

  tfcl_value width = tfcl_div(b, tfcl_sub(b, far, near), scale);
  tfcl_value middle = tfcl_add(b, low, tfcl_scaled(b, width, 0.5));
  tfcl_value narrow = tfcl_below(b, width, 2 * cbrt(epsilon));
  tfcl_value remote = tfcl_above(b, low, u->dtype == TFCL_F64 ? 35 : 10);
  tfcl_value inverse_square = tfcl_reciprocal(b, tfcl_square(b, low));
  tfcl_value d =
      exponential_quantile(b, u, tfcl_select(b, narrow, middle, tfcl_plus(b, inverse_square, 1)),
                           tfcl_mul(b, width, tfcl_override(b, narrow, 1, middle)));
  tfcl_value root =
      tfcl_sqrt(b, tfcl_plus(b, tfcl_mul(b, d, tfcl_scaled(b, inverse_square, 2)), 1));
  tfcl_value divisor = tfcl_mul(b, tfcl_scaled(b, low, 0.5), tfcl_plus(b, root, 1));
  d = tfcl_div(b, d, tfcl_override(b, narrow, 1, divisor));
  return tfcl_select(b, tfcl_or(b, narrow, remote), tfcl_add(b, near, tfcl_mul(b, scale, d)),
                     usual);
}

// Each parameter has one element, or one for each row of the result.
static tfcl_value parameterized_truncated_normal(tfcl_builder *b, const tfcl_args *args) {
  static const char *const names[] = {"means", "stddevs", "minvals", "maxvals"};
  tfcl_require(b, args->in[0]->shape.rank == 1, "Input shape should be a vector");
  tfcl_require(b, tfcl_size(args->in[0]) > 0, "Shape tensor must not be empty");
  tfcl_shape shape = tfcl_const_shape(b, args->in[0]);
  int64_t count = tfcl_elements(&shape), rows = shape.dims[0];
  tfcl_require(b, count >= 0 && count < INT64_MAX / TFCL_PHILOX_SKIP, "the shape is too large");
  tfcl_value in[4];
  for (int k = 0; k < 4; k++) {
    tfcl_value x = args->in[1 + k];
    tfcl_require(b, x->shape.rank <= 1, "Input %s should be a scalar or vector", names[k]);
    tfcl_require(b, tfcl_size(x) == 1 || tfcl_size(x) == rows,
                 "Input %s should have length 1 or shape[0]", names[k]);
    in[k] = tfcl_reshape(b, x, TFCL_SHAPE(tfcl_size(x), 1));
  }
  tfcl_value mean = in[0], stddev = in[1], low = in[2], high = in[3];
  if (b->error) return mean;
  if (!count) return tfcl_zeros(b, mean->dtype, shape);
  tfcl_value valid = tfcl_and(b, tfcl_above(b, stddev, 0), tfcl_lt(b, low, high));
  valid = tfcl_and(b, valid, tfcl_or(b, tfcl_is_finite(b, low), tfcl_is_finite(b, high)));
  tfcl_assert(b, valid, NULL, TFCL_INVALID_ARGUMENT,
              "Invalid parameters: it takes stddev > 0, minval < maxval, and one finite bound");

  tfcl_philox rng = tfcl_advance_philox(b, &args->in[5], tfcl_integer(b, TFCL_I64, count));
  tfcl_value u = tfcl_reshape(b, tfcl_random_uniform(b, rng, mean->dtype, count),
                              TFCL_SHAPE(rows, count / rows));
  tfcl_value mirrored = tfcl_lt(b, tfcl_sub(b, high, mean), tfcl_sub(b, mean, low));
  tfcl_value y =
      truncated_quantile(b, u, mean, tfcl_negated_if(b, mirrored, stddev),
                         tfcl_select(b, mirrored, high, low), tfcl_select(b, mirrored, low, high));
  return tfcl_reshape(b, tfcl_min(b, tfcl_max(b, y, low), high), shape);
}

const tfcl_op_def tfcl_sampling_ops[] = {
    {"Multinomial", multinomial, TFCL_FLOATS, .const_args = TFCL_ARG(1), .flags = TFCL_SEEDED},
    {"StatelessMultinomial", multinomial, TFCL_FLOATS, .const_args = TFCL_ARG(1)},
    {"ParameterizedTruncatedNormal", parameterized_truncated_normal, TFCL_FLOATS,
     .const_args = TFCL_ARG(0), .flags = TFCL_SEEDED},
    {0},
};
