// operands.c: reads and range-checks attributes and operands, so that formulas cannot overflow.
#include "base/system.h"
#include "ops/table.h"
#include "stablehlo/lower/lowering.h"

// Reads a short list of integers, none beyond the largest size. A missing attribute is an empty
// list.
static tfcl_int_list short_list(tfcl_builder *b, const tfcl_hlo_ctx *ctx, const char *name) {
  const tfcl_attr *attr = tfcl_attr_of(&ctx->args, name);
  bool valid = (!attr->name || attr->list.at) && attr->list.count <= 2L * TFCL_MAX_RANK;
  for (int64_t i = 0; i < attr->list.count && valid; i++)
    valid = attr->list.at[i] >= -TFCL_HLO_MAX_ELEMENTS && attr->list.at[i] <= TFCL_HLO_MAX_ELEMENTS;
  if (tfcl_require(b, valid, "%s must be a short list of integers within +-%" PRId64, name,
                   TFCL_HLO_MAX_ELEMENTS))
    return attr->list;
  return (tfcl_int_list){0};
}

const int64_t *tfcl_hlo_ints(tfcl_builder *b, const tfcl_hlo_ctx *ctx, const char *name,
                             int64_t count, int64_t min, int64_t fallback) {
  tfcl_int_list list = short_list(b, ctx, name);
  tfcl_require(b, list.count == count || (!list.count && fallback >= min),
               "%s must have %d entries", name, (int)count);
  for (int64_t i = 0; i < list.count; i++)
    tfcl_require(b, list.at[i] >= min, "%s must be at least %" PRId64, name, min);
  if (list.count && !b->error) return list.at;
  int64_t *defaults = TFCL_NEW(b->arena, int64_t, count);
  for (int64_t i = 0; i < count; i++) defaults[i] = tfcl_max_i64(min, fallback);
  return defaults;
}

int64_t tfcl_hlo_index(tfcl_builder *b, const tfcl_hlo_ctx *ctx, const char *name, int64_t limit) {
  int64_t number = tfcl_hlo_ints(b, ctx, name, 1, 0, -1)[0];
  return tfcl_require(b, number < limit, "%s must be below %" PRId64, name, limit) ? number : 0;
}

tfcl_int_list tfcl_hlo_axes(tfcl_builder *b, const tfcl_hlo_ctx *ctx, const char *name,
                            int64_t rank, uint32_t *seen) {
  tfcl_int_list axes = short_list(b, ctx, name);
  for (int64_t i = 0; i < axes.count; i++) {
    int64_t axis = axes.at[i];
    if (!tfcl_require(b, axis >= 0 && axis < rank && !tfcl_has_bit(*seen, (int)axis),
                      "axis %" PRId64 " in %s is repeated, or outside a rank of %d", axis, name,
                      (int)rank))
      return (tfcl_int_list){0};
    *seen |= 1U << axis;
  }
  return axes;
}

bool tfcl_hlo_require_types(tfcl_builder *b, tfcl_value x, uint32_t types) {
  return tfcl_require(b, tfcl_dtype_in(x->dtype, types), "unsupported element type %s",
                      tfcl_dtype_name(x->dtype));
}

tfcl_value tfcl_hlo_clamp_index(tfcl_builder *b, tfcl_value x, int64_t low, int64_t high) {
  tfcl_require(b, tfcl_dtype_in(x->dtype, TFCL_INTEGERS), "indices must be integers");
  if (x->dtype == TFCL_U64) x = tfcl_min(b, x, tfcl_integer(b, TFCL_U64, high));
  return tfcl_clip(b, tfcl_convert(b, x, TFCL_I64), (double)low, (double)high);
}

tfcl_value tfcl_hlo_via_tf_op(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  tfcl_args args = ctx->args;
  args.def = tfcl_find_op(ctx->op->def->tf_op), args.attrs = &(tfcl_attrs){0};
  args.types = &args.in[0]->dtype;
  uint32_t types = args.def->types;
  if (types == TFCL_COMPLEX) types = TFCL_FLOATS;
  if (!tfcl_hlo_require_types(b, args.in[0], types)) return NULL;
  unsigned precision = tfcl_extend_precision();
  tfcl_value y = args.def->lower(b, &args);
  tfcl_restore_precision(precision);
  return y;
}

int64_t tfcl_hlo_dilated(tfcl_builder *b, int64_t size, int64_t dilation) {
  if (size <= 1) return size;
  if (dilation <= TFCL_HLO_MAX_ELEMENTS / (size - 1)) return (size - 1) * dilation + 1;
  tfcl_fail(b, TFCL_UNIMPLEMENTED, "a dilated axis is too long");
  return 0;
}

void tfcl_hlo_window_dims(tfcl_builder *b, const tfcl_hlo_ctx *ctx, const char *base_attr,
                          const char *window_attr, int count, const int64_t *inputs,
                          const int64_t *sizes, tfcl_window_dim *dims) {
  const int64_t *strides = tfcl_hlo_ints(b, ctx, "window_strides", count, 1, 1);
  const int64_t *base_dilations = tfcl_hlo_ints(b, ctx, base_attr, count, 1, 1);
  const int64_t *dilations = tfcl_hlo_ints(b, ctx, window_attr, count, 1, 1);
  const int64_t *padding = tfcl_hlo_ints(b, ctx, "padding", 2L * count, -TFCL_HLO_MAX_ELEMENTS, 0);
  for (int64_t d = 0; d < count; d++) {
    int64_t low = padding[2 * d], high = padding[2 * d + 1];
    int64_t padded = low + tfcl_hlo_dilated(b, inputs[d], base_dilations[d]) + high;
    int64_t span = tfcl_hlo_dilated(b, sizes[d], dilations[d]);
    int64_t output =
        b->error || padded <= 0 || span > padded ? 0 : (padded - span) / strides[d] + 1;
    dims[d] = (tfcl_window_dim){sizes[d], .low = low, .input = inputs[d], output, low || high};
    dims[d].stride = output > 1 ? strides[d] : 1;
    dims[d].dilation = sizes[d] > 1 ? dilations[d] : 1;
    dims[d].base_dilation = inputs[d] > 1 ? base_dilations[d] : 1;
  }
}
