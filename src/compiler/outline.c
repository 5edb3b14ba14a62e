// outline.c: copies each region of a graph into a closed graph, whose parameters are what it reads
// from outside. Cases with one condition share a call, unless one depends on another.
#include "compiler/outline.h"

#include <stdlib.h>

#include "ir/control.h"
#include "ir/interpret.h"

typedef struct {
  const tfcl_graph *graph;
  tfcl_arena *plan_arena;
  const bool *on_host;
  int *levels;  // Per node: the most cases on any path to it.
} outliner;

typedef struct scope {
  outliner *o;
  struct scope *outer;
  int64_t depth;  // How many loops enclose its nodes.
  bool is_loop;
  tfcl_unit *unit;
  tfcl_builder b;
  tfcl_map own;     // The ids of the nodes that it always computes.
  tfcl_map copied;  // From a node's id to the id of its copy.
  tfcl_values captured;
} scope;

static bool has(const tfcl_map *map, tfcl_value x) {
  return tfcl_map_get(map, &x->id, sizeof x->id) >= 0;
}

static tfcl_value set_copy(scope *s, tfcl_value x, tfcl_value copy) {
  tfcl_map_add(&s->copied, &x->id, sizeof x->id, (int)copy->id);
  return copy;
}

// Such as the masks of a concatenation.
static bool is_index_test(tfcl_value x) {
  return tfcl_is_comparison(x->op) && x->in[0]->op == TFCL_IOTA && tfcl_is_splat(x->in[1]);
}

// Whether `x` comes from outside. What costs a kernel nothing to compute is copied instead.
static bool is_captured(const scope *s, tfcl_value x) {
  if (!s->outer || tfcl_is_transparent(x) || tfcl_is_splat(x) || x->op == TFCL_IOTA ||
      is_index_test(x))
    return false;
  if (x->op == TFCL_COUNTER) return x->control.depth != s->depth - 1;
  if (s->is_loop) return !tfcl_varies(x, s->depth - 1);
  return !tfcl_operands(x) || has(&s->outer->own, x) || is_captured(s->outer, x);
}

static tfcl_value capture(scope *s, tfcl_value x) {
  TFCL_PUSH(s->b.arena, s->captured, x);
  return set_copy(s, x, tfcl_add_param(&s->b, x->dtype, x->shape, false));
}

// A node that is neither copied yet nor captured has no operands.
static tfcl_value copy_of(scope *s, tfcl_value x) {
  int id = tfcl_map_get(&s->copied, &x->id, sizeof x->id);
  if (s->b.error) return tfcl_fail(&s->b, TFCL_INTERNAL, "%s", "");
  if (id >= 0) return s->b.graph.nodes.at[id];
  if (is_captured(s, x) || tfcl_operands(x)) return capture(s, x);
  return set_copy(s, x, tfcl_add_node(&s->b, *x));
}

typedef struct {
  int64_t key;
  tfcl_value node;
} ranked;

static int by_key(const void *a, const void *b) {
  int64_t first = ((const ranked *)a)->key, second = ((const ranked *)b)->key;
  return (first > second) - (first < second);
}

// Whether operand `k` of `x` is needed whenever `x` is, and in this scope. A prepacked operand is
// made of views, but only once.
static bool follows(const scope *s, tfcl_value x, int k) {
  if (x->loops >> s->depth) return true;
  if (x->op == TFCL_DOT && x->reduction.panel && k && s->is_loop)
    return tfcl_varies(x->in[k], s->depth - 1);
  return x->op != TFCL_CASE || !k;
}

// Finds the nodes that the scope always computes. That includes the invariants of its loops. They
// are sorted so that cases of one level are adjacent, and after all that they read.
static tfcl_values find_own(scope *s, tfcl_values stack) {
  tfcl_arena *arena = s->b.arena;
  tfcl_map seen = {arena};
  TFCL_LIST(ranked) found = {0};
  while (stack.count) {
    tfcl_value x = stack.at[--stack.count];
    bool inner = x->loops >> s->depth;
    if (has(&seen, x) || (!inner && (has(&s->copied, x) || is_captured(s, x)))) continue;
    tfcl_map_add(&seen, &x->id, sizeof x->id, 0);
    for (int k = 0; k < tfcl_operands(x); k++)
      if (follows(s, x, k)) TFCL_PUSH(arena, stack, x->in[k]);
    if (inner || x->op == TFCL_TUPLE) continue;
    tfcl_map_add(&s->own, &x->id, sizeof x->id, 0);
    int64_t stage = 2L * s->o->levels[x->id] + (x->op == TFCL_CASE);
    TFCL_PUSH(arena, found, (ranked){stage << 32 | x->id, x});
  }
  if (found.count) qsort(found.at, found.count, sizeof *found.at, by_key);
  tfcl_values own = {0};
  for (int i = 0; i < found.count; i++) TFCL_PUSH(arena, own, found.at[i].node);
  return own;
}

static scope open_scope(outliner *o, tfcl_unit *unit, scope *outer, bool is_loop) {
  tfcl_arena *arena = unit->arena;
  return (scope){o,       outer,  (outer ? outer->depth : 0) + is_loop,
                 is_loop, unit,   tfcl_new_builder(arena),
                 {arena}, {arena}};
}

static void copy_nodes(scope *s, tfcl_values results);

// Outlines a region that gives `results`. If `current` has a node for one, it is the old value.
static void add_callee(scope *s, tfcl_call_site *site, bool is_loop, const tfcl_value *current,
                       tfcl_values results) {
  tfcl_unit *unit = TFCL_NEW(s->b.arena, tfcl_unit, 1);
  *unit = (tfcl_unit){s->unit->arena, s->unit->target, s->unit->static_shapes,
                      .region = &site->control->regions[site->callee_count]};
  scope inner = open_scope(s->o, unit, s, is_loop);
  for (int i = 0; i < results.count; i++) {
    tfcl_value param = tfcl_add_param(&inner.b, results.at[i]->dtype, results.at[i]->shape, false);
    if (current[i]) set_copy(&inner, current[i], param);
  }
  copy_nodes(&inner, results);
  for (int i = 0; i < results.count; i++)
    tfcl_add_result(&inner.b, copy_of(&inner, results.at[i]), TFCL_TO_PARAM, i);
  tfcl_record_status(&s->b, tfcl_builder_status(&inner.b));
  unit->graph = inner.b.graph;
  for (int i = 0; i < inner.captured.count; i++)
    inner.captured.at[i] = copy_of(s, inner.captured.at[i]);
  site->callees[site->callee_count++] = (tfcl_callee){unit, inner.captured};
}

static tfcl_value copy_for_host(tfcl_builder *b, tfcl_node node, void *graph) {
  if (node.op != TFCL_COUNTER) return tfcl_add_node(b, node);
  tfcl_node param = tfcl_make_node(TFCL_PARAM, node.dtype, node.shape, NULL, NULL);
  param.param = ((const tfcl_graph *)graph)->params.count + node.control.depth;
  return tfcl_add_node(b, param);
}

static tfcl_call_site new_site(scope *s, tfcl_value selector) {
  tfcl_call_site site = {.control = TFCL_NEW(s->o->plan_arena, tfcl_control, 1)};
  tfcl_builder host = tfcl_new_builder(s->o->plan_arena);
  if (s->o->on_host[selector->id])
    site.control->on_host =
        tfcl_rewrite_value(&host, selector, -1, copy_for_host, (void *)s->o->graph);
  else
    site.selector = copy_of(s, selector);
  return site;
}

// A splat is stored once for each output that starts as it, and so is never copied.
static void add_initial(scope *s, tfcl_call_site *site, tfcl_value x) {
  if (x && tfcl_is_splat(x))
    x = x->constant.undefined ? NULL : tfcl_append_node(s->b.arena, &s->b.graph, *x, s->b.origin);
  else if (x)
    x = copy_of(s, x);
  TFCL_PUSH(s->b.arena, site->initial, x);
}

// Adds the CALL, which is followed by a GET for each of `outputs`.
static tfcl_value add_call(scope *s, const tfcl_call_site *site, const tfcl_value *outputs) {
  tfcl_builder *b = &s->b;
  tfcl_values operands = {0};
  if (site->selector) TFCL_PUSH(b->arena, operands, site->selector);
  for (int i = 0; i < site->initial.count; i++)
    if (site->initial.at[i]) TFCL_PUSH(b->arena, operands, site->initial.at[i]);
  for (int c = 0; c < site->callee_count; c++)
    for (int i = 0; i < site->callees[c].captured.count; i++)
      TFCL_PUSH(b->arena, operands, site->callees[c].captured.at[i]);
  tfcl_node node = tfcl_make_node(TFCL_CALL, TFCL_BOOL, TFCL_SCALAR,
                                  tfcl_tuple(b, operands.at, operands.count), NULL);
  node.control.index = TFCL_PUSH(b->arena, s->unit->calls, *site);
  node.control.outputs = site->initial.count;
  tfcl_value call = tfcl_append_node(b->arena, &b->graph, node, b->origin);
  for (int i = 0; i < site->initial.count; i++) {
    node = tfcl_make_node(TFCL_GET, outputs[i]->dtype, outputs[i]->shape, call, NULL);
    node.control.index = i;
    tfcl_append_node(b->arena, &b->graph, node, b->origin);
  }
  return call;
}

static void add_loop(scope *s, tfcl_value x) {
  tfcl_arena *arena = s->b.arena;
  tfcl_values initial = tfcl_tuple_values(arena, x->in[1]),
              next = tfcl_tuple_values(arena, x->in[2]);
  tfcl_value *current = TFCL_NEW(arena, tfcl_value, next.count);
  tfcl_region body = {.positions = {arena}};
  tfcl_extend_region(&body, x->in[2], x->control.depth);
  for (int i = 0; i < body.nodes.count; i++)
    if (body.nodes.at[i]->op == TFCL_CARRIED)
      current[body.nodes.at[i]->control.index] = body.nodes.at[i];
  tfcl_call_site site = new_site(s, x->in[0]);
  site.control->has_condition =
      initial.at[0] != next.at[0] || !tfcl_is_splat(next.at[0]) || !next.at[0]->constant.splat.i;
  if (!site.control->has_condition) initial.at[0] = NULL, current[0] = next.at[0] = x;
  for (int i = 0; i < next.count; i++) add_initial(s, &site, initial.at[i]);
  add_callee(s, &site, true, current, next);
  set_copy(s, x, add_call(s, &site, next.at));
}

// An output starts as the value that one branch only passes on, so that the other may update it.
static void add_cases(scope *s, const tfcl_values *cases) {
  tfcl_arena *arena = s->b.arena;
  tfcl_call_site site = new_site(s, cases->at[0]->in[0]);
  tfcl_value *passed = TFCL_NEW(arena, tfcl_value, cases->count);
  scope branch = {.outer = s, .depth = s->depth};
  tfcl_values results[2] = {0};
  for (int i = 0; i < cases->count; i++) {
    for (int k = 0; k < 2; k++) {
      tfcl_value result = cases->at[i]->in[1 + k];
      TFCL_PUSH(arena, results[k], result);
      if (is_captured(&branch, result)) passed[i] = result;
    }
    add_initial(s, &site, passed[i]);
  }
  for (int k = 0; k < 2; k++) add_callee(s, &site, false, passed, results[k]);
  tfcl_value call = add_call(s, &site, cases->at);
  for (int i = 0; i < cases->count; i++)
    set_copy(s, cases->at[i], s->b.graph.nodes.at[call->id + 1 + i]);
}

// The cases from own[first] on that can share a call with that one.
static tfcl_values group_cases(const scope *s, const tfcl_values *own, int first) {
  tfcl_values cases = {0};
  tfcl_value leader = own->at[first];
  TFCL_PUSH(s->b.arena, cases, leader);
  for (int i = first + 1;
       i < own->count && s->o->levels[own->at[i]->id] == s->o->levels[leader->id]; i++)
    if (own->at[i]->in[0] == leader->in[0]) TFCL_PUSH(s->b.arena, cases, own->at[i]);
  return cases;
}

static void copy_nodes(scope *s, tfcl_values results) {
  results.at = tfcl_arena_copy(s->b.arena, results.at, results.count * sizeof *results.at);
  results.capacity = results.count;
  tfcl_values own = find_own(s, results);
  for (int i = 0; i < own.count && !s->b.error; i++) {
    tfcl_value x = own.at[i];
    s->b.origin = s->o->graph->origins.at[x->id];
    if (has(&s->copied, x)) continue;
    if (x->op == TFCL_WHILE) {
      add_loop(s, x);
    } else if (x->op == TFCL_CASE) {
      tfcl_values cases = group_cases(s, &own, i);
      add_cases(s, &cases);
    } else if (x->op == TFCL_GET) {
      set_copy(s, x, s->b.graph.nodes.at[copy_of(s, x->in[0])->id + 1 + x->control.index]);
    } else {
      tfcl_node node = *x;
      for (int k = 0; k < tfcl_operands(x); k++) node.in[k] = copy_of(s, x->in[k]);
      set_copy(s, x, tfcl_add_node(&s->b, node));
    }
  }
}

tfcl_status tfcl_outline(tfcl_unit *unit, const tfcl_graph *graph, tfcl_arena *plan_arena) {
  outliner o = {graph, plan_arena, tfcl_find_host_values(unit->arena, graph, TFCL_SMALL),
                TFCL_NEW(unit->arena, int, graph->nodes.count)};
  for (int i = 0; i < graph->nodes.count; i++) {
    tfcl_value x = graph->nodes.at[i];
    for (int k = 0; k < tfcl_operands(x); k++)
      o.levels[i] =
          (int)tfcl_max_i64(o.levels[i], o.levels[x->in[k]->id] + (x->in[k]->op == TFCL_CASE));
  }
  scope s = open_scope(&o, unit, NULL, false);
  for (int i = 0; i < graph->params.count; i++) {
    tfcl_value x = graph->params.at[i].value;
    set_copy(&s, x, tfcl_add_param(&s.b, x->dtype, x->shape, graph->params.at[i].on_host));
  }
  tfcl_values results = {0};
  for (int i = 0; i < graph->results.count; i++)
    TFCL_PUSH(unit->arena, results, graph->results.at[i].value);
  copy_nodes(&s, results);
  for (int i = 0; i < results.count; i++)
    tfcl_add_result(&s.b, copy_of(&s, results.at[i]), graph->results.at[i].to,
                    graph->results.at[i].param);
  unit->graph = s.b.graph;
  return tfcl_builder_status(&s.b);
}
