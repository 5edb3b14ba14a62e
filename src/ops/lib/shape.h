// shape.h: inserting, removing and resizing an axis of a shape.
#pragma once

#include "ir/ir.h"

static inline uint32_t tfcl_all_axes(tfcl_value x) { return (1U << x->shape.rank) - 1; }

static inline tfcl_shape tfcl_with_axis(const tfcl_shape *shape, int64_t axis, int64_t size) {
  tfcl_shape larger = TFCL_SCALAR;
  tfcl_shape_extend(&larger, shape, 0, axis);
  tfcl_shape_add(&larger, size);
  tfcl_shape_extend(&larger, shape, axis, shape->rank);
  return larger;
}

static inline tfcl_shape tfcl_without_axis(const tfcl_shape *shape, int64_t axis) {
  tfcl_shape smaller = TFCL_SCALAR;
  tfcl_shape_extend(&smaller, shape, 0, axis);
  tfcl_shape_extend(&smaller, shape, axis + 1, shape->rank);
  return smaller;
}

// `shape` with another size for one axis.
static inline tfcl_shape tfcl_with_size(tfcl_shape shape, int64_t axis, int64_t size) {
  shape.dims[axis] = size;
  return shape;
}
