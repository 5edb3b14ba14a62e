// parts.c: calls an op's formula on operands that may be complex, in the way that its flags say.
#include "stablehlo/lower/lowering.h"

tfcl_values tfcl_hlo_expand(tfcl_arena *arena, const tfcl_complex *pairs, int count) {
  tfcl_values parts = {TFCL_NEW(arena, tfcl_value, 2 * (size_t)count)};
  for (int k = 0; k < count; k++) {
    parts.at[parts.count++] = pairs[k].re;
    if (pairs[k].im) parts.at[parts.count++] = pairs[k].im;
  }
  return parts;
}

static void call(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  if (!b->error) ctx->args.out[0] = ctx->op->def->lower(b, ctx);
}

static void call_expanded(tfcl_builder *b, const tfcl_hlo_ctx *given, const tfcl_complex *in) {
  tfcl_values parts = tfcl_hlo_expand(b->arena, in, given->args.inputs);
  tfcl_hlo_types types = {0};
  for (int k = 0; k < given->args.outputs; k++)
    for (int part = 0; part <= given->types[k].is_complex; part++)
      TFCL_PUSH(b->arena, types, given->types[k]);
  tfcl_hlo_ctx ctx = {{NULL, given->args.attrs, parts.count, types.count, parts.at},
                      given->op,
                      types.at,
                      given->walk};
  ctx.args.out = TFCL_NEW(b->arena, tfcl_value, types.count + 1);
  call(b, &ctx);
  for (int k = 0; k < given->args.outputs; k++) {
    given->args.out[k] = *ctx.args.out++;
    if (given->types[k].is_complex) given->args.imag_out[k] = *ctx.args.out++;
  }
}

// The result with the imaginary parts of the operands in the mask, and the real parts of the
// others. Null if none in the mask has one.
static tfcl_value call_on(tfcl_builder *b, const tfcl_hlo_ctx *given, const tfcl_complex *in,
                          bool every_operand, uint32_t mask) {
  tfcl_hlo_ctx ctx = *given;
  ctx.args.in = TFCL_NEW(b->arena, tfcl_value, ctx.args.inputs);
  int found = 0;
  for (int k = 0; k < ctx.args.inputs; k++) {
    bool imaginary = in[k].im && (every_operand || tfcl_has_bit(mask, k));
    ctx.args.in[k] = imaginary ? in[k].im : in[k].re, found += imaginary;
  }
  bool exists = every_operand ? found > 0 : found == __builtin_popcount(mask);
  return exists && !b->error ? ctx.op->def->lower(b, &ctx) : NULL;
}

static void add_cross_terms(tfcl_builder *b, const tfcl_hlo_ctx *ctx, const tfcl_complex *in) {
  tfcl_value left = call_on(b, ctx, in, false, 1), right = call_on(b, ctx, in, false, 2);
  tfcl_value both = call_on(b, ctx, in, false, 3);
  if (b->error) return;
  if (both) ctx->args.out[0] = tfcl_sub(b, ctx->args.out[0], both);
  ctx->args.imag_out[0] = both ? tfcl_add(b, left, right) : left ? left : right;
}

void tfcl_hlo_call_formula(tfcl_builder *b, const tfcl_hlo_ctx *ctx, const tfcl_complex *in) {
  uint32_t flags = ctx->op->def->flags;
  if (flags & TFCL_HLO_EXPANDS) {
    call_expanded(b, ctx, in);
    return;
  }
  bool is_complex = false;
  for (int k = 0; k < ctx->args.inputs; k++)
    ctx->args.in[k] = in[k].re, ctx->args.imag_in[k] = in[k].im, is_complex |= in[k].im != NULL;
  for (int k = 0; k < ctx->args.outputs; k++) is_complex |= ctx->types[k].is_complex;
  if (is_complex && !(flags & (TFCL_HLO_COMPLEX | TFCL_HLO_BY_PARTS | TFCL_HLO_BILINEAR)))
    tfcl_fail(b, TFCL_UNIMPLEMENTED, "complex numbers are not supported here");
  call(b, ctx);
  if (!is_complex || b->error) return;
  if (flags & TFCL_HLO_BY_PARTS) ctx->args.imag_out[0] = call_on(b, ctx, in, true, 0);
  if (flags & TFCL_HLO_BILINEAR) add_cross_terms(b, ctx, in);
}
