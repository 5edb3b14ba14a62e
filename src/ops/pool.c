// pool.c: pooling, as a reduction over the window axes of a sliding-window view.
#include <math.h>

#include "ops/lib/window.h"

// The variant is the rank of the op's images.
static tfcl_value channels_last(tfcl_builder *b, const tfcl_args *args, tfcl_value x) {
  return tfcl_channels_last(b, args, x, args->def->variant);
}

// `x` is channels-last. The window covers the channels too if their ksize is above 1. The V2 ops
// take ksize and strides as their last two inputs.
static tfcl_window pool_window(tfcl_builder *b, const tfcl_args *original, tfcl_value x) {
  tfcl_args args = *original;
  if (!tfcl_attr_of(original, "ksize")->name) {
    args = tfcl_with_list_attr(b, &args, "ksize", tfcl_const_values(b, args.in[args.inputs - 2]));
    args = tfcl_with_list_attr(b, &args, "strides", tfcl_const_values(b, args.in[args.inputs - 1]));
  }
  int rank = args.def->variant;
  int64_t sizes[TFCL_MAX_RANK] = {0};
  for (int axis = 0; axis < rank; axis++)
    sizes[axis] = tfcl_axis_attr(b, &args, "ksize", rank, axis);
  if (sizes[0] != 1) tfcl_fail(b, TFCL_UNIMPLEMENTED, "the batch cannot be pooled");
  tfcl_window window = tfcl_window_from_attrs(b, &args, &x->shape, sizes + 1,
                                              sizes[rank - 1] > 1 ? rank - 1 : rank - 2);
  tfcl_int_list paddings = tfcl_attr_of(original, "explicit_paddings")->list;
  const int64_t *ksize = tfcl_attr_of(&args, "ksize")->list.at;
  for (int i = 0; i < paddings.count && !b->error && paddings.count == 2L * rank; i++)
    tfcl_require(b, paddings.at[i] < ksize[i / 2], "the padding must be smaller than the window");
  return window;
}

static tfcl_value max_pool(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = channels_last(b, args, args->in[0]);
  tfcl_window window = pool_window(b, args, x);
  tfcl_value patches = tfcl_patches(b, x, &window, -INFINITY);
  return tfcl_restore_format(b, args, tfcl_reduce(b, TFCL_MAX, patches, tfcl_window_axes(&window)));
}

// For each output, the window offset of the first maximum. A NaN counts as a maximum.
static tfcl_value window_argmax(tfcl_builder *b, tfcl_value x, const tfcl_window *window) {
  tfcl_value patches = tfcl_patches(b, x, window, -INFINITY);
  tfcl_value max = tfcl_reduce_keep(b, TFCL_MAX, patches, tfcl_window_axes(window));
  tfcl_value is_max = tfcl_eq(b, tfcl_patches(b, x, window, NAN), max);  // False for padding.
  is_max = tfcl_binary(b, TFCL_OR, is_max, tfcl_ne(b, patches, patches));
  tfcl_value candidates =
      tfcl_where_else(b, is_max, tfcl_window_iota(b, window, is_max->shape.rank), INT32_MAX);
  return tfcl_reduce(b, TFCL_MIN, candidates, tfcl_window_axes(window));
}

// For each input and each window that covers it: whether it gets that window's gradient. As in
// TensorFlow's CPU kernels, a tie goes to the first maximum in 2-D, and to all of them in 3-D.
static tfcl_value max_mask(tfcl_builder *b, tfcl_value x, tfcl_value y, const tfcl_window *window) {
  if (x->shape.rank == 5) {
    tfcl_shape shape = x->shape;
    for (int d = 0; d < window->count; d++) shape = tfcl_with_axis(&shape, 1 + window->count, 1);
    tfcl_value is_max =
        tfcl_eq(b, tfcl_reshape(b, x, shape), tfcl_covering_windows(b, y, window, NAN));
    return tfcl_where_covered(b, is_max, window);
  }
  tfcl_value argmax = tfcl_covering_windows(b, window_argmax(b, x, window), window, -1);
  return tfcl_eq(
      b, argmax,
      tfcl_at_window_offsets(b, tfcl_window_iota(b, window, argmax->shape.rank), window, -2));
}

static tfcl_value max_pool_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = channels_last(b, args, args->in[0]), dy = channels_last(b, args, args->in[2]);
  tfcl_window window = pool_window(b, args, x);
  tfcl_require_shape(b, args->in[1], args->in[2]->shape, "the pooled value");
  if (!tfcl_require_shape(b, dy, tfcl_window_output(x->shape, &window), "the gradient")) return dy;
  tfcl_value mask = max_mask(b, x, channels_last(b, args, args->in[1]), &window);
  tfcl_value terms = tfcl_where_else(b, mask, tfcl_covering_windows(b, dy, &window, 0), 0);
  return tfcl_restore_format(b, args, tfcl_reduce(b, TFCL_ADD, terms, tfcl_window_axes(&window)));
}

static tfcl_value max_pool_grad_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = channels_last(b, args, args->in[0]), ddx = channels_last(b, args, args->in[2]);
  tfcl_window window = pool_window(b, args, x);
  if (!tfcl_require_shape(b, ddx, x->shape, "the gradient")) return ddx;
  tfcl_value patches = tfcl_patches(b, ddx, &window, 0), argmax = window_argmax(b, x, &window);
  tfcl_shape unit_window = patches->shape;
  for (int d = 0; d < window.count; d++) unit_window.dims[1 + window.count + d] = 1;
  tfcl_value mask = tfcl_eq(b, tfcl_reshape(b, argmax, unit_window),
                            tfcl_window_iota(b, &window, patches->shape.rank));
  tfcl_value terms = tfcl_where_else(b, mask, patches, 0);
  return tfcl_restore_format(b, args, tfcl_reduce(b, TFCL_ADD, terms, tfcl_window_axes(&window)));
}

static tfcl_value window_sum(tfcl_builder *b, tfcl_value x, const tfcl_window *window) {
  return tfcl_reduce(b, TFCL_ADD, tfcl_patches(b, x, window, 0), tfcl_window_axes(window));
}

// Divides `y` by the number of elements in each window, not counting padding.
static tfcl_value divide_by_count(tfcl_builder *b, tfcl_value y, const tfcl_window *window) {
  tfcl_shape input = TFCL_SCALAR;
  while (input.rank < y->shape.rank) tfcl_shape_add(&input, 1);
  double count = 1;
  bool padded = false;
  for (int d = 0; d < window->count; d++) {
    input.dims[1 + d] = window->dims[d].input;
    count *= (double)window->dims[d].size;
    padded = padded || window->dims[d].padded;
  }
  tfcl_value ones = tfcl_broadcast(b, tfcl_number(b, y, 1), input);
  return tfcl_div(b, y, padded ? window_sum(b, ones, window) : tfcl_number(b, y, count));
}

static tfcl_value avg_pool(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = channels_last(b, args, args->in[0]);
  tfcl_window window = pool_window(b, args, x);
  return tfcl_restore_format(b, args, divide_by_count(b, window_sum(b, x, &window), &window));
}

static tfcl_value avg_pool_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value dy = channels_last(b, args, args->in[1]);
  tfcl_value x = channels_last(b, args, tfcl_zeros(b, dy->dtype, tfcl_const_shape(b, args->in[0])));
  tfcl_window window = pool_window(b, args, x);
  if (!tfcl_require_shape(b, dy, tfcl_window_output(x->shape, &window), "the gradient")) return dy;
  tfcl_value terms = tfcl_where_covered(
      b, tfcl_covering_windows(b, divide_by_count(b, dy, &window), &window, 0), &window);
  return tfcl_restore_format(b, args, tfcl_reduce(b, TFCL_ADD, terms, tfcl_window_axes(&window)));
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
