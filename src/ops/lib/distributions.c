// distributions.c: turns random bits into samples. Where TensorFlow's CPU kernel uses rejection
// sampling, these draw a fixed number of candidates, which runs out less than once in 10^9.
#include "ops/lib/distributions.h"

#include <math.h>

tfcl_value tfcl_pack_u64(tfcl_builder *b, tfcl_value words, bool high_first) {
  tfcl_value pairs =
      tfcl_convert(b, tfcl_reshape(b, words, TFCL_SHAPE(tfcl_size(words) / 2, 2)), TFCL_U64);
  tfcl_value high = tfcl_binary(b, TFCL_SHL, tfcl_index_axis(b, pairs, 1, !high_first),
                                tfcl_number(b, pairs, 32));
  return tfcl_or(b, high, tfcl_index_axis(b, pairs, 1, high_first));
}

// TensorFlow scrambles a seed with one block of Philox under a fixed key.
tfcl_philox tfcl_seed_philox(tfcl_builder *b, tfcl_value seed) {
  tfcl_require_shape(b, seed, TFCL_SHAPE(2), "the seed");
  tfcl_value key = tfcl_flatten(b, tfcl_integer(b, TFCL_U64, 0x02461e293ec8f720));
  tfcl_value mixed = tfcl_pack_u64(
      b, tfcl_random(b, key, tfcl_convert(b, seed, TFCL_U64), TFCL_SHAPE(4), 0), false);
  // The counter is {0, mixed[1]}.
  return (tfcl_philox){tfcl_slice(b, mixed, 0, 0, 1),
                       tfcl_mul(b, mixed, tfcl_iota(b, TFCL_U64, TFCL_SHAPE(2), 0))};
}

tfcl_philox tfcl_advance_philox(tfcl_builder *b, tfcl_value *state, tfcl_value count) {
  bool valid = (*state)->dtype == TFCL_I64 && (*state)->shape.rank == 1 && tfcl_size(*state) >= 3;
  tfcl_require(b, valid, "the state must be a vector of 3 or more int64");
  tfcl_require_rank(b, count, 0, "delta");
  tfcl_value words = tfcl_bitcast(b, *state, TFCL_U64), old = tfcl_slice(b, words, 0, 0, 1);
  tfcl_value low =
      tfcl_add(b, old, tfcl_scaled(b, tfcl_convert(b, count, TFCL_U64), TFCL_PHILOX_SKIP));
  tfcl_value carry = tfcl_convert(b, tfcl_lt(b, low, old), TFCL_U64);
  tfcl_value next[] = {low, tfcl_add(b, tfcl_slice(b, words, 0, 1, 1), carry),
                       tfcl_slice(b, words, 0, 2, tfcl_size(words) - 2)};
  *state = tfcl_bitcast(b, tfcl_concat(b, next, 3, 0), TFCL_I64);
  return (tfcl_philox){tfcl_slice(b, words, 0, 2, 1), tfcl_slice(b, words, 0, 0, 2)};
}

tfcl_value tfcl_random_bits(tfcl_builder *b, tfcl_philox rng, tfcl_dtype dtype, tfcl_shape shape,
                            int64_t spacing) {
  int size = tfcl_dtype_size(dtype);
  tfcl_value words =
      tfcl_random(b, rng.key, rng.counter,
                  tfcl_with_size(shape, 1, shape.dims[1] * (size == 8 ? 2 : 1)), spacing);
  if (size == 8)
    words = tfcl_reshape(b, tfcl_pack_u64(b, words, tfcl_dtype_in(dtype, TFCL_FLOATS)), shape);
  return tfcl_convert(b, words, tfcl_unsigned_type(size));
}

// Uses the bits as the mantissa of a float in [1, 2), and subtracts 1.
static tfcl_value unit_interval(tfcl_builder *b, tfcl_value bits, tfcl_dtype dtype) {
  tfcl_value one = tfcl_integer(b, dtype, 1);
  tfcl_value mantissa = tfcl_and(
      b, bits, tfcl_integer(b, bits->dtype, (INT64_C(1) << tfcl_fraction_bits(dtype)) - 1));
  return tfcl_sub(
      b, tfcl_bitcast(b, tfcl_or(b, mantissa, tfcl_bitcast(b, one, bits->dtype)), dtype), one);
}

tfcl_value tfcl_random_uniform(tfcl_builder *b, tfcl_philox rng, tfcl_dtype dtype, int64_t count) {
  return unit_interval(b, tfcl_random_bits(b, rng, dtype, TFCL_SHAPE(1, count), 0), dtype);
}

// The Box-Muller transform: two uniform samples give two normal ones. Rows have an even length.
static tfcl_value box_muller(tfcl_builder *b, tfcl_philox rng, tfcl_dtype dtype, tfcl_shape shape,
                             int64_t spacing) {
  tfcl_value u = unit_interval(b, tfcl_random_bits(b, rng, dtype, shape, spacing), dtype);
  u = tfcl_reshape(b, u, TFCL_SHAPE(tfcl_size(u) / 2, 2));
  tfcl_value u1 = tfcl_max(b, tfcl_index_axis(b, u, 1, 0), tfcl_number(b, u, 1e-7));
  tfcl_value r = tfcl_sqrt(b, tfcl_scaled(b, tfcl_ln(b, u1), -2));
  tfcl_value theta = tfcl_scaled(b, tfcl_index_axis(b, u, 1, 1), 2 * M_PI);
  tfcl_value z[] = {tfcl_mul(b, tfcl_unary(b, TFCL_SIN, theta), r),
                    tfcl_mul(b, tfcl_unary(b, TFCL_COS, theta), r)};
  return tfcl_reshape(b, tfcl_stack(b, z, 2, 1), shape);
}

tfcl_value tfcl_random_normal(tfcl_builder *b, tfcl_philox rng, tfcl_dtype dtype, int64_t count) {
  return box_muller(b, rng, dtype, TFCL_SHAPE(1, tfcl_round_up(count, 2)), 0);
}

// Each 16 bytes of output have their own substream, and take its first normal samples with |x| < 2.
tfcl_value tfcl_truncated_normal(tfcl_builder *b, tfcl_philox rng, tfcl_dtype dtype,
                                 int64_t count) {
  int64_t group = 16 / tfcl_dtype_size(dtype), groups = tfcl_ceil_div(count, group),
          tries = group + 8;
  tfcl_value x = box_muller(b, rng, dtype, TFCL_SHAPE(groups, tries), group * TFCL_PHILOX_SKIP / 4);
  tfcl_value accepted = tfcl_convert(b, tfcl_lt(b, tfcl_abs(b, x), tfcl_number(b, x, 2)), TFCL_I8);
  tfcl_value rank = tfcl_mul(b, accepted, tfcl_scan(b, TFCL_ADD, accepted, 1));
  tfcl_shape candidates = TFCL_SHAPE(groups, 1, tries);
  tfcl_value slot = tfcl_plus(b, tfcl_iota(b, TFCL_I8, TFCL_SHAPE(groups, group, tries), 1), 1);
  tfcl_value chosen = tfcl_eq(b, tfcl_reshape(b, rank, candidates), slot);
  return tfcl_reduce(b, TFCL_ADD, tfcl_where_else(b, chosen, tfcl_reshape(b, x, candidates), 0), 4);
}

// Mirrors the CPU kernel, which consumes doubles in blocks of two, the second one first.
typedef struct {
  tfcl_value samples;   // [outputs, 2 * blocks]: all samples of each output's substream.
  tfcl_value position;  // [outputs, 1]: the index of the last sample consumed.
} sampler;

// Consumes one sample where `active` holds. `blocks` counts the blocks fetched by all samplers.
static tfcl_value next_sample(tfcl_builder *b, sampler *r, tfcl_value *blocks, tfcl_value active) {
  tfcl_value refill = tfcl_eq(b, tfcl_and(b, r->position, tfcl_number(b, r->position, 1)),
                              tfcl_number(b, r->position, 0));
  tfcl_value next = tfcl_select(b, refill, tfcl_plus(b, tfcl_scaled(b, *blocks, 2), 1),
                                tfcl_plus(b, r->position, -1));
  r->position = tfcl_select(b, active, next, r->position);
  *blocks = tfcl_add(b, *blocks, tfcl_convert(b, tfcl_and(b, active, refill), TFCL_I32));
  return tfcl_gather(b, r->samples, r->position, 1);
}

// Marsaglia and Tsang, "A simple method for generating gamma variables". Each output has its own
// substream, and outputs with the same alpha are consecutive.
tfcl_value tfcl_random_gamma(tfcl_builder *b, tfcl_philox rng, tfcl_value alpha, int64_t count) {
  enum { TRIES = 7 };
  tfcl_shape grid = TFCL_SHAPE(tfcl_size(alpha), count / tfcl_max_i64(tfcl_size(alpha), 1));
  tfcl_shape column = TFCL_SHAPE(count, 1), samples = TFCL_SHAPE(count, 2L * (TRIES + 1));
  alpha = tfcl_broadcast_along(b, tfcl_flatten(b, tfcl_convert(b, alpha, TFCL_F64)), grid, 0);
  alpha = tfcl_reshape(b, alpha, column);
  tfcl_value blocks = tfcl_zeros(b, TFCL_I32, column), one = tfcl_number(b, alpha, 1);
  sampler normal = {box_muller(b, rng, TFCL_F64, samples, TFCL_PHILOX_SKIP), blocks};
  sampler uniform = {
      unit_interval(b, tfcl_random_bits(b, rng, TFCL_F64, samples, TFCL_PHILOX_SKIP), TFCL_F64),
      blocks};
  tfcl_value small = tfcl_lt(b, alpha, one), pending = tfcl_integer(b, TFCL_BOOL, true);
  tfcl_value d =
      tfcl_add(b, alpha, tfcl_where_else(b, small, tfcl_number(b, alpha, 2. / 3), -1. / 3));
  tfcl_value c = tfcl_div(b, tfcl_number(b, alpha, 1. / 3), tfcl_sqrt(b, d)), y = d;
  for (int try = 0; try < TRIES; try++) {
    tfcl_value x = next_sample(b, &normal, &blocks, pending),
               cbrt_v = tfcl_plus(b, tfcl_mul(b, c, x), 1);
    tfcl_value tested = tfcl_and(b, pending, tfcl_lt(b, tfcl_number(b, x, 0), cbrt_v));
    tfcl_value u = next_sample(b, &uniform, &blocks, tested),
               v = tfcl_mul(b, tfcl_square(b, cbrt_v), cbrt_v);
    tfcl_value bound = tfcl_mul(b, d, tfcl_add(b, tfcl_one_minus(b, v), tfcl_ln(b, v)));
    bound = tfcl_add(b, tfcl_scaled(b, tfcl_square(b, x), 0.5), bound);
    tfcl_value accepted = tfcl_and(b, tested, tfcl_lt(b, tfcl_ln(b, u), bound));
    y = tfcl_select(b, accepted, tfcl_mul(b, d, v), y);
    pending = tfcl_ne(b, pending, accepted);
  }
  tfcl_value boost =
      tfcl_binary(b, TFCL_POW, next_sample(b, &uniform, &blocks, small), tfcl_div(b, one, alpha));
  tfcl_value first = tfcl_one_minus(b, tfcl_slice(b, uniform.samples, 1, 1, 1));
  y = tfcl_select(b, tfcl_eq(b, alpha, one), tfcl_neg(b, tfcl_ln(b, first)),
                  tfcl_mul(b, y, tfcl_where_else(b, small, boost, 1)));
  return tfcl_move_axis(b, tfcl_reshape(b, y, grid), 0, 1);
}
