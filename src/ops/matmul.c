// matmul.c: MatMul and BatchMatMul.
#include "ops/lib/formula.h"

static tfcl_value transposed_if(tfcl_builder *b, int64_t condition, tfcl_value x) {
  return condition ? tfcl_move_axis(b, x, x->shape.rank - 1, x->shape.rank - 2) : x;
}

static tfcl_value multiply(tfcl_builder *b, tfcl_value lhs, tfcl_value rhs, int batch) {
  int64_t lhs_k = lhs->shape.dims[lhs->shape.rank - 1], rhs_k = rhs->shape.dims[batch];
  tfcl_require(b, lhs_k == rhs_k,
               "Matrix size-incompatible: %" PRId64 " columns and %" PRId64 " rows", lhs_k, rhs_k);
  return tfcl_contract(b, lhs, rhs, batch, 1);
}

static tfcl_value matmul(tfcl_builder *b, const tfcl_args *args) {
  tfcl_require_rank(b, args->in[0], 2, "a");
  if (!tfcl_require_rank(b, args->in[1], 2, "b")) return args->in[0];
  tfcl_value lhs = transposed_if(b, tfcl_int_attr(args, "transpose_a"), args->in[0]);
  return multiply(b, lhs, transposed_if(b, tfcl_int_attr(args, "transpose_b"), args->in[1]), 0);
}

static tfcl_value broadcast_batch(tfcl_builder *b, tfcl_value x, tfcl_shape batch) {
  tfcl_shape_extend(&batch, &x->shape, x->shape.rank - 2, x->shape.rank);
  return tfcl_broadcast(b, x, batch);
}

enum { SAME_BATCH, BROADCAST_BATCH, MIXED_TYPES };

static tfcl_value batch_matmul(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value lhs = args->in[0], rhs = args->in[1];
  if (!tfcl_require(b, lhs->shape.rank >= 2 && rhs->shape.rank >= 2, "x and y need rank 2 or more"))
    return lhs;
  if (args->def->variant == MIXED_TYPES) {
    tfcl_dtype dtype = tfcl_wide_type(tfcl_type_attr(args, "Tout"));
    lhs = tfcl_convert(b, lhs, dtype), rhs = tfcl_convert(b, rhs, dtype);
  }
  tfcl_shape left = lhs->shape, right = rhs->shape, batch;
  left.rank -= 2, right.rank -= 2;
  tfcl_require(b, args->def->variant != SAME_BATCH || tfcl_same_shape(&left, &right),
               "the batches differ");
  if (!tfcl_require(b, tfcl_broadcast_shape(&left, &right, &batch), "the batches do not broadcast"))
    return lhs;
  lhs = transposed_if(b, tfcl_int_attr(args, "adj_x"), lhs);
  rhs = transposed_if(b, tfcl_int_attr(args, "adj_y"), rhs);
  if (!right.rank) return multiply(b, lhs, rhs, 0);  // The batch axes become part of M.
  lhs = broadcast_batch(b, lhs, batch);
  rhs = broadcast_batch(b, rhs, batch);
  return b->error ? lhs : multiply(b, lhs, rhs, (int)batch.rank);
}

const tfcl_op_def tfcl_matmul_ops[] = {
    {"MatMul", matmul, TFCL_NUMBERS},
    {"BatchMatMul", batch_matmul, TFCL_NUMBERS, SAME_BATCH},
    {"BatchMatMulV2", batch_matmul, TFCL_NUMBERS, BROADCAST_BATCH},
    {"BatchMatMulV3", batch_matmul, TFCL_NUMBERS, MIXED_TYPES},
    {0},
};
