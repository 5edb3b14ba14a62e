// convolution.h: channels-last convolution and its gradients. The caller validates the shapes.
#pragma once

#include "ops/lib/window.h"

// The geometry of a convolution. Its input is [batch, spatial.., groups * in], and its filter
// [window.., in, groups * out].
typedef struct {
  int spatial;  // The number of spatial axes.
  int64_t groups;
  tfcl_window window;
  tfcl_shape filter, output;
  bool depthwise;  // Each group has one input channel.
} tfcl_convolution;

// Infers the group count and the output shape.
tfcl_convolution tfcl_make_convolution(const tfcl_shape *input, const tfcl_shape *filter,
                                       const tfcl_window *window);

// Returns the output, of shape `c->output`. A depthwise filter may be [window.., in, multiplier].
tfcl_value tfcl_conv_forward(tfcl_builder *b, const tfcl_convolution *c, tfcl_value x,
                             tfcl_value filter);

// Return the gradient of shape `input` or `filter`, given the output's gradient `dy`. `padded` says
// that the padding is not VALID, which affects only how far a NaN or an infinity propagates.
tfcl_value tfcl_conv_input_grad(tfcl_builder *b, const tfcl_convolution *c, tfcl_value dy,
                                tfcl_value filter, tfcl_shape input);
tfcl_value tfcl_conv_filter_grad(tfcl_builder *b, const tfcl_convolution *c, tfcl_value x,
                                 tfcl_value dy, tfcl_shape filter, bool padded);
