// window.c: TensorFlow's rules for strides, dilations and padding.
#include "ops/lib/window.h"

#include <math.h>

static bool channels_first(const tfcl_args *args) {
  return tfcl_attr_is(args, "data_format", "NCHW") || tfcl_attr_is(args, "data_format", "NCDHW");
}

int64_t tfcl_channel_axis(const tfcl_args *args, tfcl_value x) {
  return channels_first(args) ? 1 : x->shape.rank - 1;
}

tfcl_value tfcl_channels_last(tfcl_builder *b, const tfcl_args *args, tfcl_value x, int64_t rank) {
  if (tfcl_attr_is(args, "data_format", "NCHW_VECT_C"))
    tfcl_fail(b, TFCL_UNIMPLEMENTED, "the data format NCHW_VECT_C is not supported");
  if (!tfcl_require_rank(b, x, rank, "an image")) return x;
  return channels_first(args) ? tfcl_move_axis(b, x, 1, x->shape.rank - 1) : x;
}

tfcl_value tfcl_restore_format(tfcl_builder *b, const tfcl_args *args, tfcl_value x) {
  return channels_first(args) ? tfcl_move_axis(b, x, x->shape.rank - 1, 1) : x;
}

// Maps an axis in channels-last order to its position in the op's data_format.
static int64_t format_axis(const tfcl_args *args, int64_t rank, int64_t axis) {
  return !channels_first(args) || !axis ? axis : axis == rank - 1 ? 1 : axis + 1;
}

int64_t tfcl_axis_attr(tfcl_builder *b, const tfcl_args *args, const char *name, int64_t rank,
                       int64_t axis) {
  tfcl_int_list list = tfcl_attr_of(args, name)->list;
  if (!list.count ||
      !tfcl_require(b, list.count == rank, "%s must have %d entries", name, (int)rank))
    return 1;
  int64_t value = list.at[format_axis(args, rank, axis)];
  return tfcl_require(b, value > 0 && value <= INT32_MAX, "%s must be positive", name) ? value : 1;
}

tfcl_args tfcl_with_list_attr(tfcl_builder *b, const tfcl_args *args, const char *name,
                              tfcl_int_list list) {
  tfcl_attrs *attrs = TFCL_NEW(b->arena, tfcl_attrs, 1);
  TFCL_PUSH(b->arena, *attrs, (tfcl_attr){name, .list = list});
  for (int i = 0; i < args->attrs->count; i++) TFCL_PUSH(b->arena, *attrs, args->attrs->at[i]);
  tfcl_args result = *args;
  result.attrs = attrs;
  return result;
}

// The size of the window after dilation.
static int64_t span(const tfcl_window_dim *dim) { return (dim->size - 1) * dim->dilation + 1; }

static void apply_padding(tfcl_builder *b, const tfcl_args *args, int64_t rank, int64_t axis,
                          tfcl_window_dim *dim) {
  tfcl_int_list paddings = tfcl_attr_of(args, "explicit_paddings")->list;
  int64_t high = 0;
  if (tfcl_attr_is(args, "padding", "SAME")) {
    dim->output = tfcl_ceil_div(dim->input, dim->stride);
    dim->low = tfcl_max_i64(0, (dim->output - 1) * dim->stride + span(dim) - dim->input) / 2;
    dim->padded = dim->size > 1;
    return;
  }
  if (tfcl_attr_is(args, "padding", "EXPLICIT") &&
      tfcl_require(b, paddings.count == 2 * rank,
                   "explicit_paddings must have two entries per axis")) {
    dim->low = paddings.at[2 * format_axis(args, rank, axis)];
    high = paddings.at[2 * format_axis(args, rank, axis) + 1];
    dim->padded = dim->low || high;
  }
  if (!tfcl_require(b, (uint64_t)(dim->low | high) <= INT32_MAX, "padding must not be negative"))
    return;
  dim->output = (dim->input + dim->low + high - span(dim) + dim->stride) / dim->stride;
  tfcl_require(b, dim->output >= 0, "a window of %" PRId64 " does not fit an input of %" PRId64,
               span(dim), dim->input);
}

tfcl_window tfcl_window_from_attrs(tfcl_builder *b, const tfcl_args *args, const tfcl_shape *input,
                                   const int64_t *sizes, int count) {
  tfcl_window window = {.count = count};
  for (int axis = 0; axis < input->rank; axis++) {
    tfcl_window_dim dim = {.stride = tfcl_axis_attr(b, args, "strides", input->rank, axis),
                           .dilation = tfcl_axis_attr(b, args, "dilations", input->rank, axis),
                           .base_dilation = 1,
                           .input = input->dims[axis]};
    if (axis == 0 || axis > count) {
      if (dim.stride != 1 || dim.dilation != 1)
        tfcl_fail(b, TFCL_UNIMPLEMENTED, "the batch and channels cannot be strided or dilated");
      continue;
    }
    dim.size = sizes[axis - 1];
    if (tfcl_require(b, dim.size > 0, "the window is empty"))
      apply_padding(b, args, input->rank, axis, &dim);
    window.dims[axis - 1] = dim;
  }
  return window;
}

tfcl_window tfcl_backward_window(tfcl_window forward) {
  for (int d = 0; d < forward.count; d++) {
    tfcl_window_dim dim = forward.dims[d], *back = &forward.dims[d];
    back->input = dim.output, back->output = dim.input;
    back->stride = 1, back->base_dilation = dim.stride;
    back->low = span(&dim) - 1 - dim.low;
    back->padded = dim.size > 1 || dim.stride > 1;
  }
  return forward;
}

tfcl_shape tfcl_window_output(tfcl_shape input, const tfcl_window *window) {
  for (int d = 0; d < window->count; d++) input.dims[1 + d] = window->dims[d].output;
  return input;
}

tfcl_value tfcl_patches_with_fill(tfcl_builder *b, tfcl_value x, const tfcl_window *window,
                                  tfcl_value fill) {
  int count = window->count;
  tfcl_shape padded = x->shape, shape = tfcl_window_output(x->shape, window);
  tfcl_pad_attrs pad = {0};
  tfcl_view_attrs view = tfcl_whole_view(1 + count);
  for (int d = 0; d < count; d++) {
    const tfcl_window_dim *dim = &window->dims[d];
    pad.low[1 + d] = dim->low;
    pad.interior[1 + d] = dim->base_dilation - 1;
    pad.axes |= dim->padded << (1 + d);
    padded.dims[1 + d] = tfcl_max_i64(dim->input, (dim->output - 1) * dim->stride + span(dim));
    shape = tfcl_with_axis(&shape, 1 + count + d, dim->size);
    view.step[1 + d] = dim->stride;
    view.axis[1 + count + d] = 1 + d;
    view.step[1 + count + d] = dim->dilation;
  }
  for (int d = 1 + 2 * count; d < shape.rank; d++) view.axis[d] = d - count, view.step[d] = 1;
  return tfcl_view(b, tfcl_pad(b, x, fill, padded, pad), shape, view);
}

static int64_t covering_count(const tfcl_window_dim *dim) {
  return dim->stride > 1 ? tfcl_ceil_div(span(dim), dim->stride) : dim->size;
}

// Repeats each element along `axis`, or with `tiles` the whole axis.
static tfcl_value repeat(tfcl_builder *b, tfcl_value x, int64_t axis, int64_t count, bool tiles) {
  tfcl_shape wide = tfcl_with_axis(&x->shape, axis + !tiles, count);
  tfcl_shape repeated = tfcl_with_size(x->shape, axis, x->shape.dims[axis] * count);
  x = tfcl_broadcast(b, tfcl_reshape(b, x, tfcl_with_size(wide, axis + !tiles, 1)), wide);
  return tfcl_reshape(b, x, repeated);
}

// Input i lies in the windows (i + low) / stride - t, which is a dilated window over y repeated.
tfcl_value tfcl_covering_windows(tfcl_builder *b, tfcl_value y, const tfcl_window *window,
                                 double fill) {
  tfcl_window backward = tfcl_backward_window(*window);
  for (int d = 0; d < window->count && !b->error; d++) {
    const tfcl_window_dim *dim = &window->dims[d];
    if (dim->stride == 1) continue;
    int64_t count = covering_count(dim);
    y = repeat(b, y, 1 + d, dim->stride, false);
    backward.dims[d] = (tfcl_window_dim){count,       1,
                                         dim->stride, (count - 1) * dim->stride - dim->low,
                                         1,           dim->output * dim->stride,
                                         dim->input,  true};
  }
  return b->error ? y : tfcl_patches(b, y, &backward, fill);
}

// Its offset there is (i + low) % stride + t * stride. Each axis becomes [t, i], and i moves
// forward.
tfcl_value tfcl_at_window_offsets(tfcl_builder *b, tfcl_value table, const tfcl_window *window,
                                  double fill) {
  for (int d = 0; d < window->count && !b->error; d++) {
    const tfcl_window_dim *dim = &window->dims[d];
    int64_t axis = 2L * d, count = covering_count(dim);
    tfcl_pad_attrs pad = {0};
    pad.interior[axis] = dim->stride > 1 ? dim->dilation - 1 : 0;
    tfcl_shape shape = tfcl_with_size(table->shape, axis, count * dim->stride);
    table = tfcl_pad(b, table, tfcl_number(b, table, fill), shape, pad);
    shape = tfcl_with_size(tfcl_with_axis(&shape, axis, count), axis + 1, dim->stride);
    table = tfcl_reverse(b, tfcl_reshape(b, table, shape), 1U << axis);
    int64_t phase = (dim->low % dim->stride + dim->stride) % dim->stride;
    table = repeat(b, table, axis + 1, tfcl_ceil_div(phase + dim->input, dim->stride), true);
    table = tfcl_move_axis(b, tfcl_slice(b, table, axis + 1, phase, dim->input), axis + 1, d);
  }
  return table;
}

static tfcl_shape window_shape(const tfcl_window *window, int64_t rank) {
  tfcl_shape shape = TFCL_SCALAR;
  for (int d = 0; d < rank - 1 - window->count; d++)
    tfcl_shape_add(&shape, d < window->count ? window->dims[d].size : 1);
  return shape;
}

tfcl_value tfcl_where_covered(tfcl_builder *b, tfcl_value terms, const tfcl_window *window) {
  tfcl_value all =
      tfcl_splat(b, TFCL_BOOL, window_shape(window, terms->shape.rank), (tfcl_scalar){.i = 1});
  return tfcl_where_else(b, tfcl_at_window_offsets(b, all, window, 0), terms, 0);
}

tfcl_value tfcl_window_iota(tfcl_builder *b, const tfcl_window *window, int64_t rank) {
  tfcl_shape shape = window_shape(window, rank);
  return tfcl_reshape(b, tfcl_iota(b, TFCL_I32, TFCL_SHAPE(tfcl_elements(&shape)), 0), shape);
}

tfcl_value tfcl_with_unit_window(tfcl_builder *b, tfcl_value y, const tfcl_window *window) {
  tfcl_shape shape = y->shape;
  for (int d = 0; d < window->count; d++) shape = tfcl_with_axis(&shape, 1 + window->count, 1);
  return tfcl_reshape(b, y, shape);
}

static tfcl_value positions_in(tfcl_builder *b, tfcl_shape shape) {
  int64_t size = tfcl_elements(&shape);
  return tfcl_reshape(b, tfcl_iota(b, tfcl_index_type(size), TFCL_SHAPE(size), 0), shape);
}

tfcl_value tfcl_patch_positions(tfcl_builder *b, tfcl_shape input, const tfcl_window *window) {
  return tfcl_patches(b, positions_in(b, input), window, INFINITY);
}

tfcl_value tfcl_window_argmax(tfcl_builder *b, tfcl_value patches, tfcl_value labels,
                              const tfcl_window *window) {
  tfcl_value max = tfcl_reduce_keep(b, TFCL_MAX, patches, tfcl_window_axes(window));
  tfcl_value is_max = tfcl_or(b, tfcl_eq(b, patches, max), tfcl_ne(b, patches, patches));
  return tfcl_reduce(b, TFCL_MIN, tfcl_where_else(b, is_max, labels, INFINITY),
                     tfcl_window_axes(window));
}

tfcl_value tfcl_unpool(tfcl_builder *b, tfcl_value dy, tfcl_value positions, tfcl_shape input,
                       const tfcl_window *window) {
  tfcl_value own = tfcl_with_unit_window(b, positions_in(b, input), window);
  positions = tfcl_covering_windows(b, tfcl_convert(b, positions, own->dtype), window, -1);
  tfcl_value terms =
      tfcl_where_else(b, tfcl_eq(b, positions, own), tfcl_covering_windows(b, dy, window, 0), 0);
  return tfcl_reduce(b, TFCL_ADD, terms, tfcl_window_axes(window));
}
