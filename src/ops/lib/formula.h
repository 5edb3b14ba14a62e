// formula.h: what the families of ops share.
#pragma once

#include <inttypes.h>

#include "ir/assertions.h"
#include "ops/lib/op_def.h"

// TensorFlow keeps int32 on the host, where a kernel cannot write to it in place.
enum { TFCL_ON_DEVICE = TFCL_ANY_TYPE & ~(1 << TFCL_I32) };

// An attribute that the op does not have reads as zero, "" or an empty list.
const tfcl_attr *tfcl_attr_of(const tfcl_args *args, const char *name);
int64_t tfcl_int_attr(const tfcl_args *args, const char *name);
bool tfcl_attr_is(const tfcl_args *args, const char *name, const char *string);

static inline tfcl_dtype tfcl_type_attr(const tfcl_args *args, const char *name) {
  return (tfcl_dtype)tfcl_int_attr(args, name);
}

static inline tfcl_value tfcl_real_attr(tfcl_builder *b, const tfcl_args *args, const char *name,
                                        tfcl_value like) {
  return tfcl_number(b, like, tfcl_attr_of(args, name)->real);
}

// The elements of `x`, which follows from fixed arguments and holds integers or bools. Each other
// answer is another executable, so ask for no more than decides a shape or an error.
tfcl_int_list tfcl_const_values(tfcl_builder *b, tfcl_value x);

// The same, for one that must hold exactly `count` integers. The answer has that many regardless.
const int64_t *tfcl_const_list(tfcl_builder *b, tfcl_value x, int64_t count, const char *what);

// The same for a single integer, and for whether a condition holds everywhere.
int64_t tfcl_const_int(tfcl_builder *b, tfcl_value x, const char *what);
bool tfcl_const_true(tfcl_builder *b, tfcl_value condition);

// A fixed vector of sizes.
tfcl_shape tfcl_const_shape(tfcl_builder *b, tfcl_value x);

// Turns an axis from -rank to rank - 1 into one from 0. Any other is an error, and gives 0.
int64_t tfcl_axis(tfcl_builder *b, int64_t axis, int64_t rank);
int64_t tfcl_const_axis(tfcl_builder *b, tfcl_value x, int64_t rank);

// A fixed list of different axes, as a bit mask.
uint32_t tfcl_const_axes(tfcl_builder *b, tfcl_value x, int64_t rank);

// A constant vector of integers.
tfcl_value tfcl_vector(tfcl_builder *b, tfcl_dtype dtype, const int64_t *values, int64_t count);

// Like tfcl_require(), these return whether all is well so far.
bool tfcl_require_rank(tfcl_builder *b, tfcl_value x, int64_t rank, const char *what);
bool tfcl_require_shape(tfcl_builder *b, tfcl_value x, tfcl_shape shape, const char *what);

// That the last axis has size 3. The CPU kernels differ in the error that another size is.
bool tfcl_require_triples(tfcl_builder *b, tfcl_value x, tfcl_code code);

static inline uint32_t tfcl_all_axes(tfcl_value x) { return (1U << x->shape.rank) - 1; }

// `shape` with a new axis, and without one.
tfcl_shape tfcl_with_axis(const tfcl_shape *shape, int64_t axis, int64_t size);
tfcl_shape tfcl_without_axis(const tfcl_shape *shape, int64_t axis);

// `shape` with another size for one axis.
static inline tfcl_shape tfcl_with_size(tfcl_shape shape, int64_t axis, int64_t size) {
  shape.dims[axis] = size;
  return shape;
}

// float32 in the place of float16 and bfloat16. Other types stay as they are.
static inline tfcl_dtype tfcl_wide_type(tfcl_dtype dtype) {
  return tfcl_dtype_in(dtype, TFCL_HALVES) ? TFCL_F32 : dtype;
}
static inline tfcl_value tfcl_widen(tfcl_builder *b, tfcl_value x) {
  return tfcl_convert(b, x, tfcl_wide_type(x->dtype));
}

// Shorthands.

static inline tfcl_value tfcl_neg(tfcl_builder *b, tfcl_value x) {
  return tfcl_unary(b, TFCL_NEG, x);
}
static inline tfcl_value tfcl_abs(tfcl_builder *b, tfcl_value x) {
  return tfcl_unary(b, TFCL_ABS, x);
}
static inline tfcl_value tfcl_sqrt(tfcl_builder *b, tfcl_value x) {
  return tfcl_unary(b, TFCL_SQRT, x);
}
static inline tfcl_value tfcl_square(tfcl_builder *b, tfcl_value x) { return tfcl_mul(b, x, x); }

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

// `x` where the condition holds, and a number elsewhere.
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

// Whether 0 <= x < size.
tfcl_value tfcl_within(tfcl_builder *b, tfcl_value x, int64_t size);

// Asserts that, of values such as an "index".
void tfcl_assert_within(tfcl_builder *b, tfcl_value x, int64_t size, const char *what);

// Asserts that no divisor is zero, if they are integers.
void tfcl_assert_divisors(tfcl_builder *b, tfcl_value divisors);

// The slice at `position` along `axis`, without that axis.
tfcl_value tfcl_index_axis(tfcl_builder *b, tfcl_value x, int64_t axis, int64_t position);

// One of the elements of `x`, as an int64 scalar.
tfcl_value tfcl_element_at(tfcl_builder *b, tfcl_value x, int64_t position);

// Joins tensors of one shape along a new axis.
tfcl_value tfcl_stack(tfcl_builder *b, const tfcl_value *parts, int count, int64_t axis);

// arithmetic.c.

tfcl_value tfcl_sign(tfcl_builder *b, tfcl_value x);
tfcl_value tfcl_sigmoid(tfcl_builder *b, tfcl_value x);
tfcl_value tfcl_power(tfcl_builder *b, tfcl_value x, tfcl_value y);

// To the nearest whole number, and halves away from zero.
tfcl_value tfcl_round_away(tfcl_builder *b, tfcl_value x);

// Like tfcl_bitcast(), between sizes too. Then the narrow side has one more axis, with the least
// significant part first.
tfcl_value tfcl_reinterpret(tfcl_builder *b, tfcl_value x, tfcl_dtype dtype);

// Whether the truncated remainder has the wrong sign for a division that rounds down.
tfcl_value tfcl_rounded_up(tfcl_builder *b, tfcl_value remainder, tfcl_value divisor);

// The remainder with the sign of the divisor.
tfcl_value tfcl_floor_mod(tfcl_builder *b, tfcl_value x, tfcl_value y);

// The sum over `axes` divided by their size.
tfcl_value tfcl_mean(tfcl_builder *b, tfcl_value x, uint32_t axes);

// Like tfcl_dot(), for integers too.
tfcl_value tfcl_contract(tfcl_builder *b, tfcl_value lhs, tfcl_value rhs, int batch, int depth);

// The same without the terms for which either mask is false. A mask has its operand's shape, or is
// null. This is no dot, and so is slow.
tfcl_value tfcl_masked_contract(tfcl_builder *b, tfcl_value lhs, tfcl_value lhs_mask,
                                tfcl_value rhs, tfcl_value rhs_mask, int batch, int depth);
