// complex.c: the arithmetic of pairs, their products and reductions, and carrying them in loops.
#include "ops/lib/complex.h"

#include <math.h>

tfcl_complex tfcl_make_complex(tfcl_builder *b, tfcl_value re, tfcl_value im) {
  tfcl_shape shape;
  if (!im || !tfcl_require(b, tfcl_broadcast_shape(&re->shape, &im->shape, &shape),
                           "Incompatible shapes: the real and imaginary parts do not broadcast"))
    return (tfcl_complex){re, im};
  re = tfcl_broadcast(b, re, shape);
  return (tfcl_complex){re, tfcl_broadcast(b, im, shape)};
}

tfcl_value tfcl_imag(tfcl_builder *b, tfcl_complex z) {
  return z.im ? z.im : tfcl_zeros(b, z.re->dtype, z.re->shape);
}

// In these two, null stands for zero.

static tfcl_value sum(tfcl_builder *b, tfcl_value x, tfcl_value y) {
  return !x ? y : !y ? x : tfcl_add(b, x, y);
}

static tfcl_value difference(tfcl_builder *b, tfcl_value x, tfcl_value y) {
  return !y ? x : !x ? tfcl_neg(b, y) : tfcl_sub(b, x, y);
}

// A product is a contraction unless `k_axes` is negative.
static tfcl_value product(tfcl_builder *b, tfcl_value x, tfcl_value y, int batch, int k_axes) {
  return k_axes < 0 ? tfcl_mul(b, x, y) : tfcl_contract(b, x, y, batch, k_axes);
}

tfcl_complex tfcl_conj(tfcl_builder *b, tfcl_complex z) {
  return (tfcl_complex){z.re, difference(b, NULL, z.im)};
}

tfcl_complex tfcl_complex_neg(tfcl_builder *b, tfcl_complex z) {
  return tfcl_conj(b, (tfcl_complex){tfcl_neg(b, z.re), z.im});
}

tfcl_complex tfcl_times_i(tfcl_builder *b, tfcl_complex z) {
  return (tfcl_complex){tfcl_neg(b, tfcl_imag(b, z)), z.re};
}

tfcl_complex tfcl_complex_add(tfcl_builder *b, tfcl_complex x, tfcl_complex y) {
  tfcl_value re = tfcl_add(b, x.re, y.re);
  return tfcl_make_complex(b, re, sum(b, x.im, y.im));
}

tfcl_complex tfcl_complex_sub(tfcl_builder *b, tfcl_complex x, tfcl_complex y) {
  tfcl_value re = tfcl_sub(b, x.re, y.re);
  return tfcl_make_complex(b, re, difference(b, x.im, y.im));
}

tfcl_complex tfcl_complex_contract(tfcl_builder *b, tfcl_complex lhs, tfcl_complex rhs, int batch,
                                   int k_axes) {
  tfcl_value re = product(b, lhs.re, rhs.re, batch, k_axes), im = NULL;
  if (lhs.im && rhs.im) re = tfcl_sub(b, re, product(b, lhs.im, rhs.im, batch, k_axes));
  if (rhs.im) im = product(b, lhs.re, rhs.im, batch, k_axes);
  if (lhs.im) im = sum(b, im, product(b, lhs.im, rhs.re, batch, k_axes));
  return (tfcl_complex){re, im};
}

tfcl_complex tfcl_complex_mul(tfcl_builder *b, tfcl_complex x, tfcl_complex y) {
  return tfcl_complex_contract(b, x, y, 0, -1);
}

// Smith's method: dividing through by the divisor's larger part keeps its square from overflowing.
tfcl_complex tfcl_complex_div(tfcl_builder *b, tfcl_complex x, tfcl_complex y) {
  if (!y.im) return TFCL_MAP_PARTS(tfcl_div, b, x, y.re);
  tfcl_value is_wide = tfcl_le(b, tfcl_abs(b, y.im), tfcl_abs(b, y.re));
  tfcl_value large = tfcl_select(b, is_wide, y.re, y.im),
             small = tfcl_select(b, is_wide, y.im, y.re);
  tfcl_value ratio =
      tfcl_where_else(b, tfcl_ne(b, small, tfcl_number(b, small, 0)), tfcl_div(b, small, large), 0);
  tfcl_value scale = tfcl_add(b, large, tfcl_mul(b, small, ratio)), im = tfcl_imag(b, x);
  tfcl_value first = tfcl_select(b, is_wide, x.re, im), second = tfcl_select(b, is_wide, im, x.re);
  tfcl_value re = tfcl_div(b, tfcl_add(b, first, tfcl_mul(b, second, ratio)), scale);
  im = tfcl_div(b, tfcl_sub(b, second, tfcl_mul(b, first, ratio)), scale);
  return (tfcl_complex){re, tfcl_select(b, is_wide, im, tfcl_neg(b, im))};
}

tfcl_value tfcl_complex_eq(tfcl_builder *b, tfcl_complex x, tfcl_complex y) {
  tfcl_value equal = tfcl_eq(b, x.re, y.re);
  return x.im || y.im ? tfcl_and(b, equal, tfcl_eq(b, tfcl_imag(b, x), tfcl_imag(b, y))) : equal;
}

tfcl_complex tfcl_complex_select(tfcl_builder *b, tfcl_value condition, tfcl_complex on_true,
                                 tfcl_complex on_false) {
  tfcl_value re = tfcl_select(b, condition, on_true.re, on_false.re);
  if (!on_true.im && !on_false.im) return tfcl_as_complex(re);
  return (tfcl_complex){re,
                        tfcl_select(b, condition, tfcl_imag(b, on_true), tfcl_imag(b, on_false))};
}

// Parts that are very large or very small are first scaled by a power of two, which is exact.
tfcl_value tfcl_complex_abs(tfcl_builder *b, tfcl_complex z) {
  tfcl_value re = tfcl_abs(b, z.re);
  if (!z.im) return re;
  int limit = re->dtype == TFCL_F64 ? 500 : 50, shift = re->dtype == TFCL_F64 ? 600 : 90;
  tfcl_value im = tfcl_abs(b, z.im), larger = tfcl_max(b, re, im);
  tfcl_value is_huge = tfcl_lt(b, tfcl_number(b, re, ldexp(1, limit)), larger);
  tfcl_value is_tiny = tfcl_lt(b, larger, tfcl_number(b, re, ldexp(1, -limit)));
  tfcl_value up = tfcl_number(b, re, ldexp(1, shift)), down = tfcl_number(b, re, ldexp(1, -shift));
  tfcl_value scale = tfcl_select(b, is_huge, down, tfcl_where_else(b, is_tiny, up, 1));
  tfcl_value unscale = tfcl_select(b, is_huge, up, tfcl_where_else(b, is_tiny, down, 1));
  tfcl_value length = tfcl_sqrt(b, tfcl_abs_squared(b, TFCL_MAP_PARTS(tfcl_mul, b, z, scale)));
  tfcl_value infinity = tfcl_number(b, re, INFINITY);  // It wins over NaN, as in hypot().
  return tfcl_select(b, tfcl_or(b, tfcl_eq(b, re, infinity), tfcl_eq(b, im, infinity)), infinity,
                     tfcl_mul(b, length, unscale));
}

tfcl_value tfcl_abs_squared(tfcl_builder *b, tfcl_complex z) {
  tfcl_value re = tfcl_square(b, z.re);
  return z.im ? tfcl_add(b, re, tfcl_square(b, z.im)) : re;
}

tfcl_value tfcl_angle(tfcl_builder *b, tfcl_complex z) {
  return tfcl_binary(b, TFCL_ATAN2, tfcl_imag(b, z), z.re);
}

tfcl_complex tfcl_complex_sign(tfcl_builder *b, tfcl_complex z) {
  if (!z.im) return tfcl_as_complex(tfcl_sign(b, z.re));
  tfcl_value length = tfcl_complex_abs(b, z);
  length = tfcl_where_else(b, tfcl_ne(b, length, tfcl_number(b, length, 0)), length, 1);
  return TFCL_MAP_PARTS(tfcl_div, b, z, length);
}

tfcl_complex tfcl_adjoint(tfcl_builder *b, tfcl_complex z) {
  int64_t last = z.re->shape.rank - 1;
  return tfcl_conj(b, TFCL_MAP_PARTS(tfcl_move_axis, b, z, last, last - 1));
}

// Pads with ones along an axis, so that element i lands at low + i.
static tfcl_complex pad_with_ones(tfcl_builder *b, tfcl_complex z, int64_t axis, int64_t low,
                                  int64_t size) {
  tfcl_pad_attrs pad = {0};
  pad.low[axis] = low;
  tfcl_shape shape = tfcl_with_size(z.re->shape, axis, size);
  tfcl_value re = tfcl_pad(b, z.re, tfcl_number(b, z.re, 1), shape, pad);
  return (tfcl_complex){re, tfcl_pad(b, z.im, tfcl_number(b, z.re, 0), shape, pad)};
}

// A reduce has one operand, so a product is a tree: each level multiplies the two halves.
static tfcl_complex multiply_along(tfcl_builder *b, tfcl_complex z, int64_t axis) {
  for (int64_t size = z.re->shape.dims[axis]; size != 1 && !b->error;) {
    size = tfcl_max_i64(1, (size + 1) / 2);
    z = pad_with_ones(b, z, axis, 0, 2 * size);
    tfcl_complex first = TFCL_MAP_PARTS(tfcl_slice, b, z, axis, 0, size);
    z = tfcl_complex_mul(b, first, TFCL_MAP_PARTS(tfcl_slice, b, z, axis, size, size));
  }
  tfcl_shape shape = tfcl_without_axis(&z.re->shape, axis);
  return TFCL_MAP_PARTS(tfcl_reshape, b, z, shape);
}

tfcl_complex tfcl_complex_reduce(tfcl_builder *b, tfcl_opcode combiner, tfcl_complex z,
                                 uint32_t axes) {
  if (!z.im || combiner == TFCL_ADD) {
    tfcl_value re = tfcl_reduce(b, combiner, z.re, axes);
    return (tfcl_complex){re, z.im ? tfcl_reduce(b, combiner, z.im, axes) : NULL};
  }
  tfcl_require(b, combiner == TFCL_MUL, "complex numbers have no order");
  for (int d = (int)z.re->shape.rank - 1; d >= 0 && !b->error; d--)
    if (tfcl_has_bit(axes, d)) z = multiply_along(b, z, d);
  return z;
}

// A running product doubles its reach at each level, as in Hillis and Steele's scan.
tfcl_complex tfcl_complex_scan(tfcl_builder *b, tfcl_opcode combiner, tfcl_complex z,
                               int64_t axis) {
  if (!z.im || combiner == TFCL_ADD) {
    tfcl_value re = tfcl_scan(b, combiner, z.re, axis);
    return (tfcl_complex){re, z.im ? tfcl_scan(b, combiner, z.im, axis) : NULL};
  }
  tfcl_require(b, combiner == TFCL_MUL, "complex numbers have no order");
  for (int64_t reach = 1, size = z.re->shape.dims[axis]; reach < size && !b->error; reach *= 2)
    z = tfcl_complex_mul(b, pad_with_ones(b, z, axis, reach, size), z);
  return z;
}

tfcl_complex tfcl_complex_update_slice(tfcl_builder *b, tfcl_complex x, tfcl_complex update,
                                       const tfcl_value *starts) {
  tfcl_value re = tfcl_update_slice(b, x.re, update.re, starts);
  if (!x.im && !update.im) return tfcl_as_complex(re);
  return (tfcl_complex){re, tfcl_update_slice(b, tfcl_imag(b, x), tfcl_imag(b, update), starts)};
}

tfcl_carried_pair tfcl_carry_pair(tfcl_builder *b, tfcl_loop *loop, tfcl_complex initial) {
  tfcl_carried_pair pair = {.re = tfcl_carry(b, loop, initial.re)};
  if (initial.im) pair.im = tfcl_carry(b, loop, initial.im);
  const tfcl_carried *carried = loop->carried.at;
  pair.current =
      (tfcl_complex){carried[pair.re].current, pair.im ? carried[pair.im].current : NULL};
  return pair;
}

void tfcl_set_next_pair(tfcl_builder *b, tfcl_loop *loop, tfcl_carried_pair pair,
                        tfcl_complex next) {
  if (next.im && !pair.im) tfcl_fail(b, TFCL_INTERNAL, "a carried real number became complex");
  loop->carried.at[pair.re].next = next.re;
  if (pair.im) loop->carried.at[pair.im].next = tfcl_imag(b, next);
}

tfcl_complex tfcl_final_pair(const tfcl_loop *loop, tfcl_carried_pair pair) {
  const tfcl_carried *carried = loop->carried.at;
  return (tfcl_complex){carried[pair.re].final, pair.im ? carried[pair.im].final : NULL};
}
