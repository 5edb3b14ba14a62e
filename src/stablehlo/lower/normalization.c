// normalization.c: batch normalization and its gradient.
#include "ops/lib/normalization.h"

#include "stablehlo/lower/lowering.h"

static tfcl_batch_norm batch_of(tfcl_builder *b, const tfcl_hlo_use *u) {
  tfcl_value x = u->args.in[0];
  const tfcl_attr *epsilon = tfcl_attr_of(&u->args, "epsilon");
  int64_t axis = tfcl_hlo_number(b, u, "feature_index", x->shape.rank);
  tfcl_require(b, epsilon->name, "it needs an epsilon");
  return (tfcl_batch_norm){x, axis, epsilon->real};
}

static tfcl_value inference(tfcl_builder *b, const tfcl_hlo_use *u) {
  const tfcl_value *in = u->args.in;
  tfcl_batch_norm t = batch_of(b, u);
  return tfcl_normalize(b, &t, (tfcl_moments){in[3], in[4]}, in[1], in[2]);
}

static tfcl_value training(tfcl_builder *b, const tfcl_hlo_use *u) {
  tfcl_batch_norm t = batch_of(b, u);
  tfcl_moments m = tfcl_moments_of(b, &t);
  u->args.out[1] = m.mean, u->args.out[2] = m.variance;
  return tfcl_normalize(b, &t, m, u->args.in[1], u->args.in[2]);
}

static tfcl_value gradient(tfcl_builder *b, const tfcl_hlo_use *u) {
  const tfcl_value *in = u->args.in;
  tfcl_batch_norm t = batch_of(b, u);
  tfcl_normalize_grad(b, &t, (tfcl_moments){in[2], in[3]}, in[1], in[4], true, u->args.out);
  return u->args.out[0];
}

const tfcl_hlo_def tfcl_hlo_normalization_ops[] = {
    {"stablehlo.batch_norm_inference", inference, 5, 1, 0, TFCL_HLO_UPCASTS},
    {"stablehlo.batch_norm_training", training, 3, 3, 0, TFCL_HLO_UPCASTS},
    {"stablehlo.batch_norm_grad", gradient, 5, 3, 0, TFCL_HLO_UPCASTS},
    {0},
};
