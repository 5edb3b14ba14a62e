// normalization.c: batch normalisation, and normalisation across neighbouring channels.
#include "ops/window.h"

// The input of a batch normalisation, and how to go between it and a value per channel.
typedef struct {
  tfcl_value x;
  int64_t axis;
  uint32_t others;
} channels;

static channels channels_of(tfcl_builder *b, const tfcl_args *args, tfcl_value x) {
  if (!tfcl_require(b, x->shape.rank == 4 || x->shape.rank == 5, "x must have rank 4 or 5"))
    return (channels){x, 0, 0};
  int64_t axis = tfcl_channel_axis(args, x);
  return (channels){x, axis, tfcl_all_axes(x) & ~(1U << axis)};
}

static tfcl_value spread(tfcl_builder *b, const channels *c, tfcl_value per_channel) {
  return tfcl_broadcast_along(b, per_channel, c->x->shape, c->axis);
}

static tfcl_value inverse_deviation(tfcl_builder *b, const tfcl_args *args, tfcl_value variance) {
  tfcl_value epsilon = tfcl_number(b, variance, tfcl_attr_of(args, "epsilon")->real);
  return tfcl_div(b, tfcl_number(b, variance, 1),
                  tfcl_unary(b, TFCL_SQRT, tfcl_add(b, variance, epsilon)));
}

static tfcl_value moving_average(tfcl_builder *b, const tfcl_args *args, tfcl_value old,
                                 tfcl_value latest) {
  double weight = tfcl_attr_of(args, "exponential_avg_factor")->real;
  if (weight == 1) return latest;
  tfcl_require_shape(b, old, latest->shape, "a running statistic");
  return tfcl_add(b, tfcl_mul(b, old, tfcl_number(b, old, 1 - weight)),
                  tfcl_mul(b, latest, tfcl_number(b, old, weight)));
}

static tfcl_value batch_norm(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0], scale = args->in[1], mean = args->in[3], variance = args->in[4];
  channels c = channels_of(b, args, x);
  args->out[1] = mean, args->out[2] = variance;
  if (tfcl_int_attr(args, "is_training")) {
    mean = tfcl_mean(b, x, c.others);
    tfcl_value centred = tfcl_sub(b, x, spread(b, &c, mean));
    variance = tfcl_mean(b, tfcl_mul(b, centred, centred), c.others);
    int64_t count = tfcl_size(x) / tfcl_most(tfcl_size(mean), 1);
    tfcl_value unbiasing = tfcl_number(b, x, count > 1 ? (double)count / (double)(count - 1) : 1);
    args->out[1] = moving_average(b, args, args->in[3], mean);
    args->out[2] = moving_average(b, args, args->in[4], tfcl_mul(b, variance, unbiasing));
  }
  tfcl_require_shape(b, scale, mean->shape, "the scale");
  tfcl_require_shape(b, variance, mean->shape, "the variance");
  args->out[3] = mean, args->out[4] = variance, args->out[5] = tfcl_number(b, x, 0);
  tfcl_value factor = spread(b, &c, tfcl_mul(b, scale, inverse_deviation(b, args, variance)));
  return tfcl_add(b, tfcl_mul(b, tfcl_sub(b, x, spread(b, &c, mean)), factor),
                  spread(b, &c, args->in[2]));
}

static tfcl_value batch_norm_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value dy = args->in[0], x = args->in[1], scale = args->in[2];
  channels c = channels_of(b, args, x);
  tfcl_require_shape(b, dy, x->shape, "the gradient");
  tfcl_require_shape(b, scale, args->in[4]->shape, "the scale");
  tfcl_value centred = tfcl_sub(b, x, spread(b, &c, args->in[3]));
  tfcl_value inverse = inverse_deviation(b, args, args->in[4]), moment = tfcl_mul(b, dy, centred);
  args->out[1] = tfcl_reduce(b, TFCL_ADD, moment, c.others);
  if (tfcl_size(x)) args->out[1] = tfcl_mul(b, args->out[1], inverse);  // Else the variance is NaN.
  args->out[2] = tfcl_reduce(b, TFCL_ADD, dy, c.others);
  args->out[3] = args->out[4] = tfcl_zeros(b, x->dtype, TFCL_SHAPE(0));
  if (tfcl_int_attr(args, "is_training")) {
    tfcl_value slope = tfcl_mul(b, tfcl_mean(b, moment, c.others), tfcl_mul(b, inverse, inverse));
    dy = tfcl_sub(b, tfcl_sub(b, dy, spread(b, &c, tfcl_mean(b, dy, c.others))),
                  tfcl_mul(b, centred, spread(b, &c, slope)));
  }
  return tfcl_mul(b, dy, spread(b, &c, tfcl_mul(b, scale, inverse)));
}

static tfcl_value sum_of_neighbours(tfcl_builder *b, const tfcl_args *args, tfcl_value x) {
  int64_t radius = tfcl_int_attr(args, "depth_radius"), depth = x->shape.dims[3];
  tfcl_require_rank(b, x, 4, "the input");
  if (!tfcl_require(b, radius >= 0, "depth_radius must not be negative")) return x;
  radius = tfcl_least(radius, depth);
  tfcl_window window = {1, {{2 * radius + 1, 1, 1, radius, 1, depth, depth, true}}};
  tfcl_value rows = tfcl_reshape(b, x, TFCL_SHAPE(tfcl_extent(&x->shape, 0, 3), depth));
  rows = tfcl_reduce(b, TFCL_ADD, tfcl_patches(b, rows, &window, 0), tfcl_taps(&window));
  return tfcl_reshape(b, rows, x->shape);
}

static tfcl_value local_norm(tfcl_builder *b, const tfcl_args *args, tfcl_value x) {
  tfcl_value energy = sum_of_neighbours(b, args, tfcl_square(b, x));
  return tfcl_add(b, tfcl_real_attr(b, args, "bias", x),
                  tfcl_mul(b, tfcl_real_attr(b, args, "alpha", x), energy));
}

static tfcl_value damped(tfcl_builder *b, const tfcl_args *args, tfcl_value x, tfcl_value norm) {
  return tfcl_mul(b, x,
                  tfcl_binary(b, TFCL_POW, norm, tfcl_neg(b, tfcl_real_attr(b, args, "beta", x))));
}

static tfcl_value local_response(tfcl_builder *b, const tfcl_args *args) {
  return damped(b, args, args->in[0], local_norm(b, args, args->in[0]));
}

static tfcl_value local_response_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value dy = args->in[0], x = args->in[1], y = args->in[2], norm = local_norm(b, args, x);
  tfcl_require_shape(b, dy, x->shape, "the gradient");
  tfcl_require_shape(b, y, x->shape, "the output");
  tfcl_value shared = sum_of_neighbours(b, args, tfcl_div(b, tfcl_mul(b, dy, y), norm));
  double slope = -2 * tfcl_attr_of(args, "alpha")->real * tfcl_attr_of(args, "beta")->real;
  return tfcl_add(b, damped(b, args, dy, norm), tfcl_mul(b, tfcl_scaled(b, x, slope), shared));
}

const tfcl_op_def tfcl_normalization_ops[] = {
    {"FusedBatchNorm", batch_norm, TFCL_FLOATS},
    {"FusedBatchNormV2", batch_norm, TFCL_FLOATS},
    {"FusedBatchNormV3", batch_norm, TFCL_FLOATS},
    {"FusedBatchNormGrad", batch_norm_grad, TFCL_FLOATS},
    {"FusedBatchNormGradV2", batch_norm_grad, TFCL_FLOATS},
    {"FusedBatchNormGradV3", batch_norm_grad, TFCL_FLOATS},
    {"LRN", local_response, TFCL_FLOATS},
    {"LRNGrad", local_response_grad, TFCL_FLOATS},
    {0},
};
