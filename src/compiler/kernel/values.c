// values.c: constants, arguments and vectors.
#include "compiler/kernel/notation.h"
#include "ir/scalar.h"

typedef struct tfcl_k_node node;

tfcl_expr tfcl_k_const(tfcl_kernel_builder *k, tfcl_dtype dtype, tfcl_scalar value) {
  return tfcl_k_node(k, (node){TFCL_K_CONST, dtype, 1, .imm = value.i});
}

tfcl_expr tfcl_k_int(tfcl_kernel_builder *k, int64_t value) {
  if (k->index_type == TFCL_I32) value = (int32_t)value;
  return tfcl_k_const(k, k->index_type, (tfcl_scalar){.i = value});
}

tfcl_expr tfcl_k_number(tfcl_kernel_builder *k, tfcl_dtype dtype, double value) {
  return tfcl_k_const(k, dtype, tfcl_scalar_of(dtype, value));
}

tfcl_expr tfcl_k_dynamic(tfcl_kernel_builder *k, tfcl_dtype dtype, tfcl_scalar value) {
  bool literal = k->static_shapes || (k->shares_arguments && (uint64_t)value.i <= 1);
  return tfcl_k_node(k, (node){literal ? TFCL_K_CONST : TFCL_K_ARG, dtype, 1, .imm = value.i});
}

tfcl_expr tfcl_k_size(tfcl_kernel_builder *k, int64_t size) {
  tfcl_expr x = tfcl_k_dynamic(k, k->index_type, (tfcl_scalar){.i = size});
  if (x->kind == TFCL_K_ARG) x->low = 0;
  return x;
}

tfcl_expr tfcl_k_splat(tfcl_kernel_builder *k, tfcl_expr x, int width) {
  if (x->width == width) return x;
  return tfcl_k_node(k, (node){TFCL_K_PACK, x->dtype, width, TFCL_K_IN(x)});
}

tfcl_expr tfcl_k_pack(tfcl_kernel_builder *k, const tfcl_expr *parts, int count) {
  node x = {TFCL_K_PACK, parts[0]->dtype, .count = count, .in = (tfcl_expr *)parts};
  bool in_order = true;  // Whether the parts are consecutive lanes of one vector.
  for (int i = 0; i < count; x.width += parts[i++]->width)
    in_order = in_order && parts[i]->kind == TFCL_K_EXTRACT && parts[i]->in[0] == parts[0]->in[0] &&
               parts[i]->imm == parts[0]->imm + x.width;
  if (count == 1) return parts[0];
  return in_order ? tfcl_k_extract(k, parts[0]->in[0], (int)parts[0]->imm, x.width)
                  : tfcl_k_node(k, x);
}

tfcl_expr tfcl_k_extract(tfcl_kernel_builder *k, tfcl_expr x, int first, int width) {
  if (x->width == 1 || x->width == width) return tfcl_k_splat(k, x, width);
  if (x->kind == TFCL_K_EXTRACT) return tfcl_k_extract(k, x->in[0], (int)x->imm + first, width);
  for (int i = 0, at = 0; x->kind == TFCL_K_PACK && i < x->count; at += x->in[i++]->width)
    if (x->count == 1 || (at <= first && first + width <= at + x->in[i]->width))
      return tfcl_k_extract(k, x->in[i], first - at, width);
  return tfcl_k_node(k, (node){TFCL_K_EXTRACT, x->dtype, width, .imm = first, TFCL_K_IN(x)});
}

tfcl_expr tfcl_k_ramp(tfcl_kernel_builder *k, int width) {
  tfcl_expr lanes[TFCL_MAX_WIDTH] = {INT(0)};
  for (int i = 1; i < width; i++) lanes[i] = INT(i);
  return tfcl_k_named(tfcl_k_pack(k, lanes, width), "lanes");
}

tfcl_expr tfcl_k_identity(tfcl_kernel_builder *k, tfcl_opcode op, tfcl_dtype dtype, int width) {
  return tfcl_k_splat(k, tfcl_k_const(k, dtype, tfcl_identity(op, dtype)), width);
}
