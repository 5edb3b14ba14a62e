// nn.c: biases, softmax and losses.
#include <math.h>

#include "ops/lib/window.h"

static tfcl_value bias_add(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  if (!tfcl_require_min_rank(b, x, 2, "the input")) return x;
  return tfcl_add(b, x, tfcl_broadcast_along(b, args->in[1], x->shape, tfcl_channel_axis(args, x)));
}

static tfcl_value bias_add_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value dy = args->in[0];
  if (!tfcl_require_min_rank(b, dy, 2, "the input")) return dy;
  return tfcl_reduce(b, TFCL_ADD, dy, tfcl_all_axes(dy) & ~(1U << tfcl_channel_axis(args, dy)));
}

typedef struct {
  tfcl_value probs, log_probs;
} softmax_result;

static softmax_result softmax_of(tfcl_builder *b, tfcl_value x) {
  if (!tfcl_require_min_rank(b, x, 1, "logits")) return (softmax_result){x, x};
  uint32_t last = 1U << (x->shape.rank - 1);
  // The shift keeps exp from overflowing.
  tfcl_value shifted = tfcl_sub(b, x, tfcl_reduce_keep(b, TFCL_MAX, x, last));
  tfcl_value e = tfcl_exp(b, shifted), sum = tfcl_reduce_keep(b, TFCL_ADD, e, last);
  tfcl_value inv_sum = tfcl_reciprocal(b, sum);
  return (softmax_result){tfcl_mul(b, e, inv_sum), tfcl_sub(b, shifted, tfcl_ln(b, sum))};
}

static tfcl_value softmax(tfcl_builder *b, const tfcl_args *args) {
  return softmax_of(b, args->in[0]).probs;
}

static tfcl_value log_softmax(tfcl_builder *b, const tfcl_args *args) {
  return softmax_of(b, args->in[0]).log_probs;
}

static tfcl_value cross_entropy(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value logits = args->in[0], labels = args->in[1];
  tfcl_value sum = tfcl_add(b, logits, labels);  // Only its shape is used.
  if (!tfcl_require_rank(b, sum, 2, "logits and labels, broadcast together,")) return sum;
  softmax_result d = softmax_of(b, tfcl_broadcast(b, logits, sum->shape));
  args->out[1] = tfcl_sub(b, d.probs, labels);
  return tfcl_reduce(b, TFCL_ADD, tfcl_mul(b, labels, tfcl_neg(b, d.log_probs)), 2);
}

// Returns the one-hot mask of `labels` in `scores` [rows, classes]. `valid` marks those in range.
static tfcl_value one_hot_labels(tfcl_builder *b, tfcl_value scores, tfcl_value labels,
                                 tfcl_value *valid) {
  tfcl_require_rank(b, scores, 2, "the scores");
  tfcl_require_shape(b, labels, TFCL_SHAPE(scores->shape.dims[0]), "the labels");
  *valid = tfcl_in_range(b, labels, scores->shape.dims[1]);
  return tfcl_eq(b, tfcl_iota(b, TFCL_I32, scores->shape, 1),
                 tfcl_broadcast_along(b, tfcl_convert(b, labels, TFCL_I32), scores->shape, 0));
}

// A row with an invalid label gives zeros, so that the failing step does not corrupt the weights.
// In unchecked mode it gives NaN, as in XLA.
static tfcl_value sparse_cross_entropy(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value logits = args->in[0], valid, one_hot = one_hot_labels(b, logits, args->in[1], &valid);
  if (!tfcl_require(b, logits->shape.dims[1] > 0, "logits need at least one class")) return logits;
  tfcl_assert_in_range(b, args->in[1], logits->shape.dims[1], "label");
  softmax_result d = softmax_of(b, logits);
  tfcl_value zero = tfcl_number(b, logits, 0);
  tfcl_value if_invalid = b->unchecked ? tfcl_number(b, logits, NAN) : zero;
  tfcl_value dx = tfcl_sub(b, d.probs, tfcl_convert(b, one_hot, logits->dtype));
  args->out[1] = tfcl_select(b, tfcl_broadcast_along(b, valid, logits->shape, 0), dx, if_invalid);
  tfcl_value log_prob = tfcl_reduce(b, TFCL_ADD, tfcl_select(b, one_hot, d.log_probs, zero), 2);
  return tfcl_select(b, valid, tfcl_sub(b, zero, log_prob), if_invalid);
}

static tfcl_value in_top_k(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value scores = args->in[0];
  tfcl_value k =
      args->inputs > 2 ? args->in[2] : tfcl_integer(b, TFCL_I64, tfcl_int_attr(args, "k"));
  tfcl_value valid, one_hot = one_hot_labels(b, scores, args->in[1], &valid);
  if (!tfcl_require_rank(b, k, 0, "k")) return scores;
  tfcl_value target = tfcl_reduce_keep(b, TFCL_ADD, tfcl_where_else(b, one_hot, scores, 0), 2);
  tfcl_value rank =
      tfcl_reduce(b, TFCL_ADD, tfcl_convert(b, tfcl_lt(b, target, scores), TFCL_I32), 2);
  tfcl_value finite = tfcl_is_finite(b, scores);
  return tfcl_and(b, tfcl_and(b, valid, tfcl_reduce(b, TFCL_AND, finite, 2)),
                  tfcl_lt(b, tfcl_convert(b, rank, k->dtype), k));
}

static tfcl_value l2_loss(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0], sum = tfcl_reduce(b, TFCL_ADD, tfcl_mul(b, x, x), tfcl_all_axes(x));
  return tfcl_scaled(b, sum, 0.5);
}

const tfcl_op_def tfcl_nn_ops[] = {
    {"BiasAdd", bias_add, TFCL_ADDITIVE},
    {"BiasAddV1", bias_add, TFCL_ADDITIVE},
    {"BiasAddGrad", bias_add_grad, TFCL_ADDITIVE},
    {"Softmax", softmax, TFCL_FLOATS},
    {"LogSoftmax", log_softmax, TFCL_FLOATS},
    {"SoftmaxCrossEntropyWithLogits", cross_entropy, TFCL_FLOATS},
    {"SparseSoftmaxCrossEntropyWithLogits", sparse_cross_entropy, TFCL_FLOATS},
    {"InTopK", in_top_k, TFCL_INTEGERS, .host_types = TFCL_INTEGERS},
    {"InTopKV2", in_top_k, TFCL_INTEGERS},
    {"L2Loss", l2_loss, TFCL_FLOATS},
    {0},
};
