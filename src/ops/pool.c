// pool.c: pooling, as a reduction over the taps of a sliding-window view.
#include <math.h>

#include "ops/window.h"

enum { RANK = 4 };

// `x` has its channels last. They are one more axis to slide along if ksize says so.
static tfcl_window pool_window(tfcl_builder *b, const tfcl_args *args, tfcl_value x) {
  int64_t sizes[RANK];
  for (int axis = 0; axis < RANK; axis++) sizes[axis] = tfcl_per_axis(b, args, "ksize", RANK, axis);
  if (sizes[0] != 1) tfcl_fail(b, TFCL_UNIMPLEMENTED, "the batch cannot be pooled");
  return tfcl_window_of(b, args, &x->shape, sizes + 1, sizes[RANK - 1] > 1 ? RANK - 1 : RANK - 2);
}

static uint32_t taps(const tfcl_window *window) {
  return ((1U << window->count) - 1) << (1 + window->count);
}

static tfcl_value max_pool(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = tfcl_channels_last(b, args, args->in[0], RANK);
  tfcl_window window = pool_window(b, args, x);
  tfcl_value patches = tfcl_patches(b, x, &window, -INFINITY);
  return tfcl_channels_back(b, args, tfcl_reduce(b, TFCL_MAX, patches, taps(&window)));
}

// The row-major number of each tap, counted from the first or from the last.
static tfcl_value number_taps(tfcl_builder *b, tfcl_shape patches, const tfcl_window *window,
                              bool backward) {
  tfcl_shape sizes = TFCL_SCALAR;
  tfcl_view_attrs view = tfcl_whole_view(patches.rank);
  for (int d = 0; d < patches.rank; d++) {
    view.axis[d] = tfcl_has_bit(taps(window), d) ? sizes.rank : -1;
    if (view.axis[d] >= 0) tfcl_shape_add(&sizes, patches.dims[d]);
  }
  tfcl_value numbers = tfcl_iota(b, TFCL_I32, TFCL_SHAPE(tfcl_elements(&sizes)), 0);
  return tfcl_view(b, tfcl_reshape(b, tfcl_reverse(b, numbers, backward), sizes), patches, view);
}

// Each output's gradient goes to the first tap that holds its maximum.
static tfcl_value max_pool_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = tfcl_channels_last(b, args, args->in[0], RANK),
             dy = tfcl_channels_last(b, args, args->in[2], RANK);
  tfcl_window window = pool_window(b, args, x), backward = tfcl_backward_window(window);
  tfcl_require_shape(b, args->in[1], args->in[2]->shape, "the pooled value");
  if (!tfcl_require_shape(b, dy, tfcl_window_output(x->shape, &window), "the gradient")) return dy;
  tfcl_value peak =
      tfcl_reduce_keep(b, TFCL_MAX, tfcl_patches(b, x, &window, -INFINITY), taps(&window));
  tfcl_value is_peak = tfcl_eq(b, tfcl_patches(b, x, &window, NAN), peak);  // Padding never is.
  tfcl_value candidates = tfcl_select(b, is_peak, number_taps(b, is_peak->shape, &window, false),
                                      tfcl_integer(b, TFCL_I32, INT32_MAX));
  tfcl_value winners =
      tfcl_patches(b, tfcl_reduce(b, TFCL_MIN, candidates, taps(&window)), &backward, -1);
  tfcl_value won = tfcl_eq(b, winners, number_taps(b, winners->shape, &window, true));
  tfcl_value shares = tfcl_select(b, won, tfcl_patches(b, dy, &backward, 0), tfcl_number(b, dy, 0));
  return tfcl_channels_back(b, args, tfcl_reduce(b, TFCL_ADD, shares, taps(&window)));
}

static tfcl_value sum_of_taps(tfcl_builder *b, tfcl_value x, const tfcl_window *window) {
  return tfcl_reduce(b, TFCL_ADD, tfcl_patches(b, x, window, 0), taps(window));
}

// Divides `y` by how many taps of each window lie inside the input.
static tfcl_value per_tap(tfcl_builder *b, tfcl_value y, const tfcl_window *window) {
  tfcl_shape input = TFCL_SHAPE(1, 1, 1, 1);
  double count = 1;
  bool padded = false;
  for (int d = 0; d < window->count; d++) {
    input.dims[1 + d] = window->along[d].input;
    count *= (double)window->along[d].size;
    padded = padded || window->along[d].padded;
  }
  tfcl_value ones = tfcl_broadcast(b, tfcl_number(b, y, 1), input);
  return tfcl_div(b, y, padded ? sum_of_taps(b, ones, window) : tfcl_number(b, y, count));
}

static tfcl_value avg_pool(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = tfcl_channels_last(b, args, args->in[0], RANK);
  tfcl_window window = pool_window(b, args, x);
  return tfcl_channels_back(b, args, per_tap(b, sum_of_taps(b, x, &window), &window));
}

static tfcl_value avg_pool_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value dy = tfcl_channels_last(b, args, args->in[1], RANK), zero = tfcl_number(b, dy, 0);
  tfcl_value x =
      tfcl_channels_last(b, args, tfcl_broadcast(b, zero, tfcl_known_shape(b, args->in[0])), RANK);
  tfcl_window window = pool_window(b, args, x), backward = tfcl_backward_window(window);
  if (!tfcl_require_shape(b, dy, tfcl_window_output(x->shape, &window), "the gradient")) return dy;
  return tfcl_channels_back(b, args, sum_of_taps(b, per_tap(b, dy, &window), &backward));
}

const tfcl_op_def tfcl_pool_ops[] = {
    {"MaxPool", max_pool, TFCL_NUMBERS},
    {"MaxPoolGrad", max_pool_grad, TFCL_FLOATS},
    {"AvgPool", avg_pool, TFCL_FLOATS},
    {"AvgPoolGrad", avg_pool_grad, TFCL_FLOATS, .fixed = TFCL_ARG(0)},
    {0},
};
