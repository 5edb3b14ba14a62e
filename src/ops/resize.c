// resize.c: image resizing. Every method is separable: along each axis, an output is a weighted sum
// of a few inputs, the filter taps. The host computes the taps in float32, as TensorFlow's CPU
// kernels do, since the last bit can decide which pixel is read.
#include <float.h>
#include <math.h>

#include "ops/lib/indexing.h"

enum { NEAREST, BILINEAR, BICUBIC, AREA, FILTERED, MAX_SIZE = 1 << 24 };

// The taps of every output along one axis, `width` per output. Unused taps have index -1.
typedef struct {
  const tfcl_args *args;
  int64_t inputs, outputs, width;
  float scale, shift;  // For FILTERED: inputs per output, and the first output's offset.
  int64_t row, used;   // The output being filled, and its number of taps so far.
  int32_t *indices;    // Null in the first pass, which finds the width.
  float *weights;
} tap_table;

static void add_tap(tap_table *t, int64_t index, float weight) {
  t->width = tfcl_max_i64(t->width, ++t->used);
  if (!t->indices) return;
  t->indices[t->row * t->width + t->used - 1] = (int32_t)tfcl_clamp(index, 0, t->inputs - 1);
  t->weights[t->row * t->width + t->used - 1] = weight;
}

static void normalize(const tap_table *t) {
  if (!t->weights) return;
  float *w = t->weights + t->row * t->width, sum = 0;
  for (int64_t k = 0; k < t->used; k++) sum += w[k];
  for (int64_t k = 0; k < t->used; k++) w[k] = fabsf(sum) < 1000 * FLT_MIN ? 0 : w[k] / sum;
}

static float scale_of(const tap_table *t) {
  int corners = tfcl_int_attr(t->args, "align_corners") && t->outputs > 1;
  return (float)(t->inputs - corners) / (float)(t->outputs - corners);
}

static bool half_pixel(const tap_table *t) { return tfcl_int_attr(t->args, "half_pixel_centers"); }

static float source_coordinate(const tap_table *t) {
  return half_pixel(t) ? ((float)t->row + 0.5F) * scale_of(t) - 0.5F : (float)t->row * scale_of(t);
}

static void nearest(tap_table *t) {
  float x = ((float)t->row + (half_pixel(t) ? 0.5F : 0)) * scale_of(t);
  add_tap(t, (int64_t)(tfcl_int_attr(t->args, "align_corners") ? roundf(x) : floorf(x)), 1);
}

static void bilinear(tap_table *t) {
  float x = source_coordinate(t), fraction = x - floorf(x);
  add_tap(t, (int64_t)floorf(x), 1 - fraction);
  add_tap(t, (int64_t)ceilf(x), fraction);
}

// Keys, "Cubic convolution interpolation for digital image processing".
static float keys_cubic(float x, float a) {
  return x >= 2   ? 0
         : x >= 1 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a
                  : ((a + 2) * x - (a + 3)) * x * x + 1;
}

// TensorFlow reads the weights from a table of 1024 steps, so the fraction is rounded to match.
static void bicubic(tap_table *t) {
  float x = source_coordinate(t), fraction = rintf((x - floorf(x)) * 1024) / 1024;
  for (int k = -1; k <= 2; k++) {
    int64_t index = (int64_t)floorf(x) + k;
    float weight = keys_cubic(fabsf((float)k - fraction), half_pixel(t) ? -0.5F : -0.75F);
    add_tap(t, index, half_pixel(t) && (index < 0 || index >= t->inputs) ? 0 : weight);
  }
  if (half_pixel(t)) normalize(t);
}

static void area(tap_table *t) {
  float step = scale_of(t), from = (float)t->row * step, to = (float)(t->row + 1) * step;
  for (int64_t i = (int64_t)floorf(from); (float)i < to; i++)
    add_tap(t, i, (fminf((float)(i + 1), to) - fmaxf((float)i, from)) / step);
}

static const struct {
  const char *name;
  float radius;
} filters[] = {{"lanczos1", 1}, {"lanczos3", 3}, {"lanczos5", 5},  {"gaussian", 1.5F},
               {"box", 1},      {"triangle", 1}, {"keyscubic", 2}, {"mitchellcubic", 2}};

// Returns 0 for an unknown kernel_type.
static float filter_radius(const tfcl_args *args) {
  for (size_t i = 0; i < TFCL_COUNT(filters); i++)
    if (tfcl_attr_is(args, "kernel_type", filters[i].name)) return filters[i].radius;
  return 0;
}

static float filter_weight(const tfcl_args *args, float radius, float x) {
  if (x >= radius) return 0;
  if (tfcl_attr_is(args, "kernel_type", "gaussian")) return expf(-2 * x * x);
  if (tfcl_attr_is(args, "kernel_type", "box")) return x < 0.5F ? 1 : x == 0.5F ? 0.5F : 0;
  if (tfcl_attr_is(args, "kernel_type", "triangle")) return 1 - x;
  if (tfcl_attr_is(args, "kernel_type", "keyscubic")) return keys_cubic(x, -0.5F);
  if (tfcl_attr_is(args, "kernel_type", "mitchellcubic"))  // Mitchell and Netravali, B = C = 1/3.
    return x >= 1 ? (((-7 * x + 36) * x - 60) * x + 32) / 18 : ((21 * x - 36) * x * x + 16) / 18;
  float angle = (float)M_PI * x;
  return x <= 1e-3F ? 1 : radius * sinf(angle) * sinf(angle / radius) / (angle * angle);
}

static void filtered(tap_table *t) {
  float x = ((float)t->row + 0.5F) * t->scale + t->shift, last = (float)(t->inputs - 1);
  if (!(x >= 0 && x <= (float)t->inputs)) return;
  float kernel_scale = tfcl_int_attr(t->args, "antialias") ? fmaxf(t->scale, 1) : 1,
        radius = filter_radius(t->args);
  int64_t from = (int64_t)fminf(fmaxf(ceilf(x - radius * kernel_scale - 0.5F), 0), last);
  int64_t to = (int64_t)fminf(fmaxf(floorf(x + radius * kernel_scale - 0.5F), 0), last);
  for (int64_t i = from; i <= to; i++)
    add_tap(t, i,
            filter_weight(t->args, radius, fabsf(((float)i + 0.5F - x) * (1 / kernel_scale))));
  normalize(t);
}

static void get_transform(tfcl_builder *b, tap_table *t, int64_t axis) {
  const float *values[2];
  for (int k = 0; k < 2; k++) {
    tfcl_value pair = t->args->in[2 + k];
    if (!tfcl_require_shape(b, pair, TFCL_SHAPE(2), "scale and translation")) return;
    if (!(values[k] = tfcl_specialize_on(b, pair))) return;
  }
  tfcl_require(b, values[0][axis - 1] > 0, "scale must be positive");
  tfcl_require(b, filter_radius(t->args) > 0, "kernel_type is unknown");
  t->scale = 1 / values[0][axis - 1];
  t->shift = -t->scale * values[1][axis - 1];
}

// Returns the indices [outputs * width]. Sets `weights` to a rank-5 tensor that has [outputs,
// width] at `axis` and `axis + 1`, and size 1 elsewhere.
static tfcl_value compute_taps(tfcl_builder *b, tap_table t, int64_t axis, tfcl_value *weights) {
  static void (*const methods[])(tap_table *) = {nearest, bilinear, bicubic, area, filtered};
  tfcl_require(b, t.inputs > 0 && t.outputs > 0, "images must not be empty");
  tfcl_require(b, t.inputs < MAX_SIZE && t.outputs < MAX_SIZE, "image sizes must be below 2^24");
  if (t.args->def->variant == FILTERED) get_transform(b, &t, axis);
  if (b->error) return *weights = t.args->in[0];
  t.width = 1;
  for (int pass = 0; pass < 2; pass++) {
    if (pass) {
      t.indices = TFCL_NEW(b->arena, int32_t, t.outputs * t.width);
      t.weights = TFCL_NEW(b->arena, float, t.outputs *t.width);
      for (int64_t i = 0; i < t.outputs * t.width; i++) t.indices[i] = -1;
    }
    for (t.row = 0; t.row < t.outputs; t.row++) t.used = 0, methods[t.args->def->variant](&t);
  }
  tfcl_shape shape = TFCL_SHAPE(1, 1, 1, 1, 1);
  shape.dims[axis] = t.outputs, shape.dims[axis + 1] = t.width;
  *weights = tfcl_constant(b, TFCL_F32, shape, t.weights);
  return tfcl_constant(b, TFCL_I32, TFCL_SHAPE(t.outputs * t.width), t.indices);
}

static const int64_t *get_size(tfcl_builder *b, const tfcl_args *args) {
  tfcl_require_rank(b, args->in[0], 4, "the images");
  tfcl_require(b,
               !tfcl_int_attr(args, "align_corners") || !tfcl_int_attr(args, "half_pixel_centers"),
               "align_corners and half_pixel_centers exclude each other");
  if (tfcl_has_bit(args->def->const_args, 1)) return tfcl_const_list(b, args->in[1], 2, "size");
  tfcl_require_rank(b, args->in[1], 4, "the original images");
  return args->in[1]->shape.dims + 1;
}

static tfcl_value resize(tfcl_builder *b, const tfcl_args *args) {
  const int64_t *size = get_size(b, args);
  bool weighted = args->def->variant != NEAREST;
  tfcl_value x = weighted ? tfcl_convert(b, args->in[0], TFCL_F32) : args->in[0];
  for (int64_t axis = 1; axis <= 2 && !b->error; axis++) {
    tap_table taps = {args, x->shape.dims[axis], size[axis - 1]};
    tfcl_value weights, indices = compute_taps(b, taps, axis, &weights);
    if (weighted)
      indices = tfcl_reshape(b, indices, TFCL_SHAPE(size[axis - 1], weights->shape.dims[axis + 1]));
    x = tfcl_take(b, x, indices, axis, 0);
    if (weighted) x = tfcl_reduce(b, TFCL_ADD, tfcl_mul(b, x, weights), 2U << axis);
  }
  return x;
}

static tfcl_value resize_grad(tfcl_builder *b, const tfcl_args *args) {
  const int64_t *size = get_size(b, args);
  tfcl_value dy = args->in[0];
  for (int64_t axis = 2; axis >= 1 && !b->error; axis--) {
    tfcl_shape shape = dy->shape;
    tfcl_value weights, indices = compute_taps(
                            b, (tap_table){args, size[axis - 1], shape.dims[axis]}, axis, &weights);
    dy = tfcl_mul(b, tfcl_reshape(b, dy, tfcl_with_axis(&shape, axis + 1, 1)),
                  tfcl_convert(b, weights, dy->dtype));
    dy = tfcl_reshape(b, dy, tfcl_with_size(shape, axis, tfcl_size(indices)));
    dy = tfcl_take_grad(b, dy, indices, axis, size[axis - 1]);
  }
  return dy;
}

enum { SIZE = TFCL_ARG(1), TRANSFORM = TFCL_ARG(2) | TFCL_ARG(3) };

const tfcl_op_def tfcl_resize_ops[] = {
    {"ResizeNearestNeighbor", resize, TFCL_NUMBERS, NEAREST, SIZE, TFCL_NO_UPCAST},
    {"ResizeBilinear", resize, TFCL_NUMBERS, BILINEAR, SIZE},
    {"ResizeBicubic", resize, TFCL_NUMBERS, BICUBIC, SIZE},
    {"ResizeArea", resize, TFCL_NUMBERS, AREA, SIZE},
    {"ScaleAndTranslate", resize, TFCL_NUMBERS, FILTERED, SIZE | TRANSFORM},
    {"ResizeNearestNeighborGrad", resize_grad, TFCL_NUMBERS, NEAREST, SIZE},
    {"ResizeBilinearGrad", resize_grad, TFCL_FLOATS, BILINEAR},
    {"ResizeBicubicGrad", resize_grad, TFCL_FLOATS, BICUBIC},
    {"ScaleAndTranslateGrad", resize_grad, TFCL_FLOATS, FILTERED, TRANSFORM},
    {0},
};
