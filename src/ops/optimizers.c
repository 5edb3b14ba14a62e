// optimizers.c: TensorFlow's fused optimizers. Each has one update rule, shared by its dense and
// sparse ops, on resource and on reference variables.
#include "ops/sorting.h"

// The variant: an index into `rules`.
enum {
  SGD,
  MOMENTUM,
  KERAS_MOMENTUM,
  ADAM,
  AMSGRAD,
  ADAMAX,
  ADADELTA,
  ADAGRAD,
  ADAGRAD_V2,
  ADAGRAD_DA,
  PROXIMAL,
  PROXIMAL_ADAGRAD,
  RMSPROP,
  CENTERED_RMSPROP,
  FTRL,
  ADD_SIGN,
  POWER_SIGN
};

// An update rule gets the dense op's inputs, and overwrites the variables among them.
typedef void rule_fn(tfcl_builder *b, const tfcl_args *args, tfcl_value *in);

// The exponential moving average: old + (target - old) * (1 - decay).
static tfcl_value ema(tfcl_builder *b, tfcl_value old, tfcl_value target, tfcl_value decay) {
  return tfcl_add(b, old, tfcl_mul(b, tfcl_sub(b, target, old), tfcl_one_minus(b, decay)));
}

static tfcl_value descend(tfcl_builder *b, tfcl_value x, tfcl_value lr, tfcl_value direction) {
  return tfcl_sub(b, x, tfcl_mul(b, lr, direction));
}

// Asserts 0 `op` params[0], the learning rate, and that the penalties after it are not negative.
// TensorFlow's CPU kernels check this for only a few ops.
static void assert_positive(tfcl_builder *b, tfcl_opcode op, const tfcl_value *params, int count) {
  tfcl_value zero = tfcl_number(b, params[0], 0), valid = tfcl_binary(b, op, zero, params[0]);
  for (int k = 1; k < count; k++) valid = tfcl_and(b, valid, tfcl_le(b, zero, params[k]));
  tfcl_assert(b, valid, NULL, TFCL_INVALID_ARGUMENT,
              "lr must be positive, and no penalty negative");
}

// sign(x) * max(|x| - lambda, 0).
static tfcl_value soft_threshold(tfcl_builder *b, tfcl_value x, tfcl_value lambda) {
  tfcl_value zero = tfcl_number(b, x, 0);
  tfcl_value rest = tfcl_sub(b, tfcl_abs(b, x), tfcl_max(b, lambda, zero));
  return tfcl_mul(b, tfcl_sign(b, x), tfcl_max(b, rest, zero));
}

static void gradient_descent(tfcl_builder *b, const tfcl_args *args, tfcl_value *in) {
  (void)args;
  in[0] = descend(b, in[0], in[1], in[2]);
}

// Keras accumulates the steps; TensorFlow 1 accumulates the gradients.
static void momentum(tfcl_builder *b, const tfcl_args *args, tfcl_value *in) {
  enum { VAR, ACCUM, LR, GRAD, MU };
  bool keras = args->def->variant == KERAS_MOMENTUM;
  tfcl_value neg_lr = tfcl_neg(b, in[LR]),
             update = keras ? tfcl_mul(b, in[GRAD], neg_lr) : in[GRAD];
  tfcl_value step = in[ACCUM] = tfcl_add(b, tfcl_mul(b, in[ACCUM], in[MU]), update);
  if (tfcl_int_attr(args, "use_nesterov")) step = tfcl_add(b, tfcl_mul(b, step, in[MU]), update);
  in[VAR] = tfcl_add(b, in[VAR], keras ? step : tfcl_mul(b, step, neg_lr));
}

// AMSGrad has an extra variable, vhat, which is rest[V]: the running maximum of v.
static void adam(tfcl_builder *b, const tfcl_args *args, tfcl_value *in) {
  enum { VAR, M, V, BETA1_POWER, BETA2_POWER, LR, BETA1, BETA2, EPSILON, GRAD, INPUTS };
  tfcl_value *rest = in + (args->inputs - INPUTS), g = rest[GRAD];
  tfcl_value lr = tfcl_mul(b, rest[LR], tfcl_sqrt(b, tfcl_one_minus(b, rest[BETA2_POWER])));
  lr = tfcl_div(b, lr, tfcl_one_minus(b, rest[BETA1_POWER]));
  tfcl_value m = in[M] = ema(b, in[M], g, rest[BETA1]);
  in[V] = ema(b, in[V], tfcl_square(b, g), rest[BETA2]);
  if (rest != in) rest[V] = tfcl_max(b, rest[V], in[V]);
  if (tfcl_int_attr(args, "use_nesterov")) m = ema(b, m, g, rest[BETA1]);
  tfcl_value denom = tfcl_add(b, tfcl_sqrt(b, rest[V]), rest[EPSILON]);
  in[VAR] = tfcl_sub(b, in[VAR], tfcl_div(b, tfcl_mul(b, m, lr), denom));
}

static void adamax(tfcl_builder *b, const tfcl_args *args, tfcl_value *in) {
  enum { VAR, M, V, BETA1_POWER, LR, BETA1, BETA2, EPSILON, GRAD };
  (void)args;
  in[M] = ema(b, in[M], in[GRAD], in[BETA1]);
  in[V] = tfcl_max(b, tfcl_mul(b, in[BETA2], in[V]), tfcl_abs(b, in[GRAD]));
  in[VAR] = descend(b, in[VAR], tfcl_div(b, in[LR], tfcl_one_minus(b, in[BETA1_POWER])),
                    tfcl_div(b, in[M], tfcl_add(b, in[V], in[EPSILON])));
}

static void adadelta(tfcl_builder *b, const tfcl_args *args, tfcl_value *in) {
  enum { VAR, ACCUM, ACCUM_UPDATE, LR, RHO, EPSILON, GRAD };
  (void)args;
  in[ACCUM] = ema(b, in[ACCUM], tfcl_square(b, in[GRAD]), in[RHO]);
  tfcl_value ratio =
      tfcl_div(b, tfcl_add(b, in[ACCUM_UPDATE], in[EPSILON]), tfcl_add(b, in[ACCUM], in[EPSILON]));
  tfcl_value update = tfcl_mul(b, tfcl_sqrt(b, ratio), in[GRAD]);
  in[VAR] = descend(b, in[VAR], in[LR], update);
  in[ACCUM_UPDATE] = ema(b, in[ACCUM_UPDATE], tfcl_square(b, update), in[RHO]);
}

// AdagradV2 has an epsilon before the gradient.
static void adagrad(tfcl_builder *b, const tfcl_args *args, tfcl_value *in) {
  enum { VAR, ACCUM, LR, EPSILON, INPUTS_WITH_EPSILON = 5 };
  tfcl_value g = in[args->inputs - 1];
  if (tfcl_int_attr(args, "update_slots")) in[ACCUM] = tfcl_add(b, in[ACCUM], tfcl_square(b, g));
  tfcl_value denom = tfcl_sqrt(b, in[ACCUM]);
  if (args->inputs == INPUTS_WITH_EPSILON) denom = tfcl_add(b, denom, in[EPSILON]);
  in[VAR] = descend(b, in[VAR], in[LR], tfcl_div(b, g, denom));
}

static void adagrad_da(tfcl_builder *b, const tfcl_args *args, tfcl_value *in) {
  enum { VAR, SUM, SQUARED_SUM, GRAD, LR, L1, L2, STEP };
  (void)args;
  tfcl_value steps = tfcl_convert(b, in[STEP], in[GRAD]->dtype);
  in[SUM] = tfcl_add(b, in[SUM], in[GRAD]);
  in[SQUARED_SUM] = tfcl_add(b, in[SQUARED_SUM], tfcl_square(b, in[GRAD]));
  tfcl_value num = soft_threshold(b, tfcl_neg(b, in[SUM]), tfcl_mul(b, in[L1], steps));
  tfcl_value denom =
      tfcl_add(b, tfcl_mul(b, tfcl_mul(b, in[L2], steps), in[LR]), tfcl_sqrt(b, in[SQUARED_SUM]));
  in[VAR] = tfcl_div(b, tfcl_mul(b, in[LR], num), denom);
}

// ProximalAdagrad has an extra variable, the accumulator in[1], whose square root divides lr.
static void proximal(tfcl_builder *b, const tfcl_args *args, tfcl_value *in) {
  enum { VAR, LR, L1, L2, GRAD, INPUTS };
  tfcl_value *rest = in + (args->inputs - INPUTS), lr = rest[LR];
  if (rest != in) {
    assert_positive(b, TFCL_LT, rest + LR, 3);
    in[1] = tfcl_add(b, in[1], tfcl_square(b, rest[GRAD]));
    lr = tfcl_div(b, lr, tfcl_sqrt(b, in[1]));
  }
  tfcl_value num =
      soft_threshold(b, descend(b, in[VAR], lr, rest[GRAD]), tfcl_mul(b, lr, rest[L1]));
  in[VAR] = tfcl_div(b, num, tfcl_plus(b, tfcl_mul(b, lr, rest[L2]), 1));
}

// CenteredRMSProp has an extra variable, the mean gradient in[1].
static void rmsprop(tfcl_builder *b, const tfcl_args *args, tfcl_value *in) {
  enum { VAR, MS, MOM, LR, RHO, MU, EPSILON, GRAD, INPUTS };
  tfcl_value *rest = in + (args->inputs - INPUTS), g = rest[GRAD];
  tfcl_value variance = rest[MS] = ema(b, rest[MS], tfcl_square(b, g), rest[RHO]);
  if (rest != in) {
    in[1] = ema(b, in[1], g, rest[RHO]);
    variance = tfcl_sub(b, variance, tfcl_square(b, in[1]));
  }
  tfcl_value update =
      tfcl_div(b, tfcl_mul(b, g, rest[LR]), tfcl_sqrt(b, tfcl_add(b, variance, rest[EPSILON])));
  rest[MOM] = tfcl_add(b, tfcl_mul(b, rest[MOM], rest[MU]), update);
  in[VAR] = tfcl_sub(b, in[VAR], rest[MOM]);
}

// FtrlV2 has l2_shrinkage before lr_power.
static void ftrl(tfcl_builder *b, const tfcl_args *args, tfcl_value *in) {
  enum { VAR, ACCUM, LINEAR, GRAD, LR, L1, L2, SHRINKAGE, INPUTS_WITH_SHRINKAGE = 9 };
  tfcl_value power = tfcl_neg(b, in[args->inputs - 1]), g = in[GRAD], one = tfcl_number(b, g, 1);
  tfcl_value old_pow = tfcl_binary(b, TFCL_POW, in[ACCUM], power);
  in[ACCUM] = tfcl_add(b, in[ACCUM], tfcl_square(b, g));
  tfcl_value new_pow = tfcl_binary(b, TFCL_POW, in[ACCUM], power);
  if (args->inputs == INPUTS_WITH_SHRINKAGE)
    g = tfcl_add(b, g, tfcl_mul(b, tfcl_scaled(b, in[SHRINKAGE], 2), in[VAR]));
  bool scaled = tfcl_int_attr(args, "multiply_linear_by_lr");
  if (args->def->shape_fn) {  // TensorFlow checks these only in the sparse ops.
    assert_positive(b, scaled ? TFCL_LE : TFCL_LT, in + LR, args->inputs - 1 - LR);
    tfcl_assert(b, tfcl_le(b, tfcl_number(b, power, 0), power), NULL, TFCL_INVALID_ARGUMENT,
                "lr_power must not be positive");
  }
  tfcl_value lr_mul = scaled ? in[LR] : one, lr_div = scaled ? one : in[LR];
  in[LINEAR] = tfcl_add(b, in[LINEAR],
                        descend(b, tfcl_mul(b, g, lr_mul),
                                tfcl_div(b, tfcl_sub(b, new_pow, old_pow), lr_div), in[VAR]));
  tfcl_value num = soft_threshold(b, tfcl_neg(b, in[LINEAR]), tfcl_mul(b, in[L1], lr_mul));
  tfcl_value quadratic =
      tfcl_add(b, tfcl_div(b, new_pow, lr_div), tfcl_mul(b, tfcl_scaled(b, in[L2], 2), lr_mul));
  in[VAR] = tfcl_where_else(b, tfcl_convert(b, num, TFCL_BOOL), tfcl_div(b, num, quadratic), 0);
}

// Bello et al., "Neural optimizer search with reinforcement learning".
static void sign_update(tfcl_builder *b, const tfcl_args *args, tfcl_value *in) {
  enum { VAR, M, LR, BASE, SIGN_DECAY, BETA, GRAD };
  in[M] =
      tfcl_add(b, tfcl_mul(b, in[M], in[BETA]), tfcl_mul(b, in[GRAD], tfcl_one_minus(b, in[BETA])));
  tfcl_value agreement =
      tfcl_mul(b, in[SIGN_DECAY], tfcl_mul(b, tfcl_sign(b, in[GRAD]), tfcl_sign(b, in[M])));
  tfcl_value factor = args->def->variant == POWER_SIGN
                          ? tfcl_exp(b, tfcl_mul(b, in[BASE], agreement))
                          : tfcl_add(b, in[BASE], agreement);
  in[VAR] = descend(b, in[VAR], tfcl_mul(b, in[LR], factor), in[GRAD]);
}

// The variables are the first inputs. Every other input except the gradient is a scalar.
static const struct rule {
  rule_fn *apply;
  int variables, gradient;
} rules[] = {
    [SGD] = {gradient_descent, 1, 2},
    [MOMENTUM] = {momentum, 2, 3},
    [KERAS_MOMENTUM] = {momentum, 2, 3},
    [ADAM] = {adam, 3, 9},
    [AMSGRAD] = {adam, 4, 10},
    [ADAMAX] = {adamax, 3, 8},
    [ADADELTA] = {adadelta, 3, 6},
    [ADAGRAD] = {adagrad, 2, 3},
    [ADAGRAD_V2] = {adagrad, 2, 4},
    [ADAGRAD_DA] = {adagrad_da, 3, 3},
    [PROXIMAL] = {proximal, 1, 4},
    [PROXIMAL_ADAGRAD] = {proximal, 2, 5},
    [RMSPROP] = {rmsprop, 3, 7},
    [CENTERED_RMSPROP] = {rmsprop, 4, 8},
    [FTRL] = {ftrl, 3, 3},
    [ADD_SIGN] = {sign_update, 2, 6},
    [POWER_SIGN] = {sign_update, 2, 6},
};

static tfcl_value dense(tfcl_builder *b, const tfcl_args *args) {
  const struct rule *rule = &rules[args->def->variant];
  tfcl_dtype dtype = tfcl_type_attr(args, "T");
  for (int k = 0; k < args->inputs; k++) {
    tfcl_value x = args->in[k];
    bool is_tensor = k < rule->variables || k == rule->gradient;
    tfcl_require(b, !is_tensor || x->dtype == dtype, "a variable holds %s, not %s",
                 tfcl_dtype_name(x->dtype), tfcl_dtype_name(dtype));
    tfcl_require_shape(b, x, is_tensor ? args->in[0]->shape : TFCL_SCALAR,
                       is_tensor ? "an operand" : "a hyperparameter");
  }
  tfcl_args wide = *args;
  wide.in = TFCL_NEW(b->arena, tfcl_value, args->inputs);
  for (int k = 0; k < args->inputs; k++) wide.in[k] = tfcl_widen(b, args->in[k]);
  rule->apply(b, &wide, wide.in);
  for (int k = 0; k < rule->variables; k++) args->in[k] = tfcl_convert(b, wide.in[k], dtype);
  return args->in[0];
}

// A sparse op has the dense one's inputs, with the indices after the gradient.
static tfcl_value indices_of(const tfcl_args *args) {
  return args->in[rules[args->def->variant].gradient + 1];
}

static tfcl_value max_repeats(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value indices = indices_of(args),
             valid = tfcl_in_range(b, indices, args->in[0]->shape.dims[0]);
  tfcl_assert_in_range(b, indices, args->in[0]->shape.dims[0], "index");
  return tfcl_reduce(b, TFCL_MAX, tfcl_where_else(b, valid, tfcl_count_repeats(b, indices), 0), 1);
}

// As on the CPU, a duplicate index updates its row again: round n applies each nth occurrence.
static tfcl_value sparse(tfcl_builder *b, const tfcl_args *args) {
  const struct rule *rule = &rules[args->def->variant];
  int64_t rounds = 1 + tfcl_max_i64(0, tfcl_const_int(b, args->in[args->inputs - 1], "repeats"));
  tfcl_args rows = *args;
  rows.inputs -= 2;
  rows.in = TFCL_NEW(b->arena, tfcl_value, rows.inputs);
  for (int k = 0; k < rows.inputs; k++) rows.in[k] = args->in[k + (k > rule->gradient)];
  for (int k = 1; k < rule->variables; k++)
    tfcl_require_shape(b, args->in[k], args->in[0]->shape, "a slot");
  tfcl_value repeats =
      rounds > 1 ? tfcl_count_repeats(b, indices_of(args)) : tfcl_integer(b, TFCL_I32, 0);
  for (int64_t round = 0; round < rounds && !b->error; round++) {
    tfcl_value indices = tfcl_where_else(b, tfcl_eq(b, repeats, tfcl_integer(b, TFCL_I32, round)),
                                         indices_of(args), -1);
    for (int k = 0; k < rule->variables; k++) rows.in[k] = tfcl_take(b, args->in[k], indices, 0, 0);
    dense(b, &rows);
    for (int k = 0; k < rule->variables; k++)
      args->in[k] = tfcl_put(b, TFCL_REPLACE, args->in[k], indices, rows.in[k]);
  }
  return args->in[0];
}

#define DENSE(name, rule) \
  { name, dense, TFCL_FLOATS, rule, .flags = TFCL_NO_UPCAST }
#define SPARSE(name, rule) \
  { name, sparse, TFCL_FLOATS, rule, .flags = TFCL_NO_UPCAST, .shape_fn = max_repeats }
#define DENSE_OPS(name, rule) DENSE("ResourceApply" name, rule), DENSE("Apply" name, rule)
#define DENSE_AND_SPARSE(name, rule) \
  DENSE_OPS(name, rule), SPARSE("ResourceSparseApply" name, rule), SPARSE("SparseApply" name, rule)

const tfcl_op_def tfcl_optimizer_ops[] = {
    DENSE_OPS("GradientDescent", SGD),
    DENSE_AND_SPARSE("Momentum", MOMENTUM),
    DENSE("ResourceApplyKerasMomentum", KERAS_MOMENTUM),
    SPARSE("ResourceSparseApplyKerasMomentum", KERAS_MOMENTUM),
    DENSE_OPS("Adam", ADAM),
    DENSE("ResourceApplyAdamWithAmsgrad", AMSGRAD),
    DENSE_OPS("AdaMax", ADAMAX),
    DENSE_AND_SPARSE("Adadelta", ADADELTA),
    DENSE_AND_SPARSE("Adagrad", ADAGRAD),
    DENSE_AND_SPARSE("AdagradV2", ADAGRAD_V2),
    DENSE_AND_SPARSE("AdagradDA", ADAGRAD_DA),
    DENSE_AND_SPARSE("ProximalGradientDescent", PROXIMAL),
    DENSE_AND_SPARSE("ProximalAdagrad", PROXIMAL_ADAGRAD),
    DENSE_AND_SPARSE("RMSProp", RMSPROP),
    DENSE_AND_SPARSE("CenteredRMSProp", CENTERED_RMSPROP),
    DENSE_AND_SPARSE("Ftrl", FTRL),
    DENSE_AND_SPARSE("FtrlV2", FTRL),
    DENSE_OPS("AddSign", ADD_SIGN),
    DENSE_OPS("PowerSign", POWER_SIGN),
    {0},
};
