// pool.c: pooling, as a reduction over the taps of a sliding-window view.
#include <math.h>

#include "ops/lib/window.h"

// An op's `detail` is the rank of its images.
static tfcl_value image_of(tfcl_builder *b, const tfcl_args *args, tfcl_value x) {
  return tfcl_channels_last(b, args, x, args->def->variant);
}

// `x` has its channels last. They are one more axis to slide along if ksize says so. The V2 ops
// have ksize and strides as their last inputs.
static tfcl_window pool_window(tfcl_builder *b, const tfcl_args *given, tfcl_value x) {
  tfcl_args args = *given;
  if (!tfcl_attr_of(given, "ksize")->name) {
    args = tfcl_with_list(b, &args, "ksize", tfcl_const_values(b, args.in[args.inputs - 2]));
    args = tfcl_with_list(b, &args, "strides", tfcl_const_values(b, args.in[args.inputs - 1]));
  }
  int rank = args.def->variant;
  int64_t sizes[TFCL_MAX_RANK] = {0};
  for (int axis = 0; axis < rank; axis++)
    sizes[axis] = tfcl_per_axis(b, &args, "ksize", rank, axis);
  if (sizes[0] != 1) tfcl_fail(b, TFCL_UNIMPLEMENTED, "the batch cannot be pooled");
  tfcl_window window =
      tfcl_window_of(b, &args, &x->shape, sizes + 1, sizes[rank - 1] > 1 ? rank - 1 : rank - 2);
  tfcl_int_list paddings = tfcl_attr_of(given, "explicit_paddings")->list;
  const int64_t *ksize = tfcl_attr_of(&args, "ksize")->list.at;
  for (int i = 0; i < paddings.count && !b->error && paddings.count == 2L * rank; i++)
    tfcl_require(b, paddings.at[i] < ksize[i / 2], "the padding must be smaller than the window");
  return window;
}

static tfcl_value max_pool(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = image_of(b, args, args->in[0]);
  tfcl_window window = pool_window(b, args, x);
  tfcl_value patches = tfcl_patches(b, x, &window, -INFINITY);
  return tfcl_channels_back(b, args, tfcl_reduce(b, TFCL_MAX, patches, tfcl_taps(&window)));
}

// For each output, the number of the first tap that holds its maximum, which may be NaN.
static tfcl_value find_winners(tfcl_builder *b, tfcl_value x, const tfcl_window *window) {
  tfcl_value patches = tfcl_patches(b, x, window, -INFINITY);
  tfcl_value peak = tfcl_reduce_keep(b, TFCL_MAX, patches, tfcl_taps(window));
  tfcl_value is_peak = tfcl_eq(b, tfcl_patches(b, x, window, NAN), peak);  // Padding never is.
  is_peak = tfcl_binary(b, TFCL_OR, is_peak, tfcl_ne(b, patches, patches));
  tfcl_value candidates =
      tfcl_where_else(b, is_peak, tfcl_number_taps(b, is_peak->shape, window, false), INT32_MAX);
  return tfcl_reduce(b, TFCL_MIN, candidates, tfcl_taps(window));
}

// As on the CPU, a tie goes to the first tap in an image, and to every tap in a volume.
static tfcl_value find_winnings(tfcl_builder *b, tfcl_value x, tfcl_value y,
                                const tfcl_window *window) {
  tfcl_window backward = tfcl_backward_window(*window);
  if (x->shape.rank == 5) {
    tfcl_shape one_tap = x->shape;
    for (int d = 0; d < window->count; d++)
      one_tap = tfcl_with_axis(&one_tap, 1 + window->count, 1);
    return tfcl_eq(b, tfcl_reshape(b, x, one_tap), tfcl_patches(b, y, &backward, NAN));
  }
  tfcl_value winners = tfcl_patches(b, find_winners(b, x, window), &backward, -1);
  return tfcl_eq(b, winners, tfcl_number_taps(b, winners->shape, window, true));
}

static tfcl_value max_pool_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = image_of(b, args, args->in[0]), dy = image_of(b, args, args->in[2]);
  tfcl_window window = pool_window(b, args, x), backward = tfcl_backward_window(window);
  tfcl_require_shape(b, args->in[1], args->in[2]->shape, "the pooled value");
  if (!tfcl_require_shape(b, dy, tfcl_window_output(x->shape, &window), "the gradient")) return dy;
  tfcl_value won = find_winnings(b, x, image_of(b, args, args->in[1]), &window);
  tfcl_value shares = tfcl_where_else(b, won, tfcl_patches(b, dy, &backward, 0), 0);
  return tfcl_channels_back(b, args, tfcl_reduce(b, TFCL_ADD, shares, tfcl_taps(&window)));
}

static tfcl_value max_pool_grad_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = image_of(b, args, args->in[0]), ddx = image_of(b, args, args->in[2]);
  tfcl_window window = pool_window(b, args, x);
  if (!tfcl_require_shape(b, ddx, x->shape, "the gradient")) return ddx;
  tfcl_value patches = tfcl_patches(b, ddx, &window, 0), winners = find_winners(b, x, &window);
  tfcl_shape one_tap = patches->shape;
  for (int d = 0; d < window.count; d++) one_tap.dims[1 + window.count + d] = 1;
  tfcl_value won = tfcl_eq(b, tfcl_reshape(b, winners, one_tap),
                           tfcl_number_taps(b, patches->shape, &window, false));
  return tfcl_channels_back(
      b, args, tfcl_reduce(b, TFCL_ADD, tfcl_where_else(b, won, patches, 0), tfcl_taps(&window)));
}

static tfcl_value sum_of_taps(tfcl_builder *b, tfcl_value x, const tfcl_window *window) {
  return tfcl_reduce(b, TFCL_ADD, tfcl_patches(b, x, window, 0), tfcl_taps(window));
}

// Divides `y` by how many taps of each window lie inside the input.
static tfcl_value per_tap(tfcl_builder *b, tfcl_value y, const tfcl_window *window) {
  tfcl_shape input = TFCL_SCALAR;
  while (input.rank < y->shape.rank) tfcl_shape_add(&input, 1);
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
  tfcl_value x = image_of(b, args, args->in[0]);
  tfcl_window window = pool_window(b, args, x);
  return tfcl_channels_back(b, args, per_tap(b, sum_of_taps(b, x, &window), &window));
}

static tfcl_value avg_pool_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value dy = image_of(b, args, args->in[1]);
  tfcl_value x = image_of(b, args, tfcl_zeros(b, dy->dtype, tfcl_const_shape(b, args->in[0])));
  tfcl_window window = pool_window(b, args, x), backward = tfcl_backward_window(window);
  if (!tfcl_require_shape(b, dy, tfcl_window_output(x->shape, &window), "the gradient")) return dy;
  return tfcl_channels_back(b, args, sum_of_taps(b, per_tap(b, dy, &window), &backward));
}

const tfcl_op_def tfcl_pool_ops[] = {
    {"MaxPool", max_pool, TFCL_NUMBERS, 4},
    {"MaxPoolV2", max_pool, TFCL_NUMBERS, 4, TFCL_ARG(1) | TFCL_ARG(2)},
    {"MaxPool3D", max_pool, TFCL_FLOATS, 5},
    {"MaxPoolGrad", max_pool_grad, TFCL_FLOATS, 4},
    {"MaxPoolGradV2", max_pool_grad, TFCL_FLOATS, 4, TFCL_ARG(3) | TFCL_ARG(4)},
    {"MaxPool3DGrad", max_pool_grad, TFCL_FLOATS, 5},
    {"MaxPoolGradGrad", max_pool_grad_grad, TFCL_FLOATS, 4},
    {"AvgPool", avg_pool, TFCL_FLOATS, 4},
    {"AvgPool3D", avg_pool, TFCL_FLOATS, 5},
    {"AvgPoolGrad", avg_pool_grad, TFCL_FLOATS, 4, TFCL_ARG(0)},
    {"AvgPool3DGrad", avg_pool_grad, TFCL_FLOATS, 5, TFCL_ARG(0)},
    {0},
};
