// warp.c: samples images at computed coordinates: projective transforms and CropAndResize.
#include "ops/lib/indexing.h"

// Points in images [batch, height, width, channels]. Members broadcast to [count, rows, cols, 1].
typedef struct {
  tfcl_value image;      // The batch index, as int32.
  tfcl_value coords[2];  // The row and the column, in pixels.
  tfcl_value valid;      // Where false, the result is the fill value.
} sample_points;

// The linear index of the pixels at integer coordinates, or -1 for those out of bounds.
static tfcl_value pixel_index(tfcl_builder *b, const tfcl_shape *images, const sample_points *p,
                              const tfcl_value coords[2]) {
  tfcl_value pixel = p->image,
             inside = tfcl_and(b, p->valid, tfcl_in_range(b, pixel, images->dims[0]));
  for (int k = 0; k < 2; k++) {
    pixel = tfcl_add(b, tfcl_scaled(b, pixel, (double)images->dims[1 + k]),
                     tfcl_convert(b, coords[k], TFCL_I32));
    inside = tfcl_and(b, inside, tfcl_in_range(b, coords[k], images->dims[1 + k]));
  }
  return tfcl_where_else(b, inside, pixel, -1);
}

static tfcl_value read_pixels(tfcl_builder *b, tfcl_value images, tfcl_value pixels,
                              tfcl_value fill) {
  tfcl_value values = tfcl_take(b, tfcl_reshape(b, images, tfcl_collapse(&images->shape, 0, 3)),
                                tfcl_index_axis(b, pixels, 3, 0), 0, 0);
  return tfcl_select(b, tfcl_lt(b, pixels, tfcl_number(b, pixels, 0)), fill, values);
}

// The pixels that a point is interpolated from: the nearest, or the surrounding four, row-major.
typedef struct {
  int count;
  tfcl_value pixels[4], weights[4];
  tfcl_value fractions[2];  // The point's offset from the first pixel, in y and in x.
} neighbors;

// With `use_ceil`, the second neighbor is ceil(x) instead of floor(x) + 1.
static neighbors find_neighbors(tfcl_builder *b, const tfcl_shape *images, const sample_points *p,
                                bool nearest, bool use_ceil) {
  neighbors n = {nearest ? 1 : 4};
  tfcl_value corners[2][2], weights[2][2];
  for (int k = 0; k < 2; k++) {
    corners[k][0] = nearest ? tfcl_round_away(b, p->coords[k]) : tfcl_floor(b, p->coords[k]);
    corners[k][1] = use_ceil ? tfcl_ceil(b, p->coords[k]) : tfcl_plus(b, corners[k][0], 1);
    weights[k][1] = n.fractions[k] =
        nearest ? tfcl_number(b, p->coords[k], 0) : tfcl_sub(b, p->coords[k], corners[k][0]);
    weights[k][0] = tfcl_one_minus(b, weights[k][1]);
  }
  for (int i = 0; i < n.count; i++) {
    n.pixels[i] = pixel_index(b, images, p, (tfcl_value[]){corners[0][i / 2], corners[1][i % 2]});
    n.weights[i] = tfcl_mul(b, weights[0][i / 2], weights[1][i % 2]);
  }
  return n;
}

static tfcl_value lerp(tfcl_builder *b, tfcl_value x, tfcl_value y, tfcl_value t) {
  return tfcl_add(b, tfcl_mul(b, x, tfcl_one_minus(b, t)), tfcl_mul(b, y, t));
}

static tfcl_value sample(tfcl_builder *b, tfcl_value images, const sample_points *p, bool nearest,
                         bool use_ceil, tfcl_value fill) {
  if (b->error) return images;
  neighbors n = find_neighbors(b, &images->shape, p, nearest, use_ceil);
  if (nearest) return read_pixels(b, images, n.pixels[0], fill);
  tfcl_value v[4];
  for (int i = 0; i < 4; i++)
    v[i] = tfcl_convert(b, read_pixels(b, images, n.pixels[i], fill), TFCL_F32);
  tfcl_value y = lerp(b, lerp(b, v[0], v[1], n.fractions[1]), lerp(b, v[2], v[3], n.fractions[1]),
                      n.fractions[0]);
  return tfcl_select(b, p->valid, y, tfcl_convert(b, fill, TFCL_F32));
}

// floor(x / period), for x >= 0.
static tfcl_value periods(tfcl_builder *b, tfcl_value x, double period) {
  return tfcl_floor(b, tfcl_div(b, x, tfcl_number(b, x, period)));
}

// Maps a coordinate into an axis of `size` pixels, according to the op's fill_mode.
static tfcl_value apply_fill_mode(tfcl_builder *b, const tfcl_args *args, tfcl_value x,
                                  double size) {
  if (tfcl_attr_is(args, "fill_mode", "CONSTANT")) return x;
  tfcl_value below = tfcl_lt(b, x, tfcl_number(b, x, 0)), abs = tfcl_abs(b, x), mapped = x;
  if (tfcl_attr_is(args, "fill_mode", "REFLECT")) {
    tfcl_value rest = tfcl_sub(b, abs, tfcl_scaled(b, periods(b, abs, 2 * size), 2 * size));
    tfcl_value mirrored = tfcl_plus(b, tfcl_neg(b, rest), 2 * size), edge = tfcl_number(b, x, size);
    mapped = tfcl_select(b, below,
                         tfcl_select(b, tfcl_lt(b, edge, rest), mirrored, tfcl_plus(b, rest, -1)),
                         tfcl_select(b, tfcl_le(b, edge, rest), tfcl_plus(b, mirrored, -1), rest));
  } else if (tfcl_attr_is(args, "fill_mode", "WRAP")) {
    tfcl_value wraps = periods(b, abs, size - 1);
    wraps = tfcl_select(b, below, tfcl_plus(b, wraps, 1), tfcl_neg(b, wraps));
    mapped = tfcl_add(b, x, tfcl_scaled(b, wraps, size));
  } else {
    tfcl_require(b, tfcl_attr_is(args, "fill_mode", "NEAREST"), "fill_mode is unknown");
  }
  tfcl_value outside = tfcl_or(b, below, tfcl_lt(b, tfcl_number(b, x, size - 1), x));
  return tfcl_clip(b, size > 1 ? tfcl_select(b, outside, mapped, x) : x, 0, size - 1);
}

// Column `k` of a matrix with a row per image or box, as [rows, 1, 1, 1].
static tfcl_value coefficient(tfcl_builder *b, tfcl_value m, int k) {
  return tfcl_reshape(b, tfcl_index_axis(b, m, 1, k), TFCL_SHAPE(m->shape.dims[0], 1, 1, 1));
}

static tfcl_shape output_grid(tfcl_builder *b, int64_t count, tfcl_value size) {
  const int64_t *sizes = tfcl_const_list(b, size, 2, "the output's size");
  tfcl_require(b, sizes[0] > 0 && sizes[1] > 0, "the output's size must be positive");
  return TFCL_SHAPE(count, sizes[0], sizes[1], 1);
}

static tfcl_value projective_warp(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value images = args->in[0], m = args->in[1], terms[3];
  tfcl_value fill = args->inputs > 3 ? args->in[3] : tfcl_number(b, m, 0);
  int64_t count = images->shape.dims[0];
  tfcl_require_rank(b, images, 4, "the images");
  tfcl_require_rank(b, fill, 0, "fill_value");
  tfcl_require_shape(b, m, TFCL_SHAPE(m->shape.dims[0] == 1 ? 1 : count, 8), "the transforms");
  bool nearest = tfcl_attr_is(args, "interpolation", "NEAREST");
  tfcl_require(b, nearest || tfcl_attr_is(args, "interpolation", "BILINEAR"),
               "interpolation is unknown");
  tfcl_shape grid = output_grid(b, count, args->in[2]);
  for (int k = 0; k < 3; k++) {
    tfcl_value x_term = tfcl_mul(b, coefficient(b, m, 3 * k), tfcl_iota(b, TFCL_F32, grid, 2));
    tfcl_value y_term = tfcl_mul(b, coefficient(b, m, 3 * k + 1), tfcl_iota(b, TFCL_F32, grid, 1));
    terms[k] = tfcl_add(b, tfcl_add(b, x_term, y_term),
                        k < 2 ? coefficient(b, m, 3 * k + 2) : tfcl_number(b, m, 1));
  }
  sample_points p = {tfcl_iota(b, TFCL_I32, grid, 0),
                     .valid = tfcl_convert(b, terms[2], TFCL_BOOL)};
  for (int k = 0; k < 2; k++)
    p.coords[k] = apply_fill_mode(b, args, tfcl_div(b, terms[1 - k], terms[2]),
                                  (double)images->shape.dims[1 + k]);
  return sample(b, images, &p, nearest, false, tfcl_convert(b, fill, images->dtype));
}

// `inputs` has the boxes and their batch indices. A box is (y1, x1, y2, x2), normalized to [0, 1],
// and the crop's corner pixels lie on its corners.
static sample_points crop_points(tfcl_builder *b, const tfcl_shape *images, tfcl_shape grid,
                                 const tfcl_value *inputs) {
  tfcl_value boxes = inputs[0], box_index = inputs[1];
  tfcl_require(b, images->rank == 4 && images->dims[1] > 0 && images->dims[2] > 0,
               "the images must have rank 4, and not be empty");
  if (!grid.dims[0] && !tfcl_size(boxes)) boxes = tfcl_zeros(b, TFCL_F32, TFCL_SHAPE(0, 4));
  tfcl_require_shape(b, boxes, TFCL_SHAPE(grid.dims[0], 4), "the boxes");
  tfcl_assert(b, tfcl_in_range(b, box_index, images->dims[0]), box_index, TFCL_OUT_OF_RANGE,
              "box index {} is not in [0, %" PRId64 ")", images->dims[0]);
  sample_points p = {tfcl_broadcast_along(b, box_index, grid, 0),
                     .valid = tfcl_integer(b, TFCL_BOOL, true)};
  for (int k = 0; k < 2; k++) {
    double last = (double)images->dims[1 + k] - 1, steps = (double)grid.dims[1 + k] - 1;
    tfcl_value from = coefficient(b, boxes, k), to = coefficient(b, boxes, k + 2);
    tfcl_value step =
        tfcl_div(b, tfcl_scaled(b, tfcl_sub(b, to, from), last), tfcl_number(b, to, steps));
    p.coords[k] = steps > 0 ? tfcl_add(b, tfcl_scaled(b, from, last),
                                       tfcl_mul(b, tfcl_iota(b, TFCL_F32, grid, 1 + k), step))
                            : tfcl_scaled(b, tfcl_scaled(b, tfcl_add(b, from, to), 0.5), last);
    p.valid = tfcl_and(b, p.valid, tfcl_eq(b, p.coords[k], tfcl_clip(b, p.coords[k], 0, last)));
  }
  return p;
}

static tfcl_value crop(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value images = tfcl_convert(b, args->in[0], TFCL_F32);
  sample_points p = crop_points(b, &images->shape,
                                output_grid(b, tfcl_size(args->in[2]), args->in[3]), args->in + 1);
  tfcl_assert(b, tfcl_is_finite(b, args->in[1]), NULL, TFCL_INVALID_ARGUMENT,
              "the boxes must be finite");
  return sample(b, images, &p, tfcl_attr_is(args, "method", "nearest"), true,
                tfcl_real_attr(b, args, "extrapolation_value", images));
}

static tfcl_shape gradient_grid(tfcl_builder *b, tfcl_value dy, const tfcl_shape *images) {
  tfcl_require(b, dy->shape.rank == 4 && dy->shape.dims[3] == images->dims[3],
               "the gradient does not fit the images");
  return tfcl_with_size(dy->shape, 3, 1);
}

static tfcl_value crop_image_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value dy = args->in[0];
  tfcl_shape images = tfcl_const_shape(b, args->in[3]);
  sample_points p = crop_points(b, &images, gradient_grid(b, dy, &images), args->in + 1);
  if (b->error) return dy;
  neighbors n = find_neighbors(b, &images, &p, tfcl_attr_is(args, "method", "nearest"), true);
  tfcl_value dx = tfcl_zeros(b, TFCL_F32, tfcl_collapse(&images, 0, 3));
  for (int i = 0; i < n.count; i++)
    dx = tfcl_put(b, TFCL_ADD, dx, tfcl_index_axis(b, n.pixels[i], 3, 0),
                  tfcl_mul(b, dy, n.weights[i]));
  return tfcl_reshape(b, dx, images);
}

static tfcl_value crop_boxes_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value dy = args->in[0], images = tfcl_convert(b, args->in[1], TFCL_F32), v[4], dbox[4];
  tfcl_shape grid = gradient_grid(b, dy, &images->shape);
  sample_points p = crop_points(b, &images->shape, grid, args->in + 2);
  if (b->error) return dy;
  neighbors n = find_neighbors(b, &images->shape, &p, false, true);
  for (int i = 0; i < 4; i++) v[i] = read_pixels(b, images, n.pixels[i], tfcl_number(b, images, 0));
  for (int k = 0; k < 2; k++) {
    double last = (double)images->shape.dims[1 + k] - 1, steps = (double)grid.dims[1 + k] - 1;
    tfcl_value slope =
        lerp(b, tfcl_sub(b, v[2 - k], v[0]), tfcl_sub(b, v[3], v[1 + k]), n.fractions[1 - k]);
    tfcl_value grad = tfcl_where_else(b, p.valid, tfcl_scaled(b, tfcl_mul(b, slope, dy), last), 0);
    tfcl_value t = steps > 0 ? tfcl_scaled(b, tfcl_iota(b, TFCL_F32, grid, 1 + k), 1 / steps)
                             : tfcl_number(b, dy, 0.5);
    dbox[k] = tfcl_reduce(b, TFCL_ADD, tfcl_mul(b, grad, tfcl_one_minus(b, t)), 14);
    dbox[k + 2] = tfcl_reduce(b, TFCL_ADD, tfcl_mul(b, grad, t), 14);
  }
  return tfcl_stack(b, dbox, 4, 1);
}

const tfcl_op_def tfcl_warp_ops[] = {
    {"ImageProjectiveTransformV2", projective_warp, TFCL_NUMBERS, 0, TFCL_ARG(2), TFCL_NO_UPCAST},
    {"ImageProjectiveTransformV3", projective_warp, TFCL_NUMBERS, 0, TFCL_ARG(2), TFCL_NO_UPCAST},
    {"CropAndResize", crop, TFCL_NUMBERS, .const_args = TFCL_ARG(3)},
    {"CropAndResizeGradImage", crop_image_grad, TFCL_FLOATS, .const_args = TFCL_ARG(3)},
    {"CropAndResizeGradBoxes", crop_boxes_grad, TFCL_NUMBERS},
    {0},
};
