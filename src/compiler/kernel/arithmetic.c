// arithmetic.c: the elementwise primitives. Floats are never folded, so that a value rounds alike
// as a constant and as an argument.
#include "compiler/kernel/notation.h"

typedef struct tfcl_k_node node;

static bool is_zero(tfcl_expr x) {
  return tfcl_k_is(x->kind == TFCL_K_PACK && x->count == 1 ? x->in[0] : x, 0);
}

// Whether `condition` holds wherever `mask` does.
static bool implies(tfcl_expr mask, tfcl_expr condition) {
  bool both = mask->kind == TFCL_K_APPLY && mask->op == TFCL_AND;
  return mask == condition ||
         (both && (implies(mask->in[0], condition) || implies(mask->in[1], condition)));
}

static tfcl_expr fold_select(tfcl_expr condition, tfcl_expr x, tfcl_expr y) {
  if (condition->kind == TFCL_K_CONST) return condition->imm ? x : y;
  bool zeroed = x->kind == TFCL_K_LOAD && x->count == 3 && x->in[2]->width == 1;
  return zeroed && is_zero(y) && implies(x->in[2], condition) ? x : NULL;
}

static bool is_bounded(tfcl_expr x, int64_t limit) { return x->low > -limit && x->high < limit; }

// Integer arithmetic that cannot wrap becomes index arithmetic, whose bounds are known.
static tfcl_expr as_index(tfcl_kernel_builder *k, tfcl_opcode op, tfcl_expr x, tfcl_expr y) {
  int64_t limit = tfcl_k_largest_index(k) / 8 + 1;
  if (op == TFCL_MUL && x->kind == TFCL_K_CONST && y->kind != TFCL_K_CONST)
    return as_index(k, op, y, x);
  bool by_positive = y->kind == TFCL_K_CONST && y->imm > 0;
  if (op == TFCL_MUL) return by_positive && is_bounded(x, limit / y->imm) ? MUL(x, y) : NULL;
  if (op == TFCL_DIV || op == TFCL_REM)
    return !by_positive || x->low < 0 ? NULL : op == TFCL_DIV ? DIV(x, y) : MOD(x, y);
  if (!is_bounded(x, limit) || !is_bounded(y, limit)) return NULL;
  return op == TFCL_ADD ? ADD(x, y) : SUB(x, y);
}

static tfcl_expr fold(tfcl_kernel_builder *k, tfcl_opcode op, tfcl_dtype dtype,
                      const tfcl_expr *in) {
  tfcl_expr x = in[0], y = in[1];
  if (op == TFCL_SELECT) return fold_select(x, y, in[2]);
  if (op == TFCL_CONVERT && x->dtype == dtype) return x;
  if (op == TFCL_CONVERT && x->kind == TFCL_K_APPLY && x->op == TFCL_CONVERT &&
      x->dtype == TFCL_I64 && dtype == TFCL_I32 && x->in[0]->dtype == dtype)
    return x->in[0];
  if (op == TFCL_AND && dtype == TFCL_BOOL && (x->kind == TFCL_K_CONST || y->kind == TFCL_K_CONST))
    return tfcl_k_is(x, 1) || tfcl_k_is(y, 0) ? y : x;
  if (x->dtype != k->index_type) return NULL;
  if (op == TFCL_LT) return LESS(x, y);
  if (op >= TFCL_ADD && op <= TFCL_REM) return as_index(k, op, x, y);
  if (op != TFCL_MIN && op != TFCL_MAX) return NULL;
  if (x->high <= y->low) return op == TFCL_MIN ? x : y;
  return y->high > x->low ? NULL : op == TFCL_MIN ? y : x;
}

// Broadcasts the operands from `first` on to the widest of all, which becomes the node's width.
static tfcl_expr add_elementwise(tfcl_kernel_builder *k, node x, int first) {
  for (int i = 0; i < 3 && x.in[i]; i++) x.width = (int)tfcl_max_i64(x.width, x.in[i]->width);
  for (int i = first; i < 3 && x.in[i]; i++) x.in[i] = tfcl_k_splat(k, x.in[i], x.width);
  return tfcl_k_node(k, x);
}

tfcl_expr tfcl_k_apply(tfcl_kernel_builder *k, tfcl_opcode op, tfcl_dtype dtype,
                       const tfcl_expr in[3]) {
  tfcl_expr operands[] = {in[0], in[1], in[2]};
  node x = {TFCL_K_APPLY, dtype, 1, op, .count = tfcl_primitives[op].operands, .in = operands};
  tfcl_expr folded = fold(k, op, dtype, operands);
  return folded ? folded : add_elementwise(k, x, op == TFCL_SELECT);
}

tfcl_expr tfcl_k_binary(tfcl_kernel_builder *k, tfcl_opcode op, tfcl_expr x, tfcl_expr y) {
  return tfcl_k_apply(k, op, tfcl_is_comparison(op) ? TFCL_BOOL : x->dtype, (tfcl_expr[]){x, y, y});
}

tfcl_expr tfcl_k_convert(tfcl_kernel_builder *k, tfcl_expr x, tfcl_dtype dtype) {
  return tfcl_k_apply(k, TFCL_CONVERT, dtype, (tfcl_expr[]){x, x, x});
}

tfcl_expr tfcl_k_bitcast(tfcl_kernel_builder *k, tfcl_expr x, tfcl_dtype dtype) {
  return x->dtype == dtype ? x : tfcl_k_apply(k, TFCL_BITCAST, dtype, (tfcl_expr[]){x, x, x});
}

tfcl_expr tfcl_k_fma(tfcl_kernel_builder *k, tfcl_expr a, tfcl_expr b, tfcl_expr c) {
  return add_elementwise(k, (node){TFCL_K_FMA, c->dtype, 1, TFCL_K_IN(a, b, c)}, 0);
}

tfcl_expr tfcl_k_and(tfcl_kernel_builder *k, tfcl_expr x, tfcl_expr y) {
  return x && y ? OP(AND, x, y) : x ? x : y;
}

tfcl_expr tfcl_k_select(tfcl_kernel_builder *k, tfcl_expr condition, tfcl_expr x, tfcl_expr y) {
  if (!condition) return x;
  return tfcl_k_apply(k, TFCL_SELECT, x->dtype, (tfcl_expr[]){condition, x, y});
}

tfcl_expr tfcl_k_reduce_lanes(tfcl_kernel_builder *k, tfcl_opcode op, tfcl_expr x) {
  for (int half = x->width / 2; half; half /= 2)
    x = tfcl_k_binary(k, op, tfcl_k_extract(k, x, 0, half), tfcl_k_extract(k, x, half, half));
  return x;
}
