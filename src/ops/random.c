// random.c: stateless random numbers. They are the CPU device's numbers for the same seed.
#include <math.h>

#include "ops/formula.h"

enum { PHILOX = 1, AUTO_SELECT = 3 };  // Of tf.random.Algorithm.

static tfcl_value vector_of(tfcl_builder *b, tfcl_value x) {
  return tfcl_reshape(b, x, TFCL_SHAPE(tfcl_size(x)));
}

// Joins each row of two uint32 into one uint64.
static tfcl_value join_halves(tfcl_builder *b, tfcl_value pairs, bool high_first) {
  tfcl_value wide = tfcl_convert(b, pairs, TFCL_U64);
  tfcl_value high = tfcl_slice(b, wide, 1, !high_first, 1),
             low = tfcl_slice(b, wide, 1, high_first, 1);
  return vector_of(b, tfcl_or(b, tfcl_binary(b, TFCL_SHL, high, tfcl_number(b, wide, 32)), low));
}

// TensorFlow scrambles a seed with one block of Philox under a fixed key.
static tfcl_value key_and_counter(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value seed = args->in[0];
  if (!tfcl_require_shape(b, seed, TFCL_SHAPE(2), "the seed")) return seed;
  tfcl_value key = vector_of(b, tfcl_integer(b, TFCL_U64, 0x02461e293ec8f720));
  tfcl_value words = tfcl_random(b, key, tfcl_convert(b, seed, TFCL_U64), TFCL_SHAPE(2, 2));
  tfcl_value mixed = join_halves(b, words, false);
  // The counter is {0, mixed[1]}.
  args->out[1] = tfcl_mul(b, mixed, tfcl_iota(b, TFCL_U64, mixed->shape, 0));
  return tfcl_slice(b, mixed, 0, 0, 1);
}

static tfcl_value get_algorithm(tfcl_builder *b, const tfcl_args *args) {
  (void)args;
  return tfcl_integer(b, TFCL_I32, PHILOX);
}

static void require_philox(tfcl_builder *b, tfcl_value algorithm) {
  int64_t chosen = tfcl_known_list(b, algorithm, 1, "the algorithm")[0];
  tfcl_require(b, chosen == PHILOX || chosen == AUTO_SELECT, "only Philox is supported");
}

// A generator's state is the counter's two words, then the key. It sets 256 counters aside for each
// number drawn.
static tfcl_value read_and_skip(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value state = args->in[0];
  require_philox(b, args->in[1]);
  tfcl_require(b, state->dtype == TFCL_I64, "the state must be int64");
  tfcl_require_rank(b, args->in[2], 0, "delta");
  if (!tfcl_require_shape(b, state, TFCL_SHAPE(3), "the state")) return state;
  tfcl_value words = tfcl_bitcast(b, state, TFCL_U64), old = tfcl_slice(b, words, 0, 0, 1);
  tfcl_value low = tfcl_add(b, old, tfcl_mul(b, args->in[2], tfcl_number(b, old, 256)));
  tfcl_value carry = tfcl_convert(b, tfcl_lt(b, low, old), TFCL_U64);
  tfcl_value next[] = {low, tfcl_add(b, tfcl_slice(b, words, 0, 1, 1), carry),
                       tfcl_slice(b, words, 0, 2, 1)};
  args->in[0] = tfcl_bitcast(b, tfcl_concat(b, next, 3, 0), TFCL_I64);
  return state;
}

// The first `count` numbers of the op's stream, from 0 to 1. Each takes its mantissa from one word,
// or from two for float64.
static tfcl_value unit_interval(tfcl_builder *b, const tfcl_args *args, int64_t count) {
  tfcl_value key = args->in[1], counter = args->in[2], bits;
  tfcl_dtype dtype = tfcl_type_attr(args, "dtype");
  require_philox(b, args->in[3]);
  tfcl_require_shape(b, key, TFCL_SHAPE(1), "the key");
  tfcl_require(b, counter->shape.rank == 1 && tfcl_size(counter) >= 2,
               "the counter needs two words");
  counter = tfcl_slice(b, counter, 0, 0, 2);
  if (dtype == TFCL_F32)
    bits = tfcl_random(b, key, counter, TFCL_SHAPE(count));
  else
    bits = join_halves(b, tfcl_random(b, key, counter, TFCL_SHAPE(count, 2)), true);
  tfcl_value one = tfcl_integer(b, dtype, 1);
  int64_t mantissa = (INT64_C(1) << (dtype == TFCL_F32 ? 23 : 52)) - 1;
  bits = tfcl_or(b, tfcl_and(b, bits, tfcl_integer(b, bits->dtype, mantissa)),
                 tfcl_bitcast(b, one, bits->dtype));
  return tfcl_sub(b, tfcl_bitcast(b, bits, dtype), one);
}

static tfcl_value uniform(tfcl_builder *b, const tfcl_args *args) {
  tfcl_shape shape = tfcl_known_shape(b, args->in[0]);
  return tfcl_reshape(b, unit_interval(b, args, tfcl_elements(&shape)), shape);
}

// Box and Muller: each pair of uniform numbers gives a sine and a cosine.
static tfcl_value normal(tfcl_builder *b, const tfcl_args *args) {
  tfcl_shape shape = tfcl_known_shape(b, args->in[0]);
  int64_t count = tfcl_elements(&shape);
  if (!tfcl_require(b, count >= 0 && count < INT64_MAX, "the shape is too large"))
    return args->in[0];
  tfcl_shape pairs = TFCL_SHAPE(tfcl_ceil_div(count, 2), 2);
  tfcl_value u = tfcl_reshape(b, unit_interval(b, args, tfcl_elements(&pairs)), pairs);
  tfcl_value above_zero = tfcl_max(b, tfcl_slice(b, u, 1, 0, 1), tfcl_number(b, u, 1e-7));
  tfcl_value square = tfcl_mul(b, tfcl_unary(b, TFCL_LOG, above_zero), tfcl_number(b, u, -2));
  tfcl_value radius = tfcl_unary(b, TFCL_SQRT, square);
  tfcl_value angle = tfcl_mul(b, tfcl_slice(b, u, 1, 1, 1), tfcl_number(b, u, 2 * M_PI));
  tfcl_value both[] = {tfcl_mul(b, tfcl_unary(b, TFCL_SIN, angle), radius),
                       tfcl_mul(b, tfcl_unary(b, TFCL_COS, angle), radius)};
  return tfcl_reshape(b, tfcl_slice(b, vector_of(b, tfcl_concat(b, both, 2, 1)), 0, 0, count),
                      shape);
}

const tfcl_op_def tfcl_random_ops[] = {
    {"StatelessRandomGetKeyCounter", key_and_counter, TFCL_ANY_TYPE},
    {"StatelessRandomGetAlg", get_algorithm, TFCL_ANY_TYPE},
    {"RngReadAndSkip", read_and_skip, TFCL_ANY_TYPE, .fixed = TFCL_ARG(1)},
    {"StatelessRandomUniformV2", uniform, TFCL_FLOATS, .fixed = TFCL_ARG(0) | TFCL_ARG(3)},
    {"StatelessRandomNormalV2", normal, TFCL_FLOATS, .fixed = TFCL_ARG(0) | TFCL_ARG(3)},
    {0},
};
