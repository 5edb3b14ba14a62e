// random.c: Philox random ops, which match TensorFlow's CPU kernels for the same seeds. An op pairs
// a distribution (its variant) with one of four sources of the key and counter (its formula).
#include "ops/lib/distributions.h"

enum { PHILOX = 1, THREEFRY, AUTO_SELECT };  // The values of tf.random.Algorithm.
enum { UNIFORM, NORMAL, TRUNCATED, GAMMA, BOUNDED_INT, FULL_INT };

// minval and maxval are the op's last two inputs, not counting a TFCL_SEEDED state.
static tfcl_value uniform_int(tfcl_builder *b, const tfcl_args *args, tfcl_philox rng, int64_t n) {
  const tfcl_value *bounds = args->in + args->inputs - 2 - !!(args->def->flags & TFCL_SEEDED);
  for (int k = 0; k < 2; k++) tfcl_require_rank(b, bounds[k], 0, "minval and maxval");
  tfcl_require(b, !n || tfcl_const_true(b, tfcl_lt(b, bounds[0], bounds[1])),
               "minval must be less than maxval");
  tfcl_value bits = tfcl_random_bits(b, rng, bounds[0]->dtype, TFCL_SHAPE(1, n), 0);
  tfcl_value range = tfcl_bitcast(b, tfcl_sub(b, bounds[1], bounds[0]), bits->dtype);
  return tfcl_add(b, bounds[0],
                  tfcl_bitcast(b, tfcl_binary(b, TFCL_REM, bits, range), bounds[0]->dtype));
}

static tfcl_value get_alpha(tfcl_builder *b, const tfcl_args *args, const tfcl_shape *shape) {
  tfcl_value alpha = args->in[args->inputs - 1];
  tfcl_shape suffix = TFCL_SCALAR;
  tfcl_shape_extend(&suffix, shape, tfcl_max_i64(0, shape->rank - alpha->shape.rank), shape->rank);
  tfcl_require_shape(b, alpha, suffix, "alpha");
  return alpha;
}

static tfcl_value generate(tfcl_builder *b, const tfcl_args *args, tfcl_philox rng,
                           tfcl_value dims) {
  tfcl_shape shape = tfcl_const_shape(b, dims);
  int64_t count = tfcl_elements(&shape);
  if (!tfcl_require(b, count >= 0 && count < INT64_MAX / TFCL_PHILOX_SKIP,
                    "the shape is too large"))
    return dims;
  tfcl_dtype dtype = tfcl_type_attr(args, "dtype"), wide = dtype == TFCL_F64 ? TFCL_F64 : TFCL_F32;
  tfcl_value x;
  switch (args->def->variant) {
    case UNIFORM: x = tfcl_random_uniform(b, rng, dtype, count); break;
    case NORMAL: x = tfcl_random_normal(b, rng, wide, count); break;
    case TRUNCATED: x = tfcl_truncated_normal(b, rng, wide, count); break;
    case GAMMA: x = tfcl_random_gamma(b, rng, get_alpha(b, args, &shape), count); break;
    case BOUNDED_INT: x = uniform_int(b, args, rng, count); break;
    default: x = tfcl_random_bits(b, rng, dtype, TFCL_SHAPE(1, count), 0); break;
  }
  return tfcl_reshape(b, tfcl_slice(b, tfcl_flatten(b, x), 0, 0, count), shape);
}

static void require_philox(tfcl_builder *b, tfcl_value algorithm) {
  int64_t id = tfcl_const_int(b, algorithm, "the algorithm");
  if (id != PHILOX && id != AUTO_SELECT)
    tfcl_fail(b, id == THREEFRY ? TFCL_UNIMPLEMENTED : TFCL_INVALID_ARGUMENT,
              "only Philox is supported, and ThreeFry under jit_compile=True");
}

static tfcl_value generate_from_state(tfcl_builder *b, const tfcl_args *args, tfcl_value *state,
                                      tfcl_value dims) {
  tfcl_shape shape = tfcl_const_shape(b, dims);
  return generate(b, args,
                  tfcl_advance_philox(b, state, tfcl_integer(b, TFCL_I64, tfcl_elements(&shape))),
                  dims);
}

static tfcl_value from_node(tfcl_builder *b, const tfcl_args *args) {
  return generate_from_state(b, args, &args->in[args->inputs - 1], args->in[0]);
}

static tfcl_value from_variable(tfcl_builder *b, const tfcl_args *args) {
  require_philox(b, args->in[1]);
  return generate_from_state(b, args, &args->in[0], args->in[2]);
}

static tfcl_value from_seed(tfcl_builder *b, const tfcl_args *args) {
  return generate(b, args, tfcl_seed_philox(b, args->in[1]), args->in[0]);
}

static tfcl_value from_key(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value key = args->in[1], counter = args->in[2];
  require_philox(b, args->in[3]);
  tfcl_require_shape(b, key, TFCL_SHAPE(1), "the key");
  tfcl_require(b, counter->shape.rank == 1 && tfcl_size(counter) >= 2, "counter needs two words");
  return generate(b, args, (tfcl_philox){key, tfcl_slice(b, counter, 0, 0, 2)}, args->in[0]);
}

static tfcl_value get_algorithm(tfcl_builder *b, const tfcl_args *args) {
  (void)args;
  return tfcl_integer(b, TFCL_I32, PHILOX);
}

static tfcl_value get_key_and_counter(tfcl_builder *b, const tfcl_args *args) {
  tfcl_philox rng = tfcl_seed_philox(b, args->in[0]);
  args->out[1] = rng.counter, args->out[2] = get_algorithm(b, args);
  return rng.key;
}

// A ThreeFry state is one counter word, then the key. Skips `count` samples, and returns the old
// state, padded to the length of Philox's.
static tfcl_value skip_threefry(tfcl_builder *b, tfcl_value *state, tfcl_value count) {
  bool valid = (*state)->dtype == TFCL_I64 && (*state)->shape.rank == 1 && tfcl_size(*state) >= 2;
  tfcl_require(b, valid, "the state must be a vector of 2 or more int64");
  tfcl_require_rank(b, count, 0, "delta");
  tfcl_value old[] = {tfcl_slice(b, *state, 0, 0, 2), tfcl_zeros(b, TFCL_I64, TFCL_SHAPE(1))};
  tfcl_value words = tfcl_bitcast(b, *state, TFCL_U64);
  tfcl_value step = tfcl_scaled(b, tfcl_convert(b, count, TFCL_U64), TFCL_PHILOX_SKIP);
  tfcl_value next[] = {tfcl_add(b, tfcl_slice(b, words, 0, 0, 1), step),
                       tfcl_slice(b, words, 0, 1, tfcl_size(words) - 1)};
  *state = tfcl_bitcast(b, tfcl_concat(b, next, 2, 0), TFCL_I64);
  return tfcl_concat(b, old, 2, 0);
}

static tfcl_value read_and_skip(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value state = args->in[0];
  if (tfcl_const_int(b, args->in[1], "the algorithm") == THREEFRY)
    return skip_threefry(b, &args->in[0], args->in[2]);
  require_philox(b, args->in[1]);
  tfcl_advance_philox(b, &args->in[0], args->in[2]);
  return tfcl_slice(b, state, 0, 0, 3);
}

enum {
  INT_TYPES = 1 << TFCL_I32 | 1 << TFCL_I64,
  FULL_INT_TYPES = INT_TYPES | 1 << TFCL_U32 | 1 << TFCL_U64,
  // Masks of compile-time constant inputs.
  SHAPE = TFCL_ARG(0),
  WITH_KEY = SHAPE | TFCL_ARG(3),
  WITH_VARIABLE = TFCL_ARG(1) | TFCL_ARG(2),
};

#define BOUNDS_AT(position) (TFCL_ARG(position) | TFCL_ARG((position) + 1))

const tfcl_op_def tfcl_random_ops[] = {
    {"RandomUniform", from_node, TFCL_FLOATS, UNIFORM, SHAPE, TFCL_SEEDED},
    {"RandomStandardNormal", from_node, TFCL_FLOATS, NORMAL, SHAPE, TFCL_SEEDED},
    {"TruncatedNormal", from_node, TFCL_FLOATS, TRUNCATED, SHAPE, TFCL_SEEDED},
    {"RandomUniformInt", from_node, INT_TYPES, BOUNDED_INT, SHAPE | BOUNDS_AT(1), TFCL_SEEDED},
    {"StatelessRandomUniform", from_seed, TFCL_FLOATS, UNIFORM, SHAPE},
    {"StatelessRandomNormal", from_seed, TFCL_FLOATS, NORMAL, SHAPE},
    {"StatelessTruncatedNormal", from_seed, TFCL_FLOATS, TRUNCATED, SHAPE},
    {"StatelessRandomUniformInt", from_seed, INT_TYPES, BOUNDED_INT, SHAPE | BOUNDS_AT(2)},
    {"StatelessRandomUniformFullInt", from_seed, FULL_INT_TYPES, FULL_INT, SHAPE},
    {"StatelessRandomUniformV2", from_key, TFCL_FLOATS, UNIFORM, WITH_KEY},
    {"StatelessRandomNormalV2", from_key, TFCL_FLOATS, NORMAL, WITH_KEY},
    {"StatelessTruncatedNormalV2", from_key, TFCL_FLOATS, TRUNCATED, WITH_KEY},
    {"StatelessRandomUniformIntV2", from_key, INT_TYPES, BOUNDED_INT, WITH_KEY | BOUNDS_AT(4)},
    {"StatelessRandomUniformFullIntV2", from_key, FULL_INT_TYPES, FULL_INT, WITH_KEY},
    {"StatelessRandomGammaV2", from_seed, TFCL_FLOATS, GAMMA, SHAPE, TFCL_USES_FLOAT64},
    {"StatelessRandomGammaV3", from_key, TFCL_FLOATS, GAMMA, WITH_KEY, TFCL_USES_FLOAT64},
    {"StatefulUniform", from_variable, TFCL_FLOATS, UNIFORM, WITH_VARIABLE},
    {"StatefulStandardNormalV2", from_variable, TFCL_FLOATS, NORMAL, WITH_VARIABLE},
    {"StatefulTruncatedNormal", from_variable, TFCL_FLOATS, TRUNCATED, WITH_VARIABLE},
    {"StatefulUniformInt", from_variable, INT_TYPES, BOUNDED_INT, WITH_VARIABLE | BOUNDS_AT(3)},
    {"StatefulUniformFullInt", from_variable, FULL_INT_TYPES, FULL_INT, WITH_VARIABLE},
    {"StatelessRandomGetAlg", get_algorithm, TFCL_ANY_TYPE},
    {"StatelessRandomGetKeyCounter", get_key_and_counter, TFCL_ANY_TYPE},
    {"StatelessRandomGetKeyCounterAlg", get_key_and_counter, TFCL_ANY_TYPE},
    {"RngReadAndSkip", read_and_skip, TFCL_ANY_TYPE, .const_args = TFCL_ARG(1)},
    {"RngSkip", read_and_skip, TFCL_ANY_TYPE, .const_args = TFCL_ARG(1)},
    {0},
};
