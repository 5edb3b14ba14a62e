// bits.c: the elementwise ops that work on the bits of a number.
#include <math.h>

#include "stablehlo/lower/lowering.h"

static int width_of(tfcl_dtype dtype) { return 8 * tfcl_dtype_size(dtype); }

static tfcl_value as_signed(tfcl_builder *b, tfcl_value x) {
  return tfcl_bitcast(b, x, tfcl_signed_type(tfcl_dtype_size(x->dtype)));
}

static tfcl_value as_unsigned(tfcl_builder *b, tfcl_value x) {
  return tfcl_bitcast(b, x, tfcl_unsigned_type(tfcl_dtype_size(x->dtype)));
}

static tfcl_value with(tfcl_builder *b, tfcl_opcode op, tfcl_value x, uint64_t number) {
  return tfcl_binary(b, op, x, tfcl_integer(b, x->dtype, (int64_t)number));
}

// All bits but the sign's.
static uint64_t size_bits(tfcl_dtype dtype) { return UINT64_MAX >> (65 - width_of(dtype)); }

static bool require_kind(tfcl_builder *b, tfcl_value x, uint32_t types) {
  return tfcl_require(b, tfcl_dtype_in(x->dtype, types), "it does not take %s",
                      tfcl_dtype_name(x->dtype));
}

tfcl_value tfcl_hlo_total_order(tfcl_builder *b, tfcl_value x) {
  tfcl_value bits = as_signed(b, x);
  return tfcl_select(b, with(b, TFCL_LT, bits, 0), with(b, TFCL_XOR, bits, size_bits(x->dtype)),
                     bits);
}

enum { LEFT, LOGICAL, ARITHMETIC };

// A count of the width or more shifts everything out.
static tfcl_value shift(tfcl_builder *b, const tfcl_hlo_use *u) {
  tfcl_value x = u->args.in[0], count = as_unsigned(b, u->args.in[1]);
  int kind = u->op->def->variant, width = width_of(x->dtype);
  require_kind(b, x, TFCL_INTEGERS);
  tfcl_value y =
      kind == ARITHMETIC
          ? tfcl_binary(b, TFCL_SHR, as_signed(b, x),
                        as_signed(b, with(b, TFCL_MIN, count, width - 1)))
          : tfcl_where_else(
                b, with(b, TFCL_LT, count, width),
                tfcl_binary(b, kind == LEFT ? TFCL_SHL : TFCL_SHR, as_unsigned(b, x), count), 0);
  return tfcl_bitcast(b, y, x->dtype);
}

static tfcl_value count_leading_zeros(tfcl_builder *b, const tfcl_hlo_use *u) {
  require_kind(b, u->args.in[0], TFCL_INTEGERS);
  tfcl_value x = as_unsigned(b, u->args.in[0]);
  for (int by = 1; by < width_of(x->dtype); by *= 2) x = tfcl_or(b, x, with(b, TFCL_SHR, x, by));
  return tfcl_bitcast(b, tfcl_unary(b, TFCL_POPCOUNT, tfcl_unary(b, TFCL_NOT, x)), u->types->dtype);
}

static tfcl_value bitcast(tfcl_builder *b, const tfcl_hlo_use *u) {
  return tfcl_reinterpret(b, u->args.in[0], u->types->dtype);
}

static tfcl_value is_nan(tfcl_builder *b, tfcl_value x) {
  return tfcl_ne(b, tfcl_widen(b, x), tfcl_widen(b, x));
}

static tfcl_value reduce_precision(tfcl_builder *b, const tfcl_hlo_use *u) {
  tfcl_value x = u->args.in[0], bits = as_unsigned(b, x);
  int64_t exponent = tfcl_hlo_numbers(b, u, "exponent_bits", 1, 1, 0)[0];
  int64_t kept = tfcl_hlo_number(b, u, "mantissa_bits", INT32_MAX);
  if (!require_kind(b, x, TFCL_FLOATS)) return x;
  int fraction = tfcl_fraction_bits(x->dtype), own_exponent = width_of(x->dtype) - 1 - fraction;
  tfcl_value sign = with(b, TFCL_AND, bits, ~size_bits(x->dtype)),
             size = with(b, TFCL_AND, bits, size_bits(x->dtype));
  if (kept < fraction) {  // To the nearest, and a tie to the even one.
    uint64_t unit = UINT64_C(1) << (fraction - kept);
    tfcl_value odd = with(b, TFCL_AND, with(b, TFCL_SHR, size, fraction - kept), 1);
    size = with(b, TFCL_AND, tfcl_add(b, with(b, TFCL_ADD, size, unit / 2 - 1), odd), ~(unit - 1));
  }
  if (exponent < own_exponent) {
    uint64_t bias = (1U << (own_exponent - 1)) - 1, reach = (1U << (exponent - 1)) - 1;
    tfcl_value infinity = as_unsigned(b, tfcl_number(b, x, INFINITY));
    size = tfcl_select(b, with(b, TFCL_LT, size, (bias + reach + 1) << fraction), size, infinity);
    size = tfcl_select(b, with(b, TFCL_LT, size, (bias - reach + 1) << fraction),
                       tfcl_number(b, size, 0), size);
  }
  tfcl_value for_nan = kept ? x : tfcl_number(b, x, INFINITY);  // A NaN needs a bit of mantissa.
  return tfcl_select(b, is_nan(b, x), for_nan, tfcl_bitcast(b, tfcl_or(b, sign, size), x->dtype));
}

// A float as a signed integer that counts the floats from zero.
static tfcl_value rank_of(tfcl_builder *b, tfcl_value x) {
  tfcl_value bits = as_signed(b, x), size = with(b, TFCL_AND, bits, size_bits(x->dtype));
  return tfcl_select(b, with(b, TFCL_LT, bits, 0), tfcl_neg(b, size), size);
}

static tfcl_value next_after(tfcl_builder *b, const tfcl_hlo_use *u) {
  tfcl_value x = u->args.in[0], y = u->args.in[1], from = rank_of(b, x), to = rank_of(b, y);
  if (!require_kind(b, x, TFCL_FLOATS)) return x;
  tfcl_value outwards = tfcl_ne(b, tfcl_lt(b, from, to), with(b, TFCL_LT, from, 0));
  tfcl_value step = tfcl_where_else(b, outwards, tfcl_number(b, from, 1), -1);
  tfcl_value smallest =
      with(b, TFCL_OR, with(b, TFCL_AND, as_signed(b, y), ~size_bits(x->dtype)), 1);
  tfcl_value next =
      tfcl_select(b, with(b, TFCL_EQ, from, 0), smallest, tfcl_add(b, as_signed(b, x), step));
  tfcl_value stays = tfcl_or(b, tfcl_eq(b, from, to), is_nan(b, y));
  return tfcl_select(b, is_nan(b, x), x, tfcl_select(b, stays, y, tfcl_bitcast(b, next, x->dtype)));
}

const tfcl_hlo_def tfcl_hlo_bit_ops[] = {
    {"stablehlo.shift_left", shift, 2, 1, 0, TFCL_HLO_SAME_OPERANDS, LEFT},
    {"stablehlo.shift_right_logical", shift, 2, 1, 0, TFCL_HLO_SAME_OPERANDS, LOGICAL},
    {"stablehlo.shift_right_arithmetic", shift, 2, 1, 0, TFCL_HLO_SAME_OPERANDS, ARITHMETIC},
    {"stablehlo.count_leading_zeros", count_leading_zeros, 1, 1, 0, TFCL_HLO_SAME_RESULT_TYPE},
    {"stablehlo.bitcast_convert", bitcast, 1, 1},
    {"stablehlo.reduce_precision", reduce_precision, 1, 1},
    {"chlo.next_after", next_after, 2, 1, 0, TFCL_HLO_SAME_OPERANDS},
    {0},
};
