// casts.c: Cast and Bitcast.
#include <math.h>

#include "ops/lib/formula.h"

// As on x86-64, NaN and out-of-range values give the minimum integer.
static tfcl_value to_signed(tfcl_builder *b, tfcl_value x, int size) {
  tfcl_dtype dtype = tfcl_signed_type(size);
  tfcl_value in_range = tfcl_lt(b, tfcl_abs(b, x), tfcl_number(b, x, ldexp(1, 8 * size - 1)));
  return tfcl_select(b, in_range, tfcl_convert(b, x, dtype),
                     tfcl_integer(b, dtype, size == 4 ? INT32_MIN : INT64_MIN));
}

// An out-of-range result is unspecified in TensorFlow, but programs rely on what its vectorized
// x86-64 kernel does: for example, a pixel value above 255 saturates to white.
static tfcl_value to_integer(tfcl_builder *b, tfcl_value x, tfcl_dtype dtype) {
  int size = tfcl_dtype_size(dtype);
  double sign_bit = ldexp(1, 8 * size - 1), min = tfcl_dtype_in(dtype, TFCL_SIGNED) ? -sign_bit : 0;
  if (size < 4) return tfcl_clip(b, to_signed(b, x, 4), min, min + 2 * sign_bit - 1);
  if (min) return to_signed(b, x, size);
  tfcl_value upper = tfcl_convert(b, to_signed(b, tfcl_plus(b, x, -sign_bit), size), dtype);
  return tfcl_select(b, tfcl_le(b, tfcl_number(b, x, sign_bit), x),
                     tfcl_or(b, upper, tfcl_number(b, upper, sign_bit)),
                     tfcl_convert(b, to_signed(b, x, size), dtype));
}

// Clears the fraction bits of the source type that the destination type lacks.
static tfcl_value truncated(tfcl_builder *b, tfcl_value x, const tfcl_args *args) {
  tfcl_op_type from = tfcl_attr_of(args, "SrcT")->type, to = tfcl_attr_of(args, "DstT")->type;
  int has = tfcl_float8_fraction_bits(from), kept = tfcl_float8_fraction_bits(to);
  if (!has) from = (tfcl_op_type)x->dtype, has = tfcl_fraction_bits(x->dtype);
  if (!kept) kept = tfcl_fraction_bits(tfcl_type_attr(args, "DstT"));
  if (has <= kept) return x;
  tfcl_dtype stored = tfcl_encoded_dtype(from), integer = tfcl_signed_type(tfcl_dtype_size(stored));
  tfcl_value bits = tfcl_bitcast(b, tfcl_encode(b, from, tfcl_as_complex(x)), integer);
  bits = tfcl_and(b, bits, tfcl_integer(b, integer, -(INT64_C(1) << (has - kept))));
  return tfcl_select(b, tfcl_eq(b, x, x), tfcl_decode(b, from, tfcl_bitcast(b, bits, stored)).re,
                     x);
}

// The caller of a formula converts its results, so this does only what is special.
static tfcl_value cast_part(tfcl_builder *b, tfcl_value x, const tfcl_args *args) {
  tfcl_dtype dtype = tfcl_type_attr(args, "DstT");
  if (tfcl_int_attr(args, "Truncate") && tfcl_dtype_in(dtype, TFCL_FLOATS))
    x = truncated(b, x, args);
  if (tfcl_dtype_in(x->dtype, TFCL_FLOATS) && tfcl_dtype_in(dtype, TFCL_INTEGERS))
    x = to_integer(b, tfcl_widen(b, x), dtype);
  return x;
}

static tfcl_value cast(tfcl_builder *b, const tfcl_args *args) {
  tfcl_complex z = tfcl_complex_input(args, 0);
  return tfcl_complex_output(args, 0, TFCL_MAP_PARTS(cast_part, b, z, args));
}

// A complex number has the bytes of its encoding, which for complex128 is two elements.
static tfcl_value bitcast(tfcl_builder *b, const tfcl_args *args) {
  tfcl_complex z = tfcl_complex_input(args, 0);
  tfcl_op_type from =
      z.im ? z.re->dtype == TFCL_F64 ? TFCL_C128 : TFCL_C64 : (tfcl_op_type)z.re->dtype;
  tfcl_op_type to = args->op_types[0];
  tfcl_value x = tfcl_encode(b, from, z);
  int64_t rank = z.re->shape.rank, per_part = 8 / tfcl_dtype_size(x->dtype);
  if (to == TFCL_C128 && per_part > 1 && rank) {
    tfcl_require(b, x->shape.dims[rank - 1] == 2 * per_part, "the last axis must make 16 bytes");
    tfcl_shape parts = tfcl_with_size(x->shape, rank - 1, 2);
    x = tfcl_reshape(b, x, tfcl_with_axis(&parts, rank, per_part));
  }
  x = tfcl_reinterpret(b, x, tfcl_encoded_dtype(to));
  if (from == TFCL_C128 && !b->error)
    x = tfcl_reshape(b, x, tfcl_collapse(&x->shape, rank, x->shape.rank));
  return tfcl_complex_output(args, 0, tfcl_decode(b, to, x));
}

const tfcl_op_def tfcl_cast_ops[] = {
    {"Cast", cast, TFCL_ANY_TYPE | TFCL_ENCODED},
    {"Bitcast", bitcast, TFCL_NUMBERS | TFCL_COMPLEX, .flags = TFCL_NO_UPCAST},
    {0},
};
