// facts.c: what is known of each value: its bounds, a divisor, and whether it is uniform. They
// remove masks and divisions, and prove that vectors are aligned.
#include <stdlib.h>

#include "compiler/kernel/kernel.h"

// Clamps `x` to `times` the range of the index type.
static __int128 saturate(const tfcl_kernel_builder *k, __int128 x, int times) {
  __int128 high = (__int128)tfcl_k_largest_index(k) * times, low = -high - times;
  return x < low ? low : x > high ? high : x;
}

static void set_bounds(const tfcl_kernel_builder *k, tfcl_expr x, __int128 low, __int128 high) {
  x->low = (int64_t)saturate(k, low, 1), x->high = (int64_t)saturate(k, high, 1);
}

// The magnitude of `x`, or if int64 lacks that, half of it.
static int64_t multiple_of(int64_t x) { return llabs(x == INT64_MIN ? x / 2 : x); }

// A divisor of the product of two multiples. 0 divides only 0, and so says the most.
static int64_t multiple_of_product(const tfcl_kernel_builder *k, int64_t a, int64_t b) {
  return (__int128)a * b <= tfcl_k_largest_index(k) ? a * b : tfcl_max_i64(a, b);
}

static void sum_facts(const tfcl_kernel_builder *k, tfcl_expr x) {
  __int128 low = x->imm, high = low;
  x->multiple = multiple_of(x->imm);
  for (int i = 0; i < x->count; i++) {
    int64_t scale = x->scales[i];
    __int128 a = (__int128)scale * x->in[i]->low, b = (__int128)scale * x->in[i]->high;
    // Each term fits an index, but clamping to twice that keeps an unknown term's bound unknown.
    low += saturate(k, a < b ? a : b, 2), high += saturate(k, a < b ? b : a, 2);
    x->multiple = tfcl_gcd(x->multiple, multiple_of_product(k, llabs(scale), x->in[i]->multiple));
  }
  set_bounds(k, x, low, high);
}

// For a value that is one of its operands from `first` on.
static void union_facts(tfcl_expr x, int first) {
  x->low = INT64_MAX, x->high = INT64_MIN, x->multiple = 0;
  for (int i = first; i < x->count; i++) {
    x->low = tfcl_min_i64(x->low, x->in[i]->low), x->high = tfcl_max_i64(x->high, x->in[i]->high);
    x->multiple = tfcl_gcd(x->multiple, x->in[i]->multiple);
  }
}

static void index_facts(const tfcl_kernel_builder *k, tfcl_expr x) {
  tfcl_expr a = x->count ? x->in[0] : x, b = x->count > 1 ? x->in[1] : x;
  switch (x->kind) {
    case TFCL_K_CONST: set_bounds(k, x, x->imm, x->imm), x->multiple = multiple_of(x->imm); break;
    case TFCL_K_ARG:
      for (int m = 4; m <= k->granule && x->imm % m == 0; m *= 2) x->multiple = m;
      break;
    case TFCL_K_GROUP: set_bounds(k, x, 0, k->static_shapes ? k->groups - 1 : INT64_MAX); break;
    case TFCL_K_ITEM: x->low = 0, x->high = k->group_size - 1; break;
    case TFCL_K_SUM: sum_facts(k, x); break;
    case TFCL_K_PRODUCT:
      if (a->low >= 0 && b->low >= 0)
        set_bounds(k, x, (__int128)a->low * b->low, (__int128)a->high * b->high);
      x->multiple = multiple_of_product(k, a->multiple, b->multiple);
      break;
    case TFCL_K_QUOTIENT: x->low = 0, x->high = a->high / (x->count == 2 ? b->imm : 1); break;
    case TFCL_K_REMAINDER:
      x->low = 0, x->high = tfcl_min_i64(a->high, b->high - 1);
      x->multiple = tfcl_gcd(a->multiple, b->multiple);
      break;
    case TFCL_K_FOR:
      set_bounds(k, x, a->low, (__int128)b->high - 1);
      x->multiple = tfcl_gcd(a->multiple, x->in[2]->multiple);
      break;
    case TFCL_K_PACK:
    case TFCL_K_EXTRACT: union_facts(x, 0); break;
    case TFCL_K_APPLY:
      if (x->op == TFCL_MIN || x->op == TFCL_MAX || x->op == TFCL_SELECT)
        union_facts(x, x->op == TFCL_SELECT);
      // A power of two still divides a result that wraps.
      if (x->op == TFCL_ADD || x->op == TFCL_SUB)
        x->multiple = tfcl_gcd(tfcl_gcd(a->multiple, b->multiple), 1 << 12);
      if (x->op == TFCL_MUL)
        x->multiple =
            tfcl_gcd(tfcl_gcd(a->multiple, 1 << 12) * tfcl_gcd(b->multiple, 1 << 12), 1 << 12);
      if (x->op == TFCL_MIN) x->high = tfcl_min_i64(a->high, b->high);
      if (x->op == TFCL_MAX) x->low = tfcl_max_i64(a->low, b->low);
      break;
    default: break;
  }
  if (x->multiple && x->high > 0) x->high -= x->high % x->multiple;
}

void tfcl_k_derive_facts(const tfcl_kernel_builder *k, tfcl_expr x) {
  x->uniform = x->kind != TFCL_K_ITEM && x->kind != TFCL_K_VARIABLE &&
               (x->kind != TFCL_K_LOAD || x->in[0]->read_only);
  for (int i = 0; i < x->count; i++) x->uniform = x->uniform && x->in[i]->uniform;
  set_bounds(k, x, INT64_MIN, INT64_MAX), x->multiple = 1;
  if (x->kind == TFCL_K_OFFSET) {
    x->space = x->in[0]->space, x->read_only = x->in[0]->read_only;
    x->multiple = tfcl_gcd(x->in[0]->multiple, x->in[1]->multiple);
  } else if (x->dtype == k->index_type) {
    index_facts(k, x);
  }
}
