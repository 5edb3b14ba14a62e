// math.c: elementwise arithmetic, comparisons, logic and selection.
#include <math.h>

#include "ops/lib/formula.h"

static tfcl_value unary(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_unary(b, args->def->variant, args->in[0]);
}

static tfcl_value binary(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_binary(b, args->def->variant, args->in[0], args->in[1]);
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
  return tfcl_mul(b, args->in[0], args->in[0]);
}

static tfcl_value reciprocal(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_reciprocal(b, args->in[0]);
}

static tfcl_value rsqrt(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_reciprocal(b, tfcl_sqrt(b, args->in[0]));
}

static tfcl_value sign(tfcl_builder *b, const tfcl_args *args) { return tfcl_sign(b, args->in[0]); }

// The recurrence psi(z) = psi(z + 1) - 1 / z raises the argument above 8, where the asymptotic
// series is accurate in float64. For x <= 0, psi(x) = psi(1 - x) - pi * cot(pi * x).
static tfcl_value digamma(tfcl_builder *b, const tfcl_args *args) {
  static const double series[] = {1. / 12,  -691. / 32760, 1. / 132, -1. / 240,
                                  1. / 252, -1. / 120,     1. / 12};
  tfcl_value x = args->in[0], one = tfcl_number(b, x, 1), zero = tfcl_number(b, x, 0);
  tfcl_value reflect = tfcl_le(b, x, zero), z = tfcl_select(b, reflect, tfcl_one_minus(b, x), x);
  tfcl_value correction = zero, p = zero;
  for (int i = 0; i < 8; i++, z = tfcl_plus(b, z, 1))
    correction = tfcl_add(b, correction, tfcl_div(b, one, z));
  tfcl_value w = tfcl_div(b, one, z), w2 = tfcl_square(b, w);
  for (size_t i = 0; i < TFCL_COUNT(series); i++) p = tfcl_mul(b, tfcl_plus(b, p, series[i]), w2);
  correction = tfcl_add(b, tfcl_add(b, correction, p), tfcl_scaled(b, w, 0.5));
  tfcl_value y = tfcl_sub(b, tfcl_ln(b, z), correction);
  tfcl_value fraction = tfcl_sub(b, x, tfcl_unary(b, TFCL_RINT, x));
  tfcl_value pi_cot =
      tfcl_div(b, tfcl_number(b, x, M_PI), tfcl_unary(b, TFCL_TAN, tfcl_scaled(b, fraction, M_PI)));
  return tfcl_select(
      b, reflect, tfcl_where_else(b, tfcl_ne(b, fraction, zero), tfcl_sub(b, y, pi_cot), NAN), y);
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
  tfcl_value y = args->in[0], dy = args->in[1];
  tfcl_value one = tfcl_number(b, y, 1), half = tfcl_number(b, y, 0.5), y2 = tfcl_mul(b, y, y);
  tfcl_require_shape(b, dy, y->shape, "the gradient");
  switch (args->def->variant) {
    case SQRT: return tfcl_div(b, tfcl_mul(b, dy, half), y);
    case RSQRT: return tfcl_mul(b, tfcl_mul(b, tfcl_mul(b, dy, y), y2), tfcl_neg(b, half));
    case TANH: return tfcl_mul(b, dy, tfcl_sub(b, one, y2));
    case SIGMOID: return tfcl_mul(b, tfcl_mul(b, dy, y), tfcl_sub(b, one, y));
    default: return tfcl_mul(b, tfcl_neg(b, dy), y2);
  }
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
  tfcl_value exponent = args->in[1], y = tfcl_power(b, args->in[0], exponent);
  if (tfcl_dtype_in(y->dtype, TFCL_INTEGERS) && tfcl_size(y))
    tfcl_assert(b, tfcl_le(b, tfcl_number(b, y, 0), exponent), exponent, TFCL_INVALID_ARGUMENT,
                "Integers to negative integer powers are not allowed, and one is {}");
  return y;
}

static tfcl_value approximately_equal(tfcl_builder *b, const tfcl_args *args) {
  tfcl_require_shape(b, args->in[1], args->in[0]->shape, "y");
  tfcl_value distance = tfcl_abs(b, tfcl_sub(b, args->in[0], args->in[1]));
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

static tfcl_value find_inf_and_nan(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  tfcl_value found[] = {tfcl_eq(b, tfcl_abs(b, x), tfcl_number(b, x, INFINITY)), is_nan(b, args)};
  for (int k = 0; k < 2; k++) found[k] = tfcl_reduce(b, TFCL_OR, found[k], tfcl_all_axes(x));
  return tfcl_stack(b, found, 2, 0);
}

static tfcl_value check_numerics(tfcl_builder *b, const tfcl_args *args) {
  const int64_t *found = tfcl_const_list(b, args->in[1], 2, "the flags");
  const char *message = tfcl_attr_of(args, "message")->string;
  const char *kinds = !found[0] ? "NaN" : found[1] ? "Inf and NaN" : "Inf";
  tfcl_require(b, !found[0] && !found[1], "%s : Tensor had %s values", message ? message : "",
               kinds);
  return args->in[0];
}

static tfcl_value squared_difference(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_square(b, tfcl_sub(b, args->in[0], args->in[1]));
}

static tfcl_value zero_if_zero(tfcl_builder *b, tfcl_value test, tfcl_value otherwise) {
  tfcl_value zero = tfcl_number(b, test, 0);
  return tfcl_select(b, tfcl_eq(b, test, zero), zero, otherwise);
}

static tfcl_value no_nan(tfcl_builder *b, const tfcl_args *args) {
  return zero_if_zero(b, args->in[1], binary(b, args));
}

static tfcl_value xdivy(tfcl_builder *b, const tfcl_args *args) {
  return zero_if_zero(b, args->in[0], tfcl_div(b, args->in[0], args->in[1]));
}

static tfcl_value xlogy(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  // Round the logarithm to the output type, so that for half types this equals x * log(y).
  tfcl_value log_y =
      tfcl_convert(b, tfcl_unary(b, args->def->variant, args->in[1]), args->types[0]);
  return zero_if_zero(b, x, tfcl_mul(b, x, tfcl_convert(b, log_y, x->dtype)));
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
    {"Neg", unary, TFCL_FLOATS | TFCL_SIGNED, TFCL_NEG},
    {"Sign", sign, TFCL_FLOATS | TFCL_SIGNED},
    {"Floor", unary, TFCL_FLOATS, TFCL_FLOOR},
    {"Ceil", unary, TFCL_FLOATS, TFCL_CEIL},
    {"Rint", unary, TFCL_FLOATS, TFCL_RINT},
    {"Round", unary, TFCL_FLOATS, TFCL_RINT},
    {"Square", square, TFCL_NUMBERS},
    {"Sqrt", unary, TFCL_FLOATS, TFCL_SQRT},
    {"Rsqrt", rsqrt, TFCL_FLOATS},
    {"Reciprocal", reciprocal, TFCL_FLOATS},
    {"Inv", reciprocal, TFCL_FLOATS},
    {"Exp", unary, TFCL_FLOATS, TFCL_EXP},
    {"Expm1", unary, TFCL_FLOATS, TFCL_EXPM1},
    {"Log", unary, TFCL_FLOATS, TFCL_LOG},
    {"Log1p", unary, TFCL_FLOATS, TFCL_LOG1P},
    {"Tanh", unary, TFCL_FLOATS, TFCL_TANH},
    {"Erf", unary, TFCL_FLOATS, TFCL_ERF},
    {"Erfc", unary, TFCL_FLOATS, TFCL_ERFC},
    {"Sin", unary, TFCL_FLOATS, TFCL_SIN},
    {"Cos", unary, TFCL_FLOATS, TFCL_COS},
    {"Tan", unary, TFCL_FLOATS, TFCL_TAN},
    {"Asin", unary, TFCL_FLOATS, TFCL_ASIN},
    {"Acos", unary, TFCL_FLOATS, TFCL_ACOS},
    {"Atan", unary, TFCL_FLOATS, TFCL_ATAN},
    {"Sinh", unary, TFCL_FLOATS, TFCL_SINH},
    {"Cosh", unary, TFCL_FLOATS, TFCL_COSH},
    {"Asinh", unary, TFCL_FLOATS, TFCL_ASINH},
    {"Acosh", unary, TFCL_FLOATS, TFCL_ACOSH},
    {"Atanh", unary, TFCL_FLOATS, TFCL_ATANH},
    {"Lgamma", unary, TFCL_FLOATS, TFCL_LGAMMA},
    {"Digamma", digamma, TFCL_FLOATS},
    {"CheckNumerics", check_numerics, TFCL_FLOATS, .shape_fn = find_inf_and_nan},
    {"IsNan", is_nan, TFCL_FLOATS},
    {"IsInf", compare_with_inf, TFCL_FLOATS, TFCL_EQ},
    {"IsFinite", compare_with_inf, TFCL_FLOATS, TFCL_LT},
    {"SqrtGrad", unary_grad, TFCL_FLOATS, SQRT},
    {"RsqrtGrad", unary_grad, TFCL_FLOATS, RSQRT},
    {"TanhGrad", unary_grad, TFCL_FLOATS, TANH},
    {"SigmoidGrad", unary_grad, TFCL_FLOATS, SIGMOID},
    {"ReciprocalGrad", unary_grad, TFCL_FLOATS, RECIPROCAL},
    {"InvGrad", unary_grad, TFCL_FLOATS, RECIPROCAL},
    {"Add", binary, TFCL_NUMBERS, TFCL_ADD},
    {"AddV2", binary, TFCL_NUMBERS, TFCL_ADD},
    {"AddN", add_n, TFCL_NUMBERS},
    {"Sub", binary, TFCL_NUMBERS, TFCL_SUB},
    {"Mul", binary, TFCL_NUMBERS, TFCL_MUL},
    {"Div", divide, TFCL_NUMBERS, TFCL_DIV},
    {"RealDiv", binary, TFCL_FLOATS, TFCL_DIV},
    {"TruncateDiv", truncate_div, TFCL_NUMBERS, TFCL_DIV},
    {"FloorDiv", floor_div, TFCL_NUMBERS, TFCL_DIV},
    {"FloorMod", floor_mod, TFCL_NUMBERS},
    {"Mod", divide, TFCL_NUMBERS, TFCL_REM},
    {"TruncateMod", divide, TFCL_NUMBERS, TFCL_REM},
    {"Pow", power, TFCL_FLOATS | TFCL_SIGNED},
    {"Atan2", binary, TFCL_FLOATS, TFCL_ATAN2},
    {"Cross", cross, TFCL_NUMBERS},
    {"ApproximateEqual", approximately_equal, TFCL_FLOATS},
    {"Maximum", binary, TFCL_NUMBERS, TFCL_MAX},
    {"Minimum", binary, TFCL_NUMBERS, TFCL_MIN},
    {"ClipByValue", clip_by_value, TFCL_NUMBERS},
    {"SquaredDifference", squared_difference, TFCL_NUMBERS},
    {"DivNoNan", no_nan, TFCL_FLOATS, TFCL_DIV},
    {"MulNoNan", no_nan, TFCL_FLOATS, TFCL_MUL},
    {"Xdivy", xdivy, TFCL_FLOATS},
    {"Xlogy", xlogy, TFCL_FLOATS, TFCL_LOG},
    {"Xlog1py", xlogy, TFCL_FLOATS, TFCL_LOG1P},
    {"Equal", equality, TFCL_ANY_TYPE, TFCL_EQ},
    {"NotEqual", equality, TFCL_ANY_TYPE, TFCL_NE},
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
    {"Select", select_v1, TFCL_ANY_TYPE},
    {"SelectV2", select_v2, TFCL_ANY_TYPE},
    {0},
};
