// color.c: hue, saturation and contrast.
#include "ops/lib/formula.h"

// A color as hue in [0, 1], value = max(r, g, b), and chroma = value - min(r, g, b).
typedef struct {
  tfcl_value hue, value, chroma;
} color;

static bool split_channels(tfcl_builder *b, tfcl_value x, tfcl_value channels[3]) {
  if (!tfcl_require_last_dim_3(b, x, TFCL_FAILED_PRECONDITION)) return false;
  for (int k = 0; k < 3; k++) channels[k] = tfcl_index_axis(b, x, x->shape.rank - 1, k);
  return true;
}

static color from_rgb(tfcl_builder *b, tfcl_value x) {
  tfcl_value rgb[3];
  if (!split_channels(b, x, rgb)) return (color){x, x, x};
  color c = {.value = tfcl_max(b, tfcl_max(b, rgb[0], rgb[1]), rgb[2])};
  c.chroma = tfcl_sub(b, c.value, tfcl_min(b, tfcl_min(b, rgb[0], rgb[1]), rgb[2]));
  tfcl_value zero = tfcl_number(b, x, 0), sixth = tfcl_div(b, tfcl_number(b, x, 1. / 6), c.chroma);
  for (int k = 2; k >= 0; k--) {
    tfcl_value hue =
        tfcl_plus(b, tfcl_mul(b, sixth, tfcl_sub(b, rgb[(k + 1) % 3], rgb[(k + 2) % 3])), k / 3.);
    c.hue = c.hue ? tfcl_select(b, tfcl_eq(b, rgb[k], c.value), hue, c.hue) : hue;
  }
  c.hue = tfcl_select(b, tfcl_lt(b, c.hue, zero), tfcl_plus(b, c.hue, 1), c.hue);
  c.hue = tfcl_where_else(b, tfcl_lt(b, zero, c.chroma), c.hue, 0);
  return c;
}

static tfcl_value to_rgb(tfcl_builder *b, color c) {
  static const double centers[] = {3, 2, 4};  // 6 * hue where r is lowest, and g and b highest.
  tfcl_value rgb[3];
  for (int k = 0; k < 3; k++) {
    tfcl_value distance =
        tfcl_plus(b, tfcl_abs(b, tfcl_plus(b, tfcl_scaled(b, c.hue, 6), -centers[k])), -1);
    tfcl_value falloff = tfcl_clip(b, k ? distance : tfcl_one_minus(b, distance), 0, 1);
    rgb[k] = tfcl_sub(b, c.value, tfcl_mul(b, c.chroma, falloff));
  }
  return tfcl_stack(b, rgb, 3, c.hue->shape.rank);
}

static tfcl_value saturation_of(tfcl_builder *b, color c) {
  return tfcl_where_else(b, tfcl_lt(b, tfcl_number(b, c.value, 0), c.value),
                         tfcl_div(b, c.chroma, c.value), 0);
}

static tfcl_value rgb_to_hsv(tfcl_builder *b, const tfcl_args *args) {
  color c = from_rgb(b, args->in[0]);
  return tfcl_stack(b, (tfcl_value[]){c.hue, saturation_of(b, c), c.value}, 3, c.hue->shape.rank);
}

static tfcl_value hsv_to_rgb(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value hsv[3];
  if (!split_channels(b, args->in[0], hsv)) return args->in[0];
  return to_rgb(b, (color){hsv[0], hsv[2], tfcl_mul(b, hsv[1], hsv[2])});
}

static tfcl_value adjustment(tfcl_builder *b, const tfcl_args *args) {
  tfcl_require_min_rank(b, args->in[0], 3, "images");
  tfcl_require_rank(b, args->in[1], 0, "the adjustment");
  return tfcl_convert(b, args->in[1], args->in[0]->dtype);
}

static tfcl_value adjust_hue(tfcl_builder *b, const tfcl_args *args) {
  tfcl_require_last_dim_3(b, args->in[0], TFCL_INVALID_ARGUMENT);
  color c = from_rgb(b, args->in[0]);
  c.hue = tfcl_add(b, c.hue, adjustment(b, args));
  c.hue = tfcl_sub(b, c.hue, tfcl_floor(b, c.hue));
  return to_rgb(b, c);
}

static tfcl_value adjust_saturation(tfcl_builder *b, const tfcl_args *args) {
  tfcl_require_last_dim_3(b, args->in[0], TFCL_INVALID_ARGUMENT);
  color c = from_rgb(b, args->in[0]);
  c.chroma = tfcl_mul(b, c.value,
                      tfcl_clip(b, tfcl_mul(b, saturation_of(b, c), adjustment(b, args)), 0, 1));
  return to_rgb(b, c);
}

static tfcl_value adjust_contrast(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0], factor = adjustment(b, args);
  if (b->error) return x;
  int64_t height = x->shape.rank - 3;
  tfcl_shape per_channel = tfcl_with_size(tfcl_with_size(x->shape, height, 1), height + 1, 1);
  tfcl_value mean = tfcl_reshape(b, tfcl_mean(b, x, 3U << height), per_channel);
  return tfcl_add(b, tfcl_mul(b, tfcl_sub(b, x, mean), factor), mean);
}

const tfcl_op_def tfcl_color_ops[] = {
    {"RGBToHSV", rgb_to_hsv, TFCL_FLOATS},
    {"HSVToRGB", hsv_to_rgb, TFCL_FLOATS},
    {"AdjustHue", adjust_hue, TFCL_FLOATS},
    {"AdjustSaturation", adjust_saturation, TFCL_FLOATS},
    {"AdjustContrastv2", adjust_contrast, TFCL_FLOATS},
    {0},
};
