// lists.h: a TensorList of equal elements, as one tensor whose first axis runs over them.
#pragma once

#include "ops/lib/formula.h"

// Marks a node that handles a compiled list, with the type of the list's elements.
#define TFCL_LIST_ATTR "_tfcl_list"

// A list of which no element has been written, so that their shape is not known yet. It is marked
// by a shape that no other list has: the greatest rank, and no elements. Its last axis
// is that of complex128's encoding, so that a cluster can pass on such a list of any type.
static inline tfcl_value tfcl_unset_list(tfcl_builder *b, tfcl_dtype dtype, int64_t length) {
  return tfcl_zeros(b, dtype, (tfcl_shape){TFCL_MAX_RANK, {length, [TFCL_MAX_RANK - 1] = 2}});
}

static inline bool tfcl_is_unset(tfcl_value x) {
  return x->shape.rank == TFCL_MAX_RANK && !x->shape.dims[1] && !x->shape.dims[TFCL_MAX_RANK - 2];
}

// Unwritten elements read as zeros. If `list` is unset, this gives it the elements' shape in
// `like`.
static inline tfcl_value tfcl_list_like(tfcl_builder *b, tfcl_value list, tfcl_value like) {
  if (!tfcl_is_unset(list) || !like->shape.rank) return list;
  return tfcl_zeros(b, list->dtype, tfcl_with_size(like->shape, 0, list->shape.dims[0]));
}
