// loops.c: builds a loop, and counts its iterations where its condition allows.
#include "ir/control.h"
#include "ir/shape.h"

enum { MAX_AFFINE_DEPTH = 12, MAX_CONJUNCTION_DEPTH = 8 };
static const int64_t NOT_AFFINE = INT64_MIN;

tfcl_loop tfcl_begin_loop(tfcl_builder *b, tfcl_value condition) {
  if (b->open_loops == TFCL_MAX_LOOP_DEPTH)
    tfcl_fail(b, TFCL_UNIMPLEMENTED, "loops are nested over %d deep", TFCL_MAX_LOOP_DEPTH);
  tfcl_loop loop = {b->open_loops++, .first_assertion = b->assertions.count};
  tfcl_carry(b, &loop, condition);
  return loop;
}

void tfcl_cancel_loop(tfcl_builder *b, const tfcl_loop *loop) {
  b->open_loops = (int)loop->depth, b->assertions.count = loop->first_assertion;
}

static bool is_true(tfcl_value x) { return tfcl_is_splat(x) && x->constant.splat.i; }

bool tfcl_is_counted(const tfcl_loop *loop) {
  return is_true(loop->carried.at[0].initial) && is_true(loop->carried.at[0].next) &&
         !(tfcl_is_splat(loop->limit) && loop->limit->constant.splat.i == INT64_MAX);
}

static bool is_index(tfcl_value x) {
  return !x->shape.rank && (x->dtype == TFCL_I32 || x->dtype == TFCL_I64);
}

// What each iteration adds to an induction variable; or null if `c` is none.
static tfcl_value step_of(tfcl_builder *b, const tfcl_loop *loop, const tfcl_carried *c) {
  if (!c->initial || !is_index(c->next) || (c->next->op != TFCL_ADD && c->next->op != TFCL_SUB))
    return NULL;
  int side = c->next->op == TFCL_ADD && c->next->in[1] == c->current;
  tfcl_value step = c->next->in[!side];
  if (c->next->in[side] != c->current || tfcl_varies(step, loop->depth)) return NULL;
  return c->next->op == TFCL_SUB ? tfcl_unary(b, TFCL_NEG, step) : step;
}

static tfcl_value after(tfcl_builder *b, tfcl_value initial, tfcl_value step, tfcl_value count) {
  tfcl_value total = tfcl_mul(b, tfcl_convert(b, count, step->dtype), step);
  return tfcl_is_splat(initial) && !initial->constant.splat.i ? total : tfcl_add(b, initial, total);
}

// Replaces the invariants and the induction variables in the body. Returns the latter's steps.
static tfcl_value *replace_closed_forms(tfcl_builder *b, tfcl_loop *loop) {
  int count = loop->carried.count;
  tfcl_value *values = TFCL_NEW(b->arena, tfcl_value, count);
  tfcl_value *steps = TFCL_NEW(b->arena, tfcl_value, count);
  for (int i = 1; i < count; i++) {
    tfcl_carried *c = &loop->carried.at[i];
    if (c->next == c->current || c->next == c->initial) values[i] = c->final = c->initial;
  }
  tfcl_replace_carried(b, loop, values);
  for (int i = 1; i < count; i++) {
    const tfcl_carried *c = &loop->carried.at[i];
    steps[i] = step_of(b, loop, c);
    if (steps[i]) values[i] = after(b, c->initial, steps[i], tfcl_counter_of(b, loop));
  }
  tfcl_replace_carried(b, loop, values);
  return steps;
}

// How much `x` grows per iteration, if that is a constant.
static int64_t slope_of(tfcl_value x, int64_t depth, int level) {
  if (!is_index(x) || level == MAX_AFFINE_DEPTH) return NOT_AFFINE;
  if (!tfcl_varies(x, depth)) return 0;
  if (x->op == TFCL_COUNTER) return 1;
  if (x->op == TFCL_CONVERT) return slope_of(x->in[0], depth, level + 1);
  if (x->op != TFCL_ADD && x->op != TFCL_SUB && x->op != TFCL_MUL) return NOT_AFFINE;
  int64_t left = slope_of(x->in[0], depth, level + 1), right = slope_of(x->in[1], depth, level + 1);
  if (x->op == TFCL_MUL) right = tfcl_is_splat(x->in[1]) ? x->in[1]->constant.splat.i : NOT_AFFINE;
  if (left != (int32_t)left || right != (int32_t)right) return NOT_AFFINE;
  return x->op == TFCL_ADD ? left + right : x->op == TFCL_SUB ? left - right : left * right;
}

static tfcl_value at_start(tfcl_builder *b, tfcl_node node, void *unused) {
  (void)unused;
  return node.op == TFCL_COUNTER ? tfcl_integer(b, TFCL_I64, 0) : tfcl_add_node(b, node);
}

// If `test`, which ends each iteration, compares two affine values that approach each other: how
// many iterations run once the first has. Otherwise null.
static tfcl_value count_until(tfcl_builder *b, const tfcl_loop *loop, tfcl_value test) {
  if (test->op != TFCL_LT && test->op != TFCL_LE) return NULL;
  int64_t slopes[2];
  tfcl_value sides[2];
  for (int k = 0; k < 2; k++) {
    slopes[k] = slope_of(test->in[k], loop->depth, 0);
    if (slopes[k] != (int32_t)slopes[k]) return NULL;
    sides[k] =
        tfcl_convert(b, tfcl_rewrite_value(b, test->in[k], loop->depth, at_start, NULL), TFCL_I64);
  }
  if (slopes[0] <= slopes[1]) return NULL;
  tfcl_value gap = tfcl_bitcast(b, tfcl_sub(b, sides[1], sides[0]), TFCL_U64);
  gap = tfcl_sub(b, gap, tfcl_integer(b, TFCL_U64, test->op == TFCL_LT));
  tfcl_value steps = tfcl_div(b, gap, tfcl_integer(b, TFCL_U64, slopes[0] - slopes[1]));
  steps = tfcl_bitcast(b, tfcl_min(b, steps, tfcl_integer(b, TFCL_U64, INT64_MAX - 3)), TFCL_I64);
  return tfcl_select(b, tfcl_binary(b, test->op, sides[0], sides[1]),
                     tfcl_add(b, steps, tfcl_integer(b, TFCL_I64, 2)),
                     tfcl_integer(b, TFCL_I64, 1));
}

static void find_conjuncts(tfcl_builder *b, tfcl_value x, int level, tfcl_values *found) {
  bool short_circuit = x->op == TFCL_CASE && tfcl_is_splat(x->in[2]) && !is_true(x->in[2]);
  if (level < MAX_CONJUNCTION_DEPTH && (x->op == TFCL_AND || short_circuit)) {
    for (int k = 0; k < 2; k++) find_conjuncts(b, x->in[k], level + 1, found);
  } else if (!is_true(x)) {
    TFCL_PUSH(b->arena, *found, x);
  }
}

// Sets the limit from those tests of the condition that can be counted. If that leaves only
// invariant ones, the loop is counted.
static void count_iterations(tfcl_builder *b, tfcl_loop *loop) {
  tfcl_carried *condition = &loop->carried.at[0];
  tfcl_values tests = {0};
  tfcl_value limit = NULL, runs = condition->initial;
  bool counted = true;
  find_conjuncts(b, condition->next, 0, &tests);
  for (int i = 0; i < tests.count; i++) {
    tfcl_value count = count_until(b, loop, tests.at[i]);
    if (count) limit = limit ? tfcl_min(b, limit, count) : count;
    counted = counted && (count || !tfcl_varies(tests.at[i], loop->depth));
  }
  loop->limit = limit ? limit : tfcl_integer(b, TFCL_I64, INT64_MAX);
  if (!limit || !counted) return;
  for (int i = 0; i < tests.count; i++)
    if (!tfcl_varies(tests.at[i], loop->depth))
      limit = tfcl_select(b, tests.at[i], limit, tfcl_integer(b, TFCL_I64, 1));
  loop->limit = tfcl_select(b, runs, limit, tfcl_integer(b, TFCL_I64, 0));
  condition->initial = condition->next = tfcl_integer(b, TFCL_BOOL, true);
}

// Carries the greatest failure code of the body's assertions. Returns its index, or 0.
static int carry_failures(tfcl_builder *b, tfcl_loop *loop) {
  tfcl_value failure = NULL;
  for (int i = loop->first_assertion; i < b->assertions.count; i++) {
    tfcl_value x = b->assertions.at[i].failure;
    failure = failure ? tfcl_max(b, failure, x) : x;
  }
  if (!failure) return 0;
  int index = tfcl_carry(b, loop, tfcl_integer(b, TFCL_I64, 0));
  loop->carried.at[index].next = tfcl_max(b, loop->carried.at[index].current, failure);
  return index;
}

// Gives each stacked output a stack to write, or if it is invariant a broadcast. Returns the index
// of each stack.
static int *add_stacks(tfcl_builder *b, tfcl_loop *loop) {
  int *stacks = TFCL_NEW(b->arena, int, loop->carried.count);
  for (int i = loop->carried.count - 1; i > 0 && !b->error; i--) {
    if (loop->carried.at[i].initial) continue;
    tfcl_value x = loop->carried.at[i].next, unused = loop->limit;
    const int64_t count = loop->limit->constant.splat.i;
    tfcl_shape shape = tfcl_with_axis(&x->shape, 0, count);
    bool varies = count && tfcl_varies(x, loop->depth);
    loop->carried.at[i] = (tfcl_carried){unused, .next = unused};
    if (varies)
      stacks[i] = tfcl_carry_stack(b, loop, x, count);
    else
      loop->carried.at[i].final =
          count ? tfcl_broadcast(b, x, shape) : tfcl_undefined(b, x->dtype, shape);
  }
  return stacks;
}

static void specialize_on_count(tfcl_builder *b, tfcl_loop *loop) {
  const int64_t *count = tfcl_is_counted(loop) ? tfcl_specialize_on(b, loop->limit) : NULL;
  loop->limit = count ? tfcl_integer(b, TFCL_I64, *count)
                      : tfcl_fail(b, TFCL_UNIMPLEMENTED, "a loop's lists have no known length");
}

void tfcl_end_loop(tfcl_builder *b, tfcl_loop *loop) {
  b->open_loops = (int)loop->depth;
  for (int i = 0; i < loop->carried.count; i++) {
    const tfcl_carried *c = &loop->carried.at[i];
    if (!b->error && c->initial && !tfcl_same_type(c->initial, c->next))
      tfcl_fail(b, TFCL_INVALID_ARGUMENT, "a loop's body turns a %s into a %s",
                tfcl_type_text(b->arena, c->initial), tfcl_type_text(b->arena, c->next));
  }
  if (b->error) return;
  int failures = carry_failures(b, loop), count = loop->carried.count;
  const tfcl_value *steps = replace_closed_forms(b, loop);
  count_iterations(b, loop);
  if (loop->needs_count) specialize_on_count(b, loop);
  const int *stacks = add_stacks(b, loop);
  for (int i = 1; i < count && tfcl_is_counted(loop); i++)
    if (steps[i])
      loop->carried.at[i].final = after(b, loop->carried.at[i].initial, steps[i], loop->limit);
  // An error must end a loop that would otherwise go on with a clamped index for ever.
  if (failures && !tfcl_is_counted(loop))
    loop->carried.at[0].next =
        tfcl_and(b, loop->carried.at[0].next,
                 tfcl_eq(b, loop->carried.at[failures].next, tfcl_integer(b, TFCL_I64, 0)));
  if (b->error) return;
  tfcl_add_while(b, loop);
  for (int i = 1; i < count; i++)
    if (stacks[i]) loop->carried.at[i].final = loop->carried.at[stacks[i]].final;
  for (int i = loop->first_assertion; i < b->assertions.count; i++)
    b->assertions.at[i].failure = loop->carried.at[failures].final;
}
