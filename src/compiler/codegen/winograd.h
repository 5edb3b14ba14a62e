// winograd.h: Winograd's input and output transforms, as a kernel or as part of one.
#pragma once

#include "compiler/codegen/emit.h"

// A transform between images [count, height, width, channels] and their tiles.
typedef struct {
  bool spreads;  // From the images to the tiles.
  tfcl_winograd_attrs tile;
  int64_t height, width;
  int64_t pixel, image;  // The strides from one to the next.
  const char *start;     // Of the images.
  int64_t ahead;         // If not 0, it asks for the elements that lie this far on.
} tfcl_transform;

static inline tfcl_transform tfcl_image_transform(bool spreads, tfcl_winograd_attrs tile,
                                                  const tfcl_shape *shape, const char *start) {
  const int64_t *dims = shape->dims;
  return (tfcl_transform){spreads, tile, dims[1], dims[2], dims[3], tfcl_extent(shape, 1, 4),
                          start};
}

// Where a tile's first point is, and how far apart its points are.
typedef struct {
  const char *space, *first, *apart;
} tfcl_tile_place;

const char *tfcl_transform_text(tfcl_emitter *e, const tfcl_transform *t, int lanes,
                                tfcl_tile_place at);

// The statements of a kernel that is one transform.
const char *tfcl_winograd_transform_text(tfcl_emitter *e, tfcl_value x);
