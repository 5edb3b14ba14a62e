// math.c: elementwise arithmetic, comparisons and selection of StableHLO and CHLO.
#include <math.h>

#include "stablehlo/lower/lowering.h"

static tfcl_value unary(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  tfcl_complex z = tfcl_complex_input(&ctx->args, 0);
  return tfcl_complex_output(&ctx->args, 0, tfcl_complex_unary(b, ctx->op->def->variant, z));
}

static tfcl_value binary(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  tfcl_opcode op = ctx->op->def->variant;
  if (ctx->types->dtype == TFCL_BOOL && (op == TFCL_ADD || op == TFCL_MAX)) op = TFCL_OR;
  if (ctx->types->dtype == TFCL_BOOL && (op == TFCL_MUL || op == TFCL_MIN)) op = TFCL_AND;
  tfcl_complex x = tfcl_complex_input(&ctx->args, 0), y = tfcl_complex_input(&ctx->args, 1);
  if (op == TFCL_POW && !x.im) return tfcl_power(b, x.re, y.re);
  return tfcl_complex_output(&ctx->args, 0, tfcl_complex_binary(b, op, x, y));
}

static tfcl_value round_away(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  return tfcl_round_away(b, ctx->args.in[0]);
}

// 1/3 is inexact in floating point, so one Newton step corrects the result.
static tfcl_value cube_root(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  tfcl_value x = ctx->args.in[0], abs = tfcl_abs(b, x);
  tfcl_value y = tfcl_binary(b, TFCL_POW, abs, tfcl_number(b, x, 1. / 3));
  tfcl_value error = tfcl_sub(b, y, tfcl_div(b, abs, tfcl_square(b, y)));
  tfcl_value refined = tfcl_sub(b, y, tfcl_scaled(b, error, 1. / 3));
  return tfcl_copy_sign(b, tfcl_select(b, tfcl_eq(b, error, error), refined, y), x);
}

static tfcl_value compare(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  static const struct {
    const char *name;
    tfcl_opcode op;
    bool swapped;
  } directions[] = {{"EQ", TFCL_EQ}, {"NE", TFCL_NE},       {"LT", TFCL_LT},
                    {"LE", TFCL_LE}, {"GT", TFCL_LT, true}, {"GE", TFCL_LE, true}};
  tfcl_complex in[2];
  for (int k = 0; k < 2; k++) {
    tfcl_value x = ctx->args.in[k];
    bool total = tfcl_attr_is(&ctx->args, "compare_type", "TOTALORDER") &&
                 tfcl_dtype_in(x->dtype, TFCL_FLOATS);
    in[k].im = ctx->args.imag_in[k];
    in[k].re = total                   ? tfcl_hlo_total_order(b, x)
               : x->dtype == TFCL_BOOL ? tfcl_convert(b, x, TFCL_U8)
                                       : tfcl_widen(b, x);
  }
  for (size_t i = 0; i < TFCL_COUNT(directions); i++)
    if (tfcl_attr_is(&ctx->args, "comparison_direction", directions[i].name))
      return tfcl_complex_binary(b, directions[i].op, in[directions[i].swapped],
                                 in[!directions[i].swapped])
          .re;
  return tfcl_fail(b, TFCL_INVALID_ARGUMENT, "expected a comparison direction, such as LT");
}

static void require_scalar_or_shape(tfcl_builder *b, tfcl_value x, tfcl_value other,
                                    const char *what) {
  if (x->shape.rank) tfcl_require_shape(b, x, other->shape, what);
}

static tfcl_value select_op(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  const tfcl_value *in = ctx->args.in;
  require_scalar_or_shape(b, in[0], in[1], "the condition");
  tfcl_require_shape(b, in[2], in[1]->shape, "the last operand");
  return tfcl_select(b, in[0], in[1], in[2]);
}

static tfcl_value clamp(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  const tfcl_value *in = ctx->args.in;
  for (int k = 0; k <= 2; k += 2) require_scalar_or_shape(b, in[k], in[1], "a bound");
  if (in[1]->dtype == TFCL_BOOL) return tfcl_and(b, tfcl_or(b, in[1], in[0]), in[2]);
  return tfcl_min(b, tfcl_max(b, in[1], in[0]), in[2]);
}

static tfcl_value convert(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  return tfcl_convert(b, ctx->args.in[0], ctx->types->dtype);
}

// Unlike TensorFlow's, it is NaN at 0.
static tfcl_value digamma(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  tfcl_value x = ctx->args.in[0], y = tfcl_hlo_via_tf_op(b, ctx);
  return tfcl_select(b, tfcl_eq(b, x, tfcl_number(b, x, 0)), tfcl_number(b, x, NAN), y);
}

#define UNARY(name, op) \
  { name, unary, 1, 1, 0, TFCL_HLO_ARITHMETIC | TFCL_HLO_COMPLEX, op }
#define BINARY(name, op) \
  { name, binary, 2, 1, 0, TFCL_HLO_ARITHMETIC | TFCL_HLO_COMPLEX, op }
#define TF_OP(name, op, operands, flags) \
  { name, tfcl_hlo_via_tf_op, operands, 1, 0, flags, .tf_op = op }

enum { REAL = TFCL_HLO_ARITHMETIC, ANY = TFCL_HLO_ARITHMETIC | TFCL_HLO_COMPLEX };

const tfcl_hlo_def tfcl_hlo_math_ops[] = {
    UNARY("stablehlo.abs", TFCL_ABS),
    UNARY("stablehlo.negate", TFCL_NEG),
    UNARY("stablehlo.floor", TFCL_FLOOR),
    UNARY("stablehlo.ceil", TFCL_CEIL),
    UNARY("stablehlo.round_nearest_even", TFCL_RINT),
    UNARY("stablehlo.sqrt", TFCL_SQRT),
    UNARY("stablehlo.exponential", TFCL_EXP),
    UNARY("stablehlo.exponential_minus_one", TFCL_EXPM1),
    UNARY("stablehlo.log", TFCL_LOG),
    UNARY("stablehlo.log_plus_one", TFCL_LOG1P),
    UNARY("stablehlo.tanh", TFCL_TANH),
    UNARY("stablehlo.sine", TFCL_SIN),
    UNARY("stablehlo.cosine", TFCL_COS),
    UNARY("stablehlo.tan", TFCL_TAN),
    UNARY("stablehlo.popcnt", TFCL_POPCOUNT),
    UNARY("stablehlo.not", TFCL_NOT),
    UNARY("chlo.erf", TFCL_ERF),
    UNARY("chlo.erfc", TFCL_ERFC),
    UNARY("chlo.tan", TFCL_TAN),
    UNARY("chlo.asin", TFCL_ASIN),
    UNARY("chlo.acos", TFCL_ACOS),
    UNARY("chlo.atan", TFCL_ATAN),
    UNARY("chlo.sinh", TFCL_SINH),
    UNARY("chlo.cosh", TFCL_COSH),
    UNARY("chlo.asinh", TFCL_ASINH),
    UNARY("chlo.acosh", TFCL_ACOSH),
    UNARY("chlo.atanh", TFCL_ATANH),
    UNARY("chlo.lgamma", TFCL_LGAMMA),
    BINARY("stablehlo.add", TFCL_ADD),
    BINARY("stablehlo.subtract", TFCL_SUB),
    BINARY("stablehlo.multiply", TFCL_MUL),
    BINARY("stablehlo.divide", TFCL_DIV),
    BINARY("stablehlo.remainder", TFCL_REM),
    BINARY("stablehlo.maximum", TFCL_MAX),
    BINARY("stablehlo.minimum", TFCL_MIN),
    BINARY("stablehlo.and", TFCL_AND),
    BINARY("stablehlo.or", TFCL_OR),
    BINARY("stablehlo.xor", TFCL_XOR),
    BINARY("stablehlo.power", TFCL_POW),
    BINARY("stablehlo.atan2", TFCL_ATAN2),
    TF_OP("stablehlo.sign", "Sign", 1, ANY),
    TF_OP("stablehlo.rsqrt", "Rsqrt", 1, ANY),
    TF_OP("stablehlo.logistic", "Sigmoid", 1, ANY),
    TF_OP("chlo.square", "Square", 1, ANY),
    {"chlo.digamma", digamma, 1, 1, 0, REAL, .tf_op = "Digamma"},
    TF_OP("chlo.erf_inv", "Erfinv", 1, REAL),
    TF_OP("chlo.bessel_i1e", "BesselI1e", 1, REAL),
    TF_OP("chlo.polygamma", "Polygamma", 2, REAL),
    TF_OP("chlo.zeta", "Zeta", 2, REAL),
    TF_OP("chlo.next_after", "NextAfter", 2, TFCL_HLO_SAME_OPERANDS),
    TF_OP("stablehlo.is_finite", "IsFinite", 1, TFCL_HLO_UPCASTS),
    TF_OP("chlo.is_inf", "IsInf", 1, TFCL_HLO_UPCASTS),
    TF_OP("stablehlo.complex", "Complex", 2, ANY),
    TF_OP("stablehlo.real", "Real", 1, ANY),
    TF_OP("stablehlo.imag", "Imag", 1, ANY),
    TF_OP("chlo.conj", "Conj", 1, ANY),
    {"stablehlo.round_nearest_afz", round_away, 1, 1, 0, TFCL_HLO_ARITHMETIC},
    {"stablehlo.cbrt", cube_root, 1, 1, 0, TFCL_HLO_ARITHMETIC},
    {"stablehlo.compare", compare, 2, 1, 0, TFCL_HLO_SAME_OPERANDS | TFCL_HLO_COMPLEX},
    {"stablehlo.select", select_op, 3, 1, 0, TFCL_HLO_BY_PARTS},
    {"stablehlo.clamp", clamp, 3, 1, 0, TFCL_HLO_UPCASTS | TFCL_HLO_SAME_RESULT_TYPE},
    {"stablehlo.convert", convert, 1, 1, 0, TFCL_HLO_BY_PARTS},
    {0},
};
