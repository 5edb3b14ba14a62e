// shape.h: inserting, removing, resizing and collapsing the axes of a shape.
#pragma once

#include "ir/ir.h"

// The bit mask of all axes of `x`.
static inline uint32_t tfcl_all_axes(tfcl_value x) { return (1U << x->shape.rank) - 1; }

// Replaces the axes [from, to) with one axis of `size`.
static inline tfcl_shape tfcl_splice(const tfcl_shape *shape, int64_t from, int64_t to,
                                     int64_t size) {
  tfcl_shape result = TFCL_SCALAR;
  tfcl_shape_extend(&result, shape, 0, from);
  tfcl_shape_add(&result, size);
  tfcl_shape_extend(&result, shape, to, shape->rank);
  return result;
}

// Merges the axes [from, to) into one, which has size 1 if that range is empty.
static inline tfcl_shape tfcl_collapse(const tfcl_shape *shape, int64_t from, int64_t to) {
  return tfcl_splice(shape, from, to, tfcl_extent(shape, from, to));
}

static inline tfcl_shape tfcl_with_axis(const tfcl_shape *shape, int64_t axis, int64_t size) {
  return tfcl_splice(shape, axis, axis, size);
}

static inline tfcl_shape tfcl_without_axis(const tfcl_shape *shape, int64_t axis) {
  tfcl_shape result = TFCL_SCALAR;
  tfcl_shape_extend(&result, shape, 0, axis);
  tfcl_shape_extend(&result, shape, axis + 1, shape->rank);
  return result;
}

static inline tfcl_shape tfcl_with_size(tfcl_shape shape, int64_t axis, int64_t size) {
  shape.dims[axis] = size;
  return shape;
}
