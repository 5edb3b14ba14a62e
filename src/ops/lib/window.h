// window.h: the sliding windows of convolution and pooling, as views. Errors go to the builder.
#pragma once

#include "ops/lib/formula.h"

// One dimension of a window, like XLA's WindowDimension.
typedef struct {
  int64_t size, stride, dilation;
  int64_t low;            // Padding before the input.
  int64_t base_dilation;  // The distance between input elements, with padding in between.
  int64_t input, output;  // Sizes.
  bool padded;            // Whether padding is needed for any input size, not just this one.
} tfcl_window_dim;

// A window over axes 1 to `count` of an input with the batch first and channels last.
typedef struct {
  int count;
  tfcl_window_dim dims[TFCL_MAX_RANK];
} tfcl_window;

// The channel axis of `x`, according to the op's data_format.
int64_t tfcl_channel_axis(const tfcl_args *args, tfcl_value x);

// Transposes `x` from the op's data_format to channels-last, after checking its rank; and back.
tfcl_value tfcl_channels_last(tfcl_builder *b, const tfcl_args *args, tfcl_value x, int64_t rank);
tfcl_value tfcl_restore_format(tfcl_builder *b, const tfcl_args *args, tfcl_value x);

// Reads a per-axis list attribute. `axis` is in channels-last order. An empty list means all ones.
int64_t tfcl_axis_attr(tfcl_builder *b, const tfcl_args *args, const char *name, int64_t rank,
                       int64_t axis);

// Returns `args` with a list attribute overridden, for ops that rename it or take it as an input.
tfcl_args tfcl_with_list_attr(tfcl_builder *b, const tfcl_args *args, const char *name,
                              tfcl_int_list list);

// A window of `sizes` over `count` axes of `input`, with the op's strides, dilations and padding.
tfcl_window tfcl_window_from_attrs(tfcl_builder *b, const tfcl_args *args, const tfcl_shape *input,
                                   const int64_t *sizes, int count);

// The transposed window, for gradients: it slides over the output, and covers for each input
// element the outputs that read it. Its window offsets are in reverse order.
tfcl_window tfcl_backward_window(tfcl_window forward);

// Views x [batch, input.., rest..] as [batch, output.., window.., rest..], padded with `fill`.
tfcl_value tfcl_patches_with_fill(tfcl_builder *b, tfcl_value x, const tfcl_window *window,
                                  tfcl_value fill);

static inline tfcl_value tfcl_patches(tfcl_builder *b, tfcl_value x, const tfcl_window *window,
                                      double fill) {
  return tfcl_patches_with_fill(b, x, window, tfcl_number(b, x, fill));
}

// For gradients: views y [batch, output.., rest..] as [batch, input.., covering.., rest..], over
// the few windows that may cover each input. With a stride, that is far fewer than a window's size.
tfcl_value tfcl_covering_windows(tfcl_builder *b, tfcl_value y, const tfcl_window *window,
                                 double fill);

// Views table [window.., rest..] as [input.., covering.., rest..], at each input's offset in each
// of those windows. It gives `fill` where a window does not cover the input after all.
tfcl_value tfcl_at_window_offsets(tfcl_builder *b, tfcl_value table, const tfcl_window *window,
                                  double fill);

// Zeroes terms [batch, input.., covering.., rest..] where that is so.
tfcl_value tfcl_where_covered(tfcl_builder *b, tfcl_value terms, const tfcl_window *window);

// [window.., 1..], to broadcast against patches of this rank: each element's row-major offset.
tfcl_value tfcl_window_iota(tfcl_builder *b, const tfcl_window *window, int64_t rank);

// Patches, for an input of this shape, of each element's row-major position. Padding is above all.
tfcl_value tfcl_patch_positions(tfcl_builder *b, tfcl_shape input, const tfcl_window *window);

// For each window, the least of the integer `labels` of its greatest `patches`. A NaN is greatest.
tfcl_value tfcl_window_argmax(tfcl_builder *b, tfcl_value patches, tfcl_value labels,
                              const tfcl_window *window);

// Adds each element of `dy` to zeros of the input's shape, at the row-major position that
// `positions` has for it. That must lie in the element's own window.
tfcl_value tfcl_unpool(tfcl_builder *b, tfcl_value dy, tfcl_value positions, tfcl_shape input,
                       const tfcl_window *window);

// Gives y [batch, size.., rest..] window axes of size 1, to broadcast against patches.
tfcl_value tfcl_with_unit_window(tfcl_builder *b, tfcl_value y, const tfcl_window *window);

// The bit mask of the window axes of patches.
static inline uint32_t tfcl_window_axes(const tfcl_window *window) {
  return ((1U << window->count) - 1) << (1 + window->count);
}

// `input` with the window's output sizes.
tfcl_shape tfcl_window_output(tfcl_shape input, const tfcl_window *window);
