// normalization.c: batch normalization and its gradient.
#include "ops/lib/normalization.h"

static uint32_t reduced_axes(const tfcl_batch_norm *bn) {
  return tfcl_all_axes(bn->x) & ~(1U << bn->axis);
}

static tfcl_value per_channel(tfcl_builder *b, const tfcl_batch_norm *bn, tfcl_value vector) {
  return tfcl_broadcast_along(b, vector, bn->x->shape, bn->axis);
}

static tfcl_value centered(tfcl_builder *b, const tfcl_batch_norm *bn, tfcl_value mean) {
  return tfcl_sub(b, bn->x, per_channel(b, bn, mean));
}

static tfcl_value inverse_stddev(tfcl_builder *b, const tfcl_batch_norm *bn, tfcl_moments m,
                                 tfcl_value scale) {
  tfcl_require_shape(b, scale, m.mean->shape, "the scale");
  tfcl_require_shape(b, m.variance, m.mean->shape, "the variance");
  return tfcl_reciprocal(b, tfcl_sqrt(b, tfcl_plus(b, m.variance, bn->epsilon)));
}

tfcl_moments tfcl_batch_moments(tfcl_builder *b, const tfcl_batch_norm *bn) {
  tfcl_value mu = tfcl_mean(b, bn->x, reduced_axes(bn));
  return (tfcl_moments){mu, tfcl_mean(b, tfcl_square(b, centered(b, bn, mu)), reduced_axes(bn))};
}

tfcl_value tfcl_normalize(tfcl_builder *b, const tfcl_batch_norm *bn, tfcl_moments m,
                          tfcl_value scale, tfcl_value offset) {
  tfcl_value factor = per_channel(b, bn, tfcl_mul(b, scale, inverse_stddev(b, bn, m, scale)));
  return tfcl_add(b, tfcl_mul(b, centered(b, bn, m.mean), factor), per_channel(b, bn, offset));
}

void tfcl_normalize_grad(tfcl_builder *b, const tfcl_batch_norm *bn, tfcl_moments m,
                         tfcl_value scale, tfcl_value dy, bool training, tfcl_value grads[3]) {
  tfcl_require_shape(b, dy, bn->x->shape, "the gradient");
  uint32_t axes = reduced_axes(bn);
  tfcl_value rstd = inverse_stddev(b, bn, m, scale), xc = centered(b, bn, m.mean);
  tfcl_value dy_xc = tfcl_mul(b, dy, xc);
  grads[1] = tfcl_reduce(b, TFCL_ADD, dy_xc, axes);
  if (tfcl_size(bn->x)) grads[1] = tfcl_mul(b, grads[1], rstd);  // The variance of no data is NaN.
  grads[2] = tfcl_reduce(b, TFCL_ADD, dy, axes);
  if (training) {
    tfcl_value slope = tfcl_mul(b, tfcl_mean(b, dy_xc, axes), tfcl_square(b, rstd));
    dy = tfcl_sub(b, tfcl_sub(b, dy, per_channel(b, bn, tfcl_mean(b, dy, axes))),
                  tfcl_mul(b, xc, per_channel(b, bn, slope)));
  }
  grads[0] = tfcl_mul(b, dy, per_channel(b, bn, tfcl_mul(b, scale, rstd)));
}
