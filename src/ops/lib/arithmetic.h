// arithmetic.h: shorthands and compound arithmetic over the builder.
#pragma once

#include <float.h>

#include "ir/builder.h"
#include "ir/shape.h"

// The distance from 1 to the next number of the type of `x`.
static inline double tfcl_epsilon_of(tfcl_value x) {
  return 1 / (double)(INT64_C(1) << tfcl_fraction_bits(x->dtype));
}

// The smallest positive normal number of the type that `x` is computed in.
static inline double tfcl_smallest_normal(tfcl_value x) {
  return x->dtype == TFCL_F64 ? DBL_MIN : FLT_MIN;
}

static inline tfcl_value tfcl_widen(tfcl_builder *b, tfcl_value x) {
  return tfcl_convert(b, x, tfcl_wide_type(x->dtype));
}

#define TFCL_UNARY(name, op) \
  static inline tfcl_value name(tfcl_builder *b, tfcl_value x) { return tfcl_unary(b, op, x); }
TFCL_UNARY(tfcl_neg, TFCL_NEG)
TFCL_UNARY(tfcl_abs, TFCL_ABS)
TFCL_UNARY(tfcl_not, TFCL_NOT)
TFCL_UNARY(tfcl_floor, TFCL_FLOOR)
TFCL_UNARY(tfcl_ceil, TFCL_CEIL)
TFCL_UNARY(tfcl_sqrt, TFCL_SQRT)
TFCL_UNARY(tfcl_exp, TFCL_EXP)
TFCL_UNARY(tfcl_ln, TFCL_LOG)
#undef TFCL_UNARY

static inline tfcl_value tfcl_square(tfcl_builder *b, tfcl_value x) { return tfcl_mul(b, x, x); }

// Arithmetic with a scalar constant: x * factor, x + term and 1 - x.
static inline tfcl_value tfcl_scaled(tfcl_builder *b, tfcl_value x, double factor) {
  return tfcl_mul(b, x, tfcl_number(b, x, factor));
}

static inline tfcl_value tfcl_plus(tfcl_builder *b, tfcl_value x, double term) {
  return tfcl_add(b, x, tfcl_number(b, x, term));
}

static inline tfcl_value tfcl_one_minus(tfcl_builder *b, tfcl_value x) {
  return tfcl_sub(b, tfcl_number(b, x, 1), x);
}

static inline tfcl_value tfcl_clip(tfcl_builder *b, tfcl_value x, double low, double high) {
  return tfcl_min(b, tfcl_max(b, x, tfcl_number(b, x, low)), tfcl_number(b, x, high));
}

// condition ? x : otherwise.
static inline tfcl_value tfcl_where_else(tfcl_builder *b, tfcl_value condition, tfcl_value x,
                                         double otherwise) {
  return tfcl_select(b, condition, x, tfcl_number(b, x, otherwise));
}

static inline tfcl_value tfcl_zeros(tfcl_builder *b, tfcl_dtype dtype, tfcl_shape shape) {
  return tfcl_splat(b, dtype, shape, (tfcl_scalar){0});
}

static inline tfcl_value tfcl_flatten(tfcl_builder *b, tfcl_value x) {
  return tfcl_reshape(b, x, TFCL_SHAPE(tfcl_size(x)));
}

// Element i of the result is element i - distance of the vector `x`, or else `fill`.
static inline tfcl_value tfcl_shifted(tfcl_builder *b, tfcl_value x, int64_t distance,
                                      double fill) {
  return tfcl_pad(b, x, tfcl_number(b, x, fill), x->shape, (tfcl_pad_attrs){.low = {distance}});
}

// Each element's predecessor in a vector, and `first` for the first.
static inline tfcl_value tfcl_previous(tfcl_builder *b, tfcl_value x, double first) {
  return tfcl_shifted(b, x, 1, first);
}

// How many elements are true, as a scalar of their tfcl_index_type().
tfcl_value tfcl_count_true(tfcl_builder *b, tfcl_value mask);

tfcl_value tfcl_is_finite(tfcl_builder *b, tfcl_value x);
tfcl_value tfcl_reciprocal(tfcl_builder *b, tfcl_value x);
tfcl_value tfcl_sign(tfcl_builder *b, tfcl_value x);
tfcl_value tfcl_copy_sign(tfcl_builder *b, tfcl_value magnitude, tfcl_value sign);
tfcl_value tfcl_sigmoid(tfcl_builder *b, tfcl_value x);
tfcl_value tfcl_power(tfcl_builder *b, tfcl_value x, tfcl_value y);

// Rounds to the nearest integer, with ties away from zero.
tfcl_value tfcl_round_away(tfcl_builder *b, tfcl_value x);

// A bitcast between types of any size. The narrower side has an extra last axis, little-endian.
tfcl_value tfcl_reinterpret(tfcl_builder *b, tfcl_value x, tfcl_dtype dtype);

// Whether truncated and floored division differ: the remainder's sign is opposite to the divisor's.
tfcl_value tfcl_needs_floor_fixup(tfcl_builder *b, tfcl_value remainder, tfcl_value divisor);

// The remainder with the sign of the divisor.
tfcl_value tfcl_floor_mod(tfcl_builder *b, tfcl_value x, tfcl_value y);

// For integers, the result is truncated.
tfcl_value tfcl_mean(tfcl_builder *b, tfcl_value x, uint32_t axes);

// Like tfcl_dot(), with `k_axes` contracting axes, but also for integers and outer products.
tfcl_value tfcl_contract(tfcl_builder *b, tfcl_value lhs, tfcl_value rhs, int batch, int k_axes);

// Like tfcl_contract(), but skips terms where either mask is false. A mask has its operand's shape,
// or is null. It lowers to a multiply and a reduction instead of a dot, so it is slow.
tfcl_value tfcl_masked_contract(tfcl_builder *b, tfcl_value lhs, tfcl_value lhs_mask,
                                tfcl_value rhs, tfcl_value rhs_mask, int batch, int k_axes);
