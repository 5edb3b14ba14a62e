// pads.c: constant and mirror padding.
#include "ops/lib/indexing.h"

static tfcl_value pad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0], pads = tfcl_convert(b, args->in[1], TFCL_I64), lows[TFCL_MAX_RANK];
  tfcl_value fill = args->inputs > 2 ? args->in[2] : tfcl_number(b, x, 0);
  tfcl_shape shape = x->shape;
  tfcl_require_rank(b, fill, 0, "the padding value");
  tfcl_require(b, pads->shape.rank == 2 && pads->shape.dims[1] == 2,
               "paddings must be a matrix with 2 columns");
  if (!tfcl_require(b, pads->shape.dims[0] == shape.rank,
                    "the number of paddings must be the rank of inputs") ||
      !tfcl_require(b, tfcl_const_true(b, tfcl_in_range(b, pads, INT64_MAX / 8)),
                    "paddings must be non-negative"))
    return x;
  const int64_t *added =
      tfcl_const_list(b, tfcl_reduce(b, TFCL_ADD, pads, 2), shape.rank, "paddings");
  for (int64_t d = 0; d < shape.rank; d++) {
    lows[d] = tfcl_element_at(b, pads, 2 * d);
    shape.dims[d] += added[d];
  }
  return tfcl_pad_at(b, x, fill, shape, (tfcl_pad_attrs){0}, lows);
}

// The source index of each element of a padded axis. SYMMETRIC repeats the edge; REFLECT does not.
static tfcl_value mirror_indices(tfcl_builder *b, const tfcl_args *args, int64_t size,
                                 const int64_t pads[2]) {
  int symmetric = tfcl_attr_is(args, "mode", "SYMMETRIC");
  tfcl_require(
      b, tfcl_min_i64(pads[0], pads[1]) >= 0 && tfcl_max_i64(pads[0], pads[1]) < size + symmetric,
      "paddings must be from 0 to what the axis can mirror");
  if (b->error) return args->in[1];
  tfcl_value i =
      tfcl_iota(b, tfcl_index_type(pads[0] + 2 * size), TFCL_SHAPE(pads[0] + size + pads[1]), 0);
  i = tfcl_plus(b, i, (double)-pads[0]);
  i = tfcl_max(b, i, tfcl_plus(b, tfcl_neg(b, i), -symmetric));
  return tfcl_min(b, i, tfcl_plus(b, tfcl_neg(b, i), (double)(2 * size - 2 + symmetric)));
}

// The variant is true for the gradient.
static tfcl_value mirror_pad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  tfcl_require_shape(b, args->in[1], TFCL_SHAPE(x->shape.rank, 2), "paddings");
  const int64_t *pads = tfcl_const_list(b, args->in[1], 2 * x->shape.rank, "paddings");
  for (int d = 0; d < x->shape.rank && !b->error; d++, pads += 2) {
    if (!pads[0] && !pads[1]) continue;
    int64_t size = x->shape.dims[d];
    for (int side = 0; side < 2 && args->def->variant; side++)
      size -= tfcl_clamp(pads[side], 0, size);
    tfcl_value sources = mirror_indices(b, args, size, pads);
    x = args->def->variant ? tfcl_take_grad(b, x, sources, d, size)
                           : tfcl_take(b, x, sources, d, 0);
  }
  return x;
}

const tfcl_op_def tfcl_pad_ops[] = {
    {"Pad", pad, TFCL_MOVABLE, .const_args = TFCL_ARG(1)},
    {"PadV2", pad, TFCL_MOVABLE, .const_args = TFCL_ARG(1)},
    {"MirrorPad", mirror_pad, TFCL_MOVABLE, false, TFCL_ARG(1)},
    {"MirrorPadGrad", mirror_pad, TFCL_ADDITIVE, true, TFCL_ARG(1)},
    {0},
};
