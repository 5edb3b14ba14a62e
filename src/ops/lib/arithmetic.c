// arithmetic.c: compound arithmetic shared by several ops.
#include "ops/lib/arithmetic.h"

#include <math.h>

tfcl_value tfcl_count_true(tfcl_builder *b, tfcl_value mask) {
  tfcl_value ones = tfcl_convert(b, mask, tfcl_index_type(tfcl_size(mask)));
  return tfcl_reduce(b, TFCL_ADD, ones, tfcl_all_axes(mask));
}

tfcl_value tfcl_is_finite(tfcl_builder *b, tfcl_value x) {
  return tfcl_lt(b, tfcl_abs(b, x), tfcl_number(b, x, INFINITY));
}

tfcl_value tfcl_reciprocal(tfcl_builder *b, tfcl_value x) {
  return tfcl_div(b, tfcl_number(b, x, 1), x);
}

tfcl_value tfcl_sign(tfcl_builder *b, tfcl_value x) {
  tfcl_value zero = tfcl_number(b, x, 0);
  return tfcl_select(b, tfcl_lt(b, zero, x), tfcl_number(b, x, 1),
                     tfcl_select(b, tfcl_lt(b, x, zero), tfcl_number(b, x, -1), x));
}

tfcl_value tfcl_copy_sign(tfcl_builder *b, tfcl_value magnitude, tfcl_value sign) {
  tfcl_value bits = tfcl_bitcast(b, sign, tfcl_signed_type(tfcl_dtype_size(sign->dtype)));
  magnitude = tfcl_abs(b, magnitude);
  return tfcl_select(b, tfcl_lt(b, bits, tfcl_number(b, bits, 0)), tfcl_neg(b, magnitude),
                     magnitude);
}

// Not floor(|x| + 0.5), which would round up the largest float below 0.5.
tfcl_value tfcl_round_away(tfcl_builder *b, tfcl_value x) {
  tfcl_value magnitude = tfcl_abs(b, x), floored = tfcl_floor(b, magnitude);
  tfcl_value up = tfcl_le(b, tfcl_number(b, x, 0.5), tfcl_sub(b, magnitude, floored));
  return tfcl_mul(b, tfcl_sign(b, x), tfcl_add(b, floored, tfcl_convert(b, up, x->dtype)));
}

tfcl_value tfcl_needs_floor_fixup(tfcl_builder *b, tfcl_value remainder, tfcl_value divisor) {
  tfcl_value zero = tfcl_number(b, divisor, 0);
  return tfcl_and(b, tfcl_ne(b, remainder, zero),
                  tfcl_ne(b, tfcl_lt(b, remainder, zero), tfcl_lt(b, divisor, zero)));
}

tfcl_value tfcl_floor_mod(tfcl_builder *b, tfcl_value x, tfcl_value y) {
  tfcl_value rem = tfcl_binary(b, TFCL_REM, x, y);
  return tfcl_select(b, tfcl_needs_floor_fixup(b, rem, y), tfcl_add(b, rem, y), rem);
}

// Integers use exponentiation by squaring. A negative exponent gives 0 unless |x| is 1.
tfcl_value tfcl_power(tfcl_builder *b, tfcl_value x, tfcl_value y) {
  tfcl_value one = tfcl_number(b, x, 1), result = one;
  if (tfcl_dtype_in(x->dtype, TFCL_FLOATS)) return tfcl_binary(b, TFCL_POW, x, y);
  tfcl_value nonzero =
      tfcl_or(b, tfcl_le(b, tfcl_number(b, y, 0), y), tfcl_eq(b, tfcl_abs(b, x), one));
  int bits = 8 * tfcl_dtype_size(x->dtype) - tfcl_dtype_in(x->dtype, TFCL_SIGNED);
  for (int bit = 0; bit < bits; bit++, x = tfcl_square(b, x)) {
    tfcl_value bit_set = tfcl_and(b, y, tfcl_integer(b, y->dtype, (int64_t)(UINT64_C(1) << bit)));
    result = tfcl_mul(b, result, tfcl_select(b, tfcl_convert(b, bit_set, TFCL_BOOL), x, one));
  }
  return tfcl_where_else(b, nonzero, result, 0);
}

tfcl_value tfcl_sigmoid(tfcl_builder *b, tfcl_value x) {
  return tfcl_reciprocal(b, tfcl_plus(b, tfcl_exp(b, tfcl_neg(b, x)), 1));
}

// The bit offset of each piece along the last axis of `pieces`.
static tfcl_value bit_offsets(tfcl_builder *b, tfcl_dtype dtype, tfcl_shape pieces, int bytes) {
  return tfcl_mul(b, tfcl_iota(b, dtype, pieces, pieces.rank - 1),
                  tfcl_integer(b, dtype, 8L * bytes));
}

tfcl_value tfcl_reinterpret(tfcl_builder *b, tfcl_value x, tfcl_dtype dtype) {
  int from = tfcl_dtype_size(x->dtype), to = tfcl_dtype_size(dtype);
  if (from == to) return tfcl_bitcast(b, x, dtype);
  tfcl_dtype to_bits = tfcl_unsigned_type(to);
  x = tfcl_bitcast(b, x, tfcl_unsigned_type(from));
  int64_t rank = x->shape.rank;
  if (from > to) {
    tfcl_shape pieces = tfcl_with_axis(&x->shape, rank, from / to);
    x = tfcl_reshape(b, x, tfcl_with_axis(&x->shape, rank, 1));
    x = tfcl_convert(b, tfcl_binary(b, TFCL_SHR, x, bit_offsets(b, x->dtype, pieces, to)), to_bits);
  } else if (tfcl_require(b, rank && x->shape.dims[rank - 1] == to / from,
                          "the last axis must have size %d", to / from)) {
    x = tfcl_binary(b, TFCL_SHL, tfcl_convert(b, x, to_bits),
                    bit_offsets(b, to_bits, x->shape, from));
    x = tfcl_reduce(b, TFCL_OR, x, (1U << rank) / 2);
  }
  return tfcl_bitcast(b, x, dtype);
}

tfcl_value tfcl_mean(tfcl_builder *b, tfcl_value x, uint32_t axes) {
  int64_t count = 1;
  for (int d = 0; d < x->shape.rank; d++)
    if (tfcl_has_bit(axes, d)) count *= x->shape.dims[d];
  // Integers accumulate in 64 bits, since the sum may overflow where the mean does not.
  tfcl_dtype wide = tfcl_dtype_in(x->dtype, TFCL_FLOATS)   ? x->dtype
                    : tfcl_dtype_in(x->dtype, TFCL_SIGNED) ? TFCL_I64
                                                           : TFCL_U64;
  tfcl_value sum = tfcl_reduce(b, TFCL_ADD, tfcl_convert(b, x, wide), axes);
  return tfcl_convert(b, tfcl_div(b, sum, tfcl_integer(b, wide, count)), x->dtype);
}

tfcl_value tfcl_masked_contract(tfcl_builder *b, tfcl_value lhs, tfcl_value lhs_mask,
                                tfcl_value rhs, tfcl_value rhs_mask, int batch, int k_axes) {
  int64_t m_axes = lhs->shape.rank - batch - k_axes;
  tfcl_shape left = lhs->shape, right = rhs->shape;
  for (int64_t d = 0; d < m_axes; d++) right = tfcl_with_axis(&right, batch, 1);
  for (int64_t d = batch + k_axes; d < rhs->shape.rank; d++) tfcl_shape_add(&left, 1);
  tfcl_value terms = tfcl_mul(b, tfcl_reshape(b, lhs, left), tfcl_reshape(b, rhs, right));
  if (lhs_mask) terms = tfcl_where_else(b, tfcl_reshape(b, lhs_mask, left), terms, 0);
  if (rhs_mask) terms = tfcl_where_else(b, tfcl_reshape(b, rhs_mask, right), terms, 0);
  return b->error ? terms
                  : tfcl_reduce(b, TFCL_ADD, terms, ((1U << k_axes) - 1) << (batch + m_axes));
}

// Sums of products of bytes are exact in float32 up to 2^24, so K is cut into parts that stay below
// that. Those dots can use a matrix unit too. Returns null if it would take too many.
static tfcl_value contract_bytes(tfcl_builder *b, tfcl_value lhs, tfcl_value rhs, int batch,
                                 int k_axes) {
  enum { EXACT = 1 << 24, MAX_PARTS = 64, EVEN_VECTORS = 32 };
  int64_t axis = lhs->shape.rank - k_axes, length = lhs->shape.dims[axis];
  int64_t bound = tfcl_byte_magnitude(lhs) * tfcl_byte_magnitude(rhs) *
                  tfcl_extent(&lhs->shape, axis + 1, lhs->shape.rank);
  int64_t step = bound ? EXACT / bound : 0;
  if (step > EVEN_VECTORS) step -= step % EVEN_VECTORS;
  if (!length || length > step * MAX_PARTS || length != rhs->shape.dims[batch]) return NULL;
  tfcl_value sum = NULL;
  for (int64_t start = 0; start < length; start += step) {
    int64_t size = tfcl_min_i64(step, length - start);
    tfcl_value part =
        tfcl_dot(b, tfcl_slice(b, tfcl_convert(b, lhs, TFCL_F32), axis, start, size),
                 tfcl_slice(b, tfcl_convert(b, rhs, TFCL_F32), batch, start, size), batch, k_axes);
    part = tfcl_convert(b, tfcl_convert(b, part, TFCL_I32), lhs->dtype);
    sum = sum ? tfcl_add(b, sum, part) : part;
  }
  return sum;
}

// The dot kernels support only floats, and gain nothing on an outer product.
tfcl_value tfcl_contract(tfcl_builder *b, tfcl_value lhs, tfcl_value rhs, int batch, int k_axes) {
  if (k_axes && tfcl_dtype_in(lhs->dtype, TFCL_FLOATS)) return tfcl_dot(b, lhs, rhs, batch, k_axes);
  tfcl_value exact = k_axes && !b->error ? contract_bytes(b, lhs, rhs, batch, k_axes) : NULL;
  return exact ? exact : tfcl_masked_contract(b, lhs, NULL, rhs, NULL, batch, k_axes);
}
