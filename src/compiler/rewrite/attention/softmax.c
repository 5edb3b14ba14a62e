// softmax.c: recognizes where a softmax saves a pass over the scores, or part of one.
//
// - A sum of terms that are proportional to exp(x - max) needs no earlier pass for the maximum. It
//   is rescaled whenever that grows (Milakov and Gimelshein's online softmax).
// - The backward pass sums P * (dO V^T) over each row, and that is the sum of dO * O, where O = P V
//   (Dao et al., FlashAttention).
// - Such terms are zero in a tile that is masked off as a whole.
#include <math.h>
#include <string.h>

#include "compiler/rewrite/attention/attention.h"

enum { MAX_FACTORS = 16, MAX_VISITS = 400 };

// A lower fill gives an exponential of zero beside any score above half of it.
static const double highest_fill = -1e3;

typedef enum { MULTIPLIES, DIVIDES, SELECTS } role;

typedef struct {
  tfcl_value x, user;
  role role;
} factor;

typedef struct {
  factor at[MAX_FACTORS];
  int count;  // Above the maximum if there are too many.
} product;

static bool is_scores(const tfcl_attentions *s, tfcl_value x) { return s->info[x->id].attention; }
static bool is_zero(tfcl_value x) { return tfcl_is_splat(x) && !x->constant.splat.i; }

// Whether scores are only their operand, moved or rounded.
static bool is_copy(tfcl_value x) {
  return tfcl_is_view(x->op) || (x->op == TFCL_CONVERT && tfcl_dtype_in(x->dtype, TFCL_FLOATS) &&
                                 tfcl_dtype_in(x->in[0]->dtype, TFCL_FLOATS));
}

static void add_factors(const tfcl_attentions *s, product *p, factor f) {
  tfcl_value x = f.x;
  bool opens = f.role == MULTIPLIES && is_scores(s, x) && p->count <= MAX_FACTORS;
  if (opens && is_copy(x)) {
    add_factors(s, p, (factor){x->in[0], x});
  } else if (opens && (x->op == TFCL_MUL || x->op == TFCL_DIV)) {
    add_factors(s, p, (factor){x->in[0], x});
    add_factors(s, p, (factor){x->in[1], x, x->op == TFCL_DIV ? DIVIDES : MULTIPLIES});
  } else if (opens && x->op == TFCL_SELECT && is_zero(x->in[2])) {
    add_factors(s, p, (factor){x->in[0], x, SELECTS});
    add_factors(s, p, (factor){x->in[1], x});
  } else if (p->count++ < MAX_FACTORS) {
    p->at[p->count - 1] = f;
  }
}

static product factors_of(const tfcl_attentions *s, const tfcl_consumer *c) {
  product p = {0};
  if (c->axis == TFCL_KEYS && c->node->reduction.combiner == TFCL_ADD)
    add_factors(s, &p, (factor){c->scores, c->scores});
  if (p.count > MAX_FACTORS) p.count = 0;
  return p;
}

tfcl_value tfcl_row_values(const tfcl_attentions *s, tfcl_value user, tfcl_value x) {
  int64_t keys = tfcl_score_axis(s, user, TFCL_KEYS), previous = -1;
  if (x->op != TFCL_VIEW || is_scores(s, x) || x->view.axis[keys] >= 0 ||
      tfcl_size(x->in[0]) * x->shape.dims[keys] != tfcl_size(x))
    return NULL;
  for (int d = 0; d < x->shape.rank; d++) {
    if (d == keys || x->shape.dims[d] == 1) continue;
    if (x->view.axis[d] <= previous || x->view.step[d] != 1) return NULL;
    previous = x->view.axis[d];
  }
  return tfcl_skip_reshape(x->in[0]);
}

// JAX takes the greater of a maximum and -infinity.
static bool is_peak(const tfcl_attention *a, tfcl_value x) {
  for (int k = 0; k < 2 && x && x->op == TFCL_MAX; k++)
    if (tfcl_is_splat(x->in[k]) && x->in[k]->constant.splat.f == -INFINITY)
      return is_peak(a, tfcl_skip_reshape(x->in[!k]));
  return x == a->peak;
}

static void try_exponential(const tfcl_attentions *s, tfcl_attention *a, tfcl_value x) {
  tfcl_value difference = x->in[0], scores = a->peak->in[0];
  if (difference->op != TFCL_SUB || difference->in[0] != scores ||
      !is_peak(a, tfcl_row_values(s, difference, difference->in[1])))
    return;
  a->exponential = x;
  while (is_copy(scores)) scores = scores->in[0];
  for (int k = 1; k < 3 && scores->op == TFCL_SELECT && !is_scores(s, scores->in[0]); k++)
    if (tfcl_is_splat(scores->in[k]) && scores->in[k]->constant.splat.f <= highest_fill)
      a->masking = scores;
}

static bool vanishes(const tfcl_attentions *s, tfcl_value x, int *visits) {
  if (!is_scores(s, x) || ++*visits > MAX_VISITS) return is_zero(x);
  if (x == s->info[x->id].attention->exponential) return true;
  if (is_copy(x) || x->op == TFCL_NEG || x->op == TFCL_DIV) return vanishes(s, x->in[0], visits);
  if (x->op == TFCL_MUL) return vanishes(s, x->in[0], visits) || vanishes(s, x->in[1], visits);
  int first = x->op == TFCL_SELECT;
  return (first || x->op == TFCL_ADD || x->op == TFCL_SUB) && vanishes(s, x->in[first], visits) &&
         vanishes(s, x->in[first + 1], visits);
}

bool tfcl_vanishes(const tfcl_attentions *s, tfcl_value x) { return vanishes(s, x, &(int){0}); }

// Whether the online softmax's kernel can compute the row values `x` from its own sums.
static bool follows_from_sums(const tfcl_attentions *s, const tfcl_attention *a, tfcl_value x,
                              int depth) {
  const tfcl_consumer *c = s->info[x->id].consumer;
  if (c) return c->online && !c->values && s->info[c->scores->id].attention == a;
  bool follows = tfcl_is_splat(x) || x->op == TFCL_RESHAPE || tfcl_is_elementwise(x->op);
  for (int k = 0; k < tfcl_operands(x) && follows; k++)
    follows = depth < 4 && follows_from_sums(s, a, x->in[k], depth + 1);
  return follows;
}

static bool can_be_online(const tfcl_attentions *s, const tfcl_attention *a, tfcl_consumer *c) {
  product p = factors_of(s, c);
  int exponentials = 0, level = s->info[a->peak->id].level;
  for (int i = 0; i < p.count; i++) {
    factor f = p.at[i];
    if (f.x == a->exponential && f.role == MULTIPLIES) {
      exponentials++;
    } else if (s->info[f.x->id].level >= level) {
      tfcl_value row = f.role == SELECTS ? NULL : tfcl_row_values(s, f.user, f.x);
      if (!row || !c->values || !follows_from_sums(s, a, row, 0)) return false;
      TFCL_PUSH(s->unit->arena, *(f.role == DIVIDES ? &c->divisors : &c->factors), row);
    }
  }
  return exponentials == 1 && (!c->values || s->info[c->values->id].level < level);
}

static bool same_factors(const tfcl_attentions *s, product p, const product *q) {
  for (int i = 0; i < q->count; i++) {
    factor f = q->at[i];
    int k = 0;
    while (k < p.count && (p.at[k].x != f.x || p.at[k].role != f.role ||
                           s->info[p.at[k].user->id].transposed != s->info[f.user->id].transposed))
      k++;
    if (k == p.count) return false;
    p.at[k] = p.at[--p.count];
  }
  return !p.count;
}

// The tensor that `x` is a view of, perhaps widened, and that view with its last axes swapped or
// not.
static tfcl_value viewed(tfcl_value x, bool swaps, tfcl_view_attrs *view) {
  int64_t rank = x->shape.rank;
  *view = tfcl_whole_view(rank);
  if (swaps) view->axis[rank - 1]--, view->axis[rank - 2]++;
  for (; x->op == TFCL_VIEW || (x->op == TFCL_CONVERT && tfcl_is_transparent(x) && is_copy(x) &&
                                x->dtype == tfcl_wide_type(x->in[0]->dtype));
       x = x->in[0])
    if (x->op == TFCL_VIEW) *view = tfcl_composed_view(&x->view, x->shape.rank, view, rank);
  for (int64_t d = rank; d < TFCL_MAX_RANK; d++) view->axis[d] = view->step[d] = 0;
  return x;
}

// Whether `dot` is dO V^T, for the values of `forward`.
static bool multiplies_by_values(const tfcl_attentions *s, tfcl_value dot,
                                 const tfcl_consumer *forward) {
  if (dot->op != TFCL_DOT || !is_scores(s, dot)) return false;
  bool by_lhs = s->info[dot->id].transposed;
  tfcl_view_attrs views[2];
  return viewed(dot->in[!by_lhs], !by_lhs, &views[0]) ==
             viewed(forward->values, forward->values == forward->node->in[0], &views[1]) &&
         !memcmp(&views[0], &views[1], sizeof *views) &&
         tfcl_size(dot->in[!by_lhs]) == tfcl_size(forward->values) &&
         tfcl_size(dot->in[by_lhs]) == tfcl_size(forward->node);
}

static void try_gradient_sum(const tfcl_attentions *s, const tfcl_attention *a, tfcl_consumer *c) {
  product p = factors_of(s, c);
  for (const tfcl_consumer *forward = a->consumers.at; forward < c; forward++) {
    product wanted = factors_of(s, forward);
    for (int i = 0; i < p.count && forward->values && wanted.count; i++) {
      product rest = p;
      rest.at[i] = rest.at[--rest.count];
      if (p.at[i].role == MULTIPLIES && multiplies_by_values(s, p.at[i].x, forward) &&
          same_factors(s, rest, &wanted))
        c->gradient = p.at[i].x, c->forward = forward->node;
    }
  }
}

void tfcl_analyze_softmax(tfcl_attentions *s) {
  for (int i = 0; i < s->graph->nodes.count; i++) {
    tfcl_value x = s->graph->nodes.at[i];
    tfcl_attention_info *info = &s->info[i];
    for (int k = 0; k < tfcl_operands(x); k++)
      info->level = (int)tfcl_max_i64(info->level, s->info[x->in[k]->id].level);
    if (x->op == TFCL_EXP && info->attention && !info->attention->exponential)
      try_exponential(s, info->attention, x);
    tfcl_consumer *c = info->consumer;
    if (!c) continue;
    const tfcl_attention *a = s->info[c->scores->id].attention;
    c->online = a->exponential && can_be_online(s, a, c);
    if (!c->online && !c->values) try_gradient_sum(s, a, c);
    if (c->online)
      info->level = s->info[a->peak->id].level;
    else if (c->gradient)
      info->level = (int)tfcl_max_i64(info->level, s->info[c->forward->id].level);
    else
      info->level++;
  }
}
