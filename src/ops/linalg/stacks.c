// stacks.c: shapes, masks and scaling for stacks of matrices.
#include "ops/linalg/stacks.h"

static bool require_matrices(tfcl_builder *b, tfcl_value a) {
  return tfcl_require(b, a->shape.rank >= 2, "Input tensor must have rank >= 2, got %d",
                      (int)a->shape.rank);
}

bool tfcl_require_square(tfcl_builder *b, tfcl_value a) {
  int64_t rank = a->shape.rank;
  return require_matrices(b, a) &&
         tfcl_require(b, a->shape.dims[rank - 2] == a->shape.dims[rank - 1],
                      "Input matrix must be square, got %s", tfcl_shape_text(b->arena, &a->shape));
}

bool tfcl_require_same_batch(tfcl_builder *b, tfcl_value a, tfcl_value rhs) {
  int64_t rank = a->shape.rank;
  require_matrices(b, a);
  tfcl_require(b, rank == rhs->shape.rank, "All input tensors must have the same rank.");
  for (int d = 0; d < rank - 2 && !b->error; d++)
    tfcl_require(b, a->shape.dims[d] == rhs->shape.dims[d],
                 "All input tensors must have the same outer dimensions.");
  return !b->error;
}

tfcl_complex tfcl_as_stack(tfcl_builder *b, tfcl_complex z) {
  if (!require_matrices(b, z.re)) return z;
  return TFCL_MAP_PARTS(tfcl_reshape, b, z, tfcl_collapse(&z.re->shape, 0, z.re->shape.rank - 2));
}

tfcl_value tfcl_output_stack(tfcl_builder *b, const tfcl_args *args, int k, tfcl_complex z) {
  tfcl_shape shape = TFCL_SCALAR;
  tfcl_shape_extend(&shape, &args->in[0]->shape, 0, args->in[0]->shape.rank - 2);
  tfcl_shape_extend(&shape, &z.re->shape, 1, z.re->shape.rank);
  z = TFCL_MAP_PARTS(tfcl_reshape, b, z, shape);
  return args->out[k] = tfcl_complex_output(args, k, z);
}

tfcl_value tfcl_row_numbers(tfcl_builder *b, tfcl_complex z) {
  return tfcl_iota(b, TFCL_I32, TFCL_SHAPE(1, tfcl_rows_of(z), 1), 1);
}

tfcl_value tfcl_column_numbers(tfcl_builder *b, tfcl_complex z) {
  return tfcl_iota(b, TFCL_I32, TFCL_SHAPE(1, 1, tfcl_columns_of(z)), 2);
}

tfcl_value tfcl_diagonal_of(tfcl_builder *b, tfcl_value x, int64_t axis) {
  if (b->error) return x;
  tfcl_value flat = tfcl_reshape(b, x, tfcl_collapse(&x->shape, axis, axis + 2));
  tfcl_view_attrs view = tfcl_whole_view(flat->shape.rank);
  view.step[axis] = x->shape.dims[axis] + 1;
  return tfcl_view(b, flat, tfcl_without_axis(&x->shape, axis), view);
}

tfcl_value tfcl_line_of(tfcl_builder *b, tfcl_value x, int64_t axis, tfcl_value index) {
  tfcl_value is_line = tfcl_eq(b, tfcl_iota(b, TFCL_I32, x->shape, axis), index);
  return tfcl_reduce_keep(b, TFCL_ADD, tfcl_where_else(b, is_line, x, 0), 1U << axis);
}

tfcl_complex tfcl_scalar_matrices(tfcl_builder *b, tfcl_complex like, tfcl_shape size,
                                  double diagonal) {
  tfcl_value zeros = tfcl_zeros(b, like.re->dtype, size);
  tfcl_value on_diagonal =
      tfcl_eq(b, tfcl_iota(b, TFCL_I32, size, 1), tfcl_iota(b, TFCL_I32, size, 2));
  return (tfcl_complex){
      diagonal == 0 ? zeros : tfcl_select(b, on_diagonal, tfcl_number(b, zeros, diagonal), zeros),
      like.im ? zeros : NULL};
}

tfcl_complex tfcl_resize_matrices(tfcl_builder *b, tfcl_complex z, int64_t rows, int64_t columns) {
  tfcl_pad_attrs pad = {0};
  pad.axes = 1 << 1 | 1 << 2;
  return TFCL_MAP_PARTS(tfcl_pad, b, z, tfcl_number(b, z.re, 0),
                        TFCL_SHAPE(tfcl_count_of(z), rows, columns), pad);
}

tfcl_complex tfcl_pair_or(tfcl_builder *b, tfcl_value condition, tfcl_complex z, double otherwise) {
  return tfcl_complex_select(b, condition, z, tfcl_complex_number(b, z, otherwise));
}

tfcl_value tfcl_larger_part(tfcl_builder *b, tfcl_complex z) {
  tfcl_value re = tfcl_abs(b, z.re);
  return z.im ? tfcl_max(b, re, tfcl_abs(b, z.im)) : re;
}

tfcl_complex tfcl_permute_columns(tfcl_builder *b, tfcl_complex z, tfcl_value order) {
  order = tfcl_view(b, order, z.re->shape, (tfcl_view_attrs){{0, -1, 1}, {1, 0, 1}});
  return TFCL_MAP_PARTS(tfcl_gather, b, z, order, 2);
}

tfcl_equilibrated tfcl_equilibrate(tfcl_builder *b, tfcl_complex z, uint32_t axes) {
  tfcl_dtype dtype = z.re->dtype, word = dtype == TFCL_F64 ? TFCL_I64 : TFCL_I32;
  double tiny = tfcl_smallest_normal(z.re);
  int64_t bias = dtype == TFCL_F64 ? DBL_MAX_EXP - 1 : FLT_MAX_EXP - 1;
  int shift = dtype == TFCL_F64 ? DBL_MANT_DIG - 1 : FLT_MANT_DIG - 1;
  tfcl_value peak = tfcl_reduce_keep(b, TFCL_MAX, tfcl_larger_part(b, z), axes);
  tfcl_value finite = tfcl_is_finite(b, peak);
  peak = tfcl_clip(b, tfcl_where_else(b, finite, peak, 1), tiny, 1 / tiny);
  // The peak's exponent alone, and its negation.
  tfcl_value unit =
      tfcl_and(b, tfcl_bitcast(b, peak, word), tfcl_integer(b, word, (2 * bias + 1) << shift));
  tfcl_value inverse = tfcl_sub(b, tfcl_integer(b, word, 2 * bias << shift), unit);
  return (tfcl_equilibrated){TFCL_MAP_PARTS(tfcl_mul, b, z, tfcl_bitcast(b, inverse, dtype)),
                             tfcl_bitcast(b, unit, dtype), finite};
}
