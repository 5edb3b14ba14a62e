// winograd.h: Winograd's input and output transforms, as a kernel or as part of one.
#pragma once

#include "compiler/codegen/emit.h"

// A transform between images [count, height, width, channels] and their tiles.
typedef struct {
  bool to_tiles;  // The input transform, and not the output transform.
  tfcl_winograd_attrs tile;
  int64_t height, width;
  int64_t pixel_stride, image_stride;
  const char *start;          // A pointer to the first image.
  int64_t prefetch_distance;  // In elements, or 0 for no prefetching.
} tfcl_transform;

static inline tfcl_transform tfcl_image_transform(bool to_tiles, tfcl_winograd_attrs tile,
                                                  const tfcl_shape *shape, const char *start) {
  const int64_t *dims = shape->dims;
  return (tfcl_transform){to_tiles, tile, dims[1], dims[2], dims[3], tfcl_extent(shape, 1, 4),
                          start};
}

// `space`, `first` and `stride` locate the transformed tile's points.
const char *tfcl_transform_text(tfcl_emitter *e, const tfcl_transform *t, int lanes,
                                const char *space, const char *first, const char *stride);

// The schedule for a kernel that is one transform.
void tfcl_schedule_winograd_transform(tfcl_emitter *e, tfcl_value x);
