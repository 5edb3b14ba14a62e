// optimizers.c: TensorFlow's fused optimizers. Each has one update rule, shared by its dense and
// sparse ops, on resource and on reference variables. The rules are written on pairs, and those
// that compare no numbers take complex ones.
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
typedef void rule_fn(tfcl_builder *b, const tfcl_args *args, tfcl_complex *in);

static tfcl_complex square(tfcl_builder *b, tfcl_complex x) { return tfcl_complex_mul(b, x, x); }

static tfcl_complex root(tfcl_builder *b, tfcl_complex x) {
  return tfcl_complex_unary(b, TFCL_SQRT, x);
}

static tfcl_complex one_minus(tfcl_builder *b, tfcl_complex x) {
  return tfcl_complex_sub(b, tfcl_complex_number(b, x, 1), x);
}

// The exponential moving average: old + (target - old) * (1 - decay).
static tfcl_complex ema(tfcl_builder *b, tfcl_complex old, tfcl_complex target,
                        tfcl_complex decay) {
  return tfcl_complex_add(
      b, old, tfcl_complex_mul(b, tfcl_complex_sub(b, target, old), one_minus(b, decay)));
}

static tfcl_complex descend(tfcl_builder *b, tfcl_complex x, tfcl_complex lr,
                            tfcl_complex direction) {
  return tfcl_complex_sub(b, x, tfcl_complex_mul(b, lr, direction));
}

// Asserts 0 `op` params[0], the learning rate, and that the penalties after it are not negative.
// TensorFlow's CPU kernels check this for only a few ops.
static void assert_positive(tfcl_builder *b, tfcl_opcode op, const tfcl_complex *params,
                            int count) {
  tfcl_value zero = tfcl_number(b, params[0].re, 0), valid = tfcl_binary(b, op, zero, params[0].re);
  for (int k = 1; k < count; k++) valid = tfcl_and(b, valid, tfcl_le(b, zero, params[k].re));
  tfcl_assert(b, valid, NULL, TFCL_INVALID_ARGUMENT,
              "lr must be positive, and no penalty negative");
}

// sign(x) * max(|x| - lambda, 0).
static tfcl_complex soft_threshold(tfcl_builder *b, tfcl_complex x, tfcl_complex lambda) {
  tfcl_value zero = tfcl_number(b, x.re, 0);
  tfcl_value rest = tfcl_sub(b, tfcl_abs(b, x.re), tfcl_max(b, lambda.re, zero));
  return tfcl_as_complex(tfcl_mul(b, tfcl_sign(b, x.re), tfcl_max(b, rest, zero)));
}

static void gradient_descent(tfcl_builder *b, const tfcl_args *args, tfcl_complex *in) {
  (void)args;
  in[0] = descend(b, in[0], in[1], in[2]);
}

// Keras accumulates the steps; TensorFlow 1 accumulates the gradients.
static void momentum(tfcl_builder *b, const tfcl_args *args, tfcl_complex *in) {
  enum { VAR, ACCUM, LR, GRAD, MU };
  bool keras = args->def->variant == KERAS_MOMENTUM;
  tfcl_complex neg_lr = tfcl_complex_neg(b, in[LR]),
               update = keras ? tfcl_complex_mul(b, in[GRAD], neg_lr) : in[GRAD];
  tfcl_complex step = in[ACCUM] =
      tfcl_complex_add(b, tfcl_complex_mul(b, in[ACCUM], in[MU]), update);
  if (tfcl_int_attr(args, "use_nesterov"))
    step = tfcl_complex_add(b, tfcl_complex_mul(b, step, in[MU]), update);
  in[VAR] = tfcl_complex_add(b, in[VAR], keras ? step : tfcl_complex_mul(b, step, neg_lr));
}

// AMSGrad has an extra variable, vhat, which is rest[V]: the running maximum of v.
static void adam(tfcl_builder *b, const tfcl_args *args, tfcl_complex *in) {
  enum { VAR, M, V, BETA1_POWER, BETA2_POWER, LR, BETA1, BETA2, EPSILON, GRAD, INPUTS };
  tfcl_complex *rest = in + (args->inputs - INPUTS), g = rest[GRAD];
  tfcl_complex lr = tfcl_complex_mul(b, rest[LR], root(b, one_minus(b, rest[BETA2_POWER])));
  lr = tfcl_complex_div(b, lr, one_minus(b, rest[BETA1_POWER]));
  tfcl_complex m = in[M] = ema(b, in[M], g, rest[BETA1]);
  in[V] = ema(b, in[V], square(b, g), rest[BETA2]);
  if (rest != in) rest[V].re = tfcl_max(b, rest[V].re, in[V].re);
  if (tfcl_int_attr(args, "use_nesterov")) m = ema(b, m, g, rest[BETA1]);
  tfcl_complex denom = tfcl_complex_add(b, root(b, rest[V]), rest[EPSILON]);
  in[VAR] = tfcl_complex_sub(b, in[VAR], tfcl_complex_div(b, tfcl_complex_mul(b, m, lr), denom));
}

static void adamax(tfcl_builder *b, const tfcl_args *args, tfcl_complex *in) {
  enum { VAR, M, V, BETA1_POWER, LR, BETA1, BETA2, EPSILON, GRAD };
  (void)args;
  in[M] = ema(b, in[M], in[GRAD], in[BETA1]);
  in[V].re = tfcl_max(b, tfcl_mul(b, in[BETA2].re, in[V].re), tfcl_abs(b, in[GRAD].re));
  in[VAR] = descend(b, in[VAR], tfcl_complex_div(b, in[LR], one_minus(b, in[BETA1_POWER])),
                    tfcl_complex_div(b, in[M], tfcl_complex_add(b, in[V], in[EPSILON])));
}

// The root of a complex quotient may have the other sign than the quotient of the roots.
static void adadelta(tfcl_builder *b, const tfcl_args *args, tfcl_complex *in) {
  enum { VAR, ACCUM, ACCUM_UPDATE, LR, RHO, EPSILON, GRAD };
  (void)args;
  in[ACCUM] = ema(b, in[ACCUM], square(b, in[GRAD]), in[RHO]);
  tfcl_complex ratio =
      tfcl_complex_div(b, root(b, tfcl_complex_add(b, in[ACCUM_UPDATE], in[EPSILON])),
                       root(b, tfcl_complex_add(b, in[ACCUM], in[EPSILON])));
  tfcl_complex update = tfcl_complex_mul(b, ratio, in[GRAD]);
  in[VAR] = descend(b, in[VAR], in[LR], update);
  in[ACCUM_UPDATE] = ema(b, in[ACCUM_UPDATE], square(b, update), in[RHO]);
}

// AdagradV2 has an epsilon before the gradient.
static void adagrad(tfcl_builder *b, const tfcl_args *args, tfcl_complex *in) {
  enum { VAR, ACCUM, LR, EPSILON, INPUTS_WITH_EPSILON = 5 };
  tfcl_complex g = in[args->inputs - 1];
  if (tfcl_int_attr(args, "update_slots")) in[ACCUM] = tfcl_complex_add(b, in[ACCUM], square(b, g));
  tfcl_complex denom = root(b, in[ACCUM]);
  if (args->inputs == INPUTS_WITH_EPSILON) denom = tfcl_complex_add(b, denom, in[EPSILON]);
  in[VAR] = descend(b, in[VAR], in[LR], tfcl_complex_div(b, g, denom));
}

static void adagrad_da(tfcl_builder *b, const tfcl_args *args, tfcl_complex *in) {
  enum { VAR, SUM, SQUARED_SUM, GRAD, LR, L1, L2, STEP };
  (void)args;
  tfcl_complex steps = TFCL_MAP_PARTS(tfcl_convert, b, in[STEP], in[GRAD].re->dtype);
  in[SUM] = tfcl_complex_add(b, in[SUM], in[GRAD]);
  in[SQUARED_SUM] = tfcl_complex_add(b, in[SQUARED_SUM], square(b, in[GRAD]));
  tfcl_complex num =
      soft_threshold(b, tfcl_complex_neg(b, in[SUM]), tfcl_complex_mul(b, in[L1], steps));
  tfcl_complex denom = tfcl_complex_add(
      b, tfcl_complex_mul(b, tfcl_complex_mul(b, in[L2], steps), in[LR]), root(b, in[SQUARED_SUM]));
  in[VAR] = tfcl_complex_div(b, tfcl_complex_mul(b, in[LR], num), denom);
}

// ProximalAdagrad has an extra variable, the accumulator in[1], whose square root divides lr.
static void proximal(tfcl_builder *b, const tfcl_args *args, tfcl_complex *in) {
  enum { VAR, LR, L1, L2, GRAD, INPUTS };
  tfcl_complex *rest = in + (args->inputs - INPUTS), lr = rest[LR];
  if (rest != in) {
    assert_positive(b, TFCL_LT, rest + LR, 3);
    in[1] = tfcl_complex_add(b, in[1], square(b, rest[GRAD]));
    lr = tfcl_complex_div(b, lr, root(b, in[1]));
  }
  tfcl_complex num =
      soft_threshold(b, descend(b, in[VAR], lr, rest[GRAD]), tfcl_complex_mul(b, lr, rest[L1]));
  in[VAR] =
      tfcl_complex_div(b, num, tfcl_as_complex(tfcl_plus(b, tfcl_mul(b, lr.re, rest[L2].re), 1)));
}

// CenteredRMSProp has an extra variable, the mean gradient in[1].
static void rmsprop(tfcl_builder *b, const tfcl_args *args, tfcl_complex *in) {
  enum { VAR, MS, MOM, LR, RHO, MU, EPSILON, GRAD, INPUTS };
  tfcl_complex *rest = in + (args->inputs - INPUTS), g = rest[GRAD];
  tfcl_complex variance = rest[MS] = ema(b, rest[MS], square(b, g), rest[RHO]);
  if (rest != in) {
    in[1] = ema(b, in[1], g, rest[RHO]);
    variance = tfcl_complex_sub(b, variance, square(b, in[1]));
  }
  tfcl_complex update = tfcl_complex_div(b, tfcl_complex_mul(b, g, rest[LR]),
                                         root(b, tfcl_complex_add(b, variance, rest[EPSILON])));
  rest[MOM] = tfcl_complex_add(b, tfcl_complex_mul(b, rest[MOM], rest[MU]), update);
  in[VAR] = tfcl_complex_sub(b, in[VAR], rest[MOM]);
}

// FtrlV2 has l2_shrinkage before lr_power.
static void ftrl(tfcl_builder *b, const tfcl_args *args, tfcl_complex *in) {
  enum { VAR, ACCUM, LINEAR, GRAD, LR, L1, L2, SHRINKAGE, INPUTS_WITH_SHRINKAGE = 9 };
  tfcl_complex power = tfcl_complex_neg(b, in[args->inputs - 1]), g = in[GRAD],
               one = tfcl_complex_number(b, g, 1);
  tfcl_complex old_pow = tfcl_complex_binary(b, TFCL_POW, in[ACCUM], power);
  in[ACCUM] = tfcl_complex_add(b, in[ACCUM], square(b, g));
  tfcl_complex new_pow = tfcl_complex_binary(b, TFCL_POW, in[ACCUM], power);
  if (args->inputs == INPUTS_WITH_SHRINKAGE)
    g = tfcl_complex_add(
        b, g, tfcl_complex_mul(b, TFCL_MAP_PARTS(tfcl_scaled, b, in[SHRINKAGE], 2), in[VAR]));
  bool scaled = tfcl_int_attr(args, "multiply_linear_by_lr");
  if (args->def->shape_fn) {  // TensorFlow checks these only in the sparse ops.
    assert_positive(b, scaled ? TFCL_LE : TFCL_LT, in + LR, args->inputs - 1 - LR);
    tfcl_assert(b, tfcl_le(b, tfcl_number(b, power.re, 0), power.re), NULL, TFCL_INVALID_ARGUMENT,
                "lr_power must not be positive");
  }
  tfcl_complex lr_mul = scaled ? in[LR] : one, lr_div = scaled ? one : in[LR];
  in[LINEAR] = tfcl_complex_add(
      b, in[LINEAR],
      descend(b, tfcl_complex_mul(b, g, lr_mul),
              tfcl_complex_div(b, tfcl_complex_sub(b, new_pow, old_pow), lr_div), in[VAR]));
  tfcl_complex num =
      soft_threshold(b, tfcl_complex_neg(b, in[LINEAR]), tfcl_complex_mul(b, in[L1], lr_mul));
  tfcl_complex quadratic =
      tfcl_complex_add(b, tfcl_complex_div(b, new_pow, lr_div),
                       tfcl_complex_mul(b, TFCL_MAP_PARTS(tfcl_scaled, b, in[L2], 2), lr_mul));
  in[VAR].re =
      tfcl_where_else(b, tfcl_convert(b, num.re, TFCL_BOOL), tfcl_div(b, num.re, quadratic.re), 0);
}

// Bello et al., "Neural optimizer search with reinforcement learning".
static void sign_update(tfcl_builder *b, const tfcl_args *args, tfcl_complex *in) {
  enum { VAR, M, LR, BASE, SIGN_DECAY, BETA, GRAD };
  in[M] = tfcl_complex_add(b, tfcl_complex_mul(b, in[M], in[BETA]),
                           tfcl_complex_mul(b, in[GRAD], one_minus(b, in[BETA])));
  tfcl_complex agreement = tfcl_complex_mul(
      b, in[SIGN_DECAY],
      tfcl_complex_mul(b, tfcl_complex_sign(b, in[GRAD]), tfcl_complex_sign(b, in[M])));
  tfcl_complex factor =
      args->def->variant == POWER_SIGN
          ? tfcl_complex_unary(b, TFCL_EXP, tfcl_complex_mul(b, in[BASE], agreement))
          : tfcl_complex_add(b, in[BASE], agreement);
  in[VAR] = descend(b, in[VAR], tfcl_complex_mul(b, in[LR], factor), in[GRAD]);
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

// `args` counts the dense op's inputs, which are in `in`.
static void apply_rule(tfcl_builder *b, const tfcl_args *args, tfcl_complex *in) {
  const struct rule *rule = &rules[args->def->variant];
  tfcl_dtype dtype = tfcl_type_attr(args, "T");
  for (int k = 0; k < args->inputs; k++) {
    tfcl_value x = in[k].re;
    bool is_tensor = k < rule->variables || k == rule->gradient;
    tfcl_require(b, !is_tensor || x->dtype == dtype, "a variable holds %s, not %s",
                 tfcl_dtype_name(x->dtype), tfcl_dtype_name(dtype));
    tfcl_require_shape(b, x, is_tensor ? in[0].re->shape : TFCL_SCALAR,
                       is_tensor ? "an operand" : "a hyperparameter");
    in[k].re = tfcl_widen(b, x);
  }
  rule->apply(b, args, in);
  for (int k = 0; k < rule->variables; k++) in[k].re = tfcl_convert(b, in[k].re, dtype);
}

static tfcl_value dense(tfcl_builder *b, const tfcl_args *args) {
  tfcl_complex *in = TFCL_NEW(b->arena, tfcl_complex, args->inputs);
  for (int k = 0; k < args->inputs; k++) in[k] = tfcl_complex_input(args, k);
  apply_rule(b, args, in);
  for (int k = 0; k < rules[args->def->variant].variables; k++) {
    args->in[k] = in[k].re;
    if (in[k].im) args->imag_in[k] = in[k].im;
  }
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
  tfcl_args on_rows = {args->def, args->attrs, args->inputs - 2};
  tfcl_complex *in = TFCL_NEW(b->arena, tfcl_complex, on_rows.inputs);
  for (int k = 1; k < rule->variables; k++)
    tfcl_require_shape(b, args->in[k], args->in[0]->shape, "a slot");
  tfcl_value repeats =
      rounds > 1 ? tfcl_count_repeats(b, indices_of(args)) : tfcl_integer(b, TFCL_I32, 0);
  for (int64_t round = 0; round < rounds && !b->error; round++) {
    tfcl_value indices = tfcl_where_else(b, tfcl_eq(b, repeats, tfcl_integer(b, TFCL_I32, round)),
                                         indices_of(args), -1);
    for (int k = 0; k < on_rows.inputs; k++) {
      in[k] = tfcl_complex_input(args, k + (k > rule->gradient));
      if (k < rule->variables) in[k] = TFCL_MAP_PARTS(tfcl_take, b, in[k], indices, 0, 0);
    }
    apply_rule(b, &on_rows, in);
    for (int k = 0; k < rule->variables; k++) {
      args->in[k] = tfcl_put(b, TFCL_REPLACE, args->in[k], indices, in[k].re);
      if (in[k].im)
        args->imag_in[k] = tfcl_put(b, TFCL_REPLACE, args->imag_in[k], indices, in[k].im);
    }
  }
  return args->in[0];
}

#define DENSE(name, ...) \
  { name, dense, __VA_ARGS__, .flags = TFCL_NO_UPCAST }
#define SPARSE(name, ...) \
  { name, sparse, __VA_ARGS__, .flags = TFCL_NO_UPCAST, .shape_fn = max_repeats }
#define DENSE_OPS(name, ...) \
  DENSE("ResourceApply" name, __VA_ARGS__), DENSE("Apply" name, __VA_ARGS__)
#define DENSE_AND_SPARSE(name, ...)                                              \
  DENSE_OPS(name, __VA_ARGS__), SPARSE("ResourceSparseApply" name, __VA_ARGS__), \
      SPARSE("SparseApply" name, __VA_ARGS__)

const tfcl_op_def tfcl_optimizer_ops[] = {
    DENSE_OPS("GradientDescent", TFCL_INEXACT, SGD),
    DENSE_AND_SPARSE("Momentum", TFCL_INEXACT, MOMENTUM),
    DENSE("ResourceApplyKerasMomentum", TFCL_INEXACT, KERAS_MOMENTUM),
    SPARSE("ResourceSparseApplyKerasMomentum", TFCL_INEXACT, KERAS_MOMENTUM),
    DENSE_OPS("Adam", TFCL_INEXACT, ADAM),
    DENSE("ResourceApplyAdamWithAmsgrad", TFCL_FLOATS, AMSGRAD),
    DENSE_OPS("AdaMax", TFCL_FLOATS, ADAMAX),
    DENSE_AND_SPARSE("Adadelta", TFCL_INEXACT, ADADELTA),
    DENSE_AND_SPARSE("Adagrad", TFCL_INEXACT, ADAGRAD),
    DENSE_AND_SPARSE("AdagradV2", TFCL_INEXACT, ADAGRAD_V2),
    DENSE_AND_SPARSE("AdagradDA", TFCL_FLOATS, ADAGRAD_DA),
    DENSE_AND_SPARSE("ProximalGradientDescent", TFCL_FLOATS, PROXIMAL),
    DENSE_AND_SPARSE("ProximalAdagrad", TFCL_FLOATS, PROXIMAL_ADAGRAD),
    DENSE_AND_SPARSE("RMSProp", TFCL_INEXACT, RMSPROP),
    DENSE_AND_SPARSE("CenteredRMSProp", TFCL_INEXACT, CENTERED_RMSPROP),
    DENSE_AND_SPARSE("Ftrl", TFCL_FLOATS, FTRL),
    DENSE_AND_SPARSE("FtrlV2", TFCL_FLOATS, FTRL),
    DENSE_OPS("AddSign", TFCL_FLOATS, ADD_SIGN),
    DENSE_OPS("PowerSign", TFCL_FLOATS, POWER_SIGN),
    {0},
};
