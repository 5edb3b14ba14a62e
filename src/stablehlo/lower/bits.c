// bits.c: elementwise ops on the bit representation of numbers.
#include <math.h>

#include "stablehlo/lower/lowering.h"

static int bit_width(tfcl_dtype dtype) { return 8 * tfcl_dtype_size(dtype); }

static tfcl_value as_signed(tfcl_builder *b, tfcl_value x) {
  return tfcl_bitcast(b, x, tfcl_signed_type(tfcl_dtype_size(x->dtype)));
}

static tfcl_value as_unsigned(tfcl_builder *b, tfcl_value x) {
  return tfcl_bitcast(b, x, tfcl_unsigned_type(tfcl_dtype_size(x->dtype)));
}

// The mask of all bits except the sign.
static int64_t abs_mask(tfcl_dtype dtype) { return INT64_MAX >> (64 - bit_width(dtype)); }

tfcl_value tfcl_hlo_total_order(tfcl_builder *b, tfcl_value x) {
  tfcl_value bits = as_signed(b, x);
  return tfcl_select(b, tfcl_with_integer(b, TFCL_LT, bits, 0),
                     tfcl_with_integer(b, TFCL_XOR, bits, abs_mask(x->dtype)), bits);
}

enum { ARITHMETIC = TFCL_OPCODE_COUNT };  // The variant of a logical shift is its opcode.

// A count of at least the bit width shifts out every bit.
static tfcl_value shift(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  tfcl_value x = ctx->args.in[0], count = as_unsigned(b, ctx->args.in[1]);
  int op = ctx->op->def->variant, width = bit_width(x->dtype);
  tfcl_hlo_require_types(b, x, TFCL_INTEGERS);
  if (op == ARITHMETIC) {
    count = as_signed(b, tfcl_with_integer(b, TFCL_MIN, count, width - 1));
    return tfcl_bitcast(b, tfcl_binary(b, TFCL_SHR, as_signed(b, x), count), x->dtype);
  }
  tfcl_value y = tfcl_binary(b, op, as_unsigned(b, x), count);
  return tfcl_bitcast(b, tfcl_where_else(b, tfcl_with_integer(b, TFCL_LT, count, width), y, 0),
                      x->dtype);
}

static tfcl_value count_leading_zeros(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  tfcl_hlo_require_types(b, ctx->args.in[0], TFCL_INTEGERS);
  tfcl_value x = as_unsigned(b, ctx->args.in[0]);
  for (int shift = 1; shift < bit_width(x->dtype); shift *= 2)
    x = tfcl_or(b, x, tfcl_with_integer(b, TFCL_SHR, x, shift));
  return tfcl_bitcast(b, tfcl_unary(b, TFCL_POPCOUNT, tfcl_not(b, x)), ctx->types->dtype);
}

static tfcl_value bitcast(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  return tfcl_reinterpret(b, ctx->args.in[0], ctx->types->dtype);
}

static tfcl_value is_nan(tfcl_builder *b, tfcl_value x) {
  return tfcl_ne(b, tfcl_widen(b, x), tfcl_widen(b, x));
}

static tfcl_value reduce_precision(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  tfcl_value x = ctx->args.in[0], bits = as_unsigned(b, x);
  int64_t exponent = tfcl_hlo_ints(b, ctx, "exponent_bits", 1, 1, 0)[0];
  int64_t mantissa = tfcl_hlo_index(b, ctx, "mantissa_bits", INT32_MAX);
  if (!tfcl_hlo_require_types(b, x, TFCL_FLOATS)) return x;
  int src_man = tfcl_fraction_bits(x->dtype), src_exp = bit_width(x->dtype) - 1 - src_man;
  tfcl_value sign = tfcl_with_integer(b, TFCL_AND, bits, ~abs_mask(x->dtype)),
             abs = tfcl_with_integer(b, TFCL_AND, bits, abs_mask(x->dtype));
  if (mantissa < src_man) {  // Round to nearest, ties to even.
    int64_t ulp = INT64_C(1) << (src_man - mantissa);
    tfcl_value odd =
        tfcl_with_integer(b, TFCL_AND, tfcl_with_integer(b, TFCL_SHR, abs, src_man - mantissa), 1);
    abs = tfcl_with_integer(b, TFCL_AND,
                            tfcl_add(b, tfcl_with_integer(b, TFCL_ADD, abs, ulp / 2 - 1), odd),
                            ~(ulp - 1));
  }
  if (exponent < src_exp) {
    int64_t bias = (1 << (src_exp - 1)) - 1, new_bias = (1 << (exponent - 1)) - 1;
    tfcl_value infinity = as_unsigned(b, tfcl_number(b, x, INFINITY));
    abs = tfcl_select(b, tfcl_with_integer(b, TFCL_LT, abs, (bias + new_bias + 1) << src_man), abs,
                      infinity);
    abs = tfcl_select(b, tfcl_with_integer(b, TFCL_LT, abs, (bias - new_bias + 1) << src_man),
                      tfcl_number(b, abs, 0), abs);
  }
  tfcl_value nan = mantissa ? x : tfcl_number(b, x, INFINITY);  // A NaN needs a mantissa bit.
  return tfcl_select(b, is_nan(b, x), nan, tfcl_bitcast(b, tfcl_or(b, sign, abs), x->dtype));
}

const tfcl_hlo_def tfcl_hlo_bit_ops[] = {
    {"stablehlo.shift_left", shift, 2, 1, 0, TFCL_HLO_SAME_OPERANDS, TFCL_SHL},
    {"stablehlo.shift_right_logical", shift, 2, 1, 0, TFCL_HLO_SAME_OPERANDS, TFCL_SHR},
    {"stablehlo.shift_right_arithmetic", shift, 2, 1, 0, TFCL_HLO_SAME_OPERANDS, ARITHMETIC},
    {"stablehlo.count_leading_zeros", count_leading_zeros, 1, 1, 0, TFCL_HLO_SAME_RESULT_TYPE},
    {"stablehlo.bitcast_convert", bitcast, 1, 1},
    {"stablehlo.reduce_precision", reduce_precision, 1, 1},
    {0},
};
