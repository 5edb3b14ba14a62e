// convolution.h: convolution and its gradients, with the channels last.
#pragma once

#include "ops/lib/window.h"

// With channels last: input [batch, space.., groups * in], filter [taps.., in, groups * out].
typedef struct {
  int space;
  int64_t groups;
  tfcl_window window;
  tfcl_shape filter, output;
  bool by_channel;  // Each group has one input channel.
} tfcl_convolution;

tfcl_convolution tfcl_convolution_of(const tfcl_shape *input, const tfcl_shape *filter,
                                     const tfcl_window *window);

tfcl_value tfcl_conv_forward(tfcl_builder *b, const tfcl_convolution *c, tfcl_value x,
                             tfcl_value filter);
tfcl_value tfcl_conv_input_grad(tfcl_builder *b, const tfcl_convolution *c, tfcl_value dy,
                                tfcl_value filter, tfcl_shape input);
tfcl_value tfcl_conv_filter_grad(tfcl_builder *b, const tfcl_convolution *c, tfcl_value x,
                                 tfcl_value dy, tfcl_shape filter, bool padded);

// The convolution of x [batch, space.., groups * in] with a filter [taps.., in, groups * out].
tfcl_value tfcl_convolve(tfcl_builder *b, tfcl_value x, tfcl_value filter,
                         const tfcl_window *window);
