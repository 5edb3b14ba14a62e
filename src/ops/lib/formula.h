// formula.h: helpers for writing formulas, the functions that lower an op to IR. As with the
// builder, errors are recorded in `b`, a placeholder is returned, and its arena owns all results.
#pragma once

#include <inttypes.h>

#include "ir/assertions.h"
#include "ops/lib/arithmetic.h"
#include "ops/lib/op_def.h"

// Every type but int32, which TensorFlow keeps on the host, where no kernel can update it in place.
enum { TFCL_ON_DEVICE = TFCL_MOVABLE & ~(1 << TFCL_I32) };

// Input `k` with its imaginary part, if it has one.
static inline tfcl_complex tfcl_complex_input(const tfcl_args *args, int k) {
  return (tfcl_complex){args->in[k], args->imag_in ? args->imag_in[k] : NULL};
}

// Sets the imaginary part of output `k`. Returns the real part, for the formula to return or store.
static inline tfcl_value tfcl_complex_output(const tfcl_args *args, int k, tfcl_complex z) {
  if (z.im) args->imag_out[k] = z.im;
  return z.re;
}

// A missing attribute reads as zero, "" or an empty list.
const tfcl_attr *tfcl_attr_of(const tfcl_args *args, const char *name);
int64_t tfcl_int_attr(const tfcl_args *args, const char *name);
bool tfcl_attr_is(const tfcl_args *args, const char *name, const char *string);

// The type as a formula's values have it: decoded.
static inline tfcl_dtype tfcl_type_attr(const tfcl_args *args, const char *name) {
  return tfcl_decoded_dtype(tfcl_attr_of(args, name)->type);
}

static inline tfcl_value tfcl_real_attr(tfcl_builder *b, const tfcl_args *args, const char *name,
                                        tfcl_value like) {
  return tfcl_number(b, like, tfcl_attr_of(args, name)->real);
}

// Evaluates `x`, an integer or bool tensor that depends only on compile-time constants. Each
// distinct value needs its own executable, so evaluate only what determines a shape or an error.
tfcl_int_list tfcl_const_values(tfcl_builder *b, tfcl_value x);

// Like tfcl_const_values(), and requires `count` elements. Returns that many even after an error.
const int64_t *tfcl_const_list(tfcl_builder *b, tfcl_value x, int64_t count, const char *what);

// Evaluate a single integer, and whether a condition is true for all elements.
int64_t tfcl_const_int(tfcl_builder *b, tfcl_value x, const char *what);
bool tfcl_const_true(tfcl_builder *b, tfcl_value condition);

// Evaluates a vector of sizes.
tfcl_shape tfcl_const_shape(tfcl_builder *b, tfcl_value x);

// Normalizes an axis in [-rank, rank) to [0, rank). Any other value is an error, and gives 0.
int64_t tfcl_axis(tfcl_builder *b, int64_t axis, int64_t rank);
int64_t tfcl_const_axis(tfcl_builder *b, tfcl_value x, int64_t rank);

// Evaluates a list of distinct axes, as a bit mask.
uint32_t tfcl_const_axes(tfcl_builder *b, tfcl_value x, int64_t rank);

// A constant vector of integers.
tfcl_value tfcl_vector(tfcl_builder *b, tfcl_dtype dtype, const int64_t *values, int64_t count);

// Like tfcl_require(), these return false if the builder has an error.
bool tfcl_require_rank(tfcl_builder *b, tfcl_value x, int64_t rank, const char *what);
bool tfcl_require_min_rank(tfcl_builder *b, tfcl_value x, int rank, const char *what);
bool tfcl_require_shape(tfcl_builder *b, tfcl_value x, tfcl_shape shape, const char *what);

// `code` is the error to raise, since TensorFlow's CPU kernels differ in it.
bool tfcl_require_last_dim_3(tfcl_builder *b, tfcl_value x, tfcl_code code);

// Whether 0 <= x < size.
tfcl_value tfcl_in_range(tfcl_builder *b, tfcl_value x, int64_t size);

// Asserts 0 <= x < size. `what` names an element in the message, such as "index".
void tfcl_assert_in_range(tfcl_builder *b, tfcl_value x, int64_t size, const char *what);

// Asserts that no divisor is zero. Does nothing for floats.
void tfcl_assert_divisor(tfcl_builder *b, tfcl_value divisors);

// The slice at `position` along `axis`, without that axis.
tfcl_value tfcl_index_axis(tfcl_builder *b, tfcl_value x, int64_t axis, int64_t position);

// The element at a row-major position, as an int64 scalar.
tfcl_value tfcl_element_at(tfcl_builder *b, tfcl_value x, int64_t position);

// Stacks tensors of the same shape along a new axis.
tfcl_value tfcl_stack(tfcl_builder *b, const tfcl_value *parts, int count, int64_t axis);
