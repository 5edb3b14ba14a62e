// encodings.c: encodes and decodes complex numbers and float8.
#include "ops/lib/encodings.h"

#include <math.h>

typedef struct {
  const char *name;
  tfcl_dtype decoded, encoded;
  int fraction_bits, bias;
  int overflow;  // The bits of the first value after the largest finite one.
  int nan;       // Those of a quiet NaN.
} encoding;

static const encoding encodings[TFCL_OP_TYPE_COUNT] = {
    [TFCL_C64] = {"complex64", TFCL_F32, TFCL_U64},
    [TFCL_C128] = {"complex128", TFCL_F64, TFCL_F64},
    [TFCL_F8_E4M3] = {"float8_e4m3fn", TFCL_F32, TFCL_U8, 3, 7, 0x7F, 0x7F},
    [TFCL_F8_E5M2] = {"float8_e5m2", TFCL_F32, TFCL_U8, 2, 15, 0x7C, 0x7E},
};

const char *tfcl_op_type_name(tfcl_op_type type) {
  return encodings[type].name ? encodings[type].name : tfcl_dtype_name((tfcl_dtype)type);
}

tfcl_dtype tfcl_decoded_dtype(tfcl_op_type type) {
  return encodings[type].name ? encodings[type].decoded : (tfcl_dtype)type;
}

tfcl_dtype tfcl_encoded_dtype(tfcl_op_type type) {
  return encodings[type].name ? encodings[type].encoded : (tfcl_dtype)type;
}

int tfcl_float8_fraction_bits(tfcl_op_type type) { return encodings[type].fraction_bits; }

tfcl_shape tfcl_encoded_shape(tfcl_op_type type, tfcl_shape shape) {
  if (type == TFCL_C128) tfcl_shape_add(&shape, 2);
  return shape;
}

tfcl_shape tfcl_decoded_shape(tfcl_op_type type, tfcl_shape shape) {
  return type == TFCL_C128 && shape.rank ? tfcl_without_axis(&shape, shape.rank - 1) : shape;
}

// The builder's table of equal nodes also records which parts an encoded tensor has.
typedef struct {
  int64_t type, first, second;  // Two parts' ids; or the encoding's, and -1 or -2 for a part.
} part_key;

static tfcl_value recall(const tfcl_builder *b, part_key key) {
  int id = b->error ? -1 : tfcl_map_get(&b->cse, &key, sizeof key);
  return id < 0 ? NULL : b->graph.nodes.at[id];
}

static void remember(tfcl_builder *b, tfcl_op_type type, tfcl_value x, tfcl_complex z) {
  if (b->error) return;
  tfcl_map_add(&b->cse, &(part_key){type, x->id, -1}, sizeof(part_key), (int)z.re->id);
  tfcl_map_add(&b->cse, &(part_key){type, x->id, -2}, sizeof(part_key), (int)z.im->id);
  tfcl_map_add(&b->cse, &(part_key){type, z.re->id, z.im->id}, sizeof(part_key), (int)x->id);
}

static tfcl_value decode_part(tfcl_builder *b, tfcl_op_type type, tfcl_value x, int part) {
  tfcl_value known = recall(b, (part_key){type, x->id, -1 - part});
  if (known) return known;
  if (type == TFCL_C128)
    return tfcl_reshape(b, tfcl_slice(b, x, x->shape.rank - 1, part, 1),
                        tfcl_decoded_shape(type, x->shape));
  if (part) x = tfcl_with_integer(b, TFCL_SHR, x, 32);
  return tfcl_bitcast(b, tfcl_convert(b, x, TFCL_U32), TFCL_F32);
}

static tfcl_value encode_parts(tfcl_builder *b, tfcl_op_type type, tfcl_complex z) {
  tfcl_value known = recall(b, (part_key){type, z.re->id, z.im->id}), parts[] = {z.re, z.im};
  if (known) return known;
  int64_t rank = z.re->shape.rank;
  for (int k = 0; k < 2; k++)
    parts[k] = type == TFCL_C128 ? tfcl_reshape(b, parts[k], tfcl_with_axis(&z.re->shape, rank, 1))
                                 : tfcl_convert(b, tfcl_bitcast(b, parts[k], TFCL_U32), TFCL_U64);
  if (b->error) return z.re;
  return type == TFCL_C128 ? tfcl_concat(b, parts, 2, rank)
                           : tfcl_or(b, parts[0], tfcl_with_integer(b, TFCL_SHL, parts[1], 32));
}

enum { FLOAT8_SIGN = 0x80, F32_FRACTION = 23, F32_BIAS = 127 };

static tfcl_value decode_float8(tfcl_builder *b, const encoding *e, tfcl_value x) {
  tfcl_value bits = tfcl_convert(b, x, TFCL_I32);
  tfcl_value magnitude = tfcl_with_integer(b, TFCL_AND, bits, FLOAT8_SIGN - 1);
  tfcl_value normal = tfcl_with_integer(b, TFCL_SHL, magnitude, F32_FRACTION - e->fraction_bits);
  normal = tfcl_with_integer(b, TFCL_ADD, normal, (F32_BIAS - e->bias) << F32_FRACTION);
  tfcl_value subnormal = tfcl_scaled(b, tfcl_convert(b, magnitude, TFCL_F32),
                                     ldexp(1, 1 - e->bias - e->fraction_bits));
  tfcl_value y = tfcl_select(b, tfcl_with_integer(b, TFCL_LT, magnitude, 1 << e->fraction_bits),
                             subnormal, tfcl_bitcast(b, normal, TFCL_F32));
  y = tfcl_where_else(b, tfcl_with_integer(b, TFCL_LT, magnitude, e->overflow), y, INFINITY);
  int first_nan = e->overflow + (e->overflow < e->nan);
  y = tfcl_where_else(b, tfcl_with_integer(b, TFCL_LT, magnitude, first_nan), y, NAN);
  return tfcl_select(b, tfcl_with_integer(b, TFCL_LT, bits, FLOAT8_SIGN), y, tfcl_neg(b, y));
}

// Rounds once, to nearest with ties to even. A significand that rounds up carries into the
// exponent.
static tfcl_value encode_float8(tfcl_builder *b, const encoding *e, tfcl_value x) {
  if (x->dtype != TFCL_F64) x = tfcl_convert(b, x, TFCL_F32);
  int size = tfcl_dtype_size(x->dtype), fraction = tfcl_fraction_bits(x->dtype);
  int dropped = fraction - e->fraction_bits, bias = (1 << (8 * size - fraction - 2)) - 1;
  tfcl_value magnitude = tfcl_abs(b, x), bits = tfcl_bitcast(b, magnitude, tfcl_signed_type(size));
  tfcl_value odd = tfcl_with_integer(b, TFCL_AND, tfcl_with_integer(b, TFCL_SHR, bits, dropped), 1);
  tfcl_value normal = tfcl_with_integer(b, TFCL_SUB, bits, (int64_t)(bias - e->bias) << fraction);
  normal =
      tfcl_with_integer(b, TFCL_ADD, tfcl_add(b, normal, odd), (INT64_C(1) << (dropped - 1)) - 1);
  normal =
      tfcl_with_integer(b, TFCL_MIN, tfcl_with_integer(b, TFCL_SHR, normal, dropped), e->overflow);
  tfcl_value steps = tfcl_scaled(b, magnitude, ldexp(1, e->bias + e->fraction_bits - 1));
  tfcl_value is_subnormal = tfcl_lt(b, steps, tfcl_number(b, x, 1 << e->fraction_bits));
  tfcl_value subnormal = tfcl_convert(b, tfcl_unary(b, TFCL_RINT, steps), bits->dtype);
  tfcl_value y =
      tfcl_where_else(b, tfcl_eq(b, x, x), tfcl_select(b, is_subnormal, subnormal, normal), e->nan);
  tfcl_value is_negative = tfcl_with_integer(b, TFCL_LT, tfcl_bitcast(b, x, bits->dtype), 0);
  y = tfcl_select(b, is_negative, tfcl_with_integer(b, TFCL_OR, y, FLOAT8_SIGN), y);
  return tfcl_convert(b, y, TFCL_U8);
}

tfcl_complex tfcl_decode(tfcl_builder *b, tfcl_op_type type, tfcl_value x) {
  const encoding *e = &encodings[type];
  if (!e->name) return tfcl_as_complex(x);
  bool has_parts = type != TFCL_C128 || (x->shape.rank && x->shape.dims[x->shape.rank - 1] == 2);
  if (!tfcl_require(b, x->dtype == e->encoded && has_parts, "a tensor is not %s", e->name))
    return tfcl_as_complex(x);
  if (tfcl_type_in(type, TFCL_FLOAT8)) return tfcl_as_complex(decode_float8(b, e, x));
  tfcl_complex z = {decode_part(b, type, x, 0)};
  z.im = decode_part(b, type, x, 1);
  remember(b, type, x, z);
  return z;
}

tfcl_value tfcl_encode(tfcl_builder *b, tfcl_op_type type, tfcl_complex z) {
  if (tfcl_type_in(type, TFCL_FLOAT8)) return encode_float8(b, &encodings[type], z.re);
  if (!tfcl_type_in(type, TFCL_COMPLEX)) return tfcl_convert(b, z.re, (tfcl_dtype)type);
  z = TFCL_MAP_PARTS(tfcl_convert, b, z, encodings[type].decoded);
  z = tfcl_make_complex(b, z.re, tfcl_imag(b, z));
  tfcl_value x = encode_parts(b, type, z);
  remember(b, type, x, z);
  return x;
}
