// distribute.c: loop distribution. Only a loop's recurrence must run one iteration at a time. A dot
// or a reduction that does not depend on it runs before the loop, for all iterations at once. A sum
// or a stack that the recurrence does not read is computed after the loop, from stacked operands.
// So a recurrent layer's input product and weight gradients each become one large dot.
#include "compiler/rewrite/vectorize.h"
#include "ir/interpret.h"
#include "ir/shape.h"

enum { MAX_ITERATIONS = 1 << 16 };  // Each one's indices are computed at compile time.

typedef struct {
  tfcl_vectorizer v;
  tfcl_loop loop;
  tfcl_region region;
  // Per node of the region:
  int *uses;
  tfcl_value *user;  // One of them. Null if it is a next value.
  bool *parallel;    // It can be vectorized without stacking anything.
  bool *recurrent;   // The loop must compute it anyway.
} distributor;

static bool is_slice(tfcl_value x) {
  return x->op == TFCL_DYNAMIC_SLICE || x->op == TFCL_UPDATE_SLICE;
}

// Gives equal starts one form, which needs no load.
static tfcl_value normalize_start(tfcl_builder *b, tfcl_node node, void *context) {
  distributor *d = context;
  tfcl_progression p;
  if (is_slice(&node) && tfcl_find_progression(&d->v, &node, &p)) {
    tfcl_value start = tfcl_integer(b, TFCL_I64, p.first);
    tfcl_value moved = tfcl_mul(b, tfcl_counter_of(b, &d->loop), tfcl_integer(b, TFCL_I64, p.step));
    node.in[tfcl_operands(&node) - 1] = p.step ? tfcl_add(b, start, moved) : start;
  }
  return tfcl_simplify(b, node, d->v.unit);
}

// Whether each iteration updates the next row of the carried value, or the previous one.
static bool updates_rows(distributor *d, const tfcl_carried *c, tfcl_progression *p) {
  return c->next->op == TFCL_UPDATE_SLICE && c->next->in[0] == c->current && !c->next->axis &&
         c->next->in[1]->shape.dims[0] == 1 && tfcl_find_progression(&d->v, c->next, p) &&
         p->step * p->step == 1;
}

// The row that an iteration is about to update still has its initial value.
static tfcl_value read_initial_rows(tfcl_builder *b, tfcl_node node, void *context) {
  distributor *d = context;
  tfcl_value source = node.op == TFCL_DYNAMIC_SLICE && !node.axis ? node.in[0] : NULL;
  if (source && source->op == TFCL_CARRIED && tfcl_varies(source, d->loop.depth)) {
    const tfcl_carried *c = &d->loop.carried.at[source->control.index];
    if (updates_rows(d, c, &(tfcl_progression){0}) && c->next->in[2] == node.in[1] &&
        node.shape.dims[0] == 1)
      node.in[0] = c->initial;
  }
  return tfcl_simplify(b, node, d->v.unit);
}

static tfcl_value hoist_reduction(tfcl_builder *b, tfcl_node node, void *context) {
  distributor *d = context;
  tfcl_value x = tfcl_add_node(b, node);
  tfcl_value all = tfcl_is_reduction(x) ? tfcl_vectorize(&d->v, x) : NULL;
  if (!all) return x;
  return tfcl_reshape(b, tfcl_slice_at(b, all, 0, tfcl_counter_of(b, &d->loop), 1), x->shape);
}

static int at(const distributor *d, tfcl_value x) { return tfcl_position_in(&d->region, x); }

static void add_use(distributor *d, tfcl_value x, tfcl_value user) {
  if (at(d, x) >= 0) d->uses[at(d, x)]++, d->user[at(d, x)] = user;
}

static void analyze(distributor *d, tfcl_arena *arena) {
  const tfcl_loop *loop = &d->loop;
  d->region = (tfcl_region){.positions = {arena}};
  for (int i = 0; i < loop->carried.count; i++)
    tfcl_extend_region(&d->region, loop->carried.at[i].next, loop->depth);
  int count = d->region.nodes.count;
  d->uses = TFCL_NEW(arena, int, count), d->user = TFCL_NEW(arena, tfcl_value, count);
  d->parallel = TFCL_NEW(arena, bool, count), d->recurrent = TFCL_NEW(arena, bool, count);
  for (int i = 0; i < count; i++) {
    tfcl_value x = d->region.nodes.at[i];
    d->parallel[i] = tfcl_is_vectorizable(&d->v, x);
    for (int k = 0; k < tfcl_operands(x); k++) {
      add_use(d, x->in[k], x);
      if (at(d, x->in[k]) >= 0) d->parallel[i] &= d->parallel[at(d, x->in[k])];
    }
  }
  for (int i = 0; i < loop->carried.count; i++) add_use(d, loop->carried.at[i].next, NULL);
}

// If the body only adds to the carried value, or only writes rows of it: what it adds or writes.
static tfcl_values find_terms(distributor *d, const tfcl_carried *c) {
  tfcl_values terms = {0}, none = {0};
  tfcl_opcode op = c->next->op;
  bool combines = tfcl_is_combiner(op) && !tfcl_dtype_in(c->next->dtype, TFCL_HALVES);
  if (at(d, c->current) < 0 || !(combines || updates_rows(d, c, &(tfcl_progression){0})))
    return none;
  for (tfcl_value x = c->current; d->uses[at(d, x)] == 1;) {
    tfcl_value user = d->user[at(d, x)];
    if (x == c->next) return terms;
    if (!user || user->op != op) break;
    TFCL_PUSH(d->v.b->arena, terms, user->in[user->in[0] == x]);
    x = user;
  }
  return none;
}

static void mark_operands(const distributor *d, bool *marks, int i) {
  tfcl_value x = d->region.nodes.at[i];
  for (int k = 0; k < tfcl_operands(x); k++)
    if (at(d, x->in[k]) >= 0) marks[at(d, x->in[k])] = true;
}

// Adds to the vectorizer what the loop must stack so that the terms can be computed after it.
// Returns false, and adds nothing, unless that takes a reduction out of the loop or stacks nothing.
static bool plan_stacks(distributor *d, const tfcl_values *terms, tfcl_opcode op) {
  tfcl_arena *arena = d->v.b->arena;
  bool *needed = TFCL_NEW(arena, bool, d->region.nodes.count), saves = false;
  tfcl_values stacked = {0};
  for (int i = 0; i < terms->count; i++) {
    tfcl_value x = terms->at[i];
    while (op == TFCL_ADD && (x->op == TFCL_RESHAPE || x->op == TFCL_VIEW)) x = x->in[0];
    if (at(d, x) < 0) continue;
    // A sum of dots is never stacked, whatever its size.
    if (op == TFCL_ADD && x->op == TFCL_DOT && !x->reduction.panel && !d->recurrent[at(d, x)])
      mark_operands(d, needed, at(d, x)), saves = true;
    else
      needed[at(d, x)] = true;
  }
  for (int i = d->region.nodes.count - 1; i >= 0; i--) {
    tfcl_value x = d->region.nodes.at[i];
    if (!needed[i] || d->parallel[i]) continue;
    bool is_free = tfcl_is_view(x->op) && x->op != TFCL_DYNAMIC_SLICE &&
                   2 * tfcl_size(x) >= tfcl_size(x->in[0]);
    if (tfcl_is_vectorizable(&d->v, x) && (is_free || !d->recurrent[i])) {
      mark_operands(d, needed, i), saves |= tfcl_is_reduction(x);
    } else {
      if (!tfcl_fits_stacked(&d->v, x)) return false;
      TFCL_PUSH(arena, stacked, x);
    }
  }
  for (int i = 0; i < stacked.count && saves; i++) TFCL_PUSH(arena, d->v.stacked, stacked.at[i]);
  return saves || !stacked.count;
}

static tfcl_value final_value(distributor *d, const tfcl_carried *c, const tfcl_values *terms) {
  tfcl_builder *b = d->v.b;
  tfcl_progression p;
  tfcl_value x = c->initial;
  if (updates_rows(d, c, &p)) {
    tfcl_value rows = tfcl_reshape(b, tfcl_vectorize(&d->v, terms->at[0]),
                                   tfcl_with_size(x->shape, 0, d->v.count));
    tfcl_value start = tfcl_integer(b, TFCL_I64, p.step > 0 ? p.first : p.first + 1 - d->v.count);
    return tfcl_update_slice(b, x, tfcl_reverse(b, rows, p.step < 0),
                             (tfcl_value[TFCL_MAX_RANK]){start});
  }
  for (int i = 0; i < terms->count; i++) {
    b->origin = b->graph.origins.at[c->next->id];
    x = tfcl_binary(b, c->next->op, x, tfcl_reduce_iterations(&d->v, c->next->op, terms->at[i]));
  }
  // That includes the assertions on indices.
  const void *known =
      x->dtype == TFCL_I64 && !x->shape.rank ? tfcl_interpret(b->arena, x, NULL) : NULL;
  return known ? tfcl_constant(b, x->dtype, x->shape, known) : x;
}

// Adds the loop without the carried values that can be computed after it, and sets every `final`.
static void sink(distributor *d, tfcl_builder *b) {
  tfcl_loop *loop = &d->loop;
  int count = loop->carried.count;
  tfcl_values *terms = TFCL_NEW(b->arena, tfcl_values, count);
  for (int i = 1; i < count; i++) {
    terms[i] = find_terms(d, &loop->carried.at[i]);
    int next = at(d, loop->carried.at[i].next);
    if (!terms[i].count && next >= 0) d->recurrent[next] = true;
  }
  for (int i = d->region.nodes.count - 1; i >= 0; i--)
    if (d->recurrent[i]) mark_operands(d, d->recurrent, i);
  for (int i = 1; i < count; i++) {
    tfcl_carried *c = &loop->carried.at[i];
    if (!terms[i].count || plan_stacks(d, &terms[i], c->next->op)) continue;
    terms[i].count = 0;
    if (c->next->op == TFCL_UPDATE_SLICE && c->next->shape.dims[0] == d->v.count)
      c->initial = tfcl_undefined(b, c->next->dtype, c->next->shape);
  }
  for (int i = 0; i < d->v.stacked.count; i++) {
    b->origin = b->graph.origins.at[d->v.stacked.at[i]->id];
    tfcl_carry_stack(b, loop, d->v.stacked.at[i], d->v.count);
  }
  tfcl_add_while(b, loop);
  for (int i = count; i < loop->carried.count; i++)
    TFCL_PUSH(b->arena, d->v.stacks, loop->carried.at[i].final);
  for (int i = 1; i < count && !b->error; i++)
    if (terms[i].count) loop->carried.at[i].final = final_value(d, &loop->carried.at[i], &terms[i]);
}

tfcl_value tfcl_distribute_loops(tfcl_builder *b, tfcl_node node, const tfcl_unit *unit) {
  if (node.op != TFCL_WHILE) return tfcl_simplify(b, node, unit);
  distributor d = {{b, unit, node.control.depth}, tfcl_loop_of(b, &node)};
  if (tfcl_is_counted(&d.loop) && tfcl_is_splat(d.loop.limit))
    d.v.count = d.loop.limit->constant.splat.i;
  if (d.v.count < 2 || d.v.count > MAX_ITERATIONS) return tfcl_add_node(b, node);
  tfcl_rewrite_body(b, &d.loop, normalize_start, &d);
  tfcl_rewrite_body(b, &d.loop, read_initial_rows, &d);
  tfcl_rewrite_body(b, &d.loop, hoist_reduction, &d);
  analyze(&d, b->arena);
  sink(&d, b);
  tfcl_value *finals = TFCL_NEW(b->arena, tfcl_value, d.loop.carried.count);
  for (int i = 0; i < d.loop.carried.count; i++) finals[i] = d.loop.carried.at[i].final;
  return tfcl_tuple(b, finals, d.loop.carried.count);
}
