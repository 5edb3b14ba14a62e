// table.c: joins the families of ops into one table.
#include "ops/table.h"

// Each family has a table, tfcl_NAME_ops, which ends with {0}.
// clang-format off
#define FAMILIES(X) \
  X(math) X(cast) X(activation) X(nn) X(normalization) X(reduce) X(segment) X(sorting) X(matmul) \
  X(einsum) X(convolution) X(pool) X(shape) X(array) X(pad) X(slice) X(index) X(diagonal) \
  X(block) X(resize) X(warp) X(color) X(recurrent) X(variable) X(optimizer) X(random) X(xla) \
  X(cholesky) X(triangular) X(lu) X(tridiagonal) X(qr) X(eigh) X(svd) X(bessel) X(gamma) \
  X(integral) X(erfinv) X(sampling) X(sparse_product) X(sparse_segment) X(sparse_structure) \
  X(empty_row) X(suppression) X(ctc) X(dilation) X(quantize) X(statistics) X(fft) X(complex) \
  X(polygamma) X(elementary)
// clang-format on

#define DECLARE(name) extern const tfcl_op_def tfcl_##name##_ops[];
FAMILIES(DECLARE)
DECLARE(list)

#define LIST(name) tfcl_##name##_ops,
static const tfcl_op_def *const families[] = {FAMILIES(LIST)};

const tfcl_op_def *tfcl_find_op(const char *name) {
  for (size_t f = 0; f < TFCL_COUNT(families); f++)
    for (const tfcl_op_def *op = families[f]; op->name; op++)
      if (tfcl_equal(op->name, name)) return op;
  return NULL;
}

const tfcl_op_def *tfcl_find_list_op(const char *name) {
  for (const tfcl_op_def *op = tfcl_list_ops; op->name; op++)
    if (tfcl_equal(op->name, name)) return op;
  return NULL;
}

const tfcl_op_def *tfcl_op_at(int index) {
  for (size_t f = 0; f < TFCL_COUNT(families); f++)
    for (const tfcl_op_def *op = families[f]; op->name; op++)
      if (index-- == 0) return op;
  return NULL;
}
