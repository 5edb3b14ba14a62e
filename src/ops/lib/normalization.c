// normalization.c: batch normalization and its gradient.
#include "ops/lib/normalization.h"

static uint32_t other_axes(const tfcl_batch_norm *t) {
  return tfcl_all_axes(t->x) & ~(1U << t->axis);
}

static tfcl_value spread(tfcl_builder *b, const tfcl_batch_norm *t, tfcl_value per_channel) {
  return tfcl_broadcast_along(b, per_channel, t->x->shape, t->axis);
}

static tfcl_value centred(tfcl_builder *b, const tfcl_batch_norm *t, tfcl_value mean) {
  return tfcl_sub(b, t->x, spread(b, t, mean));
}

static tfcl_value inverse_deviation(tfcl_builder *b, const tfcl_batch_norm *t, tfcl_moments m,
                                    tfcl_value scale) {
  tfcl_require_shape(b, scale, m.mean->shape, "the scale");
  tfcl_require_shape(b, m.variance, m.mean->shape, "the variance");
  return tfcl_div(b, tfcl_number(b, m.variance, 1),
                  tfcl_sqrt(b, tfcl_plus(b, m.variance, t->epsilon)));
}

tfcl_moments tfcl_moments_of(tfcl_builder *b, const tfcl_batch_norm *t) {
  tfcl_value mean = tfcl_mean(b, t->x, other_axes(t));
  return (tfcl_moments){mean, tfcl_mean(b, tfcl_square(b, centred(b, t, mean)), other_axes(t))};
}

tfcl_value tfcl_normalize(tfcl_builder *b, const tfcl_batch_norm *t, tfcl_moments m,
                          tfcl_value scale, tfcl_value offset) {
  tfcl_value factor = spread(b, t, tfcl_mul(b, scale, inverse_deviation(b, t, m, scale)));
  return tfcl_add(b, tfcl_mul(b, centred(b, t, m.mean), factor), spread(b, t, offset));
}

void tfcl_normalize_grad(tfcl_builder *b, const tfcl_batch_norm *t, tfcl_moments m,
                         tfcl_value scale, tfcl_value dy, bool training, tfcl_value grads[3]) {
  tfcl_require_shape(b, dy, t->x->shape, "the gradient");
  uint32_t others = other_axes(t);
  tfcl_value inverse = inverse_deviation(b, t, m, scale), offsets = centred(b, t, m.mean);
  tfcl_value products = tfcl_mul(b, dy, offsets);
  grads[1] = tfcl_reduce(b, TFCL_ADD, products, others);
  if (tfcl_size(t->x)) grads[1] = tfcl_mul(b, grads[1], inverse);  // Else the variance is NaN.
  grads[2] = tfcl_reduce(b, TFCL_ADD, dy, others);
  if (training) {
    tfcl_value slope = tfcl_mul(b, tfcl_mean(b, products, others), tfcl_square(b, inverse));
    dy = tfcl_sub(b, tfcl_sub(b, dy, spread(b, t, tfcl_mean(b, dy, others))),
                  tfcl_mul(b, offsets, spread(b, t, slope)));
  }
  grads[0] = tfcl_mul(b, dy, spread(b, t, tfcl_mul(b, scale, inverse)));
}
