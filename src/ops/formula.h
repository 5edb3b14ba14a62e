// formula.h: what the families of ops share.
#pragma once

#include <inttypes.h>

#include "ops/ops.h"

// Each ends with {0}.
extern const tfcl_op_def tfcl_math_ops[], tfcl_activation_ops[], tfcl_nn_ops[], tfcl_reduce_ops[],
    tfcl_product_ops[], tfcl_pool_ops[], tfcl_shape_ops[], tfcl_array_ops[], tfcl_slice_ops[],
    tfcl_variable_ops[], tfcl_random_ops[];

// An attribute that the op does not have reads as zero, "" or an empty list.
const tfcl_attr *tfcl_attr_of(const tfcl_args *args, const char *name);
int64_t tfcl_int_attr(const tfcl_args *args, const char *name);
bool tfcl_attr_is(const tfcl_args *args, const char *name, const char *string);

static inline tfcl_dtype tfcl_type_attr(const tfcl_args *args, const char *name) {
  return (tfcl_dtype)tfcl_int_attr(args, name);
}

// The elements of a fixed argument, which must be integers.
tfcl_numbers tfcl_known(tfcl_builder *b, tfcl_value x);

// The same, for one that must hold exactly `count` integers. The answer has that many regardless.
const int64_t *tfcl_known_list(tfcl_builder *b, tfcl_value x, int64_t count, const char *what);

// A fixed vector of sizes.
tfcl_shape tfcl_known_shape(tfcl_builder *b, tfcl_value x);

// Turns an axis from -rank to rank - 1 into one from 0. Any other is an error, and gives 0.
int64_t tfcl_axis(tfcl_builder *b, int64_t axis, int64_t rank);
int64_t tfcl_known_axis(tfcl_builder *b, tfcl_value x, int64_t rank);

// A constant vector of integers.
tfcl_value tfcl_vector(tfcl_builder *b, tfcl_dtype dtype, const int64_t *values, int64_t count);

// Like tfcl_require(), these return whether all is well so far.
bool tfcl_require_rank(tfcl_builder *b, tfcl_value x, int64_t rank, const char *what);
bool tfcl_require_shape(tfcl_builder *b, tfcl_value x, tfcl_shape shape, const char *what);

static inline uint32_t tfcl_all_axes(tfcl_value x) { return (1U << x->shape.rank) - 1; }

// `shape` with a new axis, and without one.
tfcl_shape tfcl_with_axis(const tfcl_shape *shape, int64_t axis, int64_t size);
tfcl_shape tfcl_without_axis(const tfcl_shape *shape, int64_t axis);

// The sum over `axes` divided by their size.
tfcl_value tfcl_mean(tfcl_builder *b, tfcl_value x, uint32_t axes);

// The slices of `x` along `axis` that `indices` name; zeros for an index out of range. The first
// `batch` axes of both belong together.
tfcl_value tfcl_take(tfcl_builder *b, tfcl_value x, tfcl_value indices, int64_t axis,
                     int64_t batch);

// Folds the slices of `updates` into those of `x` that `indices` name along its first axis.
tfcl_value tfcl_put(tfcl_builder *b, tfcl_opcode combiner, tfcl_value x, tfcl_value indices,
                    tfcl_value updates);
