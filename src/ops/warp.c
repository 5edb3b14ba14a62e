// warp.c: sampling images at places that are data: projective transforms, and crops of boxes.
#include <math.h>

#include "ops/lib/indexing.h"

// Where to sample images [batch, height, width, channels]. Each member broadcasts to
// [count, rows, columns, 1].
typedef struct {
  tfcl_value image;   // An int32.
  tfcl_value at[2];   // The row and the column, in pixels.
  tfcl_value wanted;  // Elsewhere the result is the fill value.
} places;

// Numbers the pixels at whole coordinates through the batch, with -1 for those outside.
static tfcl_value pixels_at(tfcl_builder *b, const tfcl_shape *images, const places *p,
                            const tfcl_value at[2]) {
  tfcl_value pixel = p->image,
             inside = tfcl_and(b, p->wanted, tfcl_within(b, pixel, images->dims[0]));
  for (int k = 0; k < 2; k++) {
    pixel = tfcl_add(b, tfcl_scaled(b, pixel, (double)images->dims[1 + k]),
                     tfcl_convert(b, at[k], TFCL_I32));
    inside = tfcl_and(b, inside, tfcl_within(b, at[k], images->dims[1 + k]));
  }
  return tfcl_where_else(b, inside, pixel, -1);
}

static tfcl_shape as_pixels(const tfcl_shape *images) {
  return TFCL_SHAPE(tfcl_extent(images, 0, 3), images->dims[3]);
}

static tfcl_value read_pixels(tfcl_builder *b, tfcl_value images, tfcl_value pixels,
                              tfcl_value fill) {
  tfcl_value values = tfcl_take(b, tfcl_reshape(b, images, as_pixels(&images->shape)),
                                tfcl_index_axis(b, pixels, 3, 0), 0, 0);
  return tfcl_select(b, tfcl_lt(b, pixels, tfcl_number(b, pixels, 0)), fill, values);
}

// The pixels that a place is interpolated from: the nearest, or the four around it, row by row.
typedef struct {
  int count;
  tfcl_value pixels[4], weights[4];
  tfcl_value fractions[2];  // How far the place is past the first, by row and by column.
} neighbours;

// With `tight`, a whole coordinate is its own second neighbour.
static neighbours neighbours_of(tfcl_builder *b, const tfcl_shape *images, const places *p,
                                bool nearest, bool tight) {
  neighbours n = {nearest ? 1 : 4};
  tfcl_value sides[2][2], shares[2][2];
  for (int k = 0; k < 2; k++) {
    sides[k][0] = nearest ? tfcl_round_away(b, p->at[k]) : tfcl_unary(b, TFCL_FLOOR, p->at[k]);
    sides[k][1] = tight ? tfcl_unary(b, TFCL_CEIL, p->at[k]) : tfcl_plus(b, sides[k][0], 1);
    shares[k][1] = n.fractions[k] =
        nearest ? tfcl_number(b, p->at[k], 0) : tfcl_sub(b, p->at[k], sides[k][0]);
    shares[k][0] = tfcl_one_minus(b, shares[k][1]);
  }
  for (int i = 0; i < n.count; i++) {
    n.pixels[i] = pixels_at(b, images, p, (tfcl_value[]){sides[0][i / 2], sides[1][i % 2]});
    n.weights[i] = tfcl_mul(b, shares[0][i / 2], shares[1][i % 2]);
  }
  return n;
}

static tfcl_value blend(tfcl_builder *b, tfcl_value first, tfcl_value second, tfcl_value fraction) {
  return tfcl_add(b, tfcl_mul(b, first, tfcl_one_minus(b, fraction)),
                  tfcl_mul(b, second, fraction));
}

static tfcl_value sample(tfcl_builder *b, tfcl_value images, const places *p, bool nearest,
                         bool tight, tfcl_value fill) {
  if (b->error) return images;
  neighbours n = neighbours_of(b, &images->shape, p, nearest, tight);
  if (nearest) return read_pixels(b, images, n.pixels[0], fill);
  tfcl_value v[4];
  for (int i = 0; i < 4; i++)
    v[i] = tfcl_convert(b, read_pixels(b, images, n.pixels[i], fill), TFCL_F32);
  tfcl_value y = blend(b, blend(b, v[0], v[1], n.fractions[1]),
                       blend(b, v[2], v[3], n.fractions[1]), n.fractions[0]);
  return tfcl_select(b, p->wanted, y, tfcl_convert(b, fill, TFCL_F32));
}

// How many whole times `period` goes into `x`, which is not negative.
static tfcl_value periods(tfcl_builder *b, tfcl_value x, double period) {
  return tfcl_unary(b, TFCL_FLOOR, tfcl_div(b, x, tfcl_number(b, x, period)));
}

// Brings a coordinate into an axis of `size` pixels, by the op's fill_mode.
static tfcl_value bring_inside(tfcl_builder *b, const tfcl_args *args, tfcl_value x, double size) {
  if (tfcl_attr_is(args, "fill_mode", "CONSTANT")) return x;
  tfcl_value below = tfcl_lt(b, x, tfcl_number(b, x, 0)), distance = tfcl_abs(b, x), moved = x;
  if (tfcl_attr_is(args, "fill_mode", "REFLECT")) {
    tfcl_value rest =
        tfcl_sub(b, distance, tfcl_scaled(b, periods(b, distance, 2 * size), 2 * size));
    tfcl_value back = tfcl_plus(b, tfcl_neg(b, rest), 2 * size), edge = tfcl_number(b, x, size);
    moved =
        tfcl_select(b, below, tfcl_select(b, tfcl_lt(b, edge, rest), back, tfcl_plus(b, rest, -1)),
                    tfcl_select(b, tfcl_le(b, edge, rest), tfcl_plus(b, back, -1), rest));
  } else if (tfcl_attr_is(args, "fill_mode", "WRAP")) {
    tfcl_value laps = periods(b, distance, size - 1);
    moved = tfcl_add(
        b, x,
        tfcl_scaled(b, tfcl_select(b, below, tfcl_plus(b, laps, 1), tfcl_neg(b, laps)), size));
  } else {
    tfcl_require(b, tfcl_attr_is(args, "fill_mode", "NEAREST"), "fill_mode is unknown");
  }
  tfcl_value outside = tfcl_or(b, below, tfcl_lt(b, tfcl_number(b, x, size - 1), x));
  return tfcl_clip(b, size > 1 ? tfcl_select(b, outside, moved, x) : x, 0, size - 1);
}

// Column `k` of a matrix with a row per image or box, as [rows, 1, 1, 1].
static tfcl_value coefficient(tfcl_builder *b, tfcl_value matrix, int k) {
  return tfcl_reshape(b, tfcl_index_axis(b, matrix, 1, k),
                      TFCL_SHAPE(matrix->shape.dims[0], 1, 1, 1));
}

static tfcl_shape read_grid(tfcl_builder *b, int64_t count, tfcl_value size) {
  const int64_t *sizes = tfcl_const_list(b, size, 2, "the output's size");
  tfcl_require(b, sizes[0] > 0 && sizes[1] > 0, "the output's size must be positive");
  return TFCL_SHAPE(count, sizes[0], sizes[1], 1);
}

static tfcl_value projective_transform(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value images = args->in[0], matrix = args->in[1], terms[3];
  tfcl_value fill = args->inputs > 3 ? args->in[3] : tfcl_number(b, matrix, 0);
  int64_t count = images->shape.dims[0];
  tfcl_require_rank(b, images, 4, "the images");
  tfcl_require_rank(b, fill, 0, "fill_value");
  tfcl_require_shape(b, matrix, TFCL_SHAPE(matrix->shape.dims[0] == 1 ? 1 : count, 8),
                     "the transforms");
  bool nearest = tfcl_attr_is(args, "interpolation", "NEAREST");
  tfcl_require(b, nearest || tfcl_attr_is(args, "interpolation", "BILINEAR"),
               "interpolation is unknown");
  tfcl_shape grid = read_grid(b, count, args->in[2]);
  for (int k = 0; k < 3; k++) {
    tfcl_value across = tfcl_mul(b, coefficient(b, matrix, 3 * k), tfcl_iota(b, TFCL_F32, grid, 2));
    tfcl_value down =
        tfcl_mul(b, coefficient(b, matrix, 3 * k + 1), tfcl_iota(b, TFCL_F32, grid, 1));
    terms[k] = tfcl_add(b, tfcl_add(b, across, down),
                        k < 2 ? coefficient(b, matrix, 3 * k + 2) : tfcl_number(b, matrix, 1));
  }
  places p = {tfcl_iota(b, TFCL_I32, grid, 0), .wanted = tfcl_convert(b, terms[2], TFCL_BOOL)};
  for (int k = 0; k < 2; k++)
    p.at[k] = bring_inside(b, args, tfcl_div(b, terms[1 - k], terms[2]),
                           (double)images->shape.dims[1 + k]);
  return sample(b, images, &p, nearest, false, tfcl_convert(b, fill, images->dtype));
}

// A box is its top, left, bottom and right, from 0 to 1. Its crop's corners lie on those.
static places places_in_boxes(tfcl_builder *b, const tfcl_shape *images, tfcl_shape grid,
                              const tfcl_value *boxes_and_owners) {
  tfcl_value boxes = boxes_and_owners[0], owners = boxes_and_owners[1];
  tfcl_require(b, images->rank == 4 && images->dims[1] > 0 && images->dims[2] > 0,
               "the images must have rank 4, and not be empty");
  if (!grid.dims[0] && !tfcl_size(boxes)) boxes = tfcl_zeros(b, TFCL_F32, TFCL_SHAPE(0, 4));
  tfcl_require_shape(b, boxes, TFCL_SHAPE(grid.dims[0], 4), "the boxes");
  tfcl_assert(b, tfcl_within(b, owners, images->dims[0]), owners, TFCL_OUT_OF_RANGE,
              "box index {} is not in [0, %" PRId64 ")", images->dims[0]);
  places p = {tfcl_broadcast_along(b, owners, grid, 0), .wanted = tfcl_integer(b, TFCL_BOOL, true)};
  for (int k = 0; k < 2; k++) {
    double last = (double)images->dims[1 + k] - 1, steps = (double)grid.dims[1 + k] - 1;
    tfcl_value from = coefficient(b, boxes, k), to = coefficient(b, boxes, k + 2);
    tfcl_value step =
        tfcl_div(b, tfcl_scaled(b, tfcl_sub(b, to, from), last), tfcl_number(b, to, steps));
    p.at[k] = steps > 0 ? tfcl_add(b, tfcl_scaled(b, from, last),
                                   tfcl_mul(b, tfcl_iota(b, TFCL_F32, grid, 1 + k), step))
                        : tfcl_scaled(b, tfcl_scaled(b, tfcl_add(b, from, to), 0.5), last);
    p.wanted = tfcl_and(b, p.wanted, tfcl_eq(b, p.at[k], tfcl_clip(b, p.at[k], 0, last)));
  }
  return p;
}

static tfcl_value crop(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value images = tfcl_convert(b, args->in[0], TFCL_F32);
  places p = places_in_boxes(b, &images->shape, read_grid(b, tfcl_size(args->in[2]), args->in[3]),
                             args->in + 1);
  tfcl_value boxes = args->in[1];
  tfcl_assert(b, tfcl_lt(b, tfcl_abs(b, boxes), tfcl_number(b, boxes, INFINITY)), NULL,
              TFCL_INVALID_ARGUMENT, "the boxes must be finite");
  return sample(b, images, &p, tfcl_attr_is(args, "method", "nearest"), true,
                tfcl_real_attr(b, args, "extrapolation_value", images));
}

static tfcl_shape grid_of_gradient(tfcl_builder *b, tfcl_value dy, const tfcl_shape *images) {
  tfcl_require(b, dy->shape.rank == 4 && dy->shape.dims[3] == images->dims[3],
               "the gradient does not fit the images");
  return tfcl_with_size(dy->shape, 3, 1);
}

static tfcl_value crop_image_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value dy = args->in[0];
  tfcl_shape images = tfcl_const_shape(b, args->in[3]);
  places p = places_in_boxes(b, &images, grid_of_gradient(b, dy, &images), args->in + 1);
  if (b->error) return dy;
  neighbours n = neighbours_of(b, &images, &p, tfcl_attr_is(args, "method", "nearest"), true);
  tfcl_value dx = tfcl_zeros(b, TFCL_F32, as_pixels(&images));
  for (int i = 0; i < n.count; i++)
    dx = tfcl_put(b, TFCL_ADD, dx, tfcl_index_axis(b, n.pixels[i], 3, 0),
                  tfcl_mul(b, dy, n.weights[i]));
  return tfcl_reshape(b, dx, images);
}

static tfcl_value crop_boxes_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value dy = args->in[0], images = tfcl_convert(b, args->in[1], TFCL_F32), v[4], sides[4];
  tfcl_shape grid = grid_of_gradient(b, dy, &images->shape);
  places p = places_in_boxes(b, &images->shape, grid, args->in + 2);
  if (b->error) return dy;
  neighbours n = neighbours_of(b, &images->shape, &p, false, true);
  for (int i = 0; i < 4; i++) v[i] = read_pixels(b, images, n.pixels[i], tfcl_number(b, images, 0));
  for (int k = 0; k < 2; k++) {
    double last = (double)images->shape.dims[1 + k] - 1, steps = (double)grid.dims[1 + k] - 1;
    tfcl_value slope =
        blend(b, tfcl_sub(b, v[2 - k], v[0]), tfcl_sub(b, v[3], v[1 + k]), n.fractions[1 - k]);
    tfcl_value pull = tfcl_where_else(b, p.wanted, tfcl_scaled(b, tfcl_mul(b, slope, dy), last), 0);
    tfcl_value share = steps > 0 ? tfcl_scaled(b, tfcl_iota(b, TFCL_F32, grid, 1 + k), 1 / steps)
                                 : tfcl_number(b, dy, 0.5);
    sides[k] = tfcl_reduce(b, TFCL_ADD, tfcl_mul(b, pull, tfcl_one_minus(b, share)), 14);
    sides[k + 2] = tfcl_reduce(b, TFCL_ADD, tfcl_mul(b, pull, share), 14);
  }
  return tfcl_stack(b, sides, 4, 1);
}

const tfcl_op_def tfcl_warp_ops[] = {
    {"ImageProjectiveTransformV2", projective_transform, TFCL_NUMBERS, .const_args = TFCL_ARG(2),
     .flags = TFCL_NO_UPCAST},
    {"ImageProjectiveTransformV3", projective_transform, TFCL_NUMBERS, .const_args = TFCL_ARG(2),
     .flags = TFCL_NO_UPCAST},
    {"CropAndResize", crop, TFCL_NUMBERS, .const_args = TFCL_ARG(3)},
    {"CropAndResizeGradImage", crop_image_grad, TFCL_FLOATS, .const_args = TFCL_ARG(3)},
    {"CropAndResizeGradBoxes", crop_boxes_grad, TFCL_NUMBERS},
    {0},
};
