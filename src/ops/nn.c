// nn.c: biases, softmax and losses.
#include <math.h>

#include "ops/lib/window.h"

static tfcl_value bias_add(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  if (!tfcl_require(b, x->shape.rank >= 2, "the input must have rank 2 or more")) return x;
  return tfcl_add(b, x, tfcl_broadcast_along(b, args->in[1], x->shape, tfcl_channel_axis(args, x)));
}

static tfcl_value bias_add_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value dy = args->in[0];
  if (!tfcl_require(b, dy->shape.rank >= 2, "the input must have rank 2 or more")) return dy;
  return tfcl_reduce(b, TFCL_ADD, dy, tfcl_all_axes(dy) & ~(1U << tfcl_channel_axis(args, dy)));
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
  tfcl_value share = tfcl_div(b, tfcl_number(b, x, 1), sum);
  return (distribution){tfcl_mul(b, e, share), tfcl_sub(b, shifted, tfcl_unary(b, TFCL_LOG, sum))};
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
  *valid = tfcl_within(b, labels, scores->shape.dims[1]);
  return tfcl_eq(b, tfcl_iota(b, TFCL_I32, scores->shape, 1),
                 tfcl_broadcast_along(b, tfcl_convert(b, labels, TFCL_I32), scores->shape, 0));
}

// A row with a bad label counts as zeros, so that the step does not ruin the weights. Where that is
// no error, it is NaN, as in XLA.
static tfcl_value sparse_cross_entropy(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value logits = args->in[0], valid, marked = mark_labels(b, logits, args->in[1], &valid);
  if (!tfcl_require(b, logits->shape.dims[1] > 0, "there must be at least one class"))
    return logits;
  tfcl_assert_within(b, args->in[1], logits->shape.dims[1], "label");
  distribution d = softmax_of(b, logits);
  tfcl_value zero = tfcl_number(b, logits, 0);
  tfcl_value bad = b->unchecked ? tfcl_number(b, logits, NAN) : zero;
  tfcl_value gradient = tfcl_sub(b, d.probabilities, tfcl_convert(b, marked, logits->dtype));
  args->out[1] = tfcl_select(b, tfcl_broadcast_along(b, valid, logits->shape, 0), gradient, bad);
  tfcl_value chosen = tfcl_reduce(b, TFCL_ADD, tfcl_select(b, marked, d.logarithms, zero), 2);
  return tfcl_select(b, valid, tfcl_sub(b, zero, chosen), bad);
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

const tfcl_op_def tfcl_nn_ops[] = {
    {"BiasAdd", bias_add, TFCL_NUMBERS},
    {"BiasAddV1", bias_add, TFCL_NUMBERS},
    {"BiasAddGrad", bias_add_grad, TFCL_NUMBERS},
    {"Softmax", softmax, TFCL_FLOATS},
    {"LogSoftmax", log_softmax, TFCL_FLOATS},
    {"SoftmaxCrossEntropyWithLogits", cross_entropy, TFCL_FLOATS},
    {"SparseSoftmaxCrossEntropyWithLogits", sparse_cross_entropy, TFCL_FLOATS},
    {"InTopKV2", in_top_k, TFCL_INTEGERS},
    {"L2Loss", l2_loss, TFCL_FLOATS},
    {0},
};
