// math.c: elementwise arithmetic, comparisons, logic, choices and casts.
#include <math.h>

#include "ops/formula.h"

static tfcl_value unary(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_unary(b, args->def->detail, args->in[0]);
}

static tfcl_value binary(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_binary(b, args->def->detail, args->in[0], args->in[1]);
}

static tfcl_value swapped(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_binary(b, args->def->detail, args->in[1], args->in[0]);
}

static tfcl_value equality(tfcl_builder *b, const tfcl_args *args) {
  tfcl_shape common;
  if (tfcl_int_attr(args, "incompatible_shape_error") ||
      tfcl_broadcast_shape(&args->in[0]->shape, &args->in[1]->shape, &common))
    return binary(b, args);
  return tfcl_integer(b, TFCL_BOOL, args->def->detail == TFCL_NE);
}

static tfcl_value round_to_even(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_is(args->in[0]->dtype, TFCL_FLOATS) ? tfcl_unary(b, TFCL_RINT, args->in[0])
                                                  : args->in[0];
}

static tfcl_value square(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_mul(b, args->in[0], args->in[0]);
}

static tfcl_value reciprocal(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_div(b, tfcl_number(b, args->in[0], 1), args->in[0]);
}

static tfcl_value rsqrt(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_div(b, tfcl_number(b, args->in[0], 1), tfcl_unary(b, TFCL_SQRT, args->in[0]));
}

static tfcl_value sign(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0], zero = tfcl_number(b, x, 0);
  return tfcl_select(b, tfcl_lt(b, zero, x), tfcl_number(b, x, 1),
                     tfcl_select(b, tfcl_lt(b, x, zero), tfcl_number(b, x, -1), x));
}

static tfcl_value is_nan(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_ne(b, args->in[0], args->in[0]);
}

static tfcl_value against_infinity(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  return tfcl_binary(b, args->def->detail, tfcl_unary(b, TFCL_ABS, x), tfcl_number(b, x, INFINITY));
}

// The gradients of ops whose slope follows from their result y. They take (y, dy).
enum { OF_SQRT, OF_RSQRT, OF_TANH, OF_SIGMOID, OF_RECIPROCAL };

static tfcl_value gradient_from_result(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value y = args->in[0], dy = args->in[1];
  tfcl_value one = tfcl_number(b, y, 1), half = tfcl_number(b, y, 0.5), y2 = tfcl_mul(b, y, y);
  tfcl_require_shape(b, dy, y->shape, "the gradient");
  switch (args->def->detail) {
    case OF_SQRT: return tfcl_div(b, tfcl_mul(b, dy, half), y);
    case OF_RSQRT:
      return tfcl_mul(b, tfcl_mul(b, tfcl_mul(b, dy, y), y2), tfcl_unary(b, TFCL_NEG, half));
    case OF_TANH: return tfcl_mul(b, dy, tfcl_sub(b, one, y2));
    case OF_SIGMOID: return tfcl_mul(b, tfcl_mul(b, dy, y), tfcl_sub(b, one, y));
    default: return tfcl_mul(b, tfcl_unary(b, TFCL_NEG, dy), y2);
  }
}

// Whether the truncated remainder has the wrong sign for a division that rounds down.
static tfcl_value rounded_up(tfcl_builder *b, tfcl_value remainder, tfcl_value divisor) {
  tfcl_value zero = tfcl_number(b, divisor, 0);
  return tfcl_and(b, tfcl_ne(b, remainder, zero),
                  tfcl_ne(b, tfcl_lt(b, remainder, zero), tfcl_lt(b, divisor, zero)));
}

static tfcl_value floor_div(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0], y = args->in[1], quotient = tfcl_div(b, x, y);
  if (tfcl_is(x->dtype, TFCL_FLOATS)) return tfcl_unary(b, TFCL_FLOOR, quotient);
  tfcl_value excess = rounded_up(b, tfcl_binary(b, TFCL_REM, x, y), y);
  return tfcl_sub(b, quotient, tfcl_convert(b, excess, x->dtype));
}

static tfcl_value floor_mod(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value y = args->in[1], remainder = tfcl_binary(b, TFCL_REM, args->in[0], y);
  return tfcl_select(b, rounded_up(b, remainder, y), tfcl_add(b, remainder, y), remainder);
}

static tfcl_value squared_difference(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value difference = tfcl_sub(b, args->in[0], args->in[1]);
  return tfcl_mul(b, difference, difference);
}

static tfcl_value zero_where_zero(tfcl_builder *b, tfcl_value test, tfcl_value otherwise) {
  tfcl_value zero = tfcl_number(b, test, 0);
  return tfcl_select(b, tfcl_eq(b, test, zero), zero, otherwise);
}

static tfcl_value no_nan(tfcl_builder *b, const tfcl_args *args) {
  return zero_where_zero(b, args->in[1], binary(b, args));
}

static tfcl_value xdivy(tfcl_builder *b, const tfcl_args *args) {
  return zero_where_zero(b, args->in[0], tfcl_div(b, args->in[0], args->in[1]));
}

static tfcl_value x_times(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  return zero_where_zero(b, x, tfcl_mul(b, x, tfcl_unary(b, args->def->detail, args->in[1])));
}

static tfcl_value shift(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0], longest = tfcl_number(b, x, 8 * tfcl_dtype_size(x->dtype) - 1);
  tfcl_value count = tfcl_min(b, tfcl_max(b, args->in[1], tfcl_number(b, x, 0)), longest);
  return tfcl_binary(b, args->def->detail, x, count);
}

static tfcl_value add_n(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value sum = args->in[0];
  for (int k = 1; k < args->inputs; k++) {
    tfcl_require_shape(b, args->in[k], args->in[0]->shape, "every input");
    sum = tfcl_add(b, sum, args->in[k]);
  }
  return sum;
}

static tfcl_value select_v1(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value condition = args->in[0], yes = args->in[1], no = args->in[2];
  tfcl_require_shape(b, no, yes->shape, "`else`");
  if (condition->shape.rank == 1 && yes->shape.rank > 1)
    condition = tfcl_broadcast_along(b, condition, yes->shape, 0);
  if (condition->shape.rank) tfcl_require_shape(b, condition, yes->shape, "the condition");
  return tfcl_select(b, condition, yes, no);
}

static tfcl_value select_v2(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_select(b, args->in[0], args->in[1], args->in[2]);
}

static tfcl_value clip_by_value(tfcl_builder *b, const tfcl_args *args) {
  for (int k = 1; k < 3; k++)
    if (args->in[k]->shape.rank) tfcl_require_shape(b, args->in[k], args->in[0]->shape, "a bound");
  return tfcl_max(b, tfcl_min(b, args->in[0], args->in[2]), args->in[1]);
}

static tfcl_value cast(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  tfcl_dtype dtype = tfcl_type_attr(args, "DstT");
  if (tfcl_int_attr(args, "Truncate") && x->dtype == TFCL_F64 && dtype == TFCL_F32) {
    tfcl_value kept = tfcl_integer(b, TFCL_I64, -(INT64_C(1) << 29));  // float32's 23 of 52 bits.
    tfcl_value cut = tfcl_bitcast(b, tfcl_and(b, tfcl_bitcast(b, x, TFCL_I64), kept), TFCL_F64);
    x = tfcl_select(b, tfcl_eq(b, x, x), cut, x);
  }
  // A float goes to a narrow integer by way of int32, and wraps, as on the CPU.
  if (tfcl_is(x->dtype, TFCL_FLOATS) && tfcl_is(dtype, TFCL_INTEGERS) && tfcl_dtype_size(dtype) < 4)
    x = tfcl_convert(b, x, TFCL_I32);
  return tfcl_convert(b, x, dtype);
}

static tfcl_dtype unsigned_like(tfcl_dtype dtype) {
  return (tfcl_dtype)(TFCL_U8 + __builtin_ctz(tfcl_dtype_size(dtype)));
}

// The position in bits of each piece along the last axis of `pieces`.
static tfcl_value bit_offsets(tfcl_builder *b, tfcl_dtype whole, tfcl_shape pieces,
                              int piece_size) {
  return tfcl_mul(b, tfcl_iota(b, whole, pieces, pieces.rank - 1),
                  tfcl_integer(b, whole, 8L * piece_size));
}

static tfcl_value bitcast(tfcl_builder *b, const tfcl_args *args) {
  tfcl_dtype dtype = tfcl_type_attr(args, "type"), to_bits = unsigned_like(dtype);
  tfcl_value x = tfcl_bitcast(b, args->in[0], unsigned_like(args->in[0]->dtype));
  int from = tfcl_dtype_size(x->dtype), to = tfcl_dtype_size(dtype);
  int64_t rank = x->shape.rank;
  if (from > to) {
    tfcl_shape pieces = tfcl_with_axis(&x->shape, rank, from / to);
    x = tfcl_reshape(b, x, tfcl_with_axis(&x->shape, rank, 1));
    x = tfcl_convert(b, tfcl_binary(b, TFCL_SHR, x, bit_offsets(b, x->dtype, pieces, to)), to_bits);
  } else if (from < to && tfcl_require(b, rank && x->shape.dims[rank - 1] == to / from,
                                       "the last axis must have size %d", to / from)) {
    x = tfcl_binary(b, TFCL_SHL, tfcl_convert(b, x, to_bits),
                    bit_offsets(b, to_bits, x->shape, from));
    x = tfcl_reduce(b, TFCL_OR, x, (1U << rank) / 2);
  }
  return tfcl_bitcast(b, x, dtype);
}

const tfcl_op_def tfcl_math_ops[] = {
    {"Abs", unary, TFCL_FLOATS | TFCL_SIGNED, TFCL_ABS},
    {"Neg", unary, TFCL_FLOATS | TFCL_SIGNED, TFCL_NEG},
    {"Sign", sign, TFCL_FLOATS | TFCL_SIGNED},
    {"Floor", unary, TFCL_FLOATS, TFCL_FLOOR},
    {"Ceil", unary, TFCL_FLOATS, TFCL_CEIL},
    {"Rint", round_to_even, TFCL_FLOATS},
    {"Round", round_to_even, TFCL_NUMBERS},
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
    {"IsNan", is_nan, TFCL_FLOATS},
    {"IsInf", against_infinity, TFCL_FLOATS, TFCL_EQ},
    {"IsFinite", against_infinity, TFCL_FLOATS, TFCL_LT},
    {"SqrtGrad", gradient_from_result, TFCL_FLOATS, OF_SQRT},
    {"RsqrtGrad", gradient_from_result, TFCL_FLOATS, OF_RSQRT},
    {"TanhGrad", gradient_from_result, TFCL_FLOATS, OF_TANH},
    {"SigmoidGrad", gradient_from_result, TFCL_FLOATS, OF_SIGMOID},
    {"ReciprocalGrad", gradient_from_result, TFCL_FLOATS, OF_RECIPROCAL},
    {"InvGrad", gradient_from_result, TFCL_FLOATS, OF_RECIPROCAL},
    {"Add", binary, TFCL_NUMBERS, TFCL_ADD},
    {"AddV2", binary, TFCL_NUMBERS, TFCL_ADD},
    {"AddN", add_n, TFCL_NUMBERS},
    {"Sub", binary, TFCL_NUMBERS, TFCL_SUB},
    {"Mul", binary, TFCL_NUMBERS, TFCL_MUL},
    {"Div", binary, TFCL_NUMBERS, TFCL_DIV},
    {"RealDiv", binary, TFCL_FLOATS, TFCL_DIV},
    {"TruncateDiv", binary, TFCL_INTEGERS, TFCL_DIV},
    {"FloorDiv", floor_div, TFCL_NUMBERS},
    {"FloorMod", floor_mod, TFCL_NUMBERS},
    {"Mod", binary, TFCL_NUMBERS, TFCL_REM},
    {"TruncateMod", binary, TFCL_NUMBERS, TFCL_REM},
    {"Pow", binary, TFCL_FLOATS, TFCL_POW},
    {"Maximum", binary, TFCL_NUMBERS, TFCL_MAX},
    {"Minimum", binary, TFCL_NUMBERS, TFCL_MIN},
    {"ClipByValue", clip_by_value, TFCL_NUMBERS},
    {"SquaredDifference", squared_difference, TFCL_NUMBERS},
    {"DivNoNan", no_nan, TFCL_FLOATS, TFCL_DIV},
    {"MulNoNan", no_nan, TFCL_FLOATS, TFCL_MUL},
    {"Xdivy", xdivy, TFCL_FLOATS},
    {"Xlogy", x_times, TFCL_FLOATS, TFCL_LOG},
    {"Xlog1py", x_times, TFCL_FLOATS, TFCL_LOG1P},
    {"Equal", equality, TFCL_ANY_TYPE, TFCL_EQ},
    {"NotEqual", equality, TFCL_ANY_TYPE, TFCL_NE},
    {"Less", binary, TFCL_NUMBERS, TFCL_LT},
    {"LessEqual", binary, TFCL_NUMBERS, TFCL_LE},
    {"Greater", swapped, TFCL_NUMBERS, TFCL_LT},
    {"GreaterEqual", swapped, TFCL_NUMBERS, TFCL_LE},
    {"LogicalNot", unary, TFCL_BOOLS, TFCL_NOT},
    {"LogicalAnd", binary, TFCL_BOOLS, TFCL_AND},
    {"LogicalOr", binary, TFCL_BOOLS, TFCL_OR},
    {"Invert", unary, TFCL_INTEGERS, TFCL_NOT},
    {"BitwiseAnd", binary, TFCL_INTEGERS, TFCL_AND},
    {"BitwiseOr", binary, TFCL_INTEGERS, TFCL_OR},
    {"BitwiseXor", binary, TFCL_INTEGERS, TFCL_XOR},
    {"LeftShift", shift, TFCL_INTEGERS, TFCL_SHL},
    {"RightShift", shift, TFCL_INTEGERS, TFCL_SHR},
    {"Select", select_v1, TFCL_ANY_TYPE},
    {"SelectV2", select_v2, TFCL_ANY_TYPE},
    {"Cast", cast, TFCL_ANY_TYPE},
    {"Bitcast", bitcast, TFCL_NUMBERS},
    {0},
};
