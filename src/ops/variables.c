// variables.c: reading and updating resource variables. The variables come first among the inputs.
#include "ops/formula.h"

enum { REPLACE = TFCL_OPCODE_COUNT };

static tfcl_value typed(tfcl_builder *b, tfcl_value variable, tfcl_dtype dtype) {
  tfcl_require(b, variable->dtype == dtype, "the variable holds %s, not %s",
               tfcl_dtype_name(variable->dtype), tfcl_dtype_name(dtype));
  return variable;
}

static tfcl_value read_variable(tfcl_builder *b, const tfcl_args *args) {
  return typed(b, args->in[0], tfcl_type_attr(args, "dtype"));
}

static tfcl_value assign(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value old = read_variable(b, args), value = args->in[1];
  int op = args->def->detail;
  tfcl_require_shape(b, value, old->shape, "the update");
  return args->in[0] = op == REPLACE ? value : tfcl_binary(b, op, old, value);
}

static tfcl_value gather(tfcl_builder *b, const tfcl_args *args) {
  int64_t batch = tfcl_int_attr(args, "batch_dims");
  return tfcl_take(b, read_variable(b, args), args->in[1], batch, batch);
}

static tfcl_value scatter(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value updates = args->in[2];
  if (args->def->detail == TFCL_SUB) updates = tfcl_unary(b, TFCL_NEG, updates);
  return args->in[0] = tfcl_put(b, TFCL_ADD, read_variable(b, args), args->in[1], updates);
}

// Checks an optimizer's inputs: `variables` of them and `gradient` are alike, the rest are scalars.
static void check_update(tfcl_builder *b, const tfcl_args *args, int variables, int gradient) {
  for (int k = 0; k < args->inputs; k++) {
    bool alike = k < variables || k == gradient;
    tfcl_require_shape(b, typed(b, args->in[k], tfcl_type_attr(args, "T")),
                       alike ? args->in[0]->shape : TFCL_SCALAR, alike ? "an operand" : "a rate");
  }
}

static tfcl_value gradient_descent(tfcl_builder *b, const tfcl_args *args) {
  check_update(b, args, 1, 2);
  return args->in[0] = tfcl_sub(b, args->in[0], tfcl_mul(b, args->in[1], args->in[2]));
}

// Keras keeps the step itself as its velocity; TensorFlow 1 keeps the sum of gradients.
static tfcl_value momentum(tfcl_builder *b, const tfcl_args *args) {
  check_update(b, args, 2, 3);
  tfcl_value descent = tfcl_unary(b, TFCL_NEG, args->in[2]), push = args->in[3],
             decay = args->in[4];
  bool keeps_step = args->def->detail;
  if (keeps_step) push = tfcl_mul(b, push, descent);
  tfcl_value step = args->in[1] = tfcl_add(b, tfcl_mul(b, args->in[1], decay), push);
  if (tfcl_int_attr(args, "use_nesterov")) step = tfcl_add(b, tfcl_mul(b, step, decay), push);
  return args->in[0] = tfcl_add(b, args->in[0], keeps_step ? step : tfcl_mul(b, step, descent));
}

// old + (target - old) * (1 - decay).
static tfcl_value decay_towards(tfcl_builder *b, tfcl_value old, tfcl_value target,
                                tfcl_value decay) {
  return tfcl_add(
      b, old, tfcl_mul(b, tfcl_sub(b, target, old), tfcl_sub(b, tfcl_number(b, old, 1), decay)));
}

static tfcl_value adam(tfcl_builder *b, const tfcl_args *args) {
  enum { VAR, M, V, BETA1_POWER, BETA2_POWER, RATE, BETA1, BETA2, EPSILON, GRADIENT };
  check_update(b, args, 3, GRADIENT);
  tfcl_value *in = args->in, g = in[GRADIENT], one = tfcl_number(b, g, 1);
  tfcl_value rate =
      tfcl_mul(b, in[RATE], tfcl_unary(b, TFCL_SQRT, tfcl_sub(b, one, in[BETA2_POWER])));
  rate = tfcl_div(b, rate, tfcl_sub(b, one, in[BETA1_POWER]));
  in[M] = decay_towards(b, in[M], g, in[BETA1]);
  in[V] = decay_towards(b, in[V], tfcl_mul(b, g, g), in[BETA2]);
  tfcl_value m =
      tfcl_int_attr(args, "use_nesterov") ? decay_towards(b, in[M], g, in[BETA1]) : in[M];
  tfcl_value scale = tfcl_add(b, tfcl_unary(b, TFCL_SQRT, in[V]), in[EPSILON]);
  return in[VAR] = tfcl_sub(b, in[VAR], tfcl_div(b, tfcl_mul(b, m, rate), scale));
}

const tfcl_op_def tfcl_variable_ops[] = {
    {"ReadVariableOp", read_variable, TFCL_ANY_TYPE, .flags = TFCL_BUILT_IN},
    {"AssignVariableOp", assign, TFCL_ANY_TYPE, REPLACE, .flags = TFCL_BUILT_IN},
    {"AssignAddVariableOp", assign, TFCL_NUMBERS, TFCL_ADD},
    {"AssignSubVariableOp", assign, TFCL_NUMBERS, TFCL_SUB},
    {"ResourceGather", gather, TFCL_ANY_TYPE},
    {"ResourceScatterAdd", scatter, TFCL_NUMBERS, TFCL_ADD},
    {"ResourceScatterSub", scatter, TFCL_NUMBERS, TFCL_SUB},
    {"ResourceApplyGradientDescent", gradient_descent, TFCL_FLOATS},
    {"ResourceApplyMomentum", momentum, TFCL_FLOATS, false},
    {"ResourceApplyKerasMomentum", momentum, TFCL_FLOATS, true},
    {"ResourceApplyAdam", adam, TFCL_FLOATS},
    {0},
};
