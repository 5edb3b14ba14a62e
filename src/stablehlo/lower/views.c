// views.c: constants, and the ops that only move elements.
#include "ops/lib/indexing.h"
#include "stablehlo/lower/lowering.h"

static tfcl_value constant(tfcl_builder *b, const tfcl_hlo_use *u) {
  const tfcl_attr *value = tfcl_attr_of(&u->args, "value");
  const tfcl_tensor *t = &value->tensor;
  if (!tfcl_require(b, t->data, "it needs a dense value")) return NULL;
  return value->splat ? tfcl_splat(b, t->dtype, t->shape, tfcl_load_scalar(t->dtype, t->data, 0))
                      : tfcl_constant(b, t->dtype, t->shape, t->data);
}

static tfcl_value iota(tfcl_builder *b, const tfcl_hlo_use *u) {
  return tfcl_iota(b, u->types->dtype, u->types->shape,
                   tfcl_hlo_number(b, u, "iota_dimension", u->types->shape.rank));
}

static tfcl_value dimension_size(tfcl_builder *b, const tfcl_hlo_use *u) {
  const tfcl_shape *shape = &u->args.in[0]->shape;
  return tfcl_integer(b, TFCL_I32, shape->dims[tfcl_hlo_number(b, u, "dimension", shape->rank)]);
}

// TensorFlow writes this even where the size stays as it is.
static tfcl_value set_dimension_size(tfcl_builder *b, const tfcl_hlo_use *u) {
  if (u->args.in[1] == dimension_size(b, u)) return u->args.in[0];
  return tfcl_fail(b, TFCL_UNIMPLEMENTED, "dynamic shapes are not supported");
}

static tfcl_value reshape(tfcl_builder *b, const tfcl_hlo_use *u) {
  return tfcl_reshape(b, u->args.in[0], u->types->shape);
}

// An axis below `rank` for each of those of the operand.
static const int64_t *axis_each(tfcl_builder *b, const tfcl_hlo_use *u, const char *name,
                                int64_t rank) {
  tfcl_hlo_axes(b, u, name, rank, &(uint32_t){0});
  return tfcl_hlo_numbers(b, u, name, u->args.in[0]->shape.rank, 0, -1);
}

static tfcl_value broadcast(tfcl_builder *b, const tfcl_hlo_use *u) {
  tfcl_value x = u->args.in[0];
  const tfcl_shape *shape = &u->types->shape;
  const int64_t *axes = axis_each(b, u, "broadcast_dimensions", shape->rank);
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

static tfcl_value transpose(tfcl_builder *b, const tfcl_hlo_use *u) {
  return tfcl_transpose(b, u->args.in[0],
                        axis_each(b, u, "permutation", u->args.in[0]->shape.rank));
}

static tfcl_value reverse(tfcl_builder *b, const tfcl_hlo_use *u) {
  uint32_t axes = 0;
  tfcl_hlo_axes(b, u, "dimensions", u->args.in[0]->shape.rank, &axes);
  return tfcl_reverse(b, u->args.in[0], axes);
}

static tfcl_value slice(tfcl_builder *b, const tfcl_hlo_use *u) {
  tfcl_shape shape = u->args.in[0]->shape;
  const int64_t *starts = tfcl_hlo_numbers(b, u, "start_indices", shape.rank, 0, -1);
  const int64_t *limits = tfcl_hlo_numbers(b, u, "limit_indices", shape.rank, 0, -1);
  const int64_t *strides = tfcl_hlo_numbers(b, u, "strides", shape.rank, 1, 0);
  tfcl_view_attrs view = tfcl_whole_view(shape.rank);
  for (int d = 0; d < shape.rank; d++) {
    tfcl_require(b, starts[d] <= limits[d] && limits[d] <= shape.dims[d],
                 "the range of axis %d is not inside it", d);
    shape.dims[d] = tfcl_ceil_div(limits[d] - starts[d], strides[d]);
    view.start[d] = starts[d], view.step[d] = shape.dims[d] > 1 ? strides[d] : 1;
  }
  return tfcl_view(b, u->args.in[0], shape, view);
}

static tfcl_value pad(tfcl_builder *b, const tfcl_hlo_use *u) {
  tfcl_shape shape = u->args.in[0]->shape;
  const int64_t *low =
      tfcl_hlo_numbers(b, u, "edge_padding_low", shape.rank, -INT32_MAX, INT64_MIN);
  const int64_t *high =
      tfcl_hlo_numbers(b, u, "edge_padding_high", shape.rank, -INT32_MAX, INT64_MIN);
  const int64_t *interior = tfcl_hlo_numbers(b, u, "interior_padding", shape.rank, 0, -1);
  tfcl_pad_attrs attrs = {0};
  for (int d = 0; d < shape.rank; d++) {
    attrs.low[d] = low[d], attrs.interior[d] = shape.dims[d] > 1 ? interior[d] : 0;
    shape.dims[d] += low[d] + (shape.dims[d] - 1) * attrs.interior[d] + high[d];
  }
  tfcl_require_rank(b, u->args.in[1], 0, "the padding value");
  return tfcl_pad(b, u->args.in[0], u->args.in[1], shape, attrs);
}

static tfcl_value concatenate(tfcl_builder *b, const tfcl_hlo_use *u) {
  if (!tfcl_require(b, u->args.inputs > 0, "it needs an operand")) return NULL;
  int64_t axis = tfcl_hlo_number(b, u, "dimension", u->args.in[0]->shape.rank);
  return b->error ? NULL : tfcl_concat(b, u->args.in, u->args.inputs, axis);
}

// The operands from `first` on, moved so that a part of `sizes` lies inside the first operand.
static bool read_starts(tfcl_builder *b, const tfcl_hlo_use *u, int first, const int64_t *sizes,
                        tfcl_value *starts) {
  const tfcl_shape *shape = &u->args.in[0]->shape;
  tfcl_require(b, u->args.inputs == first + shape->rank, "it needs a start for each axis");
  for (int d = 0; d < shape->rank && !b->error; d++) {
    tfcl_require_rank(b, u->args.in[first + d], 0, "a start");
    tfcl_require(b, sizes[d] <= shape->dims[d], "the part is larger than the operand");
    starts[d] = tfcl_hlo_clamped(b, u->args.in[first + d], 0, shape->dims[d] - sizes[d]);
  }
  return !b->error;
}

static tfcl_value dynamic_slice(tfcl_builder *b, const tfcl_hlo_use *u) {
  if (!tfcl_require(b, u->args.inputs > 0, "it needs an operand")) return NULL;
  tfcl_value x = u->args.in[0], starts[TFCL_MAX_RANK] = {0};
  const int64_t *sizes = tfcl_hlo_numbers(b, u, "slice_sizes", x->shape.rank, 0, -1);
  read_starts(b, u, 1, sizes, starts);
  for (int d = 0; d < x->shape.rank && !b->error; d++)
    x = tfcl_slice_at(b, x, d, starts[d], sizes[d]);
  return x;
}

static tfcl_value dynamic_update_slice(tfcl_builder *b, const tfcl_hlo_use *u) {
  if (!tfcl_require(b, u->args.inputs > 1, "it needs an operand and an update")) return NULL;
  tfcl_value x = u->args.in[0], update = u->args.in[1], starts[TFCL_MAX_RANK] = {0};
  tfcl_require_rank(b, update, x->shape.rank, "the update");
  if (!read_starts(b, u, 2, update->shape.dims, starts)) return x;
  tfcl_value yes = tfcl_broadcast(b, tfcl_integer(b, TFCL_BOOL, true), update->shape);
  tfcl_value inside =
      tfcl_pad_at(b, yes, tfcl_integer(b, TFCL_BOOL, false), x->shape, (tfcl_pad_attrs){0}, starts);
  return tfcl_select(
      b, inside,
      tfcl_pad_at(b, update, tfcl_number(b, x, 0), x->shape, (tfcl_pad_attrs){0}, starts), x);
}

const tfcl_hlo_def tfcl_hlo_view_ops[] = {
    {"stablehlo.constant", constant, 0, 1},
    {"chlo.constant", constant, 0, 1},
    {"stablehlo.broadcast_in_dim", broadcast, 1, 1},
    {"stablehlo.reshape", reshape, 1, 1},
    {"stablehlo.transpose", transpose, 1, 1},
    {"stablehlo.iota", iota, 0, 1},
    {"stablehlo.get_dimension_size", dimension_size, 1, 1},
    {"stablehlo.set_dimension_size", set_dimension_size, 2, 1},
    {"stablehlo.reverse", reverse, 1, 1},
    {"stablehlo.slice", slice, 1, 1},
    {"stablehlo.pad", pad, 2, 1, 0, TFCL_HLO_SAME_RESULT_TYPE},
    {"stablehlo.concatenate", concatenate, TFCL_HLO_ANY, 1},
    {"stablehlo.dynamic_slice", dynamic_slice, TFCL_HLO_ANY, 1},
    {"stablehlo.dynamic_update_slice", dynamic_update_slice, TFCL_HLO_ANY, 1},
    {0},
};
