// math.c: elementwise arithmetic, comparisons, logic and selection.
#include <math.h>

#include "ops/lib/formula.h"

static tfcl_complex input(const tfcl_args *args, int k) { return tfcl_complex_input(args, k); }

static tfcl_value output(const tfcl_args *args, tfcl_complex z) {
  return tfcl_complex_output(args, 0, z);
}

static tfcl_complex combine(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_complex_binary(b, args->def->variant, input(args, 0), input(args, 1));
}

static tfcl_value unary(tfcl_builder *b, const tfcl_args *args) {
  return output(args, tfcl_complex_unary(b, args->def->variant, input(args, 0)));
}

static tfcl_value binary(tfcl_builder *b, const tfcl_args *args) {
  return output(args, combine(b, args));
}

static tfcl_value divide(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value y = binary(b, args);
  if (tfcl_size(y)) tfcl_assert_divisor(b, args->in[1]);
  return y;
}

static tfcl_value binary_swapped(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_binary(b, args->def->variant, args->in[1], args->in[0]);
}

static tfcl_value equality(tfcl_builder *b, const tfcl_args *args) {
  tfcl_shape common;
  if (tfcl_int_attr(args, "incompatible_shape_error") ||
      tfcl_broadcast_shape(&args->in[0]->shape, &args->in[1]->shape, &common))
    return binary(b, args);
  return tfcl_integer(b, TFCL_BOOL, args->def->variant == TFCL_NE);
}

static tfcl_value square(tfcl_builder *b, const tfcl_args *args) {
  return output(args, tfcl_complex_mul(b, input(args, 0), input(args, 0)));
}

static tfcl_value reciprocal(tfcl_builder *b, const tfcl_args *args) {
  return output(args, tfcl_complex_reciprocal(b, input(args, 0)));
}

static tfcl_value rsqrt(tfcl_builder *b, const tfcl_args *args) {
  return output(args, tfcl_complex_reciprocal(b, tfcl_complex_unary(b, TFCL_SQRT, input(args, 0))));
}

static tfcl_value sign(tfcl_builder *b, const tfcl_args *args) {
  return output(args, tfcl_complex_sign(b, input(args, 0)));
}

static tfcl_value is_nan(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_ne(b, args->in[0], args->in[0]);
}

static tfcl_value compare_with_inf(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  return tfcl_binary(b, args->def->variant, tfcl_abs(b, x), tfcl_number(b, x, INFINITY));
}

// Gradients that are computed from the op's output. Their inputs are (y, dy).
enum { SQRT, RSQRT, TANH, SIGMOID, RECIPROCAL };

static tfcl_value unary_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_complex y = input(args, 0), dy = input(args, 1);
  // TensorFlow's Python conjugates `y` for these two, and its kernels for the others.
  if (args->def->variant != TANH && args->def->variant != SIGMOID) y = tfcl_conj(b, y);
  tfcl_complex one = tfcl_complex_number(b, y, 1), y2 = tfcl_complex_mul(b, y, y), dx;
  tfcl_require_shape(b, dy.re, y.re->shape, "the gradient");
  switch (args->def->variant) {
    case SQRT: dx = tfcl_complex_div(b, TFCL_MAP_PARTS(tfcl_scaled, b, dy, 0.5), y); break;
    case RSQRT:
      dx = tfcl_complex_mul(b, tfcl_complex_mul(b, dy, y), y2);
      dx = TFCL_MAP_PARTS(tfcl_scaled, b, dx, -0.5);
      break;
    case TANH: dx = tfcl_complex_mul(b, dy, tfcl_complex_sub(b, one, y2)); break;
    case SIGMOID:
      dx = tfcl_complex_mul(b, tfcl_complex_mul(b, dy, y), tfcl_complex_sub(b, one, y));
      break;
    default: dx = tfcl_complex_mul(b, tfcl_complex_neg(b, dy), y2);
  }
  return output(args, dx);
}

static tfcl_value floor_div(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0], y = args->in[1], quotient = divide(b, args);
  if (tfcl_dtype_in(x->dtype, TFCL_FLOATS)) return tfcl_floor(b, quotient);
  tfcl_value fixup = tfcl_needs_floor_fixup(b, tfcl_binary(b, TFCL_REM, x, y), y);
  return tfcl_sub(b, quotient, tfcl_convert(b, fixup, x->dtype));
}

static tfcl_value floor_mod(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value y = tfcl_floor_mod(b, args->in[0], args->in[1]);
  if (tfcl_size(y)) tfcl_assert_divisor(b, args->in[1]);
  return y;
}

static tfcl_value truncate_div(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value quotient = divide(b, args);
  if (!tfcl_dtype_in(quotient->dtype, TFCL_FLOATS)) return quotient;
  return tfcl_select(b, tfcl_lt(b, quotient, tfcl_number(b, quotient, 0)), tfcl_ceil(b, quotient),
                     tfcl_floor(b, quotient));
}

static tfcl_value power(tfcl_builder *b, const tfcl_args *args) {
  if (!tfcl_dtype_in(args->in[0]->dtype, TFCL_INTEGERS)) return binary(b, args);
  tfcl_value exponent = args->in[1], y = tfcl_power(b, args->in[0], exponent);
  if (tfcl_size(y))
    tfcl_assert(b, tfcl_le(b, tfcl_number(b, y, 0), exponent), exponent, TFCL_INVALID_ARGUMENT,
                "Integers to negative integer powers are not allowed, and one is {}");
  return y;
}

static tfcl_value approximately_equal(tfcl_builder *b, const tfcl_args *args) {
  tfcl_require_shape(b, args->in[1], args->in[0]->shape, "y");
  tfcl_value distance = tfcl_complex_abs(b, tfcl_complex_sub(b, input(args, 0), input(args, 1)));
  return tfcl_le(b, distance, tfcl_real_attr(b, args, "tolerance", distance));
}

static tfcl_value cross(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0], y = args->in[1], parts[3];
  int64_t last = x->shape.rank - 1;
  tfcl_require_shape(b, y, x->shape, "b");
  if (!tfcl_require_last_dim_3(b, x, TFCL_FAILED_PRECONDITION)) return x;
  for (int k = 0; k < 3; k++) {
    int next = (k + 1) % 3, previous = (k + 2) % 3;
    parts[k] = tfcl_sub(
        b, tfcl_mul(b, tfcl_index_axis(b, x, last, next), tfcl_index_axis(b, y, last, previous)),
        tfcl_mul(b, tfcl_index_axis(b, x, last, previous), tfcl_index_axis(b, y, last, next)));
  }
  return tfcl_stack(b, parts, 3, last);
}

static tfcl_value squared_difference(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_abs_squared(b, tfcl_complex_sub(b, input(args, 0), input(args, 1)));
}

// Gives zero where input `k` is zero.
static tfcl_value zero_if_zero(tfcl_builder *b, const tfcl_args *args, int k,
                               tfcl_complex otherwise) {
  tfcl_complex zero = tfcl_complex_number(b, otherwise, 0);
  return output(args,
                tfcl_complex_select(b, tfcl_complex_eq(b, input(args, k), zero), zero, otherwise));
}

static tfcl_value no_nan(tfcl_builder *b, const tfcl_args *args) {
  return zero_if_zero(b, args, 1, combine(b, args));
}

static tfcl_value xdivy(tfcl_builder *b, const tfcl_args *args) {
  return zero_if_zero(b, args, 0, combine(b, args));
}

static tfcl_value xlogy(tfcl_builder *b, const tfcl_args *args) {
  tfcl_complex x = input(args, 0),
               log_y = tfcl_complex_unary(b, args->def->variant, input(args, 1));
  // Round the logarithm to the output type, so that for half types this equals x * log(y).
  log_y.re = tfcl_convert(b, tfcl_convert(b, log_y.re, args->types[0]), x.re->dtype);
  return zero_if_zero(b, args, 0, tfcl_complex_mul(b, x, log_y));
}

static tfcl_value shift(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0], max_count = tfcl_number(b, x, 8 * tfcl_dtype_size(x->dtype) - 1);
  tfcl_value count = tfcl_min(b, tfcl_max(b, args->in[1], tfcl_number(b, x, 0)), max_count);
  return tfcl_binary(b, args->def->variant, x, count);
}

static tfcl_value add_n(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value sum = args->in[0];
  for (int k = 1, end; k < args->inputs;) {
    for (end = k + tfcl_next_group(args->inputs - k); k < end; k++) {
      tfcl_require_shape(b, args->in[k], args->in[0]->shape, "every input");
      sum = tfcl_add(b, sum, args->in[k]);
    }
    if (b->eager && args->inputs > TFCL_EAGER_GROUP && k < args->inputs)
      sum = tfcl_barrier(b, sum, k);
  }
  return sum;
}

static tfcl_value select_v1(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value condition = args->in[0], on_true = args->in[1], on_false = args->in[2];
  tfcl_require_shape(b, on_false, on_true->shape, "`else`");
  if (condition->shape.rank == 1 && on_true->shape.rank > 1)
    condition = tfcl_broadcast_along(b, condition, on_true->shape, 0);
  if (condition->shape.rank) tfcl_require_shape(b, condition, on_true->shape, "the condition");
  return tfcl_select(b, condition, on_true, on_false);
}

static tfcl_value select_v2(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_select(b, args->in[0], args->in[1], args->in[2]);
}

static tfcl_value clip_by_value(tfcl_builder *b, const tfcl_args *args) {
  for (int k = 1; k < 3; k++)
    if (args->in[k]->shape.rank) tfcl_require_shape(b, args->in[k], args->in[0]->shape, "a bound");
  return tfcl_max(b, tfcl_min(b, args->in[0], args->in[2]), args->in[1]);
}

const tfcl_op_def tfcl_math_ops[] = {
    {"Abs", unary, TFCL_FLOATS | TFCL_SIGNED, TFCL_ABS},
    {"Neg", unary, TFCL_INEXACT | TFCL_SIGNED, TFCL_NEG},
    {"Sign", sign, TFCL_INEXACT | TFCL_SIGNED},
    {"Floor", unary, TFCL_FLOATS, TFCL_FLOOR},
    {"Ceil", unary, TFCL_FLOATS, TFCL_CEIL},
    {"Rint", unary, TFCL_FLOATS, TFCL_RINT},
    {"Round", unary, TFCL_FLOATS, TFCL_RINT},
    {"Square", square, TFCL_NUMBERS | TFCL_COMPLEX},
    {"Sqrt", unary, TFCL_INEXACT, TFCL_SQRT},
    {"Rsqrt", rsqrt, TFCL_INEXACT},
    {"Reciprocal", reciprocal, TFCL_INEXACT},
    {"Inv", reciprocal, TFCL_INEXACT},
    {"Exp", unary, TFCL_INEXACT, TFCL_EXP},
    {"Expm1", unary, TFCL_INEXACT, TFCL_EXPM1},
    {"Log", unary, TFCL_INEXACT, TFCL_LOG},
    {"Log1p", unary, TFCL_INEXACT, TFCL_LOG1P},
    {"Tanh", unary, TFCL_INEXACT, TFCL_TANH},
    {"Erf", unary, TFCL_FLOATS, TFCL_ERF},
    {"Erfc", unary, TFCL_FLOATS, TFCL_ERFC},
    {"Sin", unary, TFCL_INEXACT, TFCL_SIN},
    {"Cos", unary, TFCL_INEXACT, TFCL_COS},
    {"Tan", unary, TFCL_INEXACT, TFCL_TAN},
    {"Asin", unary, TFCL_INEXACT, TFCL_ASIN},
    {"Acos", unary, TFCL_INEXACT, TFCL_ACOS},
    {"Atan", unary, TFCL_INEXACT, TFCL_ATAN},
    {"Sinh", unary, TFCL_INEXACT, TFCL_SINH},
    {"Cosh", unary, TFCL_INEXACT, TFCL_COSH},
    {"Asinh", unary, TFCL_INEXACT, TFCL_ASINH},
    {"Acosh", unary, TFCL_INEXACT, TFCL_ACOSH},
    {"Atanh", unary, TFCL_INEXACT, TFCL_ATANH},
    {"Lgamma", unary, TFCL_FLOATS, TFCL_LGAMMA},
    {"IsNan", is_nan, TFCL_FLOATS},
    {"IsInf", compare_with_inf, TFCL_FLOATS, TFCL_EQ},
    {"IsFinite", compare_with_inf, TFCL_FLOATS, TFCL_LT},
    {"SqrtGrad", unary_grad, TFCL_INEXACT, SQRT},
    {"RsqrtGrad", unary_grad, TFCL_INEXACT, RSQRT},
    {"TanhGrad", unary_grad, TFCL_INEXACT, TANH},
    {"SigmoidGrad", unary_grad, TFCL_INEXACT, SIGMOID},
    {"ReciprocalGrad", unary_grad, TFCL_INEXACT, RECIPROCAL},
    {"InvGrad", unary_grad, TFCL_INEXACT, RECIPROCAL},
    {"Add", binary, TFCL_NUMBERS | TFCL_COMPLEX, TFCL_ADD},
    {"AddV2", binary, TFCL_NUMBERS | TFCL_COMPLEX, TFCL_ADD},
    {"AddN", add_n, TFCL_ADDITIVE},
    {"Sub", binary, TFCL_NUMBERS | TFCL_COMPLEX, TFCL_SUB},
    {"Mul", binary, TFCL_NUMBERS | TFCL_COMPLEX, TFCL_MUL},
    {"Div", divide, TFCL_NUMBERS | TFCL_COMPLEX, TFCL_DIV},
    {"RealDiv", binary, TFCL_INEXACT, TFCL_DIV},
    {"TruncateDiv", truncate_div, TFCL_NUMBERS, TFCL_DIV},
    {"FloorDiv", floor_div, TFCL_NUMBERS, TFCL_DIV},
    {"FloorMod", floor_mod, TFCL_NUMBERS},
    {"Mod", divide, TFCL_NUMBERS, TFCL_REM},
    {"TruncateMod", divide, TFCL_NUMBERS, TFCL_REM},
    {"Pow", power, TFCL_INEXACT | TFCL_SIGNED, TFCL_POW},
    {"Atan2", binary, TFCL_FLOATS, TFCL_ATAN2},
    {"Cross", cross, TFCL_NUMBERS},
    {"ApproximateEqual", approximately_equal, TFCL_FLOATS},
    {"Maximum", binary, TFCL_NUMBERS, TFCL_MAX},
    {"Minimum", binary, TFCL_NUMBERS, TFCL_MIN},
    {"ClipByValue", clip_by_value, TFCL_NUMBERS},
    {"SquaredDifference", squared_difference, TFCL_NUMBERS | TFCL_COMPLEX},
    {"DivNoNan", no_nan, TFCL_INEXACT, TFCL_DIV},
    {"MulNoNan", no_nan, TFCL_INEXACT, TFCL_MUL},
    {"Xdivy", xdivy, TFCL_INEXACT, TFCL_DIV},
    {"Xlogy", xlogy, TFCL_INEXACT, TFCL_LOG},
    {"Xlog1py", xlogy, TFCL_INEXACT, TFCL_LOG1P},
    {"Equal", equality, TFCL_ANY_TYPE | TFCL_COMPLEX, TFCL_EQ},
    {"NotEqual", equality, TFCL_ANY_TYPE | TFCL_COMPLEX, TFCL_NE},
    {"Less", binary, TFCL_NUMBERS, TFCL_LT},
    {"LessEqual", binary, TFCL_NUMBERS, TFCL_LE},
    {"Greater", binary_swapped, TFCL_NUMBERS, TFCL_LT},
    {"GreaterEqual", binary_swapped, TFCL_NUMBERS, TFCL_LE},
    {"LogicalNot", unary, TFCL_BOOLS, TFCL_NOT},
    {"LogicalAnd", binary, TFCL_BOOLS, TFCL_AND},
    {"LogicalOr", binary, TFCL_BOOLS, TFCL_OR},
    {"Invert", unary, TFCL_INTEGERS, TFCL_NOT},
    {"PopulationCount", unary, TFCL_INTEGERS, TFCL_POPCOUNT},
    {"BitwiseAnd", binary, TFCL_INTEGERS, TFCL_AND},
    {"BitwiseOr", binary, TFCL_INTEGERS, TFCL_OR},
    {"BitwiseXor", binary, TFCL_INTEGERS, TFCL_XOR},
    {"LeftShift", shift, TFCL_INTEGERS, TFCL_SHL},
    {"RightShift", shift, TFCL_INTEGERS, TFCL_SHR},
    {"Select", select_v1, TFCL_MOVABLE},
    {"SelectV2", select_v2, TFCL_MOVABLE},
    {0},
};
