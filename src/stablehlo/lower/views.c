// views.c: constants and data movement ops.
#include "ops/lib/indexing.h"
#include "stablehlo/lower/lowering.h"

static tfcl_value constant(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  const tfcl_attr *value = tfcl_attr_of(&ctx->args, "value");
  const tfcl_tensor *t = &value->tensor;
  if (!tfcl_require(b, t->data, "expected a dense value")) return NULL;
  tfcl_hlo_type type = tfcl_hlo_type_of_attr(value);
  tfcl_complex z = {0};
  for (int part = 0; part <= type.is_complex && value->splat; part++)
    *(part ? &z.im : &z.re) =
        tfcl_splat(b, type.dtype, type.shape, tfcl_load_scalar(type.dtype, t->data, part));
  if (!value->splat)
    z = tfcl_decode(b, tfcl_hlo_element_type(&type), tfcl_constant(b, t->dtype, t->shape, t->data));
  return tfcl_complex_output(&ctx->args, 0, z);
}

static tfcl_value iota(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  return tfcl_iota(b, ctx->types->dtype, ctx->types->shape,
                   tfcl_hlo_index(b, ctx, "iota_dimension", ctx->types->shape.rank));
}

static tfcl_value dimension_size(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  const tfcl_shape *shape = &ctx->args.in[0]->shape;
  int64_t size = shape->dims[tfcl_hlo_index(b, ctx, "dimension", shape->rank)];
  tfcl_require(b, size <= INT32_MAX, "the size %" PRId64 " does not fit an i32", size);
  return tfcl_integer(b, TFCL_I32, size);
}

// TensorFlow emits this op even where the size does not change.
static tfcl_value set_dimension_size(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  if (ctx->args.in[1] == dimension_size(b, ctx)) return ctx->args.in[0];
  return tfcl_fail(b, TFCL_UNIMPLEMENTED, "dynamic shapes are not supported");
}

static tfcl_value reshape(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  return tfcl_reshape(b, ctx->args.in[0], ctx->types->shape);
}

// Reads one distinct axis in [0, rank) per axis of the operand.
static const int64_t *axis_mapping(tfcl_builder *b, const tfcl_hlo_ctx *ctx, const char *name,
                                   int64_t rank) {
  tfcl_hlo_axes(b, ctx, name, rank, &(uint32_t){0});
  return tfcl_hlo_ints(b, ctx, name, ctx->args.in[0]->shape.rank, 0, -1);
}

static tfcl_value broadcast(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  tfcl_value x = ctx->args.in[0];
  const tfcl_shape *shape = &ctx->types->shape;
  const int64_t *axes = axis_mapping(b, ctx, "broadcast_dimensions", shape->rank);
  tfcl_view_attrs view = tfcl_whole_view(shape->rank);
  for (int d = 0; d < shape->rank; d++) view.axis[d] = -1;
  for (int d = 0; d < x->shape.rank; d++)
    if (x->shape.dims[d] == shape->dims[axes[d]])
      view.axis[axes[d]] = d;
    else
      tfcl_require(b, x->shape.dims[d] == 1, "axis %d cannot be broadcast", d);
  return tfcl_is_splat(x) ? tfcl_splat(b, x->dtype, *shape, x->constant.splat)
                          : tfcl_view(b, x, *shape, view);
}

static tfcl_value transpose(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  return tfcl_transpose(b, ctx->args.in[0],
                        axis_mapping(b, ctx, "permutation", ctx->args.in[0]->shape.rank));
}

static tfcl_value reverse(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  uint32_t axes = 0;
  tfcl_hlo_axes(b, ctx, "dimensions", ctx->args.in[0]->shape.rank, &axes);
  return tfcl_reverse(b, ctx->args.in[0], axes);
}

static tfcl_value slice(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  tfcl_shape shape = ctx->args.in[0]->shape;
  const int64_t *starts = tfcl_hlo_ints(b, ctx, "start_indices", shape.rank, 0, -1);
  const int64_t *limits = tfcl_hlo_ints(b, ctx, "limit_indices", shape.rank, 0, -1);
  const int64_t *strides = tfcl_hlo_ints(b, ctx, "strides", shape.rank, 1, 0);
  tfcl_view_attrs view = tfcl_whole_view(shape.rank);
  for (int d = 0; d < shape.rank; d++) {
    tfcl_require(b, starts[d] <= limits[d] && limits[d] <= shape.dims[d],
                 "the slice is out of bounds on axis %d", d);
    shape.dims[d] = tfcl_ceil_div(limits[d] - starts[d], strides[d]);
    view.start[d] = starts[d], view.step[d] = shape.dims[d] > 1 ? strides[d] : 1;
  }
  return tfcl_view(b, ctx->args.in[0], shape, view);
}

static tfcl_value pad(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  tfcl_shape shape = ctx->args.in[0]->shape;
  const int64_t *low =
      tfcl_hlo_ints(b, ctx, "edge_padding_low", shape.rank, -TFCL_HLO_MAX_ELEMENTS, INT64_MIN);
  const int64_t *high =
      tfcl_hlo_ints(b, ctx, "edge_padding_high", shape.rank, -TFCL_HLO_MAX_ELEMENTS, INT64_MIN);
  const int64_t *interior = tfcl_hlo_ints(b, ctx, "interior_padding", shape.rank, 0, -1);
  tfcl_pad_attrs attrs = {0};
  for (int d = 0; d < shape.rank; d++) {
    attrs.low[d] = low[d], attrs.interior[d] = shape.dims[d] > 1 ? interior[d] : 0;
    shape.dims[d] = low[d] + tfcl_hlo_dilated(b, shape.dims[d], interior[d] + 1) + high[d];
  }
  tfcl_require_rank(b, ctx->args.in[1], 0, "the padding value");
  return tfcl_pad(b, ctx->args.in[0], ctx->args.in[1], shape, attrs);
}

static tfcl_value concatenate(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  if (!tfcl_require(b, ctx->args.inputs > 0, "expected an operand")) return NULL;
  int64_t axis = tfcl_hlo_index(b, ctx, "dimension", ctx->args.in[0]->shape.rank);
  return b->error ? NULL : tfcl_concat(b, ctx->args.in, ctx->args.inputs, axis);
}

// Reads start indices from operand `first` on, clamped so that a slice of `sizes` is in bounds.
static bool get_starts(tfcl_builder *b, const tfcl_hlo_ctx *ctx, int first, const int64_t *sizes,
                       tfcl_value *starts) {
  const tfcl_shape *shape = &ctx->args.in[0]->shape;
  tfcl_require(b, ctx->args.inputs == first + shape->rank, "expected one start index per axis");
  for (int d = 0; d < shape->rank && !b->error; d++) {
    tfcl_require_rank(b, ctx->args.in[first + d], 0, "a start");
    tfcl_require(b, sizes[d] <= shape->dims[d], "the slice is larger than the operand");
    starts[d] = tfcl_hlo_clamp_index(b, ctx->args.in[first + d], 0, shape->dims[d] - sizes[d]);
  }
  return !b->error;
}

static tfcl_value dynamic_slice(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  if (!tfcl_require(b, ctx->args.inputs > 0, "expected an operand")) return NULL;
  tfcl_value x = ctx->args.in[0], starts[TFCL_MAX_RANK] = {0};
  const int64_t *sizes = tfcl_hlo_ints(b, ctx, "slice_sizes", x->shape.rank, 0, -1);
  get_starts(b, ctx, 1, sizes, starts);
  for (int d = 0; d < x->shape.rank && !b->error; d++)
    x = tfcl_slice_at(b, x, d, starts[d], sizes[d]);
  return x;
}

static tfcl_value dynamic_update_slice(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  if (!tfcl_require(b, ctx->args.inputs > 1, "expected an operand and an update")) return NULL;
  tfcl_value x = ctx->args.in[0], update = ctx->args.in[1], starts[TFCL_MAX_RANK] = {0};
  tfcl_require_rank(b, update, x->shape.rank, "the update");
  if (!get_starts(b, ctx, 2, update->shape.dims, starts)) return x;
  return tfcl_update_slice(b, x, update, starts);
}

const tfcl_hlo_def tfcl_hlo_view_ops[] = {
    {"stablehlo.constant", constant, 0, 1, 0, TFCL_HLO_COMPLEX},
    {"chlo.constant", constant, 0, 1, 0, TFCL_HLO_COMPLEX},
    {"stablehlo.broadcast_in_dim", broadcast, 1, 1, 0, TFCL_HLO_BY_PARTS},
    {"stablehlo.reshape", reshape, 1, 1, 0, TFCL_HLO_BY_PARTS},
    {"stablehlo.transpose", transpose, 1, 1, 0, TFCL_HLO_BY_PARTS},
    {"stablehlo.iota", iota, 0, 1, 0, TFCL_HLO_BY_PARTS},
    {"stablehlo.get_dimension_size", dimension_size, 1, 1, 0, TFCL_HLO_BY_PARTS},
    {"stablehlo.set_dimension_size", set_dimension_size, 2, 1, 0, TFCL_HLO_BY_PARTS},
    {"stablehlo.reverse", reverse, 1, 1, 0, TFCL_HLO_BY_PARTS},
    {"stablehlo.slice", slice, 1, 1, 0, TFCL_HLO_BY_PARTS},
    {"stablehlo.pad", pad, 2, 1, 0, TFCL_HLO_SAME_RESULT_TYPE | TFCL_HLO_BY_PARTS},
    {"stablehlo.concatenate", concatenate, TFCL_HLO_ANY, 1, 0, TFCL_HLO_BY_PARTS},
    {"stablehlo.dynamic_slice", dynamic_slice, TFCL_HLO_ANY, 1, 0, TFCL_HLO_BY_PARTS},
    {"stablehlo.dynamic_update_slice", dynamic_update_slice, TFCL_HLO_ANY, 1, 0, TFCL_HLO_BY_PARTS},
    {0},
};
