// table.c: joins the families of ops into one table.
#include "ops/table.h"

// Each family's table ends with {0}.
extern const tfcl_op_def tfcl_math_ops[], tfcl_cast_ops[], tfcl_activation_ops[], tfcl_nn_ops[],
    tfcl_normalization_ops[], tfcl_reduce_ops[], tfcl_segment_ops[], tfcl_sorting_ops[],
    tfcl_matmul_ops[], tfcl_einsum_ops[], tfcl_convolution_ops[], tfcl_pool_ops[], tfcl_shape_ops[],
    tfcl_array_ops[], tfcl_pad_ops[], tfcl_slice_ops[], tfcl_index_ops[], tfcl_diagonal_ops[],
    tfcl_block_ops[], tfcl_resize_ops[], tfcl_warp_ops[], tfcl_color_ops[], tfcl_recurrent_ops[],
    tfcl_variable_ops[], tfcl_optimizer_ops[], tfcl_random_ops[], tfcl_xla_ops[], tfcl_list_ops[];

static const tfcl_op_def *const families[] = {
    tfcl_math_ops,          tfcl_cast_ops,     tfcl_activation_ops,  tfcl_nn_ops,
    tfcl_normalization_ops, tfcl_reduce_ops,   tfcl_segment_ops,     tfcl_sorting_ops,
    tfcl_matmul_ops,        tfcl_einsum_ops,   tfcl_convolution_ops, tfcl_pool_ops,
    tfcl_shape_ops,         tfcl_array_ops,    tfcl_pad_ops,         tfcl_slice_ops,
    tfcl_index_ops,         tfcl_diagonal_ops, tfcl_block_ops,       tfcl_resize_ops,
    tfcl_warp_ops,          tfcl_color_ops,    tfcl_recurrent_ops,   tfcl_variable_ops,
    tfcl_optimizer_ops,     tfcl_random_ops,   tfcl_xla_ops,
};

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
