// pool.c: pooling, as a reduction over the window axes of a sliding-window view.
#include <math.h>

#include "ops/lib/indexing.h"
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

static bool require_expected(tfcl_builder *b, tfcl_value x, tfcl_shape shape, const char *name) {
  return tfcl_require(b, tfcl_same_shape(&x->shape, &shape),
                      "Expected %s shape to be %s, but got %s", name,
                      tfcl_shape_text(b->arena, &shape), tfcl_shape_text(b->arena, &x->shape));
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
    tfcl_value is_max =
        tfcl_eq(b, tfcl_with_unit_window(b, x, window), tfcl_covering_windows(b, y, window, NAN));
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
  tfcl_value y = channels_last(b, args, args->in[1]);
  require_expected(b, y, tfcl_window_output(x->shape, &window), "orig_output");
  if (!require_expected(b, dy, y->shape, "grad")) return dy;
  tfcl_value mask = max_mask(b, x, y, &window);
  tfcl_value terms = tfcl_where_else(b, mask, tfcl_covering_windows(b, dy, &window, 0), 0);
  return tfcl_restore_format(b, args, tfcl_reduce(b, TFCL_ADD, terms, tfcl_window_axes(&window)));
}

// Each window gives the gradient at its first element that equals the pooled value.
static tfcl_value max_pool_grad_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = channels_last(b, args, args->in[0]), y = channels_last(b, args, args->in[1]);
  tfcl_value ddx = channels_last(b, args, args->in[2]);
  tfcl_window window = pool_window(b, args, x);
  require_expected(b, y, tfcl_window_output(x->shape, &window), "orig_output");
  if (!require_expected(b, ddx, x->shape, "grad")) return ddx;
  tfcl_value is_max =
      tfcl_eq(b, tfcl_patches(b, x, &window, 0), tfcl_with_unit_window(b, y, &window));
  tfcl_value positions =
      tfcl_where_else(b, is_max, tfcl_patch_positions(b, x->shape, &window), INFINITY);
  tfcl_value first = tfcl_reduce(b, TFCL_MIN, positions, tfcl_window_axes(&window));
  return tfcl_restore_format(b, args, tfcl_take(b, tfcl_flatten(b, ddx), first, 0, 0));
}

// As on the CPU, the ops with an argmax ignore a window over the channels.
static tfcl_window argmax_window(tfcl_builder *b, const tfcl_args *args, tfcl_value x) {
  tfcl_window window = pool_window(b, args, x);
  window.count = 2;
  return window;
}

// What turns an argmax into a position in all of `x`: the start of its image, or 0.
static tfcl_value argmax_base(tfcl_builder *b, const tfcl_args *args, tfcl_value x) {
  if (tfcl_int_attr(args, "include_batch_in_index")) return tfcl_integer(b, TFCL_I64, 0);
  return tfcl_mul(b, tfcl_iota(b, TFCL_I64, TFCL_SHAPE(x->shape.dims[0], 1, 1, 1), 0),
                  tfcl_integer(b, TFCL_I64, tfcl_extent(&x->shape, 1, 4)));
}

// As in TensorFlow's CPU kernel, a NaN is the maximum only if it comes first in its window.
static tfcl_value max_pool_with_argmax(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = channels_last(b, args, args->in[0]);
  tfcl_window window = argmax_window(b, args, x);
  if (!tfcl_require(b, tfcl_size(x), "the input must not be empty")) return x;
  uint32_t axes = tfcl_window_axes(&window);
  tfcl_value patches = tfcl_patches(b, x, &window, -INFINITY);
  tfcl_value positions = tfcl_patch_positions(b, x->shape, &window);
  tfcl_value is_first = tfcl_eq(b, positions, tfcl_reduce_keep(b, TFCL_MIN, positions, axes));
  if (tfcl_dtype_in(x->dtype, TFCL_FLOATS))
    patches =
        tfcl_where_else(b, tfcl_or(b, is_first, tfcl_eq(b, patches, patches)), patches, -INFINITY);
  tfcl_value argmax = tfcl_convert(b, tfcl_window_argmax(b, patches, positions, &window), TFCL_I64);
  args->out[1] = tfcl_sub(b, argmax, argmax_base(b, args, x));
  return tfcl_reduce(b, TFCL_MAX, patches, axes);
}

// Returns the op's argmax as positions in all of its input.
static tfcl_value read_argmax(tfcl_builder *b, const tfcl_args *args, const tfcl_window *window) {
  tfcl_value x = args->in[0], argmax = tfcl_convert(b, args->in[2], TFCL_I64);
  if (!require_expected(b, argmax, tfcl_window_output(x->shape, window), "argmax")) return argmax;
  int first_axis = !tfcl_int_attr(args, "include_batch_in_index");
  tfcl_assert_in_range(b, argmax, tfcl_extent(&x->shape, first_axis, 4), "argmax");
  return tfcl_add(b, argmax, argmax_base(b, args, x));
}

// Only a position outside its window needs a scatter, for which a GPU must sort them all.
static tfcl_value max_pool_grad_with_argmax(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = channels_last(b, args, args->in[0]), dy = args->in[1];
  tfcl_window window = argmax_window(b, args, x);
  require_expected(b, dy, tfcl_window_output(x->shape, &window), "grad");
  tfcl_value argmax = read_argmax(b, args, &window), zeros = tfcl_zeros(b, x->dtype, x->shape);
  if (b->error || !tfcl_size(dy)) return zeros;
  tfcl_value positions = tfcl_convert(b, tfcl_patch_positions(b, x->shape, &window), TFCL_I64);
  tfcl_value differs = tfcl_ne(b, positions, tfcl_with_unit_window(b, argmax, &window));
  tfcl_value outside = tfcl_reduce(b, TFCL_AND, differs, tfcl_window_axes(&window));
  tfcl_value scattered = tfcl_put(b, TFCL_ADD, tfcl_flatten(b, zeros), argmax, dy);
  return tfcl_conditional(b, tfcl_reduce(b, TFCL_OR, outside, tfcl_all_axes(outside)),
                          tfcl_reshape(b, scattered, x->shape),
                          tfcl_unpool(b, dy, argmax, x->shape, &window));
}

static tfcl_value max_pool_grad_grad_with_argmax(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = channels_last(b, args, args->in[0]), ddx = args->in[1];
  tfcl_window window = argmax_window(b, args, x);
  require_expected(b, ddx, x->shape, "grad");
  return tfcl_take(b, tfcl_flatten(b, ddx), read_argmax(b, args, &window), 0, 0);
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
    {"MaxPoolGradGrad", max_pool_grad_grad, TFCL_NUMBERS, 4},
    {"MaxPoolGradGradV2", max_pool_grad_grad, TFCL_NUMBERS, 4, TFCL_ARG(3) | TFCL_ARG(4)},
    {"MaxPool3DGradGrad", max_pool_grad_grad, TFCL_FLOATS, 5},
    {"MaxPoolWithArgmax", max_pool_with_argmax, TFCL_NUMBERS, 4},
    {"MaxPoolGradWithArgmax", max_pool_grad_with_argmax, TFCL_NUMBERS, 4},
    {"MaxPoolGradGradWithArgmax", max_pool_grad_grad_with_argmax, TFCL_NUMBERS, 4},
    {"AvgPool", avg_pool, TFCL_FLOATS, 4},
    {"AvgPool3D", avg_pool, TFCL_FLOATS, 5},
    {"AvgPoolGrad", avg_pool_grad, TFCL_FLOATS, 4, TFCL_ARG(0)},
    {"AvgPool3DGrad", avg_pool_grad, TFCL_FLOATS, 5, TFCL_ARG(0)},
    {0},
};
