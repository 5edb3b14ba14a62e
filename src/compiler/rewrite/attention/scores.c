// scores.c: from each maximum of a dot's results, follows producers and users to find all scores.
#include "compiler/rewrite/attention/attention.h"

// Smaller scores take little memory, and would fill the tiles badly.
enum { MAX_DEPTH = 256, MAX_SCORES = 200, MIN_GPU_SIDE = 128, MIN_CPU_SIDE = 512 };

typedef struct {
  tfcl_attentions *s;
  bool *from_dot;      // Per node: it is an elementwise function of a suitable dot.
  tfcl_values *users;  // Per node. Null stands for the graph's caller.
  tfcl_value *loops;  // Per node: the WHILE that it is computed in, or itself if there are several.
  tfcl_attention *attention;
  tfcl_values scores;
  bool failed;
} finder;

static int64_t size_from_end(tfcl_value x, int back) { return x->shape.dims[x->shape.rank - back]; }

// Whether a dot multiplies matrices. Its rhs may serve several of the lhs's.
static bool multiplies_matrices(tfcl_value x) {
  return x->op == TFCL_DOT && x->dtype == TFCL_F32 && x->reduction.contracting == 1 &&
         !x->reduction.panel && x->in[1]->shape.rank == x->reduction.batch + 2 &&
         x->in[0]->shape.rank >= x->reduction.batch + 2;
}

static bool transposes(tfcl_value x) {
  int64_t rank = x->shape.rank;
  bool swaps = x->op == TFCL_VIEW && rank >= 2 && rank == x->in[0]->shape.rank &&
               tfcl_size(x) == tfcl_size(x->in[0]);
  for (int64_t d = 0; d < rank && swaps; d++)
    swaps = x->shape.dims[d] == 1 ||
            (x->view.step[d] == 1 && x->view.axis[d] == (d < rank - 2 ? d : 2 * rank - 3 - d));
  return swaps;
}

// Whether `x` is scores if an operand is.
static bool passes_scores(tfcl_value x) {
  if (x->op == TFCL_RESHAPE)
    return x->shape.rank >= 2 && x->in[0]->shape.rank >= 2 &&
           size_from_end(x, 1) == size_from_end(x->in[0], 1) &&
           size_from_end(x, 2) == size_from_end(x->in[0], 2);
  return (tfcl_is_elementwise(x->op) && !tfcl_barrier_of(x)) || transposes(x);
}

// For a reduction of one of the last two axes: whether that is the last. Otherwise -1.
static int reduces_last(tfcl_value x) {
  int64_t rank = x->op == TFCL_REDUCE ? x->in[0]->shape.rank : 0;
  if (rank < 2 || x->reduction.split_size) return -1;
  return x->reduction.axes == 1U << (rank - 1) ? 1 : x->reduction.axes == 1U << (rank - 2) ? 0 : -1;
}

static void add_scores(finder *f, tfcl_value x, bool transposed) {
  tfcl_attention_info *info = &f->s->info[x->id];
  f->failed |=
      info->attention && (info->attention != f->attention || info->transposed != transposed);
  if (info->attention) return;
  info->attention = f->attention, info->transposed = transposed;
  TFCL_PUSH(f->s->unit->arena, f->scores, x);
}

static void add_consumer(finder *f, tfcl_value x, tfcl_value scores) {
  int last = reduces_last(x);
  tfcl_consumer c = {x, scores, .output = x};
  if (multiplies_matrices(x)) {
    last = x->in[0] == scores, c.values = x->in[last];
    f->failed |= size_from_end(x, last ? 1 : 2) > MAX_DEPTH ||
                 (!last && c.values->shape.rank != scores->shape.rank);
  }
  f->failed |= last < 0;
  c.axis = last != f->s->info[scores->id].transposed;
  const tfcl_values *users = &f->users[x->id];
  if (c.values && users->count == 1 && users->at[0] && users->at[0]->op == TFCL_CONVERT &&
      tfcl_dtype_in(users->at[0]->dtype, TFCL_HALVES))
    c.output = users->at[0];
  tfcl_attention *a = f->attention;
  int at = TFCL_PUSH(f->s->unit->arena, a->consumers, c);
  for (; at && a->consumers.at[at - 1].node->id > x->id; at--)
    a->consumers.at[at] = a->consumers.at[at - 1];
  a->consumers.at[at] = c;
}

static void follow(finder *f, tfcl_value x) {
  bool transposed = f->s->info[x->id].transposed;
  for (int k = 0; k < tfcl_operands(x) && x->op != TFCL_DOT; k++)
    if (f->from_dot[x->in[k]->id]) add_scores(f, x->in[k], transposed != transposes(x));
  for (int i = 0; i < f->users[x->id].count; i++) {
    tfcl_value user = f->users[x->id].at[i];
    if (!user)
      f->failed = true;
    else if (passes_scores(user))
      add_scores(f, user, transposed != transposes(user));
    else
      add_consumer(f, user, x);
  }
}

// One kernel takes several consumers, so all must be in one loop, or in none.
static bool has_valid_consumers(const finder *f) {
  const tfcl_attention *a = f->attention;
  tfcl_value loop = f->loops[a->peak->id];
  bool valid = !loop || loop->op == TFCL_WHILE, has_dot = false;
  for (int i = 0; i < a->consumers.count; i++) {
    const tfcl_consumer *c = &a->consumers.at[i];
    has_dot |= c->values != NULL;
    valid = valid && !f->s->info[c->node->id].attention && !f->s->info[c->node->id].consumer &&
            !(c->values && f->s->info[c->values->id].attention) && f->loops[c->node->id] == loop;
  }
  for (int i = 0; i < f->scores.count; i++) valid &= !f->s->info[f->scores.at[i]->id].consumer;
  return valid && has_dot;
}

static void try_peak(finder *f, tfcl_value peak) {
  tfcl_value x = peak->in[0];
  bool transposed = !reduces_last(peak);
  tfcl_attention a = {tfcl_extent(&x->shape, 0, x->shape.rank - 2),
                      {size_from_end(x, 2 - transposed), size_from_end(x, 1 + transposed)},
                      .peak = peak};
  if (tfcl_min_i64(a.sizes[0], a.sizes[1]) <
      (tfcl_on_cpu(f->s->unit->target) ? MIN_CPU_SIDE : MIN_GPU_SIDE))
    return;
  f->attention = tfcl_arena_copy(f->s->unit->arena, &a, sizeof a);
  f->scores.count = 0, f->failed = false;
  add_scores(f, x, transposed);
  for (int i = 0; i < f->scores.count && !f->failed; i++) follow(f, f->scores.at[i]);
  if (f->failed || f->scores.count > MAX_SCORES || !has_valid_consumers(f)) {
    for (int i = 0; i < f->scores.count; i++) f->s->info[f->scores.at[i]->id].attention = NULL;
    return;
  }
  for (int i = 0; i < f->attention->consumers.count; i++)
    f->s->info[f->attention->consumers.at[i].node->id].consumer = &f->attention->consumers.at[i];
  TFCL_PUSH(f->s->unit->arena, f->s->all, f->attention);
}

static void find_users(finder *f, const bool *live) {
  const tfcl_graph *graph = f->s->graph;
  tfcl_arena *arena = f->s->unit->arena;
  f->users = TFCL_NEW(arena, tfcl_values, graph->nodes.count);
  f->loops = TFCL_NEW(arena, tfcl_value, graph->nodes.count);
  for (int i = 0; i < graph->results.count; i++)
    TFCL_PUSH(arena, f->users[graph->results.at[i].value->id], NULL);
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    tfcl_value x = graph->nodes.at[i];
    for (int k = 0; k < tfcl_operands(x) && live[i]; k++) {
      tfcl_value operand = x->in[k], loop = x->op == TFCL_WHILE && k == 2 ? x : f->loops[i];
      tfcl_value *known = &f->loops[operand->id];
      TFCL_PUSH(arena, f->users[operand->id], x);
      if (operand->loops) *known = *known && *known != loop ? operand : loop;
    }
  }
}

tfcl_attentions tfcl_find_attention(const tfcl_unit *unit, const tfcl_graph *graph,
                                    const bool *live) {
  tfcl_attentions s = {unit, graph, TFCL_NEW(unit->arena, tfcl_attention_info, graph->nodes.count)};
  finder f = {&s, TFCL_NEW(unit->arena, bool, graph->nodes.count)};
  tfcl_values peaks = {0};
  for (int i = 0; i < graph->nodes.count; i++) {
    tfcl_value x = graph->nodes.at[i];
    f.from_dot[i] = multiplies_matrices(x) && tfcl_reduction_length(x) <= MAX_DEPTH;
    for (int k = 0; k < tfcl_operands(x) && passes_scores(x); k++)
      f.from_dot[i] |= f.from_dot[x->in[k]->id];
    if (live[i] && reduces_last(x) >= 0 && x->reduction.combiner == TFCL_MAX &&
        x->dtype == TFCL_F32 && f.from_dot[x->in[0]->id])
      TFCL_PUSH(unit->arena, peaks, x);
  }
  if (peaks.count) find_users(&f, live);
  for (int i = 0; i < peaks.count; i++)
    if (!s.info[peaks.at[i]->in[0]->id].attention) try_peak(&f, peaks.at[i]);
  return s;
}
