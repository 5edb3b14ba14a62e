// entries.c: checks, gathers, counts and sorts a sparse tensor's entries.
#include "ops/sparse/entries.h"

bool tfcl_require_sparse(tfcl_builder *b, tfcl_value indices, tfcl_value values,
                         tfcl_value dense_shape) {
  tfcl_require(b, indices->shape.rank == 2, "indices must be a matrix");
  tfcl_require(b, values->shape.rank == 1, "values must be a vector");
  tfcl_require(b, dense_shape->shape.rank == 1, "dense_shape must be a vector");
  tfcl_require(b, indices->shape.dims[0] == tfcl_size(values),
               "Number of elements in indices and values do not match");
  return tfcl_require(b, indices->shape.dims[1] == tfcl_size(dense_shape),
                      "the length of `dense_shape` must match the second dimension of `indices`");
}

void tfcl_assert_entries(tfcl_builder *b, tfcl_value holds, const char *message) {
  if (!tfcl_size(holds)) return;
  tfcl_dtype type = tfcl_index_type(tfcl_size(holds));
  tfcl_value none = tfcl_integer(b, type, type == TFCL_I32 ? INT32_MAX : INT64_MAX);
  tfcl_value failing = tfcl_select(b, holds, none, tfcl_iota(b, type, holds->shape, 0));
  tfcl_value first = tfcl_reduce(b, TFCL_MIN, failing, 1);
  tfcl_assert(b, tfcl_eq(b, first, none), first, TFCL_INVALID_ARGUMENT, "%s", message);
}

tfcl_value tfcl_rows_at(tfcl_builder *b, tfcl_value x, tfcl_value positions) {
  tfcl_shape shape = tfcl_with_size(x->shape, 0, tfcl_size(positions));
  if (b->error || !tfcl_size(x)) return tfcl_zeros(b, x->dtype, shape);
  tfcl_value rows = tfcl_reshape(b, x, tfcl_collapse(&x->shape, 1, x->shape.rank));
  positions = tfcl_broadcast_along(b, positions, tfcl_collapse(&shape, 1, shape.rank), 0);
  return tfcl_reshape(b, tfcl_gather(b, rows, positions, 0), shape);
}

tfcl_value tfcl_histogram(tfcl_builder *b, tfcl_value ids, int64_t size) {
  tfcl_value zeros = tfcl_zeros(b, TFCL_I32, TFCL_SHAPE(size));
  return tfcl_put(b, TFCL_ADD, zeros, ids, tfcl_number(b, zeros, 1));
}

tfcl_value tfcl_order_of(tfcl_builder *b, tfcl_value keys) {
  int64_t count = tfcl_size(keys);
  keys = tfcl_reshape(b, tfcl_convert(b, keys, TFCL_U32), TFCL_SHAPE(1, count));
  return tfcl_flatten(b, tfcl_sort_order(b, keys, count));
}
