// control.c: calls, branches and loops. A graph has none, so each is laid out in full.
#include "stablehlo/lower/lowering.h"

static tfcl_value give(tfcl_builder *b, const tfcl_hlo_use *u, tfcl_values results) {
  if (!tfcl_require(b, results.count == u->args.outputs, "it gives %d results, and not %d",
                    results.count, u->args.outputs))
    return NULL;
  for (int k = 0; k < results.count; k++) u->args.out[k] = results.at[k];
  return u->args.out[0];
}

static tfcl_value pass_on(tfcl_builder *b, const tfcl_hlo_use *u) {
  return give(b, u, (tfcl_values){u->args.in, u->args.inputs});
}

static tfcl_value call(tfcl_builder *b, const tfcl_hlo_use *u) {
  const tfcl_hlo_region *callee =
      tfcl_hlo_function(u->walk, tfcl_attr_of(&u->args, u->op->def->tf_op)->string);
  return callee ? give(b, u, tfcl_hlo_run(u->walk, callee, u->args.in, u->args.inputs)) : NULL;
}

static tfcl_value custom_call(tfcl_builder *b, const tfcl_hlo_use *u) {
  const char *target = tfcl_attr_of(&u->args, "call_target_name")->string;
  if (!target ||
      !tfcl_is_one_of(target, "check.expect_eq check.expect_close check.expect_almost_eq"))
    return tfcl_fail(b, TFCL_UNIMPLEMENTED, "the target @%.60s is not supported",
                     target ? target : "");
  const tfcl_value *in = u->args.in;
  if (tfcl_require(b,
                   u->args.inputs == 2 && in[0]->dtype == in[1]->dtype &&
                       tfcl_same_shape(&in[0]->shape, &in[1]->shape),
                   "@%s takes two values of one type", target))
    tfcl_hlo_expect(u->walk,
                    (tfcl_expectation){in[0], in[1], tfcl_equal(target, "check.expect_eq")});
  return give(b, u, (tfcl_values){0});
}

// No op can fail or has an effect, so unless the choice is a constant, every branch is computed.
static tfcl_value branch(tfcl_builder *b, const tfcl_hlo_use *u) {
  int last = u->op->regions.count - 1;
  tfcl_value choice = u->args.in[0];
  if (!tfcl_require(
          b, last >= 0 && !choice->shape.rank && (int)choice->dtype == u->op->def->variant,
          "it needs branches, and a scalar %s to choose by", tfcl_dtype_name(u->op->def->variant)))
    return NULL;
  if (choice->dtype == TFCL_BOOL)
    choice = tfcl_convert(b, tfcl_unary(b, TFCL_NOT, choice), TFCL_I32);
  if (tfcl_is_splat(choice)) {
    int64_t index = choice->constant.splat.i;
    return give(b, u,
                tfcl_hlo_run(u->walk, &u->op->regions.at[index >= 0 && index < last ? index : last],
                             NULL, 0));
  }
  give(b, u, tfcl_hlo_run(u->walk, &u->op->regions.at[last], NULL, 0));
  for (int index = 0; index < last && tfcl_hlo_may_repeat(u); index++) {
    tfcl_values results = tfcl_hlo_run(u->walk, &u->op->regions.at[index], NULL, 0);
    tfcl_value chosen = tfcl_eq(b, choice, tfcl_integer(b, TFCL_I32, index));
    for (int k = 0; k < tfcl_min_i64(results.count, u->args.outputs); k++)
      if (tfcl_require_shape(b, results.at[k], u->args.out[k]->shape, "every branch"))
        results.at[k] = tfcl_select(b, chosen, results.at[k], u->args.out[k]);
    give(b, u, results);
  }
  return u->args.out[0];
}

static tfcl_value loop(tfcl_builder *b, const tfcl_hlo_use *u) {
  tfcl_values carried = {u->args.in, u->args.inputs};
  while (tfcl_hlo_may_repeat(u)) {
    tfcl_values test = tfcl_hlo_run(u->walk, &u->op->regions.at[0], carried.at, carried.count);
    if (!tfcl_require(b,
                      test.count == 1 && test.at[0]->dtype == TFCL_BOOL && !test.at[0]->shape.rank,
                      "its condition must give one bool"))
      break;
    if (!tfcl_is_splat(test.at[0]))
      return tfcl_fail(b, TFCL_UNIMPLEMENTED,
                       "a loop is supported only if constants decide its number of turns");
    if (!test.at[0]->constant.splat.i) break;
    carried = tfcl_hlo_run(u->walk, &u->op->regions.at[1], carried.at, carried.count);
  }
  return give(b, u, carried);
}

static tfcl_value map(tfcl_builder *b, const tfcl_hlo_use *u) {
  if (!tfcl_require(b, u->args.inputs > 0, "it needs an operand")) return NULL;
  for (int k = 1; k < u->args.inputs; k++)
    tfcl_require_shape(b, u->args.in[k], u->args.in[0]->shape, "every operand");
  const tfcl_scalar_function *f = tfcl_hlo_trace(u, 0, u->args.inputs, 1);
  return f ? tfcl_hlo_apply(b, f, u->args.in)[0] : NULL;
}

enum { ANY = TFCL_HLO_ANY };

const tfcl_hlo_def tfcl_hlo_control_ops[] = {
    {"call", call, ANY, ANY, .tf_op = "callee"},
    {"func.call", call, ANY, ANY, .tf_op = "callee"},
    {"stablehlo.composite", call, ANY, ANY, .tf_op = "decomposition"},
    {"stablehlo.custom_call", custom_call, ANY, ANY},
    {"stablehlo.optimization_barrier", pass_on, ANY, ANY},
    {"mhlo.copy", pass_on, 1, 1},
    {"stablehlo.if", branch, 1, ANY, 2, .variant = TFCL_BOOL},
    {"stablehlo.case", branch, 1, ANY, ANY, .variant = TFCL_I32},
    {"stablehlo.while", loop, ANY, ANY, 2},
    {"stablehlo.map", map, ANY, 1, 1},
    {0},
};
