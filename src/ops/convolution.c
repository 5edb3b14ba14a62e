// convolution.c: the attributes, data formats and shape checks of TensorFlow's convolution ops.
#include "ops/lib/convolution.h"

// The variant is the number of spatial axes, plus DEPTHWISE for [window.., in, multiplier] filters.
enum { DEPTHWISE = 8 };

static int spatial_rank(const tfcl_args *args) { return args->def->variant % DEPTHWISE; }

static tfcl_value channels_last(tfcl_builder *b, const tfcl_args *args, tfcl_value x) {
  return tfcl_channels_last(b, args, x, spatial_rank(args) + 2);
}

static bool get_geometry(tfcl_builder *b, const tfcl_args *args, const tfcl_shape *input,
                         const tfcl_shape *filter, tfcl_convolution *c) {
  int spatial = spatial_rank(args);
  if (!tfcl_require(b, input->rank == spatial + 2 && filter->rank == spatial + 2,
                    "the input and the filter must have rank %d", spatial + 2))
    return false;
  tfcl_shape grouped = *filter;
  int64_t channels = input->dims[spatial + 1];
  if (args->def->variant >= DEPTHWISE) {
    tfcl_require(b, filter->dims[spatial] == channels, "the filter and input channels differ");
    grouped.dims[spatial] = 1, grouped.dims[spatial + 1] *= channels;
  }
  int64_t in = grouped.dims[spatial], out = grouped.dims[spatial + 1];
  if (!tfcl_require(b, in > 0 && channels >= in && channels % in == 0 && out % (channels / in) == 0,
                    "%" PRId64 " input channels do not fit a filter from %" PRId64 " to %" PRId64,
                    channels, in, out))
    return false;
  tfcl_window window = tfcl_window_from_attrs(b, args, input, filter->dims, spatial);
  *c = tfcl_make_convolution(input, &grouped, &window);
  c->depthwise |= args->def->variant >= DEPTHWISE;
  return !b->error;
}

static tfcl_value conv(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = channels_last(b, args, args->in[0]), filter = args->in[1];
  tfcl_convolution c;
  if (!get_geometry(b, args, &x->shape, &filter->shape, &c)) return x;
  return tfcl_restore_format(b, args, tfcl_conv_forward(b, &c, x, filter));
}

static tfcl_value conv_input_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value filter = args->in[1], dy = channels_last(b, args, args->in[2]);
  tfcl_shape input = tfcl_const_shape(b, args->in[0]);
  if (input.rank == 2 && spatial_rank(args) == 2)  // Only the height and width are given.
    input = TFCL_SHAPE(dy->shape.dims[0], input.dims[0], input.dims[1], filter->shape.dims[2]);
  else if (input.rank == dy->shape.rank && !b->error)
    input = channels_last(b, args, tfcl_broadcast(b, tfcl_number(b, dy, 0), input))->shape;
  tfcl_convolution c;
  if (!get_geometry(b, args, &input, &filter->shape, &c) ||
      !tfcl_require_shape(b, dy, c.output, "the gradient, with channels last,"))
    return dy;
  return tfcl_restore_format(b, args, tfcl_conv_input_grad(b, &c, dy, filter, input));
}

static tfcl_value conv_filter_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = channels_last(b, args, args->in[0]), dy = channels_last(b, args, args->in[2]);
  tfcl_shape filter = tfcl_const_shape(b, args->in[1]);
  tfcl_convolution c;
  if (!get_geometry(b, args, &x->shape, &filter, &c) ||
      !tfcl_require_shape(b, dy, c.output, "the gradient, with channels last,"))
    return dy;
  return tfcl_conv_filter_grad(b, &c, x, dy, filter, !tfcl_attr_is(args, "padding", "VALID"));
}

enum { CONV_TYPES = TFCL_FLOATS | 1 << TFCL_I32, DW_2D = 2 + DEPTHWISE };

const tfcl_op_def tfcl_convolution_ops[] = {
    {"Conv2D", conv, CONV_TYPES, 2},
    {"Conv2DBackpropInput", conv_input_grad, CONV_TYPES, 2, TFCL_ARG(0)},
    {"Conv2DBackpropFilter", conv_filter_grad, TFCL_FLOATS, 2, TFCL_ARG(1)},
    {"Conv3D", conv, TFCL_FLOATS, 3},
    {"Conv3DBackpropInputV2", conv_input_grad, TFCL_FLOATS, 3, TFCL_ARG(0)},
    {"Conv3DBackpropFilterV2", conv_filter_grad, TFCL_FLOATS, 3, TFCL_ARG(1)},
    {"DepthwiseConv2dNative", conv, TFCL_FLOATS, DW_2D},
    {"DepthwiseConv2dNativeBackpropInput", conv_input_grad, TFCL_FLOATS, DW_2D, TFCL_ARG(0)},
    {"DepthwiseConv2dNativeBackpropFilter", conv_filter_grad, TFCL_FLOATS, DW_2D, TFCL_ARG(1)},
    {0},
};
