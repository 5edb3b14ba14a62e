// normalization.c: batch normalization and its gradient.
#include "ops/lib/normalization.h"

#include "stablehlo/lower/lowering.h"

static tfcl_batch_norm get_batch_norm(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  tfcl_value x = ctx->args.in[0];
  const tfcl_attr *epsilon = tfcl_attr_of(&ctx->args, "epsilon");
  int64_t axis = tfcl_hlo_index(b, ctx, "feature_index", x->shape.rank);
  tfcl_require(b, epsilon->name, "epsilon is missing");
  return (tfcl_batch_norm){x, axis, epsilon->real};
}

static tfcl_value inference(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  const tfcl_value *in = ctx->args.in;
  tfcl_batch_norm bn = get_batch_norm(b, ctx);
  return tfcl_normalize(b, &bn, (tfcl_moments){in[3], in[4]}, in[1], in[2]);
}

static tfcl_value training(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  tfcl_batch_norm bn = get_batch_norm(b, ctx);
  tfcl_moments m = tfcl_batch_moments(b, &bn);
  ctx->args.out[1] = m.mean, ctx->args.out[2] = m.variance;
  return tfcl_normalize(b, &bn, m, ctx->args.in[1], ctx->args.in[2]);
}

static tfcl_value gradient(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  const tfcl_value *in = ctx->args.in;
  tfcl_batch_norm bn = get_batch_norm(b, ctx);
  tfcl_normalize_grad(b, &bn, (tfcl_moments){in[2], in[3]}, in[1], in[4], true, ctx->args.out);
  return ctx->args.out[0];
}

const tfcl_hlo_def tfcl_hlo_normalization_ops[] = {
    {"stablehlo.batch_norm_inference", inference, 5, 1, 0, TFCL_HLO_UPCASTS},
    {"stablehlo.batch_norm_training", training, 3, 3, 0, TFCL_HLO_UPCASTS},
    {"stablehlo.batch_norm_grad", gradient, 5, 3, 0, TFCL_HLO_UPCASTS},
    {0},
};
