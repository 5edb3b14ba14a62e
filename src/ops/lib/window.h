// window.h: the sliding windows of convolution and pooling, as views.
#pragma once

#include "ops/lib/formula.h"

// How a window slides along one axis.
typedef struct {
  int64_t size, stride, dilation;
  int64_t low;            // Padding before the input.
  int64_t base_dilation;  // How far apart the input's elements are set, with padding between.
  int64_t input, output;
  bool padded;  // Whether some input size would need padding.
} tfcl_window_dim;

// A window over axes 1 to `count` of an input with the batch first and channels last.
typedef struct {
  int count;
  tfcl_window_dim along[TFCL_MAX_RANK];
} tfcl_window;

// Where the op's data_format has the channels of `x`.
int64_t tfcl_channel_axis(const tfcl_args *args, tfcl_value x);

// Moves the channels of `x` last, or back again, if the op's data_format has them second.
// The first also checks the rank.
tfcl_value tfcl_channels_last(tfcl_builder *b, const tfcl_args *args, tfcl_value x, int64_t rank);
tfcl_value tfcl_channels_back(tfcl_builder *b, const tfcl_args *args, tfcl_value x);

// One entry of a list attribute that has one per axis, counting axes with the channels last.
// An empty list stands for ones.
int64_t tfcl_per_axis(tfcl_builder *b, const tfcl_args *args, const char *name, int64_t rank,
                      int64_t axis);

// For an op that has a list attribute under another name, or as an input.
tfcl_args tfcl_with_list(tfcl_builder *b, const tfcl_args *args, const char *name,
                         tfcl_int_list list);

// The window of `sizes` over `count` axes of `input`, by the op's strides, dilations and padding.
tfcl_window tfcl_window_of(tfcl_builder *b, const tfcl_args *args, const tfcl_shape *input,
                           const int64_t *sizes, int count);

// The window over the output that covers, for each input element, the outputs that read it. Its
// taps come in reverse order.
tfcl_window tfcl_backward_window(tfcl_window forward);

// x [batch, inputs.., rest..] as [batch, outputs.., taps.., rest..], with `fill` as the padding.
tfcl_value tfcl_filled_patches(tfcl_builder *b, tfcl_value x, const tfcl_window *window,
                               tfcl_value fill);

static inline tfcl_value tfcl_patches(tfcl_builder *b, tfcl_value x, const tfcl_window *window,
                                      double fill) {
  return tfcl_filled_patches(b, x, window, tfcl_number(b, x, fill));
}

// In patches of this shape: the row-major number of each tap, counted from the first or the last.
tfcl_value tfcl_number_taps(tfcl_builder *b, tfcl_shape patches, const tfcl_window *window,
                            bool backward);

// The axes of those taps.
static inline uint32_t tfcl_taps(const tfcl_window *window) {
  return ((1U << window->count) - 1) << (1 + window->count);
}

// `input` with the window's output sizes.
tfcl_shape tfcl_window_output(tfcl_shape input, const tfcl_window *window);
