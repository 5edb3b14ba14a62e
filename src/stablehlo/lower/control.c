// control.c: calls, which are inlined, and conditionals and loops.
#include "ir/control.h"
#include "stablehlo/lower/lowering.h"

// A loop within both limits is unrolled, so that its iterations fuse.
enum { MAX_UNROLLED_ITERATIONS = 8, MAX_UNROLLED_NODES = 2048 };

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
  const tfcl_args *args = &ctx->args;
  bool valid = args->inputs == 2 && tfcl_same_type(args->in[0], args->in[1]) &&
               !args->imag_in[0] == !args->imag_in[1];
  bool exact = tfcl_equal(target, "check.expect_eq");
  if (tfcl_require(b, valid, "@%s takes two values of one type", target))
    tfcl_hlo_add_expectation(ctx->walk, tfcl_complex_input(args, 0), tfcl_complex_input(args, 1),
                             exact);
  return set_results(b, ctx, (tfcl_values){0});
}

static tfcl_value select_branch(tfcl_builder *b, const tfcl_hlo_ctx *ctx, tfcl_value selector,
                                const tfcl_value *branches, int count) {
  if (!tfcl_hlo_is_tracing(ctx->walk)) return tfcl_switch(b, selector, branches, count);
  tfcl_value x = branches[count - 1];
  for (int index = 0; index < count - 1; index++)
    x = tfcl_select(b, tfcl_eq(b, selector, tfcl_integer(b, TFCL_I32, index)), branches[index], x);
  return x;
}
static tfcl_value conditional(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  int last = ctx->op->regions.count - 1;
  tfcl_value selector = ctx->args.in[0];
  tfcl_dtype dtype = ctx->op->def->variant;
  if (!tfcl_require(b, last >= 0 && !selector->shape.rank && selector->dtype == dtype,
                    "expected branches and a scalar %s selector", tfcl_dtype_name(dtype)))
    return NULL;
  if (dtype == TFCL_BOOL) selector = tfcl_convert(b, tfcl_not(b, selector), TFCL_I32);
  int count = last + 1, outputs = ctx->args.outputs;
  if (tfcl_is_splat(selector)) {
    int64_t index = selector->constant.splat.i;
    return set_results(
        b, ctx, inline_region(ctx, index >= 0 && index < last ? index : last, (tfcl_values){0}));
  }
  tfcl_values *branches = TFCL_NEW(b->arena, tfcl_values, outputs);
  for (int index = 0; index < count && tfcl_hlo_charge_step(ctx); index++) {
    set_results(b, ctx, inline_region(ctx, index, (tfcl_values){0}));
    for (int k = 0; k < outputs && !b->error; k++) {
      TFCL_PUSH(b->arena, branches[k], ctx->args.out[k]);
      tfcl_require(b, tfcl_same_type(ctx->args.out[k], branches[k].at[0]),
                   "every branch must give the same types");
    }
  }
  for (int k = 0; k < outputs && !b->error; k++)
    ctx->args.out[k] = select_branch(b, ctx, selector, branches[k].at, count);
  return ctx->args.out[0];
}

// Returns null after an error.
static tfcl_value test_condition(tfcl_builder *b, const tfcl_hlo_ctx *ctx, tfcl_values carried) {
  tfcl_values cond = inline_region(ctx, 0, carried);
  bool valid = cond.count == 1 && cond.at[0]->dtype == TFCL_BOOL && !cond.at[0]->shape.rank;
  return tfcl_require(b, valid, "the condition must return one scalar i1") ? cond.at[0] : NULL;
}

static tfcl_value unroll(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  tfcl_values carried = {ctx->args.in, ctx->args.inputs};
  for (tfcl_value cond; tfcl_hlo_charge_step(ctx) && (cond = test_condition(b, ctx, carried));) {
    if (!tfcl_is_splat(cond))
      return tfcl_fail(b, TFCL_UNIMPLEMENTED,
                       "in a scalar region, or with checks, a loop needs a constant trip count");
    if (!cond->constant.splat.i) break;
    carried = inline_region(ctx, 1, carried);
  }
  return set_results(b, ctx, carried);
}

static tfcl_value while_loop(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  if (tfcl_hlo_is_tracing(ctx->walk)) return unroll(b, ctx);
  tfcl_values carried = {ctx->args.in, ctx->args.inputs}, current = {0};
  tfcl_value first = test_condition(b, ctx, carried);
  if (!first) return NULL;
  int nodes = b->graph.nodes.count;
  tfcl_loop loop = tfcl_begin_loop(b, first);
  for (int k = 0; k < carried.count; k++) {
    int index = tfcl_carry(b, &loop, carried.at[k]);
    TFCL_PUSH(b->arena, current, loop.carried.at[index].current);
  }
  tfcl_values next = inline_region(ctx, 1, current);
  if (!(loop.carried.at[0].next = test_condition(b, ctx, next))) return NULL;
  for (int k = 0; k < carried.count; k++) loop.carried.at[1 + k].next = next.at[k];
  bool has_checks = tfcl_hlo_drop_expectations(ctx->walk);
  nodes = b->graph.nodes.count - nodes;
  tfcl_end_loop(b, &loop);
  if (b->error) return NULL;
  int64_t count = tfcl_is_splat(loop.limit) ? loop.limit->constant.splat.i : INT64_MAX;
  bool is_short = count <= MAX_UNROLLED_ITERATIONS && count * nodes <= MAX_UNROLLED_NODES &&
                  tfcl_is_counted(&loop) && tfcl_is_splat(first);
  if (has_checks || is_short) return unroll(b, ctx);
  for (int k = 0; k < carried.count; k++) current.at[k] = loop.carried.at[1 + k].final;
  return set_results(b, ctx, current);
}

static tfcl_value map(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  if (!tfcl_require(b, ctx->args.inputs > 0, "expected an operand")) return NULL;
  for (int k = 1; k < ctx->args.inputs; k++)
    tfcl_require_shape(b, ctx->args.in[k], ctx->args.in[0]->shape, "every operand");
  const tfcl_scalar_fn *f = tfcl_hlo_trace(ctx, 0, ctx->args.inputs, ctx->args.outputs);
  if (!f) return NULL;
  return set_results(b, ctx, (tfcl_values){tfcl_hlo_apply(b, f, ctx->args.in), f->results.count});
}

enum { ANY = TFCL_HLO_ANY, EXPANDS = TFCL_HLO_EXPANDS };

const tfcl_hlo_def tfcl_hlo_control_ops[] = {
    {"call", inline_call, ANY, ANY, 0, EXPANDS, .tf_op = "callee"},
    {"func.call", inline_call, ANY, ANY, 0, EXPANDS, .tf_op = "callee"},
    {"stablehlo.composite", inline_call, ANY, ANY, 0, EXPANDS, .tf_op = "decomposition"},
    {"stablehlo.custom_call", custom_call, ANY, ANY, 0, TFCL_HLO_COMPLEX},
    {"stablehlo.optimization_barrier", identity, ANY, ANY, 0, EXPANDS},
    {"mhlo.copy", identity, 1, 1, 0, EXPANDS},
    {"stablehlo.if", conditional, 1, ANY, 2, EXPANDS, .variant = TFCL_BOOL},
    {"stablehlo.case", conditional, 1, ANY, ANY, EXPANDS, .variant = TFCL_I32},
    {"stablehlo.while", while_loop, ANY, ANY, 2, EXPANDS},
    {"stablehlo.map", map, ANY, 1, 1, EXPANDS},
    {0},
};
