// winograd.h: Winograd's input and output transforms, as part of a kernel.
#pragma once

#include "compiler/kernel/notation.h"

// A transform between images [count, height, width, channels] and their tiles.
typedef struct {
  bool to_tiles;  // The input transform, and not the output transform.
  int64_t points, side;
  tfcl_expr images, height, width, pixel_stride, image_stride;
  tfcl_expr low[2], count[2];   // As in tfcl_winograd_attrs.
  tfcl_expr prefetch_distance;  // In elements, or null for no prefetching.
} tfcl_transform;

tfcl_transform tfcl_image_transform(tfcl_kernel_builder *k, bool to_tiles, tfcl_winograd_attrs tile,
                                    const tfcl_shape *shape, tfcl_expr images, tfcl_expr channels);

// Transforms `lanes` channels of one tile. Its points lie `stride` apart, from `points` on.
void tfcl_emit_transform(tfcl_kernel_builder *k, const tfcl_transform *t, tfcl_expr tile,
                         tfcl_expr channel, int lanes, tfcl_expr points, tfcl_expr stride);
