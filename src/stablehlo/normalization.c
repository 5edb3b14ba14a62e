// normalization.c: batch normalization and its gradient.
#include "stablehlo/lowering.h"

typedef struct {
  tfcl_builder *b;
  tfcl_value x;
  int64_t axis;  // Of the features.
  uint32_t others;
  double epsilon;
} batch;

static batch batch_of(tfcl_builder *b, const tfcl_hlo_use *u) {
  tfcl_value x = u->args.in[0];
  int64_t axis = tfcl_hlo_number(b, u, "feature_index", x->shape.rank);
  tfcl_require(b, tfcl_attr_of(&u->args, "epsilon")->name, "it needs an epsilon");
  return (batch){b, x, axis, tfcl_all_axes(x) & ~(1U << axis),
                 tfcl_attr_of(&u->args, "epsilon")->real};
}

static tfcl_value spread(const batch *t, tfcl_value per_feature) {
  return tfcl_broadcast_along(t->b, per_feature, t->x->shape, t->axis);
}

static tfcl_value centred(const batch *t, tfcl_value mean) {
  return tfcl_sub(t->b, t->x, spread(t, mean));
}

static tfcl_value per_deviation(const batch *t, tfcl_value x, tfcl_value variance) {
  tfcl_require_shape(t->b, variance, x->shape, "the variance");
  return tfcl_div(t->b, x, tfcl_sqrt(t->b, tfcl_plus(t->b, variance, t->epsilon)));
}

static tfcl_value normalized(const batch *t, const tfcl_value *in, tfcl_value mean,
                             tfcl_value variance) {
  tfcl_value scaled =
      tfcl_mul(t->b, centred(t, mean), spread(t, per_deviation(t, in[1], variance)));
  return tfcl_add(t->b, scaled, spread(t, in[2]));
}

static tfcl_value inference(tfcl_builder *b, const tfcl_hlo_use *u) {
  batch t = batch_of(b, u);
  return normalized(&t, u->args.in, u->args.in[3], u->args.in[4]);
}

static tfcl_value training(tfcl_builder *b, const tfcl_hlo_use *u) {
  batch t = batch_of(b, u);
  tfcl_value *out = u->args.out;
  out[1] = tfcl_mean(b, t.x, t.others);
  out[2] = tfcl_mean(b, tfcl_square(b, centred(&t, out[1])), t.others);
  return normalized(&t, u->args.in, out[1], out[2]);
}

static tfcl_value gradient(tfcl_builder *b, const tfcl_hlo_use *u) {
  batch t = batch_of(b, u);
  tfcl_value scale = u->args.in[1], variance = u->args.in[3], dy = u->args.in[4];
  tfcl_require_shape(b, dy, t.x->shape, "the gradient");
  tfcl_value offsets = centred(&t, u->args.in[2]), products = tfcl_mul(b, dy, offsets);
  u->args.out[1] = per_deviation(&t, tfcl_reduce(b, TFCL_ADD, products, t.others), variance);
  u->args.out[2] = tfcl_reduce(b, TFCL_ADD, dy, t.others);
  tfcl_value slope =
      tfcl_div(b, tfcl_mean(b, products, t.others), tfcl_plus(b, variance, t.epsilon));
  tfcl_value explained =
      tfcl_add(b, spread(&t, tfcl_mean(b, dy, t.others)), tfcl_mul(b, offsets, spread(&t, slope)));
  return tfcl_mul(b, tfcl_sub(b, dy, explained), spread(&t, per_deviation(&t, scale, variance)));
}

const tfcl_hlo_def tfcl_hlo_normalization_ops[] = {
    {"stablehlo.batch_norm_inference", inference, 5, 1, 0, TFCL_HLO_COMPUTES},
    {"stablehlo.batch_norm_training", training, 3, 3, 0, TFCL_HLO_COMPUTES},
    {"stablehlo.batch_norm_grad", gradient, 5, 3, 0, TFCL_HLO_COMPUTES},
    {0},
};
