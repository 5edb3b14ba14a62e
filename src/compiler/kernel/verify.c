// verify.c: the rules of the kernel IR. A schedule that breaks one gets an error, and never a
// kernel that hangs or computes something else.
#include "compiler/kernel/kernel.h"

static bool is_index(const tfcl_kernel_builder *k, tfcl_expr x) {
  return x->dtype == k->index_type && !x->space;
}
static bool is_condition(tfcl_expr x) { return x->dtype == TFCL_BOOL && x->width == 1; }
static bool same_type(tfcl_expr x, tfcl_expr y) {
  return x->dtype == y->dtype && x->width == y->width;
}

static bool are_indices(const tfcl_kernel_builder *k, tfcl_expr x, int count) {
  for (int i = 0; i < count; i++)
    if (!is_index(k, x->in[i])) return false;
  return true;
}

static bool valid_apply(tfcl_expr x) {
  tfcl_expr last = x->in[x->count - 1];
  for (int i = x->op == TFCL_SELECT; i < x->count; i++)
    if (!same_type(x->in[i], last)) return false;
  return x->count == tfcl_primitives[x->op].operands && x->width == last->width &&
         tfcl_dtype_in(last->dtype, tfcl_primitives[x->op].types) &&
         (x->op != TFCL_SELECT || x->in[0]->dtype == TFCL_BOOL);
}

static bool valid_pack(tfcl_expr x) {
  int lanes = 0;
  for (int i = 0; i < x->count; lanes += x->in[i++]->width)
    if (x->in[i]->dtype != x->dtype) return false;
  return lanes == 1 || lanes == x->width;
}

static bool valid_access(const tfcl_kernel_builder *k, tfcl_expr x) {
  tfcl_expr pointer = x->in[0], index = x->in[1];
  bool gathers = x->kind == TFCL_K_LOAD && index->width == x->width;
  if (!pointer->space || pointer->dtype != x->dtype || !is_index(k, index)) return false;
  if (x->kind == TFCL_K_LOAD && x->count == 3 && x->in[2]->dtype != TFCL_BOOL) return false;
  return (index->width == 1 || gathers) && !(x->kind == TFCL_K_STORE && pointer->read_only);
}

static bool has_valid_types(const tfcl_kernel_builder *k, tfcl_expr x) {
  switch (x->kind) {
    case TFCL_K_SUM:
    case TFCL_K_PRODUCT:
    case TFCL_K_IN_BOUNDS:
    case TFCL_K_FOR: return are_indices(k, x, x->count);
    case TFCL_K_QUOTIENT: return are_indices(k, x, 1);
    case TFCL_K_REMAINDER: return are_indices(k, x, 2) && x->in[1]->kind <= TFCL_K_ARG;
    case TFCL_K_APPLY: return valid_apply(x);
    case TFCL_K_FMA: return same_type(x, x->in[0]) && same_type(x, x->in[1]);
    case TFCL_K_PACK: return valid_pack(x);
    case TFCL_K_EXTRACT: return x->imm + x->width <= x->in[0]->width;
    case TFCL_K_OFFSET:
    case TFCL_K_LOAD:
    case TFCL_K_STORE:
    case TFCL_K_PREFETCH: return valid_access(k, x);
    case TFCL_K_ATOMIC_ADD:
      return valid_access(k, x) && tfcl_has_atomic_add(x->dtype) && x->in[2]->width == 1;
    case TFCL_K_GET: return x->in[0]->kind == TFCL_K_VARIABLE;
    case TFCL_K_SET: return x->in[0]->kind == TFCL_K_VARIABLE && same_type(x, x->in[1]);
    case TFCL_K_SHUFFLE: return x->dtype == TFCL_I32 && x->width == 1;
    case TFCL_K_BREAK:
    case TFCL_K_IF: return is_condition(x->in[0]);
    default: return true;
  }
}

const char *tfcl_k_verify_node(const tfcl_kernel_builder *k, tfcl_expr x) {
  for (int i = 0; i < x->count; i++) {
    if (!x->in[i]->block->open) return "a value is used outside its block";
    if (x->in[i]->kind == TFCL_K_VARIABLE &&
        (i || (x->kind != TFCL_K_GET && x->kind != TFCL_K_SET)))
      return "a variable is used as a value";
  }
  if (x->width < 1 || x->width > TFCL_MAX_WIDTH || x->width & (x->width - 1))
    return "a vector has an invalid width";
  return has_valid_types(k, x) ? NULL : "an operand has the wrong type";
}

const char *tfcl_k_verify(const tfcl_kernel_builder *k) {
  if (k->error) return k->error;
  if (k->open.count) return "a block is not ended";
  for (int i = 0; i < k->nodes.count; i++)
    if (k->nodes.at[i]->collective && !k->nodes.at[i]->uniform)
      return "some work-items do not reach a barrier, a shuffle or a matrix instruction";
  bool limited = !tfcl_on_cpu(k->target) && !k->target->emulate_paths;
  if (limited && k->local_bytes > k->target->local_bytes) return "it needs too much local memory";
  return k->group_size > k->target->max_group_size ? "its work-group is too large" : NULL;
}
