// variance.c: computes a sum of squared deviations without waiting for the mean, so that batch
// statistics take one pass over their data.
//
// Each split of n values is shifted by its own first value k, and gives s = sum(x - k) and
// q = sum((x - k)^2). Its squared deviations from any m then sum to (q - s^2 / n) + n (k - m + s /
// n)^2: see Chan, Golub and LeVeque, "Algorithms for computing the sample variance". Since k is one
// of the values, the first term cancels at most log2(n) bits, however large the mean is.
#include "compiler/rewrite/rewrite.h"
#include "ir/shape.h"

static bool is_constant_along(tfcl_value x, uint32_t axes) {
  for (int d = 0; d < x->shape.rank && x->op == TFCL_VIEW; d++)
    if (tfcl_has_bit(axes, d) && x->shape.dims[d] > 1 && x->view.axis[d] >= 0) return false;
  return x->op == TFCL_VIEW;
}

// The first element along each of the axes of a view that broadcasts along them.
static tfcl_value without_broadcast(tfcl_builder *b, tfcl_value x, uint32_t axes,
                                    const tfcl_unit *unit) {
  tfcl_node node = *x;
  for (int d = 0; d < x->shape.rank; d++)
    if (tfcl_has_bit(axes, d)) node.shape.dims[d] = 1;
  return tfcl_simplify(b, node, unit);
}

// The first value of each split of [outer, length, inner], as [splits, outer, inner]; and in
// `repeated`, as [outer, length, inner].
static tfcl_value first_values(tfcl_builder *b, tfcl_value x, int64_t split_size,
                               tfcl_value *repeated) {
  const int64_t *dims = x->shape.dims, splits = tfcl_ceil_div(dims[1], split_size);
  tfcl_value wide = tfcl_view(b, x, TFCL_SHAPE(dims[0], splits, split_size, dims[2]),
                              (tfcl_view_attrs){{0, 1, -1, 2}, {1, split_size, 0, 1}});
  wide = tfcl_reshape(b, wide, TFCL_SHAPE(dims[0], splits * split_size, dims[2]));
  *repeated = tfcl_slice(b, wide, 1, 0, dims[1]);
  return tfcl_view(b, x, TFCL_SHAPE(splits, dims[0], dims[2]),
                   (tfcl_view_attrs){{1, 0, 2}, {split_size, 1, 1}});
}

static tfcl_value split_lengths(tfcl_builder *b, tfcl_value like, int64_t length,
                                int64_t split_size) {
  tfcl_value size = tfcl_integer(b, TFCL_I32, split_size);
  tfcl_value start = tfcl_mul(b, tfcl_iota(b, TFCL_I32, like->shape, 0), size);
  return tfcl_convert(b, tfcl_min(b, tfcl_sub(b, tfcl_integer(b, TFCL_I32, length), start), size),
                      like->dtype);
}

tfcl_value tfcl_split_variance(tfcl_builder *b, tfcl_value sum, int64_t split_size,
                               const tfcl_unit *unit) {
  tfcl_value square = sum->in[0], deviation = square->in[0];
  uint32_t axes = sum->reduction.axes;
  if (sum->op != TFCL_REDUCE || sum->reduction.combiner != TFCL_ADD || square->op != TFCL_MUL ||
      deviation != square->in[1] || deviation->op != TFCL_SUB ||
      !tfcl_dtype_in(sum->dtype, TFCL_FLOATS) || tfcl_size(square) > INT32_MAX / 2)
    return NULL;
  int side = is_constant_along(deviation->in[1], axes), first = __builtin_ctz(axes);
  bool adjacent = !((axes >> first) & ((axes >> first) + 1));
  if (!adjacent || !is_constant_along(deviation->in[side], axes)) return NULL;
  int64_t length = tfcl_reduction_length(sum), outer = tfcl_extent(&square->shape, 0, first);
  tfcl_shape shape = TFCL_SHAPE(outer, length, tfcl_size(sum) / outer);
  tfcl_value x = tfcl_reshape(b, deviation->in[!side], shape), repeated;
  tfcl_value shift = first_values(b, x, split_size, &repeated), shifted = tfcl_sub(b, x, repeated);
  tfcl_value s = tfcl_reduce_splits(b, TFCL_ADD, shifted, 2, split_size);
  tfcl_value q = tfcl_reduce_splits(b, TFCL_ADD, tfcl_mul(b, shifted, shifted), 2, split_size);
  tfcl_value n = split_lengths(b, s, length, split_size);
  tfcl_value mean = tfcl_reshape(b, without_broadcast(b, deviation->in[side], axes, unit),
                                 tfcl_without_axis(&shape, 1));
  tfcl_value distance = tfcl_add(b, tfcl_sub(b, shift, mean), tfcl_div(b, s, n));
  // Not s / n again, which would then be stored by a kernel of its own.
  tfcl_value offset = tfcl_mul(b, s, tfcl_div(b, tfcl_number(b, n, 1), n));
  tfcl_value within = tfcl_max(b, tfcl_sub(b, q, tfcl_mul(b, s, offset)), tfcl_number(b, q, 0));
  tfcl_value total = tfcl_add(b, within, tfcl_mul(b, n, tfcl_mul(b, distance, distance)));
  return tfcl_reshape(b, tfcl_reduce(b, TFCL_ADD, total, 1), sum->shape);
}
