// matmul.c: MatMul and BatchMatMul.
#include "ops/lib/formula.h"

static tfcl_value multiply(tfcl_builder *b, const tfcl_args *args, tfcl_complex lhs,
                           tfcl_complex rhs, int batch) {
  int64_t lhs_k = lhs.re->shape.dims[lhs.re->shape.rank - 1], rhs_k = rhs.re->shape.dims[batch];
  tfcl_require(b, lhs_k == rhs_k,
               "Matrix size-incompatible: %" PRId64 " columns and %" PRId64 " rows", lhs_k, rhs_k);
  return tfcl_complex_output(args, 0, tfcl_complex_contract(b, lhs, rhs, batch, 1));
}

static tfcl_value matmul(tfcl_builder *b, const tfcl_args *args) {
  tfcl_complex lhs = tfcl_complex_input(args, 0), rhs = tfcl_complex_input(args, 1);
  tfcl_require_rank(b, lhs.re, 2, "a");
  if (!tfcl_require_rank(b, rhs.re, 2, "b")) return lhs.re;
  if (tfcl_int_attr(args, "transpose_a")) lhs = TFCL_MAP_PARTS(tfcl_move_axis, b, lhs, 1, 0);
  if (tfcl_int_attr(args, "transpose_b")) rhs = TFCL_MAP_PARTS(tfcl_move_axis, b, rhs, 1, 0);
  return multiply(b, args, lhs, rhs, 0);
}

static tfcl_complex broadcast_batch(tfcl_builder *b, tfcl_complex z, tfcl_shape batch) {
  tfcl_shape_extend(&batch, &z.re->shape, z.re->shape.rank - 2, z.re->shape.rank);
  return TFCL_MAP_PARTS(tfcl_broadcast, b, z, batch);
}

enum { SAME_BATCH, BROADCAST_BATCH, MIXED_TYPES };

static tfcl_value batch_matmul(tfcl_builder *b, const tfcl_args *args) {
  tfcl_complex lhs = tfcl_complex_input(args, 0), rhs = tfcl_complex_input(args, 1);
  tfcl_shape left = lhs.re->shape, right = rhs.re->shape, batch;
  if (!tfcl_require(b, left.rank >= 2 && right.rank >= 2, "x and y need rank 2 or more"))
    return lhs.re;
  if (args->def->variant == MIXED_TYPES) {
    tfcl_dtype dtype = tfcl_wide_type(tfcl_type_attr(args, "Tout"));
    lhs = TFCL_MAP_PARTS(tfcl_convert, b, lhs, dtype);
    rhs = TFCL_MAP_PARTS(tfcl_convert, b, rhs, dtype);
  }
  left.rank -= 2, right.rank -= 2;
  tfcl_require(b, args->def->variant != SAME_BATCH || tfcl_same_shape(&left, &right),
               "the batches differ");
  if (!tfcl_require(b, tfcl_broadcast_shape(&left, &right, &batch), "the batches do not broadcast"))
    return lhs.re;
  if (tfcl_int_attr(args, "adj_x")) lhs = tfcl_adjoint(b, lhs);
  if (tfcl_int_attr(args, "adj_y")) rhs = tfcl_adjoint(b, rhs);
  if (!right.rank) return multiply(b, args, lhs, rhs, 0);  // The batch axes become part of M.
  lhs = broadcast_batch(b, lhs, batch);
  rhs = broadcast_batch(b, rhs, batch);
  return b->error ? lhs.re : multiply(b, args, lhs, rhs, (int)batch.rank);
}

const tfcl_op_def tfcl_matmul_ops[] = {
    {"MatMul", matmul, TFCL_NUMBERS | TFCL_COMPLEX},
    {"BatchMatMul", batch_matmul, TFCL_NUMBERS | TFCL_COMPLEX, SAME_BATCH},
    {"BatchMatMulV2", batch_matmul, TFCL_NUMBERS | TFCL_COMPLEX, BROADCAST_BATCH},
    {"BatchMatMulV3", batch_matmul, TFCL_NUMBERS | TFCL_COMPLEX, MIXED_TYPES},
    {0},
};
