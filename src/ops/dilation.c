// dilation.c: grayscale dilation, the maximum over each window of the input plus the filter.
#include <math.h>

#include "ops/lib/window.h"

typedef struct {
  tfcl_window window;
  tfcl_value positions, sums;  // Both are patches.
} dilation;

// As in TensorFlow's CPU kernels, the sums are rounded to the op's type. Padding and NaN count as
// its least finite number.
static dilation dilate(tfcl_builder *b, const tfcl_args *original) {
  tfcl_args args =
      tfcl_with_list_attr(b, original, "dilations", tfcl_attr_of(original, "rates")->list);
  tfcl_value x = args.in[0], filter = args.in[1];
  dilation d = {.positions = x, .sums = x};
  tfcl_require_rank(b, x, 4, "the input");
  tfcl_require_rank(b, filter, 3, "the filter");
  if (!tfcl_require(b, x->shape.dims[3] == filter->shape.dims[2],
                    "input and filter must have the same depth"))
    return d;
  d.window = tfcl_window_from_attrs(b, &args, &x->shape, filter->shape.dims, 2);
  if (b->error) return d;
  tfcl_dtype dtype = args.types[0];
  double least = tfcl_dtype_in(dtype, TFCL_FLOATS) ? -tfcl_largest_float(dtype) : -INFINITY;
  tfcl_value sums = tfcl_add(b, tfcl_patches(b, x, &d.window, 0), filter);
  sums = tfcl_widen(b, tfcl_convert(b, sums, dtype));
  tfcl_value image = tfcl_splat(b, TFCL_BOOL, TFCL_SHAPE(1, x->shape.dims[1], x->shape.dims[2], 1),
                                (tfcl_scalar){.i = true});
  tfcl_value counts =
      tfcl_and(b, tfcl_patches(b, image, &d.window, 0), tfcl_lt(b, tfcl_number(b, x, least), sums));
  d.sums = tfcl_where_else(b, counts, sums, least);
  d.positions = tfcl_patch_positions(b, x->shape, &d.window);
  return d;
}

static tfcl_value dilation_2d(tfcl_builder *b, const tfcl_args *args) {
  dilation d = dilate(b, args);
  return tfcl_reduce(b, TFCL_MAX, d.sums, tfcl_window_axes(&d.window));
}

static bool require_gradient(tfcl_builder *b, const tfcl_args *args, const dilation *d) {
  return tfcl_require_shape(b, args->in[2], tfcl_window_output(args->in[0]->shape, &d->window),
                            "out_backprop");
}

// In both gradients, a tie goes to the first maximum.
static tfcl_value input_gradient(tfcl_builder *b, const tfcl_args *args) {
  dilation d = dilate(b, args);
  if (!require_gradient(b, args, &d)) return d.sums;
  tfcl_value argmax = tfcl_window_argmax(b, d.sums, d.positions, &d.window);
  return tfcl_unpool(b, args->in[2], argmax, args->in[0]->shape, &d.window);
}

static tfcl_value filter_gradient(tfcl_builder *b, const tfcl_args *args) {
  dilation d = dilate(b, args);
  if (!require_gradient(b, args, &d)) return d.sums;
  tfcl_value offsets = tfcl_window_iota(b, &d.window, d.sums->shape.rank);
  tfcl_value argmax = tfcl_window_argmax(b, d.sums, offsets, &d.window);
  tfcl_value is_max = tfcl_eq(b, tfcl_with_unit_window(b, argmax, &d.window), offsets);
  tfcl_value dy = tfcl_with_unit_window(b, args->in[2], &d.window);
  return tfcl_reduce(b, TFCL_ADD, tfcl_where_else(b, is_max, dy, 0), 7);
}

const tfcl_op_def tfcl_dilation_ops[] = {
    {"Dilation2D", dilation_2d, TFCL_NUMBERS},
    {"Dilation2DBackpropInput", input_gradient, TFCL_NUMBERS},
    {"Dilation2DBackpropFilter", filter_gradient, TFCL_NUMBERS},
    {0},
};
