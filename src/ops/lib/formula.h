// formula.h: what the families of ops share.
#pragma once

#include <inttypes.h>

#include "ir/assertions.h"
#include "ops/lib/arithmetic.h"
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
