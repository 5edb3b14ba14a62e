// normalization.c: fused batch normalization and local response normalization (LRN).
#include "ops/lib/normalization.h"
#include "ops/lib/window.h"

static tfcl_batch_norm get_batch_norm(tfcl_builder *b, const tfcl_args *args, tfcl_value x) {
  bool valid = tfcl_require(b, x->shape.rank == 4 || x->shape.rank == 5, "x must have rank 4 or 5");
  return (tfcl_batch_norm){x, valid ? tfcl_channel_axis(args, x) : 0,
                           tfcl_attr_of(args, "epsilon")->real};
}

static tfcl_value moving_average(tfcl_builder *b, const tfcl_args *args, tfcl_value old,
                                 tfcl_value latest) {
  double weight = tfcl_attr_of(args, "exponential_avg_factor")->real;
  if (weight == 1) return latest;
  tfcl_require_shape(b, old, latest->shape, "a running statistic");
  return tfcl_add(b, tfcl_scaled(b, old, 1 - weight),
                  tfcl_mul(b, latest, tfcl_number(b, old, weight)));
}

static tfcl_value batch_norm(tfcl_builder *b, const tfcl_args *args) {
  tfcl_batch_norm bn = get_batch_norm(b, args, args->in[0]);
  tfcl_moments m = {args->in[3], args->in[4]};
  args->out[1] = m.mean, args->out[2] = m.variance;
  if (tfcl_int_attr(args, "is_training")) {
    m = tfcl_batch_moments(b, &bn);
    int64_t count = tfcl_size(bn.x) / tfcl_max_i64(tfcl_size(m.mean), 1);
    double bessel = count > 1 ? (double)count / (double)(count - 1) : 1;
    args->out[1] = moving_average(b, args, args->in[3], m.mean);
    args->out[2] = moving_average(b, args, args->in[4], tfcl_scaled(b, m.variance, bessel));
  }
  args->out[3] = m.mean, args->out[4] = m.variance, args->out[5] = tfcl_number(b, bn.x, 0);
  return tfcl_normalize(b, &bn, m, args->in[1], args->in[2]);
}

static tfcl_value batch_norm_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_batch_norm bn = get_batch_norm(b, args, args->in[1]);
  tfcl_normalize_grad(b, &bn, (tfcl_moments){args->in[3], args->in[4]}, args->in[2], args->in[0],
                      tfcl_int_attr(args, "is_training"), args->out);
  args->out[3] = args->out[4] = tfcl_zeros(b, bn.x->dtype, TFCL_SHAPE(0));
  return args->out[0];
}

static tfcl_value channel_window_sum(tfcl_builder *b, const tfcl_args *args, tfcl_value x) {
  int64_t radius = tfcl_int_attr(args, "depth_radius"), depth = x->shape.dims[3];
  tfcl_require_rank(b, x, 4, "the input");
  if (!tfcl_require(b, radius >= 0, "depth_radius must not be negative")) return x;
  radius = tfcl_min_i64(radius, depth);
  tfcl_window window = {1, {{2 * radius + 1, 1, 1, radius, 1, depth, depth, true}}};
  tfcl_value rows = tfcl_reshape(b, x, TFCL_SHAPE(tfcl_extent(&x->shape, 0, 3), depth));
  rows = tfcl_reduce(b, TFCL_ADD, tfcl_patches(b, rows, &window, 0), tfcl_window_axes(&window));
  return tfcl_reshape(b, rows, x->shape);
}

static tfcl_value lrn_norm(tfcl_builder *b, const tfcl_args *args, tfcl_value x) {
  tfcl_value sqr_sum = channel_window_sum(b, args, tfcl_square(b, x));
  return tfcl_add(b, tfcl_real_attr(b, args, "bias", x),
                  tfcl_mul(b, tfcl_real_attr(b, args, "alpha", x), sqr_sum));
}

static tfcl_value lrn_scale(tfcl_builder *b, const tfcl_args *args, tfcl_value x, tfcl_value norm) {
  return tfcl_mul(b, x,
                  tfcl_binary(b, TFCL_POW, norm, tfcl_neg(b, tfcl_real_attr(b, args, "beta", x))));
}

static tfcl_value lrn(tfcl_builder *b, const tfcl_args *args) {
  return lrn_scale(b, args, args->in[0], lrn_norm(b, args, args->in[0]));
}

static tfcl_value lrn_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value dy = args->in[0], x = args->in[1], y = args->in[2], norm = lrn_norm(b, args, x);
  tfcl_require_shape(b, dy, x->shape, "the gradient");
  tfcl_require_shape(b, y, x->shape, "the output");
  tfcl_value sum = channel_window_sum(b, args, tfcl_div(b, tfcl_mul(b, dy, y), norm));
  double factor = -2 * tfcl_attr_of(args, "alpha")->real * tfcl_attr_of(args, "beta")->real;
  return tfcl_add(b, lrn_scale(b, args, dy, norm), tfcl_mul(b, tfcl_scaled(b, x, factor), sum));
}

const tfcl_op_def tfcl_normalization_ops[] = {
    {"FusedBatchNorm", batch_norm, TFCL_FLOATS},
    {"FusedBatchNormV2", batch_norm, TFCL_FLOATS},
    {"FusedBatchNormV3", batch_norm, TFCL_FLOATS},
    {"FusedBatchNormGrad", batch_norm_grad, TFCL_FLOATS},
    {"FusedBatchNormGradV2", batch_norm_grad, TFCL_FLOATS},
    {"FusedBatchNormGradV3", batch_norm_grad, TFCL_FLOATS},
    {"LRN", lrn, TFCL_FLOATS},
    {"LRNGrad", lrn_grad, TFCL_FLOATS},
    {0},
};
