// nn.c: biases, softmax, losses and batch normalisation.
#include <math.h>

#include "ops/formula.h"

static int64_t channel_axis(const tfcl_args *args, tfcl_value x) {
  const char *format = tfcl_attr_of(args, "data_format")->string;
  return format && tfcl_starts_with(format, "NC") ? 1 : x->shape.rank - 1;
}

static tfcl_value bias_add(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  if (!tfcl_require(b, x->shape.rank >= 2, "the input must have rank 2 or more")) return x;
  return tfcl_add(b, x, tfcl_broadcast_along(b, args->in[1], x->shape, channel_axis(args, x)));
}

static tfcl_value bias_add_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value dy = args->in[0];
  if (!tfcl_require(b, dy->shape.rank >= 2, "the input must have rank 2 or more")) return dy;
  return tfcl_reduce(b, TFCL_ADD, dy, tfcl_all_axes(dy) & ~(1U << channel_axis(args, dy)));
}

typedef struct {
  tfcl_value probabilities, logarithms;
} distribution;

static distribution softmax_of(tfcl_builder *b, tfcl_value x) {
  if (!tfcl_require(b, x->shape.rank >= 1, "logits must have rank 1 or more"))
    return (distribution){x, x};
  uint32_t last = 1U << (x->shape.rank - 1);
  // The shift keeps exp from overflowing.
  tfcl_value shifted = tfcl_sub(b, x, tfcl_reduce_keep(b, TFCL_MAX, x, last));
  tfcl_value e = tfcl_unary(b, TFCL_EXP, shifted), sum = tfcl_reduce_keep(b, TFCL_ADD, e, last);
  return (distribution){tfcl_div(b, e, sum), tfcl_sub(b, shifted, tfcl_unary(b, TFCL_LOG, sum))};
}

static tfcl_value softmax(tfcl_builder *b, const tfcl_args *args) {
  return softmax_of(b, args->in[0]).probabilities;
}

static tfcl_value log_softmax(tfcl_builder *b, const tfcl_args *args) {
  return softmax_of(b, args->in[0]).logarithms;
}

static tfcl_value cross_entropy(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value logits = args->in[0], labels = args->in[1];
  tfcl_value both = tfcl_add(b, logits, labels);  // For its shape.
  if (!tfcl_require_rank(b, both, 2, "logits and labels, broadcast together,")) return both;
  distribution d = softmax_of(b, tfcl_broadcast(b, logits, both->shape));
  args->out[1] = tfcl_sub(b, d.probabilities, labels);
  return tfcl_reduce(b, TFCL_ADD, tfcl_mul(b, labels, tfcl_unary(b, TFCL_NEG, d.logarithms)), 2);
}

// Checks `labels` against `scores` [rows, classes]. Returns where each row's label is, and sets
// `valid` to whether it is anywhere.
static tfcl_value mark_labels(tfcl_builder *b, tfcl_value scores, tfcl_value labels,
                              tfcl_value *valid) {
  tfcl_require_rank(b, scores, 2, "the scores");
  tfcl_require_shape(b, labels, TFCL_SHAPE(scores->shape.dims[0]), "the labels");
  tfcl_value classes = tfcl_integer(b, labels->dtype, scores->shape.dims[1]);
  *valid = tfcl_and(b, tfcl_le(b, tfcl_number(b, labels, 0), labels), tfcl_lt(b, labels, classes));
  return tfcl_eq(b, tfcl_iota(b, TFCL_I32, scores->shape, 1),
                 tfcl_broadcast_along(b, tfcl_convert(b, labels, TFCL_I32), scores->shape, 0));
}

// A label out of range gives NaN, as on TensorFlow's GPU device.
static tfcl_value sparse_cross_entropy(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value logits = args->in[0], valid, marked = mark_labels(b, logits, args->in[1], &valid);
  if (!tfcl_require(b, logits->shape.dims[1] > 0, "there must be at least one class"))
    return logits;
  distribution d = softmax_of(b, logits);
  tfcl_value zero = tfcl_number(b, logits, 0), nan = tfcl_number(b, logits, NAN);
  tfcl_value gradient = tfcl_sub(b, d.probabilities, tfcl_convert(b, marked, logits->dtype));
  args->out[1] = tfcl_select(b, tfcl_broadcast_along(b, valid, logits->shape, 0), gradient, nan);
  tfcl_value chosen = tfcl_reduce(b, TFCL_ADD, tfcl_select(b, marked, d.logarithms, zero), 2);
  return tfcl_select(b, valid, tfcl_sub(b, zero, chosen), nan);
}

static tfcl_value in_top_k(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value scores = args->in[0], k = args->in[2];
  tfcl_value valid, marked = mark_labels(b, scores, args->in[1], &valid);
  if (!tfcl_require_rank(b, k, 0, "k")) return scores;
  tfcl_value own =
      tfcl_reduce_keep(b, TFCL_ADD, tfcl_select(b, marked, scores, tfcl_number(b, scores, 0)), 2);
  tfcl_value better =
      tfcl_reduce(b, TFCL_ADD, tfcl_convert(b, tfcl_lt(b, own, scores), TFCL_I32), 2);
  tfcl_value finite = tfcl_lt(b, tfcl_unary(b, TFCL_ABS, scores), tfcl_number(b, scores, INFINITY));
  return tfcl_and(b, tfcl_and(b, valid, tfcl_reduce(b, TFCL_AND, finite, 2)),
                  tfcl_lt(b, tfcl_convert(b, better, k->dtype), k));
}

static tfcl_value l2_loss(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0], sum = tfcl_reduce(b, TFCL_ADD, tfcl_mul(b, x, x), tfcl_all_axes(x));
  return tfcl_mul(b, sum, tfcl_number(b, x, 0.5));
}

// The input of a batch normalisation, and how to go between it and a value per channel.
typedef struct {
  tfcl_value x;
  int64_t axis;
  uint32_t others;
} channels;

static channels channels_of(tfcl_builder *b, const tfcl_args *args, tfcl_value x) {
  if (!tfcl_require(b, x->shape.rank == 4 || x->shape.rank == 5, "x must have rank 4 or 5"))
    return (channels){x, 0, 0};
  int64_t axis = channel_axis(args, x);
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
  args->out[1] = tfcl_mul(b, tfcl_reduce(b, TFCL_ADD, moment, c.others), inverse);
  args->out[2] = tfcl_reduce(b, TFCL_ADD, dy, c.others);
  args->out[3] = args->out[4] = tfcl_splat(b, x->dtype, TFCL_SHAPE(0), (tfcl_scalar){0});
  if (tfcl_int_attr(args, "is_training")) {
    tfcl_value slope = tfcl_mul(b, tfcl_mean(b, moment, c.others), tfcl_mul(b, inverse, inverse));
    dy = tfcl_sub(b, tfcl_sub(b, dy, spread(b, &c, tfcl_mean(b, dy, c.others))),
                  tfcl_mul(b, centred, spread(b, &c, slope)));
  }
  return tfcl_mul(b, dy, spread(b, &c, tfcl_mul(b, scale, inverse)));
}

const tfcl_op_def tfcl_nn_ops[] = {
    {"BiasAdd", bias_add, TFCL_NUMBERS},
    {"BiasAddGrad", bias_add_grad, TFCL_FLOATS},
    {"Softmax", softmax, TFCL_FLOATS},
    {"LogSoftmax", log_softmax, TFCL_FLOATS},
    {"SoftmaxCrossEntropyWithLogits", cross_entropy, TFCL_FLOATS},
    {"SparseSoftmaxCrossEntropyWithLogits", sparse_cross_entropy, TFCL_FLOATS},
    {"InTopKV2", in_top_k, TFCL_INTEGERS},
    {"L2Loss", l2_loss, TFCL_FLOATS},
    {"FusedBatchNormV3", batch_norm, 1 << TFCL_F32},
    {"FusedBatchNormGradV3", batch_norm_grad, 1 << TFCL_F32},
    {0},
};
