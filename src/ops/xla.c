// xla.c: the ops of tf2xla that Keras and jax2tf emit. A start is clamped so that its slice fits.
#include "ops/lib/formula.h"

static bool get_starts(tfcl_builder *b, tfcl_value x, tfcl_value indices, tfcl_value *starts) {
  if (!tfcl_require_shape(b, indices, TFCL_SHAPE(x->shape.rank), "the indices")) return false;
  for (int d = 0; d < x->shape.rank; d++) starts[d] = tfcl_element(b, indices, d);
  return true;
}

static tfcl_value dynamic_slice(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0], starts[TFCL_MAX_RANK] = {0};
  const int64_t *sizes = tfcl_const_list(b, args->in[2], x->shape.rank, "size_indices");
  get_starts(b, x, args->in[1], starts);
  for (int d = 0; d < x->shape.rank; d++)
    if (tfcl_require(b, sizes[d] >= 0 && sizes[d] <= x->shape.dims[d],
                     "the slice does not fit axis %d", d))
      x = tfcl_slice_at(b, x, d, starts[d], sizes[d]);
  return x;
}

static tfcl_value dynamic_update_slice(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0], starts[TFCL_MAX_RANK] = {0};
  return get_starts(b, x, args->in[2], starts) ? tfcl_update_slice(b, x, args->in[1], starts) : x;
}

static tfcl_value pad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_shape shape = args->in[0]->shape;
  const int64_t *low = tfcl_const_list(b, args->in[2], shape.rank, "padding_low");
  const int64_t *high = tfcl_const_list(b, args->in[3], shape.rank, "padding_high");
  const int64_t *interior = tfcl_const_list(b, args->in[4], shape.rank, "padding_interior");
  tfcl_pad_attrs attrs = {0};
  tfcl_require_rank(b, args->in[1], 0, "padding_value");
  for (int d = 0; d < shape.rank; d++) {
    bool valid = low[d] == (int32_t)low[d] && high[d] == (int32_t)high[d] && interior[d] >= 0 &&
                 interior[d] < INT32_MAX;
    if (!tfcl_require(b, valid, "the padding of axis %d is out of range", d)) break;
    attrs.low[d] = low[d], attrs.interior[d] = shape.dims[d] > 1 ? interior[d] : 0;
    shape.dims[d] += low[d] + (shape.dims[d] - 1) * attrs.interior[d] + high[d];
  }
  return tfcl_pad(b, args->in[0], args->in[1], shape, attrs);
}

static tfcl_value identity(tfcl_builder *b, const tfcl_args *args) {
  (void)b;
  return args->in[0];
}

const tfcl_op_def tfcl_xla_ops[] = {
    {"XlaDynamicSlice", dynamic_slice, TFCL_MOVABLE, .const_args = TFCL_ARG(2)},
    {"XlaDynamicUpdateSlice", dynamic_update_slice, TFCL_MOVABLE},
    {"XlaPad", pad, TFCL_MOVABLE, .const_args = TFCL_ARG(2) | TFCL_ARG(3) | TFCL_ARG(4)},
    {"XlaSharding", identity, TFCL_MOVABLE},
    {0},
};
