// activations.c: the elementwise activations and their gradients.
#include "ops/lib/formula.h"

// Klambauer et al., "Self-normalizing neural networks": lambda, and lambda times alpha.
static const double selu_scale = 1.0507009873554805, selu_scale_alpha = 1.7580993408473768;

enum { RELU, RELU6, LEAKY_RELU, ELU, SELU, SIGMOID, SOFTPLUS, SOFTSIGN };

static tfcl_value activation(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0], zero = tfcl_number(b, x, 0), negative = tfcl_lt(b, x, zero);
  double alpha = tfcl_attr_of(args, "alpha")->real;
  switch (args->def->variant) {
    case RELU: return tfcl_max(b, x, zero);
    case RELU6: return tfcl_clip(b, x, 0, 6);
    case LEAKY_RELU: return tfcl_select(b, tfcl_lt(b, zero, x), x, tfcl_scaled(b, x, alpha));
    case ELU: return tfcl_select(b, negative, tfcl_unary(b, TFCL_EXPM1, x), x);
    case SELU:
      return tfcl_select(b, negative,
                         tfcl_scaled(b, tfcl_unary(b, TFCL_EXPM1, x), selu_scale_alpha),
                         tfcl_scaled(b, x, selu_scale));
    case SIGMOID:
      return tfcl_complex_output(args, 0, tfcl_complex_sigmoid(b, tfcl_complex_input(args, 0)));
    case SOFTPLUS:  // In this form exp cannot overflow.
      return tfcl_add(b, tfcl_max(b, x, zero),
                      tfcl_unary(b, TFCL_LOG1P, tfcl_exp(b, tfcl_neg(b, tfcl_abs(b, x)))));
    default: return tfcl_div(b, x, tfcl_plus(b, tfcl_abs(b, x), 1));
  }
}

// The second input is the activation's output for ELU and SELU, and its input for the others.
static tfcl_value activation_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value dy = args->in[0], x = args->in[1], zero = tfcl_number(b, x, 0);
  tfcl_value positive = tfcl_lt(b, zero, x), negative = tfcl_lt(b, x, zero);
  tfcl_require_shape(b, dy, x->shape, "the gradient");
  switch (args->def->variant) {
    case RELU6:
      positive = tfcl_and(b, positive, tfcl_lt(b, x, tfcl_number(b, x, 6)));
      // Falls through.
    case RELU: return tfcl_mul(b, dy, tfcl_convert(b, positive, dy->dtype));
    case LEAKY_RELU:
      return tfcl_select(b, positive, dy, tfcl_scaled(b, dy, tfcl_attr_of(args, "alpha")->real));
    case ELU: return tfcl_select(b, negative, tfcl_mul(b, dy, tfcl_plus(b, x, 1)), dy);
    case SELU:
      return tfcl_select(b, tfcl_le(b, zero, x), tfcl_scaled(b, dy, selu_scale),
                         tfcl_mul(b, dy, tfcl_plus(b, x, selu_scale_alpha)));
    case SOFTPLUS: return tfcl_div(b, dy, tfcl_plus(b, tfcl_exp(b, tfcl_neg(b, x)), 1));
    default: return tfcl_div(b, dy, tfcl_square(b, tfcl_plus(b, tfcl_abs(b, x), 1)));
  }
}

const tfcl_op_def tfcl_activation_ops[] = {
    {"Relu", activation, TFCL_NUMBERS, RELU},
    {"ReluGrad", activation_grad, TFCL_NUMBERS, RELU},
    {"Relu6", activation, TFCL_NUMBERS, RELU6},
    {"Relu6Grad", activation_grad, TFCL_NUMBERS, RELU6},
    {"LeakyRelu", activation, TFCL_FLOATS, LEAKY_RELU},
    {"LeakyReluGrad", activation_grad, TFCL_FLOATS, LEAKY_RELU},
    {"Elu", activation, TFCL_FLOATS, ELU},
    {"EluGrad", activation_grad, TFCL_FLOATS, ELU},
    {"Selu", activation, TFCL_FLOATS, SELU},
    {"SeluGrad", activation_grad, TFCL_FLOATS, SELU},
    {"Sigmoid", activation, TFCL_INEXACT, SIGMOID},
    {"Softplus", activation, TFCL_FLOATS, SOFTPLUS},
    {"SoftplusGrad", activation_grad, TFCL_FLOATS, SOFTPLUS},
    {"Softsign", activation, TFCL_FLOATS, SOFTSIGN},
    {"SoftsignGrad", activation_grad, TFCL_FLOATS, SOFTSIGN},
    {0},
};
