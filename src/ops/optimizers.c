// optimizers.c: TensorFlow's fused optimizers. Each is one rule, which serves the dense and the
// sparse op, on resource and on reference variables.
#include "ops/sorting.h"

// A rule gets the dense op's inputs, and replaces the variables among them.
typedef void rule_fn(tfcl_builder *b, const tfcl_args *args, tfcl_value *in);

// old + (target - old) * (1 - decay).
static tfcl_value decay_towards(tfcl_builder *b, tfcl_value old, tfcl_value target,
                                tfcl_value decay) {
  return tfcl_add(b, old, tfcl_mul(b, tfcl_sub(b, target, old), tfcl_one_minus(b, decay)));
}

static tfcl_value descend(tfcl_builder *b, tfcl_value x, tfcl_value rate, tfcl_value direction) {
  return tfcl_sub(b, x, tfcl_mul(b, rate, direction));
}

// The CPU checks the rate and the penalties of a few ops. `order` is LT, or LE if the rate may be
// 0.
static void assert_rates(tfcl_builder *b, tfcl_opcode order, const tfcl_value *rates, int count) {
  tfcl_value zero = tfcl_number(b, rates[0], 0), valid = tfcl_binary(b, order, zero, rates[0]);
  for (int k = 1; k < count; k++) valid = tfcl_and(b, valid, tfcl_le(b, zero, rates[k]));
  tfcl_assert(b, valid, NULL, TFCL_INVALID_ARGUMENT,
              "lr must be positive, and no penalty negative");
}

// Moves `x` towards zero by `amount`, and no further.
static tfcl_value shrink(tfcl_builder *b, tfcl_value x, tfcl_value amount) {
  tfcl_value zero = tfcl_number(b, x, 0),
             rest = tfcl_sub(b, tfcl_abs(b, x), tfcl_max(b, amount, zero));
  return tfcl_mul(b, tfcl_sign(b, x), tfcl_max(b, rest, zero));
}

static void gradient_descent(tfcl_builder *b, const tfcl_args *args, tfcl_value *in) {
  (void)args;
  in[0] = descend(b, in[0], in[1], in[2]);
}

// Keras keeps the step itself as its velocity; TensorFlow 1 keeps the sum of gradients.
static void accelerate(tfcl_builder *b, const tfcl_args *args, tfcl_value *in, bool keeps_step) {
  enum { VAR, VELOCITY, RATE, G, DECAY };
  tfcl_value descent = tfcl_neg(b, in[RATE]),
             push = keeps_step ? tfcl_mul(b, in[G], descent) : in[G];
  tfcl_value step = in[VELOCITY] = tfcl_add(b, tfcl_mul(b, in[VELOCITY], in[DECAY]), push);
  if (tfcl_int_attr(args, "use_nesterov")) step = tfcl_add(b, tfcl_mul(b, step, in[DECAY]), push);
  in[VAR] = tfcl_add(b, in[VAR], keeps_step ? step : tfcl_mul(b, step, descent));
}

static void momentum(tfcl_builder *b, const tfcl_args *args, tfcl_value *in) {
  accelerate(b, args, in, false);
}
static void keras_momentum(tfcl_builder *b, const tfcl_args *args, tfcl_value *in) {
  accelerate(b, args, in, true);
}

// AMSGrad has one more variable, the largest second moment so far.
static void adam(tfcl_builder *b, const tfcl_args *args, tfcl_value *in) {
  enum { VAR, M, V, BETA1_POWER, BETA2_POWER, RATE, BETA1, BETA2, EPSILON, G, INPUTS };
  tfcl_value *rest = in + (args->inputs - INPUTS), g = rest[G];
  tfcl_value rate = tfcl_mul(b, rest[RATE], tfcl_sqrt(b, tfcl_one_minus(b, rest[BETA2_POWER])));
  rate = tfcl_div(b, rate, tfcl_one_minus(b, rest[BETA1_POWER]));
  tfcl_value m = in[M] = decay_towards(b, in[M], g, rest[BETA1]);
  in[V] = decay_towards(b, in[V], tfcl_square(b, g), rest[BETA2]);
  if (rest != in) rest[V] = tfcl_max(b, rest[V], in[V]);
  if (tfcl_int_attr(args, "use_nesterov")) m = decay_towards(b, m, g, rest[BETA1]);
  tfcl_value scale = tfcl_add(b, tfcl_sqrt(b, rest[V]), rest[EPSILON]);
  in[VAR] = tfcl_sub(b, in[VAR], tfcl_div(b, tfcl_mul(b, m, rate), scale));
}

static void adamax(tfcl_builder *b, const tfcl_args *args, tfcl_value *in) {
  enum { VAR, M, V, BETA1_POWER, RATE, BETA1, BETA2, EPSILON, G };
  (void)args;
  in[M] = decay_towards(b, in[M], in[G], in[BETA1]);
  in[V] = tfcl_max(b, tfcl_mul(b, in[BETA2], in[V]), tfcl_abs(b, in[G]));
  in[VAR] = descend(b, in[VAR], tfcl_div(b, in[RATE], tfcl_one_minus(b, in[BETA1_POWER])),
                    tfcl_div(b, in[M], tfcl_add(b, in[V], in[EPSILON])));
}

static void adadelta(tfcl_builder *b, const tfcl_args *args, tfcl_value *in) {
  enum { VAR, SQUARES, STEPS, RATE, RHO, EPSILON, G };
  (void)args;
  in[SQUARES] = decay_towards(b, in[SQUARES], tfcl_square(b, in[G]), in[RHO]);
  tfcl_value ratio =
      tfcl_div(b, tfcl_add(b, in[STEPS], in[EPSILON]), tfcl_add(b, in[SQUARES], in[EPSILON]));
  tfcl_value step = tfcl_mul(b, tfcl_sqrt(b, ratio), in[G]);
  in[VAR] = descend(b, in[VAR], in[RATE], step);
  in[STEPS] = decay_towards(b, in[STEPS], tfcl_square(b, step), in[RHO]);
}

// The second version has an epsilon before the gradient.
static void adagrad(tfcl_builder *b, const tfcl_args *args, tfcl_value *in) {
  enum { VAR, SQUARES, RATE, EPSILON, INPUTS_WITH_EPSILON = 5 };
  tfcl_value g = in[args->inputs - 1];
  if (tfcl_int_attr(args, "update_slots"))
    in[SQUARES] = tfcl_add(b, in[SQUARES], tfcl_square(b, g));
  tfcl_value scale = tfcl_sqrt(b, in[SQUARES]);
  if (args->inputs == INPUTS_WITH_EPSILON) scale = tfcl_add(b, scale, in[EPSILON]);
  in[VAR] = descend(b, in[VAR], in[RATE], tfcl_div(b, g, scale));
}

static void dual_averaging(tfcl_builder *b, const tfcl_args *args, tfcl_value *in) {
  enum { VAR, SUM, SQUARES, G, RATE, L1, L2, STEP };
  (void)args;
  tfcl_value steps = tfcl_convert(b, in[STEP], in[G]->dtype);
  in[SUM] = tfcl_add(b, in[SUM], in[G]);
  in[SQUARES] = tfcl_add(b, in[SQUARES], tfcl_square(b, in[G]));
  tfcl_value pull = shrink(b, tfcl_neg(b, in[SUM]), tfcl_mul(b, in[L1], steps));
  tfcl_value scale =
      tfcl_add(b, tfcl_mul(b, tfcl_mul(b, in[L2], steps), in[RATE]), tfcl_sqrt(b, in[SQUARES]));
  in[VAR] = tfcl_div(b, tfcl_mul(b, in[RATE], pull), scale);
}

// With Adagrad there is one more variable, whose root divides the rate.
static void proximal(tfcl_builder *b, const tfcl_args *args, tfcl_value *in) {
  enum { VAR, RATE, L1, L2, G, INPUTS };
  tfcl_value *rest = in + (args->inputs - INPUTS), rate = rest[RATE];
  if (rest != in) {
    assert_rates(b, TFCL_LT, rest + RATE, 3);
    in[1] = tfcl_add(b, in[1], tfcl_square(b, rest[G]));
    rate = tfcl_div(b, rate, tfcl_sqrt(b, in[1]));
  }
  tfcl_value moved = shrink(b, descend(b, in[VAR], rate, rest[G]), tfcl_mul(b, rate, rest[L1]));
  in[VAR] = tfcl_div(b, moved, tfcl_plus(b, tfcl_mul(b, rate, rest[L2]), 1));
}

// The centred one has one more variable, the mean gradient.
static void rmsprop(tfcl_builder *b, const tfcl_args *args, tfcl_value *in) {
  enum { VAR, SQUARES, VELOCITY, RATE, RHO, DECAY, EPSILON, G, INPUTS };
  tfcl_value *rest = in + (args->inputs - INPUTS), g = rest[G];
  tfcl_value spread = rest[SQUARES] = decay_towards(b, rest[SQUARES], tfcl_square(b, g), rest[RHO]);
  if (rest != in) {
    in[1] = decay_towards(b, in[1], g, rest[RHO]);
    spread = tfcl_sub(b, spread, tfcl_square(b, in[1]));
  }
  tfcl_value push =
      tfcl_div(b, tfcl_mul(b, g, rest[RATE]), tfcl_sqrt(b, tfcl_add(b, spread, rest[EPSILON])));
  rest[VELOCITY] = tfcl_add(b, tfcl_mul(b, rest[VELOCITY], rest[DECAY]), push);
  in[VAR] = tfcl_sub(b, in[VAR], rest[VELOCITY]);
}

// The second version has a shrinkage before the power.
static void ftrl(tfcl_builder *b, const tfcl_args *args, tfcl_value *in) {
  enum { VAR, SQUARES, LINEAR, G, RATE, L1, L2, SHRINKAGE, INPUTS_WITH_SHRINKAGE = 9 };
  tfcl_value power = tfcl_neg(b, in[args->inputs - 1]), g = in[G], one = tfcl_number(b, g, 1);
  tfcl_value before = tfcl_binary(b, TFCL_POW, in[SQUARES], power);
  in[SQUARES] = tfcl_add(b, in[SQUARES], tfcl_square(b, g));
  tfcl_value after = tfcl_binary(b, TFCL_POW, in[SQUARES], power);
  if (args->inputs == INPUTS_WITH_SHRINKAGE)
    g = tfcl_add(b, g, tfcl_mul(b, tfcl_scaled(b, in[SHRINKAGE], 2), in[VAR]));
  bool scaled = tfcl_int_attr(args, "multiply_linear_by_lr");
  if (args->def->shape_fn) {  // Only the sparse ops check.
    assert_rates(b, scaled ? TFCL_LE : TFCL_LT, in + RATE, args->inputs - 1 - RATE);
    tfcl_assert(b, tfcl_le(b, tfcl_number(b, power, 0), power), NULL, TFCL_INVALID_ARGUMENT,
                "lr_power must not be positive");
  }
  tfcl_value times = scaled ? in[RATE] : one, over = scaled ? one : in[RATE];
  in[LINEAR] = tfcl_add(
      b, in[LINEAR],
      descend(b, tfcl_mul(b, g, times), tfcl_div(b, tfcl_sub(b, after, before), over), in[VAR]));
  tfcl_value pull = shrink(b, tfcl_neg(b, in[LINEAR]), tfcl_mul(b, in[L1], times));
  tfcl_value scale =
      tfcl_add(b, tfcl_div(b, after, over), tfcl_mul(b, tfcl_scaled(b, in[L2], 2), times));
  in[VAR] = tfcl_where_else(b, tfcl_convert(b, pull, TFCL_BOOL), tfcl_div(b, pull, scale), 0);
}

// Bello et al., "Neural optimizer search with reinforcement learning".
static void follow_sign(tfcl_builder *b, tfcl_value *in, bool by_power) {
  enum { VAR, M, RATE, BASE, SIGN_DECAY, BETA, G };
  in[M] =
      tfcl_add(b, tfcl_mul(b, in[M], in[BETA]), tfcl_mul(b, in[G], tfcl_one_minus(b, in[BETA])));
  tfcl_value agreement =
      tfcl_mul(b, in[SIGN_DECAY], tfcl_mul(b, tfcl_sign(b, in[G]), tfcl_sign(b, in[M])));
  tfcl_value factor = by_power ? tfcl_unary(b, TFCL_EXP, tfcl_mul(b, in[BASE], agreement))
                               : tfcl_add(b, in[BASE], agreement);
  in[VAR] = descend(b, in[VAR], tfcl_mul(b, in[RATE], factor), in[G]);
}

static void add_sign(tfcl_builder *b, const tfcl_args *args, tfcl_value *in) {
  (void)args, follow_sign(b, in, false);
}
static void power_sign(tfcl_builder *b, const tfcl_args *args, tfcl_value *in) {
  (void)args, follow_sign(b, in, true);
}

enum {
  DESCENT,
  MOMENTUM,
  KERAS_MOMENTUM,
  ADAM,
  AMSGRAD,
  ADAMAX,
  ADADELTA,
  ADAGRAD,
  ADAGRAD_V2,
  DUAL_AVERAGING,
  PROXIMAL,
  PROXIMAL_ADAGRAD,
  RMSPROP,
  CENTRED_RMSPROP,
  FTRL,
  ADD_SIGN,
  POWER_SIGN
};

// The variables come first. The other inputs but the gradient are scalars.
static const struct {
  rule_fn *apply;
  int variables, gradient;
} rules[] = {
    [DESCENT] = {gradient_descent, 1, 2},
    [MOMENTUM] = {momentum, 2, 3},
    [KERAS_MOMENTUM] = {keras_momentum, 2, 3},
    [ADAM] = {adam, 3, 9},
    [AMSGRAD] = {adam, 4, 10},
    [ADAMAX] = {adamax, 3, 8},
    [ADADELTA] = {adadelta, 3, 6},
    [ADAGRAD] = {adagrad, 2, 3},
    [ADAGRAD_V2] = {adagrad, 2, 4},
    [DUAL_AVERAGING] = {dual_averaging, 3, 3},
    [PROXIMAL] = {proximal, 1, 4},
    [PROXIMAL_ADAGRAD] = {proximal, 2, 5},
    [RMSPROP] = {rmsprop, 3, 7},
    [CENTRED_RMSPROP] = {rmsprop, 4, 8},
    [FTRL] = {ftrl, 3, 3},
    [ADD_SIGN] = {add_sign, 2, 6},
    [POWER_SIGN] = {power_sign, 2, 6},
};

static tfcl_value dense(tfcl_builder *b, const tfcl_args *args) {
  int variables = rules[args->def->variant].variables,
      gradient = rules[args->def->variant].gradient;
  tfcl_dtype dtype = tfcl_type_attr(args, "T");
  for (int k = 0; k < args->inputs; k++) {
    tfcl_value x = args->in[k];
    bool alike = k < variables || k == gradient;
    tfcl_require(b, !alike || x->dtype == dtype, "a variable holds %s, not %s",
                 tfcl_dtype_name(x->dtype), tfcl_dtype_name(dtype));
    tfcl_require_shape(b, x, alike ? args->in[0]->shape : TFCL_SCALAR,
                       alike ? "an operand" : "a rate");
  }
  tfcl_args wide = *args;
  wide.in = TFCL_NEW(b->arena, tfcl_value, args->inputs);
  for (int k = 0; k < args->inputs; k++) wide.in[k] = tfcl_widen(b, args->in[k]);
  rules[args->def->variant].apply(b, &wide, wide.in);
  for (int k = 0; k < variables; k++) args->in[k] = tfcl_convert(b, wide.in[k], dtype);
  return args->in[0];
}

// A sparse op has the dense one's inputs, with the indices after the gradient.
static tfcl_value indices_of(const tfcl_args *args) {
  return args->in[rules[args->def->variant].gradient + 1];
}

static tfcl_value most_repeats(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value indices = indices_of(args),
             valid = tfcl_within(b, indices, args->in[0]->shape.dims[0]);
  tfcl_assert_within(b, indices, args->in[0]->shape.dims[0], "index");
  return tfcl_reduce(b, TFCL_MAX, tfcl_where_else(b, valid, tfcl_count_repeats(b, indices), 0), 1);
}

// As on the CPU, a row that is named again is updated again. Each round takes the next mention.
static tfcl_value sparse(tfcl_builder *b, const tfcl_args *args) {
  int variables = rules[args->def->variant].variables,
      gradient = rules[args->def->variant].gradient;
  int64_t rounds =
      1 + tfcl_max_i64(0, tfcl_const_int(b, args->in[args->inputs - 1], "the repeats"));
  tfcl_args rows = *args;
  rows.inputs -= 2;
  rows.in = TFCL_NEW(b->arena, tfcl_value, rows.inputs);
  for (int k = 0; k < rows.inputs; k++) rows.in[k] = args->in[k + (k > gradient)];
  for (int k = 1; k < variables; k++)
    tfcl_require_shape(b, args->in[k], args->in[0]->shape, "a slot");
  tfcl_value repeats =
      rounds > 1 ? tfcl_count_repeats(b, indices_of(args)) : tfcl_integer(b, TFCL_I32, 0);
  for (int64_t round = 0; round < rounds && !b->error; round++) {
    tfcl_value indices = tfcl_where_else(b, tfcl_eq(b, repeats, tfcl_integer(b, TFCL_I32, round)),
                                         indices_of(args), -1);
    for (int k = 0; k < variables; k++) rows.in[k] = tfcl_take(b, args->in[k], indices, 0, 0);
    dense(b, &rows);
    for (int k = 0; k < variables; k++)
      args->in[k] = tfcl_put(b, TFCL_REPLACE, args->in[k], indices, rows.in[k]);
  }
  return args->in[0];
}

#define DENSE(name, rule) \
  { name, dense, TFCL_FLOATS, rule, .flags = TFCL_NO_UPCAST }
#define SPARSE(name, rule) \
  { name, sparse, TFCL_FLOATS, rule, .flags = TFCL_NO_UPCAST, .shape_fn = most_repeats }
#define DENSE_TWINS(name, rule) DENSE("ResourceApply" name, rule), DENSE("Apply" name, rule)
#define ALL_FOUR(name, rule)                                         \
  DENSE_TWINS(name, rule), SPARSE("ResourceSparseApply" name, rule), \
      SPARSE("SparseApply" name, rule)

const tfcl_op_def tfcl_optimizer_ops[] = {
    DENSE_TWINS("GradientDescent", DESCENT),
    ALL_FOUR("Momentum", MOMENTUM),
    DENSE("ResourceApplyKerasMomentum", KERAS_MOMENTUM),
    SPARSE("ResourceSparseApplyKerasMomentum", KERAS_MOMENTUM),
    DENSE_TWINS("Adam", ADAM),
    DENSE("ResourceApplyAdamWithAmsgrad", AMSGRAD),
    DENSE_TWINS("AdaMax", ADAMAX),
    ALL_FOUR("Adadelta", ADADELTA),
    ALL_FOUR("Adagrad", ADAGRAD),
    ALL_FOUR("AdagradV2", ADAGRAD_V2),
    ALL_FOUR("AdagradDA", DUAL_AVERAGING),
    ALL_FOUR("ProximalGradientDescent", PROXIMAL),
    ALL_FOUR("ProximalAdagrad", PROXIMAL_ADAGRAD),
    ALL_FOUR("RMSProp", RMSPROP),
    ALL_FOUR("CenteredRMSProp", CENTRED_RMSPROP),
    ALL_FOUR("Ftrl", FTRL),
    ALL_FOUR("FtrlV2", FTRL),
    DENSE_TWINS("AddSign", ADD_SIGN),
    DENSE_TWINS("PowerSign", POWER_SIGN),
    {0},
};
