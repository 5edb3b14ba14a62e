// control.c: calls, conditionals and loops. The IR has no control flow, so calls are inlined,
// conditionals become selects, and loops are unrolled.
#include "stablehlo/lower/lowering.h"

static tfcl_value set_results(tfcl_builder *b, const tfcl_hlo_ctx *ctx, tfcl_values results) {
  if (!tfcl_require(b, results.count == ctx->args.outputs, "got %d results, expected %d",
                    results.count, ctx->args.outputs))
    return NULL;
  for (int k = 0; k < results.count; k++) ctx->args.out[k] = results.at[k];
  return ctx->args.out[0];
}

static tfcl_values inline_region(const tfcl_hlo_ctx *ctx, int64_t index, tfcl_values arguments) {
  return tfcl_hlo_inline(ctx->walk, &ctx->op->regions.at[index], arguments.at, arguments.count);
}

static tfcl_value identity(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  return set_results(b, ctx, (tfcl_values){ctx->args.in, ctx->args.inputs});
}

static tfcl_value inline_call(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  const tfcl_hlo_region *callee =
      tfcl_hlo_find_function(ctx->walk, tfcl_attr_of(&ctx->args, ctx->op->def->tf_op)->string);
  if (!callee) return NULL;
  return set_results(b, ctx, tfcl_hlo_inline(ctx->walk, callee, ctx->args.in, ctx->args.inputs));
}

static tfcl_value custom_call(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  const char *target = tfcl_attr_of(&ctx->args, "call_target_name")->string;
  if (!target) target = "";
  if (!*target ||
      !tfcl_is_one_of(target, "check.expect_eq check.expect_close check.expect_almost_eq"))
    return tfcl_fail(b, TFCL_UNIMPLEMENTED, "the target @%.60s is not supported", target);
  const tfcl_value *in = ctx->args.in;
  bool valid = ctx->args.inputs == 2 && in[0]->dtype == in[1]->dtype &&
               tfcl_same_shape(&in[0]->shape, &in[1]->shape);
  bool exact = tfcl_equal(target, "check.expect_eq");
  if (tfcl_require(b, valid, "@%s takes two values of one type", target))
    tfcl_hlo_add_expectation(ctx->walk, (tfcl_expectation){in[0], in[1], exact});
  return set_results(b, ctx, (tfcl_values){0});
}

// Ops cannot fail and have no side effects, so unless the selector is constant, all branches run.
static tfcl_value conditional(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  int last = ctx->op->regions.count - 1;
  tfcl_value selector = ctx->args.in[0];
  tfcl_dtype dtype = ctx->op->def->variant;
  if (!tfcl_require(b, last >= 0 && !selector->shape.rank && selector->dtype == dtype,
                    "expected branches and a scalar %s selector", tfcl_dtype_name(dtype)))
    return NULL;
  if (dtype == TFCL_BOOL) selector = tfcl_convert(b, tfcl_not(b, selector), TFCL_I32);
  if (tfcl_is_splat(selector)) {
    int64_t index = selector->constant.splat.i;
    return set_results(
        b, ctx, inline_region(ctx, index >= 0 && index < last ? index : last, (tfcl_values){0}));
  }
  set_results(b, ctx, inline_region(ctx, last, (tfcl_values){0}));
  for (int index = 0; index < last && tfcl_hlo_charge_step(ctx); index++) {
    tfcl_values results = inline_region(ctx, index, (tfcl_values){0});
    tfcl_value taken = tfcl_eq(b, selector, tfcl_integer(b, TFCL_I32, index));
    for (int k = 0; k < tfcl_min_i64(results.count, ctx->args.outputs); k++)
      if (tfcl_require_shape(b, results.at[k], ctx->args.out[k]->shape, "every branch"))
        results.at[k] = tfcl_select(b, taken, results.at[k], ctx->args.out[k]);
    set_results(b, ctx, results);
  }
  return ctx->args.out[0];
}

static tfcl_value while_loop(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  tfcl_values carried = {ctx->args.in, ctx->args.inputs};
  while (tfcl_hlo_charge_step(ctx)) {
    tfcl_values cond = inline_region(ctx, 0, carried);
    bool valid = cond.count == 1 && cond.at[0]->dtype == TFCL_BOOL && !cond.at[0]->shape.rank;
    if (!tfcl_require(b, valid, "the condition must return one scalar i1")) break;
    if (!tfcl_is_splat(cond.at[0]))
      return tfcl_fail(b, TFCL_UNIMPLEMENTED, "only constant trip counts are supported");
    if (!cond.at[0]->constant.splat.i) break;
    carried = inline_region(ctx, 1, carried);
  }
  return set_results(b, ctx, carried);
}

static tfcl_value map(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  if (!tfcl_require(b, ctx->args.inputs > 0, "expected an operand")) return NULL;
  for (int k = 1; k < ctx->args.inputs; k++)
    tfcl_require_shape(b, ctx->args.in[k], ctx->args.in[0]->shape, "every operand");
  const tfcl_scalar_fn *f = tfcl_hlo_trace(ctx, 0, ctx->args.inputs, 1);
  return f ? tfcl_hlo_apply(b, f, ctx->args.in)[0] : NULL;
}

enum { ANY = TFCL_HLO_ANY };

const tfcl_hlo_def tfcl_hlo_control_ops[] = {
    {"call", inline_call, ANY, ANY, .tf_op = "callee"},
    {"func.call", inline_call, ANY, ANY, .tf_op = "callee"},
    {"stablehlo.composite", inline_call, ANY, ANY, .tf_op = "decomposition"},
    {"stablehlo.custom_call", custom_call, ANY, ANY},
    {"stablehlo.optimization_barrier", identity, ANY, ANY},
    {"mhlo.copy", identity, 1, 1},
    {"stablehlo.if", conditional, 1, ANY, 2, .variant = TFCL_BOOL},
    {"stablehlo.case", conditional, 1, ANY, ANY, .variant = TFCL_I32},
    {"stablehlo.while", while_loop, ANY, ANY, 2},
    {"stablehlo.map", map, ANY, 1, 1},
    {0},
};
