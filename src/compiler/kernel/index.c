// index.c: index arithmetic, kept as affine sums. A position in a tile is the tile's start, which
// is a multiple of its size, plus a small offset. Divisions and comparisons drop such an offset,
// which makes them the same for a whole vector or work-group.
#include <stdlib.h>
#include <string.h>

#include "compiler/kernel/notation.h"

enum { MAX_TERMS = 32, MAX_GRANULE = 1 << 12 };

typedef struct tfcl_k_node node;

typedef struct {
  int64_t constant;
  int count;
  tfcl_expr terms[MAX_TERMS];
  int64_t scales[MAX_TERMS];
} sum;

// Outer loops' terms come first, so that the driver's compiler can hoist their sum.
static bool precedes(tfcl_expr a, tfcl_expr b) {
  return a->block != b->block ? a->block->depth < b->block->depth : a->id < b->id;
}

static tfcl_expr finish(tfcl_kernel_builder *k, sum *s) {
  if (!s->count) return INT(s->constant);
  if (s->count == 1 && s->scales[0] == 1 && !s->constant) return s->terms[0];
  node x = {TFCL_K_SUM,        k->index_type, 1,        .imm = s->constant,
            .count = s->count, s->terms,      s->scales};
  for (int i = 0; i < s->count; i++) x.width = (int)tfcl_max_i64(x.width, s->terms[i]->width);
  return tfcl_k_node(k, x);
}

static void add_term(tfcl_kernel_builder *k, sum *s, tfcl_expr x, int64_t scale) {
  if (s->count == MAX_TERMS) *s = (sum){0, 1, {finish(k, s)}, {1}};
  int at = 0;
  while (at < s->count && precedes(s->terms[at], x)) at++;
  bool found = at < s->count && s->terms[at] == x;
  if (found) scale += s->scales[at];
  int from = at + found, to = at + (scale != 0);
  memmove(s->terms + to, s->terms + from, (s->count - from) * sizeof *s->terms);
  memmove(s->scales + to, s->scales + from, (s->count - from) * sizeof *s->scales);
  s->count += to - from;
  if (scale) s->terms[at] = x, s->scales[at] = scale;
}

// The terms of a small difference may be large, and overflow if each were scaled.
static bool can_distribute(const tfcl_kernel_builder *k, tfcl_expr x, int64_t scale) {
  int64_t limit = tfcl_k_largest_index(k) / 2 / llabs(scale);
  bool large = llabs(x->imm) > limit, subtracts = x->imm < 0;
  for (int i = 0; i < x->count; i++) {
    int64_t reach = limit / llabs(x->scales[i]);
    subtracts = subtracts || x->scales[i] < 0 || x->in[i]->low < 0;
    large = large || x->in[i]->low < -reach || x->in[i]->high > reach;
  }
  return llabs(scale) == 1 || !subtracts || !large;
}

static void add_scaled(tfcl_kernel_builder *k, sum *s, tfcl_expr x, int64_t scale) {
  if (!scale) return;
  if (x->kind != TFCL_K_CONST && (x->kind != TFCL_K_SUM || !can_distribute(k, x, scale))) {
    add_term(k, s, x, scale);
    return;
  }
  for (int i = 0; i < x->count; i++) add_term(k, s, x->in[i], x->scales[i] * scale);
  s->constant += x->imm * scale;
}

tfcl_expr tfcl_k_add(tfcl_kernel_builder *k, tfcl_expr x, tfcl_expr y, int64_t y_scale) {
  sum s = {0};
  add_scaled(k, &s, x, 1);
  add_scaled(k, &s, y, y_scale);
  return finish(k, &s);
}

tfcl_expr tfcl_k_mul(tfcl_kernel_builder *k, tfcl_expr x, tfcl_expr y) {
  if (y->kind == TFCL_K_CONST) return tfcl_k_add(k, INT(0), x, y->imm);
  if (x->kind == TFCL_K_CONST) return tfcl_k_add(k, INT(0), y, x->imm);
  int width = (int)tfcl_max_i64(x->width, y->width);
  return tfcl_k_node(k, (node){TFCL_K_PRODUCT, k->index_type, width, TFCL_K_IN(x, y)});
}

// The terms of `x` that are multiples of `g`. With `divided`, only those whose scale is, over `g`.
static tfcl_expr multiples_in(tfcl_kernel_builder *k, tfcl_expr x, int64_t g, bool divided) {
  sum all = {0};
  add_scaled(k, &all, x, 1);
  int64_t divisor = divided ? g : 1, below = all.constant / g - (all.constant % g < 0);
  sum part = {below * (g / divisor)};
  for (int i = 0; i < all.count; i++)
    if ((__int128)all.scales[i] * (divided ? 1 : all.terms[i]->multiple) % g == 0)
      add_term(k, &part, all.terms[i], all.scales[i] / divisor);
  return finish(k, &part);
}

// Rounds `x` down to a multiple of some divisor of `multiple`, by dropping terms, if it can.
static tfcl_expr drop_offset(tfcl_kernel_builder *k, tfcl_expr x, int64_t multiple) {
  int64_t power = tfcl_gcd(multiple, MAX_GRANULE);
  // An element's value may be too low to round down.
  if (x->kind == TFCL_K_CONST &&
      x->imm < tfcl_max_i64(multiple, MAX_GRANULE) - tfcl_k_largest_index(k))
    return x;
  for (int64_t g = multiple ? multiple : power; g > 1; g = g > power ? power : g / 2) {
    tfcl_expr rounded = multiples_in(k, x, g, false), offset = SUB(x, rounded);
    if (offset->low >= 0 && offset->high < g) return rounded;
  }
  return x;
}

// For an index x that is not negative, x / d is the high word of 2x times the multiplier, shifted
// (Granlund and Montgomery). No GPU divides integers in hardware.
static tfcl_expr divide_by_argument(tfcl_kernel_builder *k, tfcl_expr x, tfcl_expr divisor) {
  if (!divisor->multiplier) {
    int64_t d = tfcl_max_i64(divisor->imm, 1), shift = __builtin_ctzll(tfcl_power_of_two_from(d));
    int size = tfcl_dtype_size(k->index_type);
    int64_t multiplier = (int64_t)(((__int128)1 << (8 * size - 1 + shift)) / d + 1);
    divisor->multiplier =
        tfcl_k_dynamic(k, tfcl_unsigned_type(size), (tfcl_scalar){.i = multiplier});
    divisor->shift = tfcl_k_dynamic(k, TFCL_U32, (tfcl_scalar){.i = shift});
  }
  return tfcl_k_node(k, (node){TFCL_K_QUOTIENT, k->index_type, x->width,
                               TFCL_K_IN(x, divisor->multiplier, divisor->shift)});
}

typedef struct {
  tfcl_expr quotient, remainder;
} division;

static division divide(tfcl_kernel_builder *k, tfcl_expr x, tfcl_expr d) {
  bool literal = d->kind == TFCL_K_CONST;
  tfcl_expr whole = literal ? multiples_in(k, x, d->imm, true) : INT(0);
  tfcl_expr rest = SUB(x, MUL(whole, d));
  if (rest->low < 0) whole = INT(0), rest = x;
  if (rest->high < d->low || tfcl_k_is(rest, 0)) return (division){whole, rest};
  tfcl_expr rounded = drop_offset(k, rest, d->multiple), offset = SUB(rest, rounded);
  if (tfcl_k_is(rounded, 0)) return (division){whole, offset};
  node quotient = {TFCL_K_QUOTIENT, k->index_type, rounded->width, TFCL_K_IN(rounded, d)};
  tfcl_expr q = literal ? tfcl_k_node(k, quotient) : divide_by_argument(k, rounded, d);
  if (literal && rounded->multiple % d->imm == 0) return (division){ADD(whole, q), offset};
  node remainder = {TFCL_K_REMAINDER, k->index_type, rounded->width, TFCL_K_IN(rounded, d, q)};
  remainder.count -= literal;
  return (division){ADD(whole, q), ADD(tfcl_k_node(k, remainder), offset)};
}

tfcl_expr tfcl_k_div(tfcl_kernel_builder *k, tfcl_expr x, tfcl_expr divisor) {
  return divide(k, x, divisor).quotient;
}

tfcl_expr tfcl_k_mod(tfcl_kernel_builder *k, tfcl_expr x, tfcl_expr divisor) {
  return divide(k, x, divisor).remainder;
}

tfcl_expr tfcl_k_less(tfcl_kernel_builder *k, tfcl_expr x, tfcl_expr y) {
  x = drop_offset(k, x, y->multiple);
  if (x->high < y->low || x->low >= y->high) return tfcl_k_number(k, TFCL_BOOL, x->high < y->low);
  int width = (int)tfcl_max_i64(x->width, y->width);
  return tfcl_k_node(k, (node){TFCL_K_APPLY, TFCL_BOOL, width, TFCL_LT,
                               TFCL_K_IN(tfcl_k_splat(k, x, width), tfcl_k_splat(k, y, width))});
}

tfcl_expr tfcl_k_in_bounds(tfcl_kernel_builder *k, tfcl_expr x, tfcl_expr size) {
  if (x->low >= 0) return LESS(x, size);
  if (x->high < 0) return tfcl_k_number(k, TFCL_BOOL, false);
  x = drop_offset(k, x, size->multiple);
  return tfcl_k_node(k, (node){TFCL_K_IN_BOUNDS, TFCL_BOOL, x->width, TFCL_K_IN(x, size)});
}
