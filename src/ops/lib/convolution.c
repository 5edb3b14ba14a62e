// convolution.c: a convolution and both its gradients are each a dot with a sliding-window view
// (implicit im2col), with the groups as the dot's batch. A depthwise convolution would give that
// dot no tile to fill, so it is a multiply and a reduction, vectorized along the channels.
#include "ops/lib/convolution.h"

tfcl_convolution tfcl_make_convolution(const tfcl_shape *input, const tfcl_shape *filter,
                                       const tfcl_window *window) {
  int spatial = window->count;
  int64_t channels = input->dims[spatial + 1], in = filter->dims[spatial];
  tfcl_shape output =
      tfcl_with_size(tfcl_window_output(*input, window), spatial + 1, filter->dims[spatial + 1]);
  return (tfcl_convolution){spatial, channels / in, *window,
                            *filter, output,        in == 1 && channels > 1};
}

// Reshapes [.., groups * n] to [.., groups, n].
static tfcl_value split_groups(tfcl_builder *b, const tfcl_convolution *c, tfcl_value x) {
  tfcl_shape shape = tfcl_with_axis(&x->shape, c->spatial + 1, c->groups);
  shape.dims[c->spatial + 2] /= c->groups;
  return tfcl_reshape(b, x, shape);
}

static tfcl_value groups_first(tfcl_builder *b, tfcl_value x) {
  return tfcl_move_axis(b, x, x->shape.rank - 2, 0);
}

// Converts [groups, .., n] to `shape`, which is [.., groups * n].
static tfcl_value merge_groups(tfcl_builder *b, tfcl_value x, tfcl_shape shape) {
  return tfcl_reshape(b, tfcl_move_axis(b, x, 0, x->shape.rank - 2), shape);
}

// Returns [groups, batch, output.., window.., channels].
static tfcl_value grouped_patches(tfcl_builder *b, const tfcl_convolution *c, tfcl_value x,
                                  const tfcl_window *window) {
  return groups_first(b, tfcl_patches(b, split_groups(b, c, x), window, 0));
}

static tfcl_value pad_axis(tfcl_builder *b, tfcl_value x, int64_t axis, int64_t low, int64_t size) {
  tfcl_shape shape = x->shape;
  tfcl_pad_attrs pad = {.axes = 1 << axis};
  shape.dims[axis] = size, pad.low[axis] = low;
  return tfcl_pad(b, x, tfcl_number(b, x, 0), shape, pad);
}

// Whether N is too small to fill the dot's vectors, and K large enough for that to matter.
static bool is_narrow(int64_t n, int64_t k) { return n <= 4 && k >= 16; }

// Whether N fills so many more lanes with the window's last axis, and so much less padding is
// multiplied, that adding up the offsets pays. Winograd's method saves more on a window of 3.
static bool wastes_lanes(const tfcl_window_dim *dim, int64_t n, int64_t k) {
  enum { LANES = 16, MIN_K = 32 };
  return dim->size != 3 && k >= MIN_K &&
         2 * tfcl_round_up(n, LANES) * dim->size * dim->output >=
             3 * tfcl_round_up(n * dim->size, LANES) * dim->input;
}

// For a narrow dot (kn2row): the window's last axis moves from K to N. Each offset along it gives a
// partial result, and those are shifted and added.
static tfcl_value conv_by_shift_add(tfcl_builder *b, const tfcl_convolution *c, tfcl_value x,
                                    tfcl_window window, tfcl_value filter) {
  tfcl_window_dim dim = window.dims[c->spatial - 1];
  window.dims[c->spatial - 1] = (tfcl_window_dim){1, 1, 1, 0, 1, dim.input, dim.input, false};
  filter = tfcl_move_axis(b, filter, c->spatial, c->spatial + 1);
  filter = tfcl_reshape(b, filter, tfcl_with_axis(&filter->shape, c->spatial, 1));
  tfcl_value parts = tfcl_contract(b, grouped_patches(b, c, x, &window), filter, 1, c->spatial + 1);
  tfcl_value sum = tfcl_number(b, x, 0);
  for (int64_t offset = 0; offset < dim.size && !b->error; offset++) {
    tfcl_value part = tfcl_index_axis(b, parts, c->spatial + 2, offset);
    sum = tfcl_add(b, sum,
                   pad_axis(b, part, c->spatial + 1, dim.low - offset * dim.dilation, dim.output));
  }
  return sum;
}

// Returns [groups, batch, output.., n] for a filter [groups, window.., channels, n].
static tfcl_value grouped_conv(tfcl_builder *b, const tfcl_convolution *c, tfcl_value x,
                               const tfcl_window *window, tfcl_value filter) {
  enum { MAX_SHIFTS = 16 };
  const int64_t *channels = filter->shape.dims + c->spatial + 1;
  tfcl_window_dim dim = c->spatial ? window->dims[c->spatial - 1] : (tfcl_window_dim){0};
  if (dim.size > 1 && dim.size <= MAX_SHIFTS && dim.stride == 1 && dim.base_dilation == 1 &&
      (is_narrow(channels[1], channels[0]) || wastes_lanes(&dim, channels[1], channels[0])))
    return conv_by_shift_add(b, c, x, *window, filter);
  return tfcl_contract(b, grouped_patches(b, c, x, window), filter, 1, c->spatial + 1);
}

// Returns [batch, output.., window.., channels, 1].
static tfcl_value depthwise_patches(tfcl_builder *b, const tfcl_convolution *c, tfcl_value x) {
  return tfcl_patches(b, split_groups(b, c, x), &c->window, 0);
}

// Returns [window.., channels, multiplier].
static tfcl_value depthwise_filter(tfcl_builder *b, const tfcl_convolution *c, tfcl_value filter) {
  return tfcl_index_axis(b, split_groups(b, c, tfcl_reshape(b, filter, c->filter)), c->spatial, 0);
}

tfcl_value tfcl_conv_forward(tfcl_builder *b, const tfcl_convolution *c, tfcl_value x,
                             tfcl_value filter) {
  if (c->depthwise) {
    tfcl_value terms = tfcl_mul(b, depthwise_patches(b, c, x), depthwise_filter(b, c, filter));
    return tfcl_reshape(b, tfcl_reduce(b, TFCL_ADD, terms, tfcl_window_axes(&c->window)),
                        c->output);
  }
  filter = groups_first(b, split_groups(b, c, filter));
  return merge_groups(b, grouped_conv(b, c, x, &c->window, filter), c->output);
}

// Reverses the window axes of [groups, window.., m, n], and swaps m and n.
static tfcl_value flip_filter(tfcl_builder *b, const tfcl_convolution *c, tfcl_value filter) {
  filter = tfcl_reverse(b, filter, ((1U << c->spatial) - 1) << 1);
  return tfcl_move_axis(b, filter, c->spatial + 2, c->spatial + 1);
}

// The input gradient as a convolution of dy with base dilation. Like input_grad_by_phases(), it
// returns [groups, batch, input.., in] for a filter [groups, window.., in, out].
static tfcl_value input_grad_by_dilation(tfcl_builder *b, const tfcl_convolution *c, tfcl_value dy,
                                         tfcl_value filter) {
  tfcl_window backward = tfcl_backward_window(c->window);
  return grouped_conv(b, c, dy, &backward, flip_filter(b, c, filter));
}

static tfcl_value has_non_finite(tfcl_builder *b, tfcl_value x) {
  return tfcl_not(b, tfcl_reduce(b, TFCL_AND, tfcl_is_finite(b, x), tfcl_all_axes(x)));
}

static tfcl_value all_true(tfcl_builder *b, tfcl_value like) {
  return tfcl_splat(b, TFCL_BOOL, like->shape, (tfcl_scalar){.i = 1});
}

// Returns [groups, window.., out, phases.., in]. Shorter phases are padded with zeros.
static tfcl_value phase_filter(tfcl_builder *b, const tfcl_convolution *c, tfcl_value filter) {
  for (int d = 0; d < c->spatial; d++) {
    tfcl_window_dim dim = c->window.dims[d];
    int64_t size = tfcl_ceil_div(dim.size, dim.stride), phases = tfcl_min_i64(dim.size, dim.stride);
    filter = pad_axis(b, filter, 1 + d, 0, size * phases);
    tfcl_shape split = tfcl_with_axis(&filter->shape, 1 + d, size);
    split.dims[2 + d] = phases;
    filter = tfcl_reverse(b, tfcl_reshape(b, filter, split), 2U << d);
    filter = tfcl_move_axis(b, filter, 2 + d, filter->shape.rank - 3);
  }
  return tfcl_move_axis(b, filter, filter->shape.rank - 1, 1 + c->spatial);
}

// Polyphase decomposition. With stride s, dilating dy would multiply mostly zeros. Input s * q + r
// is reached only by window offsets s * t + r, from outputs q - t. So each phase r is a convolution
// of the undilated dy. One dot computes all phases along N, and they are then interleaved.
static tfcl_value input_grad_by_phases(tfcl_builder *b, const tfcl_convolution *c, tfcl_value dy,
                                       tfcl_value filter) {
  tfcl_window backward = {.count = c->spatial};
  bool padded = false;
  for (int d = 0; d < c->spatial; d++) {
    tfcl_window_dim dim = c->window.dims[d];
    int64_t size = tfcl_ceil_div(dim.size, dim.stride);
    int64_t first = dim.low / dim.stride,
            count = tfcl_ceil_div(dim.low + dim.input, dim.stride) - first;
    backward.dims[d] = (tfcl_window_dim){size, 1, 1, size - 1 - first, 1, dim.output, count, true};
    padded = padded || (size > 1 && dim.size % dim.stride);
  }
  tfcl_value patches = grouped_patches(b, c, dy, &backward), phases = phase_filter(b, c, filter);
  tfcl_value dx = tfcl_contract(b, patches, phases, 1, c->spatial + 1);
  // The filter's zero padding would turn a NaN or an infinity in dy into extra NaNs.
  if (padded && tfcl_dtype_in(dy->dtype, TFCL_FLOATS)) {
    tfcl_value mask = phase_filter(b, c, all_true(b, filter));
    dx = tfcl_conditional(b, has_non_finite(b, dy),
                          tfcl_masked_contract(b, patches, NULL, phases, mask, 1, c->spatial + 1),
                          dx);
  }
  for (int d = 0; d < c->spatial && !b->error; d++) {
    tfcl_window_dim dim = c->window.dims[d];
    dx = pad_axis(b, tfcl_move_axis(b, dx, 2 + c->spatial, 3 + d), 3 + d, 0, dim.stride);
    tfcl_shape merged = tfcl_collapse(&dx->shape, 2 + d, 4 + d);
    dx = pad_axis(b, tfcl_reshape(b, dx, merged), 2 + d, -(dim.low % dim.stride), dim.input);
  }
  return dx;
}

static tfcl_value depthwise_input_grad(tfcl_builder *b, const tfcl_convolution *c, tfcl_value dy,
                                       tfcl_value filter) {
  filter = tfcl_at_window_offsets(b, depthwise_filter(b, c, filter), &c->window, 0);
  tfcl_value terms =
      tfcl_mul(b, tfcl_covering_windows(b, split_groups(b, c, dy), &c->window, 0), filter);
  terms = tfcl_where_covered(b, terms, &c->window);
  // Move the multiplier before the channels, so that the channels stay the innermost loop.
  terms = tfcl_move_axis(b, terms, 2 * c->spatial + 2, 2 * c->spatial + 1);
  return tfcl_reduce(b, TFCL_ADD, terms, tfcl_window_axes(&c->window) | 2U << 2 * c->spatial);
}

tfcl_value tfcl_conv_input_grad(tfcl_builder *b, const tfcl_convolution *c, tfcl_value dy,
                                tfcl_value filter, tfcl_shape input) {
  if (c->depthwise) return depthwise_input_grad(b, c, dy, filter);
  bool strided = false, dilated = false;
  for (int d = 0; d < c->spatial; d++) {
    strided = strided || c->window.dims[d].stride > 1;
    dilated = dilated || c->window.dims[d].dilation > 1;
  }
  tfcl_value dx = (strided && !dilated ? input_grad_by_phases : input_grad_by_dilation)(
      b, c, dy, groups_first(b, split_groups(b, c, filter)));
  return merge_groups(b, dx, input);
}

// Returns [groups, window.., channels, batch, output..].
static tfcl_value transposed_patches(tfcl_builder *b, const tfcl_convolution *c, tfcl_value x,
                                     const tfcl_window *window) {
  x = grouped_patches(b, c, x, window);
  for (int d = 0; d <= c->spatial; d++) x = tfcl_move_axis(b, x, 1, x->shape.rank - 1);
  return x;
}

// Returns [groups, window.., x channels, y channels]: the sum of each patch of x times the matching
// element of y. With `masked`, padding is skipped instead of multiplied as zeros.
static tfcl_value correlate(tfcl_builder *b, const tfcl_convolution *c, tfcl_value x,
                            const tfcl_window *window, tfcl_value y, bool masked) {
  tfcl_value lhs = transposed_patches(b, c, x, window),
             rhs = groups_first(b, split_groups(b, c, y));
  if (!masked) return tfcl_contract(b, lhs, rhs, 1, c->spatial + 1);
  return tfcl_masked_contract(b, lhs, transposed_patches(b, c, all_true(b, x), window), rhs, NULL,
                              1, c->spatial + 1);
}

tfcl_value tfcl_conv_filter_grad(tfcl_builder *b, const tfcl_convolution *c, tfcl_value x,
                                 tfcl_value dy, tfcl_shape filter, bool padded) {
  if (c->depthwise) {
    tfcl_shape shape = split_groups(b, c, dy)->shape;
    for (int d = 0; d < c->spatial; d++) shape = tfcl_with_axis(&shape, 1 + c->spatial, 1);
    tfcl_value terms = tfcl_mul(b, depthwise_patches(b, c, x), tfcl_reshape(b, dy, shape));
    return tfcl_reshape(b, tfcl_reduce(b, TFCL_ADD, terms, (2U << c->spatial) - 1), filter);
  }
  bool swapped = is_narrow(c->filter.dims[c->spatial + 1] / c->groups, c->filter.dims[c->spatial]);
  for (int d = 0; d < c->spatial; d++) swapped = swapped && c->window.dims[d].stride == 1;
  // If swapped, the window slides over dy, which makes the many input channels the dot's N.
  tfcl_window backward = tfcl_backward_window(c->window);
  tfcl_value dw = swapped ? flip_filter(b, c, correlate(b, c, dy, &backward, x, false))
                          : correlate(b, c, x, &c->window, dy, false);
  // Zero padding propagates a NaN or infinity of the other operand to more of dw. TensorFlow's CPU
  // kernel does so only for the padding of x, and only in 2-D, so recompute to match it.
  if (swapped || (c->spatial == 3 && padded))
    dw = tfcl_conditional(b, has_non_finite(b, dw),
                          correlate(b, c, x, &c->window, dy, c->spatial == 3), dw);
  return merge_groups(b, dw, filter);
}
