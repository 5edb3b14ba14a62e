// walk.c: walks a module's ops and calls each one's formula, inlining calls.
#include <string.h>

#include "stablehlo/lower/lowering.h"

enum { MAX_NODES = 2 * TFCL_HLO_MAX_OPS, OPERANDS_PER_STEP = 16, BYTES_PER_STEP = 1 << 14 };

typedef struct {
  tfcl_complex value;
  const tfcl_scalar_fn *owner;  // Null for the main graph.
} slot;

// Recursion is rejected, so each slot holds one value at a time.
typedef struct tfcl_hlo_walk {
  const tfcl_hlo_ast *ast;
  tfcl_builder *b;
  tfcl_scalar_fn *tracing;  // If not null, `b` is its builder.
  tfcl_expectations *expectations;
  slot *slots;
  const tfcl_hlo_region *stack[TFCL_HLO_MAX_NESTING];
  int depth;
  int64_t steps, traced_nodes;
  bool error_located;  // The error message already has its source location.
} walk;

static tfcl_value capture(walk *w, tfcl_value x) {
  if (x->shape.rank)
    return tfcl_fail(w->b, TFCL_UNIMPLEMENTED, "a scalar region cannot capture a tensor");
  if (tfcl_is_splat(x)) return tfcl_splat(w->b, x->dtype, x->shape, x->constant.splat);
  TFCL_PUSH(w->b->arena, w->tracing->captured, x);
  return tfcl_add_param(w->b, x->dtype, x->shape, false);
}

// The value in a slot. While tracing, a scalar from outside the region is captured as a parameter.
static tfcl_complex lookup(walk *w, int index) {
  tfcl_complex z = w->slots[index].value;
  if (!w->tracing || w->slots[index].owner == w->tracing) return z;
  z.re = capture(w, z.re);
  return (tfcl_complex){z.re, z.im ? capture(w, z.im) : NULL};
}

static bool require_type(tfcl_builder *b, tfcl_complex z, const tfcl_hlo_type *type,
                         const char *what, int index) {
  tfcl_hlo_type actual = {z.re->dtype, z.re->shape, z.im};
  if (z.im && !tfcl_same_type(z.re, z.im)) actual = (tfcl_hlo_type){z.im->dtype, z.im->shape};
  if (!b->error && !tfcl_hlo_same_type(&actual, type))
    tfcl_fail(b, TFCL_INVALID_ARGUMENT, "%s %d is a %s, expected %s", what, index,
              tfcl_hlo_type_text(b->arena, &actual), tfcl_hlo_type_text(b->arena, type));
  return !b->error;
}

static bool require_count(tfcl_builder *b, int count, int expected, const char *what) {
  return tfcl_require(b, expected == TFCL_HLO_ANY || count == expected, "expected %d %s, got %d",
                      expected, what, count);
}

static bool charge_step(walk *w, const tfcl_hlo_op *op) {
  w->steps += 1 + (op->operands.count + op->results.count) / OPERANDS_PER_STEP;
  for (int i = 0; i < op->attrs.count; i++) {
    const tfcl_attr *attr = &op->attrs.at[i];
    if (attr->tensor.data && !attr->splat)
      w->steps += tfcl_bytes(attr->tensor.dtype, &attr->tensor.shape) / BYTES_PER_STEP;
  }
  if (w->steps > TFCL_HLO_MAX_OPS || w->b->graph.nodes.count + w->traced_nodes > MAX_NODES)
    tfcl_fail(w->b, TFCL_UNIMPLEMENTED, "with calls inlined, the module has over %d ops",
              TFCL_HLO_MAX_OPS);
  return !w->b->error;
}

static bool bind_operands(walk *w, const tfcl_hlo_ctx *ctx, tfcl_complex *in) {
  tfcl_builder *b = w->b;
  const tfcl_hlo_op *op = ctx->op;
  const tfcl_hlo_def *def = op->def;
  require_count(b, op->operands.count, def->operands, "operands");
  require_count(b, op->results.count, def->results, "results");
  require_count(b, op->regions.count, def->regions, "regions");
  for (int k = 0; k < op->operands.count && !b->error; k++) {
    in[k] = lookup(w, op->operands.at[k]);
    if (def->flags & TFCL_HLO_SAME_OPERANDS)
      require_type(b, in[k], &w->ast->types.at[op->operands.at[0]], "operand", k);
    if (def->flags & TFCL_HLO_SAME_RESULT_TYPE && ctx->types && k == op->operands.count - 1)
      tfcl_require(b, in[k].re->dtype == ctx->types->dtype,
                   "the result has the wrong element type");
    if (def->flags & TFCL_HLO_UPCASTS) in[k].re = tfcl_widen(b, in[k].re);
  }
  return !b->error;
}

static void lower_op(walk *w, const tfcl_hlo_op *op) {
  tfcl_builder *b = w->b;
  int count = op->operands.count, results = op->results.count;
  tfcl_hlo_ctx ctx = {{NULL, &op->attrs, count, results}, op, .walk = w};
  ctx.args.in = TFCL_NEW(b->arena, tfcl_value, count);
  ctx.args.out = TFCL_NEW(b->arena, tfcl_value, results + 1);
  ctx.args.imag_in = TFCL_NEW(b->arena, tfcl_value, count);
  ctx.args.imag_out = TFCL_NEW(b->arena, tfcl_value, results + 1);
  tfcl_complex *in = TFCL_NEW(b->arena, tfcl_complex, count);
  if (results) ctx.types = &w->ast->types.at[op->results.first];
  b->origin = strrchr(op->def->name, '.') ? strrchr(op->def->name, '.') + 1 : op->def->name;
  if (charge_step(w, op) && bind_operands(w, &ctx, in)) tfcl_hlo_call_formula(b, &ctx, in);
  for (int k = 0; k < results && !b->error; k++) {
    tfcl_complex y = {ctx.args.out[k], ctx.args.imag_out[k]};
    if (op->def->flags & TFCL_HLO_BY_PARTS) y.im = ctx.types[k].is_complex ? tfcl_imag(b, y) : NULL;
    if (op->def->flags & TFCL_HLO_UPCASTS && y.re->dtype == TFCL_F32 &&
        tfcl_dtype_in(ctx.types[k].dtype, TFCL_HALVES))
      y.re = tfcl_convert(b, y.re, ctx.types[k].dtype);
    require_type(b, y, &ctx.types[k], "result", k);
    w->slots[op->results.first + k] = (slot){y, w->tracing};
  }
  if (!b->error || w->error_located) return;
  const char *loc = tfcl_hlo_location_text(b->arena, w->ast->text, op->loc);
  b->error = tfcl_format(b->arena, "%s: %s: %s", loc, op->def->name, b->error);
  w->error_located = true;
}

static int count_parts(const walk *w, const tfcl_ints *slots) {
  int count = slots->count;
  for (int k = 0; k < slots->count; k++) count += w->ast->types.at[slots->at[k]].is_complex;
  return count;
}

tfcl_values tfcl_hlo_inline(walk *w, const tfcl_hlo_region *region, const tfcl_value *arguments,
                            int count) {
  tfcl_builder *b = w->b;
  tfcl_values results = {0};
  for (int i = 0; i < w->depth; i++)
    if (w->stack[i] == region) tfcl_fail(b, TFCL_UNIMPLEMENTED, "recursion is not supported");
  if (w->depth == TFCL_HLO_MAX_NESTING)
    tfcl_fail(b, TFCL_UNIMPLEMENTED, "calls are nested over %d deep", TFCL_HLO_MAX_NESTING);
  require_count(b, count, count_parts(w, &region->arguments), "arguments");
  for (int k = 0; k < region->arguments.count && !b->error; k++) {
    const tfcl_hlo_type *type = &w->ast->types.at[region->arguments.at[k]];
    tfcl_complex z = {*arguments++};
    if (type->is_complex) z.im = *arguments++;
    require_type(b, z, type, "argument", k);
    w->slots[region->arguments.at[k]] = (slot){z, w->tracing};
  }
  if (b->error) return results;
  w->steps += (count + region->results.count) / OPERANDS_PER_STEP;
  const char *origin = b->origin;
  w->stack[w->depth++] = region;
  for (int i = 0; i < region->ops.count && !b->error; i++) lower_op(w, region->ops.at[i]);
  w->depth--;
  b->origin = origin;
  for (int k = 0; k < region->results.count && !b->error; k++) {
    tfcl_complex y = lookup(w, region->results.at[k]);
    TFCL_PUSH(b->arena, results, y.re);
    if (y.im) TFCL_PUSH(b->arena, results, y.im);
  }
  return b->error ? (tfcl_values){0} : results;
}

bool tfcl_hlo_charge_step(const tfcl_hlo_ctx *ctx) { return charge_step(ctx->walk, ctx->op); }

const tfcl_hlo_region *tfcl_hlo_find_function(walk *w, const char *name) {
  int index = name ? tfcl_map_get(&w->ast->function_names, name, strlen(name)) : -1;
  if (!tfcl_require(w->b, index >= 0, "there is no function @%.60s", name ? name : "")) return NULL;
  return &w->ast->functions.at[index];
}

static tfcl_value interleave(tfcl_builder *b, tfcl_complex z) {
  return z.im ? tfcl_stack(b, (tfcl_value[]){z.re, z.im}, 2, z.re->shape.rank) : z.re;
}

void tfcl_hlo_add_expectation(walk *w, tfcl_complex actual, tfcl_complex expected, bool exact) {
  if (!w->expectations || w->tracing) return;
  tfcl_expectation expectation = {interleave(w->b, actual), interleave(w->b, expected), exact};
  TFCL_PUSH(w->b->arena, *w->expectations, expectation);
}

bool tfcl_hlo_drop_expectations(walk *w) {
  int count = w->expectations ? w->expectations->count : 0, kept = 0;
  for (int i = 0; i < count; i++) {
    tfcl_expectation e = w->expectations->at[i];
    if (!((e.actual->loops | e.expected->loops) >> (w->b->open_loops - 1)))
      w->expectations->at[kept++] = e;
  }
  if (count) w->expectations->count = kept;
  return kept < count;
}

bool tfcl_hlo_is_tracing(const walk *w) { return w->tracing; }

tfcl_scalar_fn *tfcl_hlo_trace(const tfcl_hlo_ctx *ctx, int index, int arguments, int results) {
  walk *w = ctx->walk;
  tfcl_builder *b = w->b;
  const tfcl_hlo_region *region = &ctx->op->regions.at[index];
  if (w->tracing) tfcl_fail(b, TFCL_UNIMPLEMENTED, "not supported inside a scalar region");
  require_count(b, count_parts(w, &region->arguments), arguments, "region arguments");
  if (!require_count(b, count_parts(w, &region->results), results, "region results")) return NULL;
  tfcl_scalar_fn *f = TFCL_NEW(b->arena, tfcl_scalar_fn, 1);
  *f = (tfcl_scalar_fn){tfcl_new_builder(b->arena), arguments};
  tfcl_value *params = TFCL_NEW(b->arena, tfcl_value, arguments);
  for (int k = 0, next = 0; k < region->arguments.count; k++) {
    const tfcl_hlo_type *type = &w->ast->types.at[region->arguments.at[k]];
    for (int part = 0; part <= type->is_complex; part++)
      params[next++] = tfcl_add_param(&f->b, type->dtype, TFCL_SCALAR, false);
  }
  w->b = &f->b, w->tracing = f;
  f->results = tfcl_hlo_inline(w, region, params, arguments);
  w->b = b, w->tracing = NULL;
  w->traced_nodes += f->b.graph.nodes.count;
  if (f->b.error) tfcl_fail(b, f->b.code, "%s", f->b.error);
  for (int i = 0; i < f->b.graph.nodes.count && !b->error; i++) {
    tfcl_value x = f->b.graph.nodes.at[i];
    if (x->shape.rank || (tfcl_operands(x) && !tfcl_is_elementwise(x->op)))
      tfcl_fail(b, TFCL_UNIMPLEMENTED, "the region must contain only scalar elementwise ops");
  }
  return b->error ? NULL : f;
}

void tfcl_lower_module(tfcl_builder *b, const tfcl_module *module, const tfcl_complex *inputs,
                       tfcl_complex *outputs, tfcl_expectations *expectations) {
  const tfcl_hlo_ast *ast = module->ast;
  walk w = {ast, b, NULL, expectations, TFCL_NEW(b->arena, slot, ast->types.count)};
  tfcl_values parts = tfcl_hlo_expand(b->arena, inputs, module->inputs.count);
  parts = tfcl_hlo_inline(&w, &ast->functions.at[ast->main], parts.at, parts.count);
  for (int k = 0; k < module->outputs.count && parts.at; k++) {
    outputs[k] = tfcl_as_complex(*parts.at++);
    if (module->outputs.at[k].is_complex) outputs[k].im = *parts.at++;
  }
}

static tfcl_complex add_input(tfcl_builder *b, const tfcl_hlo_type *type) {
  if (!type->is_complex) return tfcl_as_complex(tfcl_add_param(b, type->dtype, type->shape, false));
  int64_t last = type->shape.rank;
  tfcl_value x = tfcl_add_param(b, type->dtype, tfcl_with_axis(&type->shape, last, 2), false);
  tfcl_value re = tfcl_index_axis(b, x, last, 0);
  return (tfcl_complex){re, tfcl_index_axis(b, x, last, 1)};
}

void tfcl_build_module(tfcl_builder *b, const tfcl_module *module,
                       tfcl_expectations *expectations) {
  tfcl_complex *inputs = TFCL_NEW(b->arena, tfcl_complex, module->inputs.count);
  tfcl_complex *outputs = TFCL_NEW(b->arena, tfcl_complex, module->outputs.count);
  for (int k = 0; k < module->inputs.count; k++) inputs[k] = add_input(b, &module->inputs.at[k]);
  tfcl_lower_module(b, module, inputs, outputs, expectations);
  for (int k = 0; k < module->outputs.count && !b->error; k++)
    tfcl_add_result(b, interleave(b, outputs[k]), TFCL_TO_DEVICE, 0);
}
