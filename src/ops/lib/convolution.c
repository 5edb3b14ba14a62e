// convolution.c: a convolution and both its gradients are each a dot with a sliding-window view;
// its groups are the dot's batch. Where a group has one input channel, as in a depthwise one, that
// dot would have no tile to fill, so it is a sum of products along the channels instead.
#include "ops/lib/convolution.h"

#include <math.h>

tfcl_convolution tfcl_convolution_of(const tfcl_shape *input, const tfcl_shape *filter,
                                     const tfcl_window *window) {
  int space = window->count;
  int64_t channels = input->dims[space + 1], in = filter->dims[space];
  tfcl_shape output =
      tfcl_with_size(tfcl_window_output(*input, window), space + 1, filter->dims[space + 1]);
  return (tfcl_convolution){space,   channels / in, *window,
                            *filter, output,        in == 1 && channels > 1};
}

// [.., groups * n] as [.., groups, n].
static tfcl_value split_groups(tfcl_builder *b, const tfcl_convolution *c, tfcl_value x) {
  tfcl_shape shape = tfcl_with_axis(&x->shape, c->space + 1, c->groups);
  shape.dims[c->space + 2] /= c->groups;
  return tfcl_reshape(b, x, shape);
}

static tfcl_value groups_first(tfcl_builder *b, tfcl_value x) {
  return tfcl_move_axis(b, x, x->shape.rank - 2, 0);
}

// [groups, .., n] as `shape`, which is [.., groups * n].
static tfcl_value join_groups(tfcl_builder *b, tfcl_value x, tfcl_shape shape) {
  return tfcl_reshape(b, tfcl_move_axis(b, x, 0, x->shape.rank - 2), shape);
}

// [groups, batch, outputs.., taps.., channels].
static tfcl_value grouped_patches(tfcl_builder *b, const tfcl_convolution *c, tfcl_value x,
                                  const tfcl_window *window) {
  return groups_first(b, tfcl_patches(b, split_groups(b, c, x), window, 0));
}

static tfcl_value resized(tfcl_builder *b, tfcl_value x, int64_t axis, int64_t low, int64_t size) {
  tfcl_shape shape = x->shape;
  tfcl_pad_attrs pad = {.axes = 1 << axis};
  shape.dims[axis] = size, pad.low[axis] = low;
  return tfcl_pad(b, x, tfcl_number(b, x, 0), shape, pad);
}

// Whether a dot with so few columns would leave most lanes of its vectors empty, and is deep enough
// for that to matter.
static bool is_narrow(int64_t columns, int64_t depth) { return columns <= 4 && depth >= 16; }

// The taps along the last axis become columns too. Each gives an image, and those are shifted and
// added.
static tfcl_value slide_by_shifting(tfcl_builder *b, const tfcl_convolution *c, tfcl_value x,
                                    tfcl_window window, tfcl_value filter) {
  tfcl_window_dim s = window.along[c->space - 1];
  window.along[c->space - 1] = (tfcl_window_dim){1, 1, 1, 0, 1, s.input, s.input, false};
  filter = tfcl_move_axis(b, filter, c->space, c->space + 1);
  filter = tfcl_reshape(b, filter, tfcl_with_axis(&filter->shape, c->space, 1));
  tfcl_value images = tfcl_contract(b, grouped_patches(b, c, x, &window), filter, 1, c->space + 1);
  tfcl_value sum = tfcl_number(b, x, 0);
  for (int64_t tap = 0; tap < s.size && !b->error; tap++) {
    tfcl_value image = tfcl_index_axis(b, images, c->space + 2, tap);
    sum = tfcl_add(b, sum, resized(b, image, c->space + 1, s.low - tap * s.dilation, s.output));
  }
  return sum;
}

// [groups, batch, outputs.., n] from a filter [groups, taps.., channels, n].
static tfcl_value slide(tfcl_builder *b, const tfcl_convolution *c, tfcl_value x,
                        const tfcl_window *window, tfcl_value filter) {
  enum { MOST_SHIFTS = 16 };
  const int64_t *channels = filter->shape.dims + c->space + 1;
  if (c->space && is_narrow(channels[1], channels[0])) {
    tfcl_window_dim s = window->along[c->space - 1];
    if (s.size > 1 && s.size <= MOST_SHIFTS && s.stride == 1 && s.base_dilation == 1)
      return slide_by_shifting(b, c, x, *window, filter);
  }
  return tfcl_contract(b, grouped_patches(b, c, x, window), filter, 1, c->space + 1);
}

// [batch, outputs.., taps.., channels, 1].
static tfcl_value channel_patches(tfcl_builder *b, const tfcl_convolution *c, tfcl_value x) {
  return tfcl_patches(b, split_groups(b, c, x), &c->window, 0);
}

// [taps.., channels, multiplier].
static tfcl_value channel_filter(tfcl_builder *b, const tfcl_convolution *c, tfcl_value filter) {
  return tfcl_index_axis(b, split_groups(b, c, tfcl_reshape(b, filter, c->filter)), c->space, 0);
}

tfcl_value tfcl_conv_forward(tfcl_builder *b, const tfcl_convolution *c, tfcl_value x,
                             tfcl_value filter) {
  if (c->by_channel) {
    tfcl_value terms = tfcl_mul(b, channel_patches(b, c, x), channel_filter(b, c, filter));
    return tfcl_reshape(b, tfcl_reduce(b, TFCL_ADD, terms, tfcl_taps(&c->window)), c->output);
  }
  filter = groups_first(b, split_groups(b, c, filter));
  return join_groups(b, slide(b, c, x, &c->window, filter), c->output);
}

tfcl_value tfcl_convolve(tfcl_builder *b, tfcl_value x, tfcl_value filter,
                         const tfcl_window *window) {
  if (2 * window->count + 3 > TFCL_MAX_RANK)
    return tfcl_fail(b, TFCL_UNIMPLEMENTED, "this needs more than %d axes", TFCL_MAX_RANK);
  tfcl_convolution c = tfcl_convolution_of(&x->shape, &filter->shape, window);
  return tfcl_conv_forward(b, &c, x, filter);
}

// [groups, taps.., m, n] as [groups, taps.., n, m], with the taps in reverse order.
static tfcl_value turned(tfcl_builder *b, const tfcl_convolution *c, tfcl_value filter) {
  filter = tfcl_reverse(b, filter, ((1U << c->space) - 1) << 1);
  return tfcl_move_axis(b, filter, c->space + 2, c->space + 1);
}

// Both of these give [groups, batch, inputs.., in] from a filter [groups, taps.., in, out].
static tfcl_value input_grad_by_spreading(tfcl_builder *b, const tfcl_convolution *c, tfcl_value dy,
                                          tfcl_value filter) {
  tfcl_window backward = tfcl_backward_window(c->window);
  return slide(b, c, dy, &backward, turned(b, c, filter));
}

static tfcl_value has_non_finite(tfcl_builder *b, tfcl_value x) {
  tfcl_value finite = tfcl_lt(b, tfcl_abs(b, x), tfcl_number(b, x, INFINITY));
  return tfcl_unary(b, TFCL_NOT, tfcl_reduce(b, TFCL_AND, finite, tfcl_all_axes(x)));
}

static tfcl_value all_true(tfcl_builder *b, tfcl_value like) {
  return tfcl_splat(b, TFCL_BOOL, like->shape, (tfcl_scalar){.i = 1});
}

// [groups, taps.., out, phases.., in], with zeros where a phase has fewer taps than another.
static tfcl_value phase_filter(tfcl_builder *b, const tfcl_convolution *c, tfcl_value filter) {
  for (int d = 0; d < c->space; d++) {
    tfcl_window_dim s = c->window.along[d];
    int64_t taps = tfcl_ceil_div(s.size, s.stride), phases = tfcl_min_i64(s.size, s.stride);
    filter = resized(b, filter, 1 + d, 0, taps * phases);
    tfcl_shape split = tfcl_with_axis(&filter->shape, 1 + d, taps);
    split.dims[2 + d] = phases;
    filter = tfcl_reverse(b, tfcl_reshape(b, filter, split), 2U << d);
    filter = tfcl_move_axis(b, filter, 2 + d, filter->shape.rank - 3);
  }
  return tfcl_move_axis(b, filter, filter->shape.rank - 1, 1 + c->space);
}

// With a stride s, spreading dy out would multiply mostly zeros. The input at s * q + r is reached
// only by the taps s * t + r, from the outputs q - t. So each phase r is a convolution of dy as it
// is, and one dot computes all phases as columns, which are then interleaved.
static tfcl_value input_grad_by_phases(tfcl_builder *b, const tfcl_convolution *c, tfcl_value dy,
                                       tfcl_value filter) {
  tfcl_window backward = {.count = c->space};
  bool padded = false;
  for (int d = 0; d < c->space; d++) {
    tfcl_window_dim s = c->window.along[d];
    int64_t taps = tfcl_ceil_div(s.size, s.stride);
    int64_t first = s.low / s.stride, count = tfcl_ceil_div(s.low + s.input, s.stride) - first;
    backward.along[d] = (tfcl_window_dim){taps, 1, 1, taps - 1 - first, 1, s.output, count, true};
    padded = padded || (taps > 1 && s.size % s.stride);
  }
  tfcl_value patches = grouped_patches(b, c, dy, &backward), phases = phase_filter(b, c, filter);
  tfcl_value dx = tfcl_contract(b, patches, phases, 1, c->space + 1);
  if (padded &&
      tfcl_dtype_in(dy->dtype, TFCL_FLOATS)) {  // The zeros would spread a NaN or an infinity.
    tfcl_value real = phase_filter(b, c, all_true(b, filter));
    dx =
        tfcl_conditional(b, has_non_finite(b, dy),
                         tfcl_masked_contract(b, patches, NULL, phases, real, 1, c->space + 1), dx);
  }
  for (int d = 0; d < c->space && !b->error; d++) {
    tfcl_window_dim s = c->window.along[d];
    dx = resized(b, tfcl_move_axis(b, dx, 2 + c->space, 3 + d), 3 + d, 0, s.stride);
    tfcl_shape joined = tfcl_without_axis(&dx->shape, 3 + d);
    joined.dims[2 + d] *= s.stride;
    dx = resized(b, tfcl_reshape(b, dx, joined), 2 + d, -(s.low % s.stride), s.input);
  }
  return dx;
}

static tfcl_value input_grad_by_channel(tfcl_builder *b, const tfcl_convolution *c, tfcl_value dy,
                                        tfcl_value filter) {
  tfcl_window backward = tfcl_backward_window(c->window);
  filter = tfcl_reverse(b, channel_filter(b, c, filter), (1U << c->space) - 1);
  tfcl_value terms = tfcl_mul(b, tfcl_patches(b, split_groups(b, c, dy), &backward, 0), filter);
  // With the multiplier before the channels, those stay the innermost loop.
  terms = tfcl_move_axis(b, terms, 2 * c->space + 2, 2 * c->space + 1);
  return tfcl_reduce(b, TFCL_ADD, terms, tfcl_taps(&backward) | 2U << 2 * c->space);
}

tfcl_value tfcl_conv_input_grad(tfcl_builder *b, const tfcl_convolution *c, tfcl_value dy,
                                tfcl_value filter, tfcl_shape input) {
  if (c->by_channel) return input_grad_by_channel(b, c, dy, filter);
  bool strided = false, dilated = false;
  for (int d = 0; d < c->space; d++) {
    strided = strided || c->window.along[d].stride > 1;
    dilated = dilated || c->window.along[d].dilation > 1;
  }
  tfcl_value dx = (strided && !dilated ? input_grad_by_phases : input_grad_by_spreading)(
      b, c, dy, groups_first(b, split_groups(b, c, filter)));
  return join_groups(b, dx, input);
}

// [groups, taps.., channels, batch, outputs..].
static tfcl_value taps_first(tfcl_builder *b, const tfcl_convolution *c, tfcl_value x,
                             const tfcl_window *window) {
  x = grouped_patches(b, c, x, window);
  for (int d = 0; d <= c->space; d++) x = tfcl_move_axis(b, x, 1, x->shape.rank - 1);
  return x;
}

// [groups, taps.., channels of x, channels of y]: each window of x times its place in y, summed.
// With `masked`, the padding is left out and not multiplied as zeros.
static tfcl_value correlate(tfcl_builder *b, const tfcl_convolution *c, tfcl_value x,
                            const tfcl_window *window, tfcl_value y, bool masked) {
  tfcl_value lhs = taps_first(b, c, x, window), rhs = groups_first(b, split_groups(b, c, y));
  if (!masked) return tfcl_contract(b, lhs, rhs, 1, c->space + 1);
  return tfcl_masked_contract(b, lhs, taps_first(b, c, all_true(b, x), window), rhs, NULL, 1,
                              c->space + 1);
}

tfcl_value tfcl_conv_filter_grad(tfcl_builder *b, const tfcl_convolution *c, tfcl_value x,
                                 tfcl_value dy, tfcl_shape filter, bool padded) {
  if (c->by_channel) {
    tfcl_shape shape = split_groups(b, c, dy)->shape;
    for (int d = 0; d < c->space; d++) shape = tfcl_with_axis(&shape, 1 + c->space, 1);
    tfcl_value terms = tfcl_mul(b, channel_patches(b, c, x), tfcl_reshape(b, dy, shape));
    return tfcl_reshape(b, tfcl_reduce(b, TFCL_ADD, terms, (2U << c->space) - 1), filter);
  }
  bool swapped = is_narrow(c->filter.dims[c->space + 1] / c->groups, c->filter.dims[c->space]);
  for (int d = 0; d < c->space; d++) swapped = swapped && c->window.along[d].stride == 1;
  // With the windows over dy, the many input channels are the columns.
  tfcl_window backward = tfcl_backward_window(c->window);
  tfcl_value dw = swapped ? turned(b, c, correlate(b, c, dy, &backward, x, false))
                          : correlate(b, c, x, &c->window, dy, false);
  // Padding spreads the other operand's NaN or infinity to more taps. The CPU does that too, but
  // only with the padding of x, and in two dimensions.
  if (swapped || (c->space == 3 && padded))
    dw = tfcl_conditional(b, has_non_finite(b, dw),
                          correlate(b, c, x, &c->window, dy, c->space == 3), dw);
  return join_groups(b, dw, filter);
}
