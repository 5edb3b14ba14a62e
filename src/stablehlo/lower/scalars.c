// scalars.c: applies a scalar region elementwise to tensors, and matches simple regions.
#include "stablehlo/lower/lowering.h"

static tfcl_value copy_node(tfcl_builder *b, tfcl_value x, const tfcl_value *values) {
  if (x->op == TFCL_CONST) return tfcl_splat(b, x->dtype, x->shape, x->constant.splat);
  tfcl_value in[3] = {0};
  for (int k = 0; k < tfcl_operands(x); k++)
    if (!(in[k] = values[x->in[k]->id])) return NULL;
  if (x->op == TFCL_CONVERT) return tfcl_convert(b, in[0], x->dtype);
  if (x->op == TFCL_BITCAST) return tfcl_bitcast(b, in[0], x->dtype);
  if (x->op == TFCL_SELECT) return tfcl_select(b, in[0], in[1], in[2]);
  return in[1] ? tfcl_binary(b, x->op, in[0], in[1]) : tfcl_unary(b, x->op, in[0]);
}

tfcl_value *tfcl_hlo_substitute(tfcl_builder *b, const tfcl_scalar_fn *f,
                                const tfcl_value *arguments) {
  int count = f->b.graph.nodes.count;  // Saved, since the graph grows if `b` is `f->b`.
  tfcl_value *values = TFCL_NEW(b->arena, tfcl_value, count);
  for (int i = 0; i < count; i++) {
    tfcl_value x = f->b.graph.nodes.at[i];
    if (x->op != TFCL_PARAM)
      values[i] = copy_node(b, x, values);
    else if (x->param >= f->arguments)
      values[i] = b == &f->b ? x : f->captured.at[x->param - f->arguments];
    else if ((values[i] = arguments[x->param]))
      tfcl_require(b, values[i]->dtype == x->dtype, "region argument %d has the wrong type",
                   (int)x->param);
  }
  return values;
}

tfcl_value *tfcl_hlo_apply(tfcl_builder *b, const tfcl_scalar_fn *f, const tfcl_value *arguments) {
  const tfcl_value *values = tfcl_hlo_substitute(b, f, arguments);
  tfcl_value *results = TFCL_NEW(b->arena, tfcl_value, f->results.count);
  for (int k = 0; k < f->results.count; k++)
    results[k] = tfcl_broadcast(b, values[f->results.at[k]->id], arguments[0]->shape);
  return results;
}

// Looks through a conversion between float32 and a half type.
static tfcl_value skip_upcast(tfcl_value x) {
  if (x->op != TFCL_CONVERT) return x;
  uint32_t types = 1U << x->dtype | 1U << x->in[0]->dtype;
  return types & TFCL_HALVES && types & 1U << TFCL_F32 ? x->in[0] : x;
}

tfcl_opcode tfcl_hlo_combiner(const tfcl_scalar_fn *f, int k) {
  tfcl_value first = f->b.graph.params.at[k].value, y = f->results.at[k];
  tfcl_value second = f->b.graph.params.at[f->arguments / 2 + k].value;
  if (y->dtype != first->dtype || y->dtype != second->dtype) return TFCL_PARAM;
  if (y == second) return TFCL_REPLACE;
  if (tfcl_dtype_in(y->dtype, TFCL_HALVES)) y = skip_upcast(y);
  tfcl_opcode op = y->op;
  bool commutes = tfcl_is_combiner(op) || op == TFCL_XOR;
  if (!commutes && op != TFCL_SUB && op != TFCL_DIV && op != TFCL_REM && op != TFCL_POW)
    return TFCL_PARAM;
  tfcl_value lhs = skip_upcast(y->in[0]), rhs = skip_upcast(y->in[1]);
  if (lhs == first && rhs == second) return op;
  return commutes && lhs == second && rhs == first ? op : TFCL_PARAM;
}
