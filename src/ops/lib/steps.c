// steps.c: lowers steps by calling each one's formula. A variable is tracked as its latest SSA
// value, which a loop carries and a branch selects.
#include "ops/lib/steps.h"

#include <string.h>

#include "ir/control.h"
#include "ir/interpret.h"
#include "ops/lib/lists.h"

enum { MAX_PEELED = 2 };

const tfcl_op_def tfcl_control_steps[] = {
    [TFCL_LOOP_START] = {"Enter"}, [TFCL_LOOP_TEST] = {"LoopCond"}, [TFCL_LOOP_END] = {"Exit"},
    [TFCL_GATE] = {"Switch"},      [TFCL_MERGE] = {"Merge"},
};

int tfcl_find_loop_step(const tfcl_step *steps, int start, tfcl_step_kind kind) {
  int s = start + 1;
  for (int depth = 0; depth || steps[s].kind != kind; s++)
    depth += (steps[s].kind == TFCL_LOOP_START) - (steps[s].kind == TFCL_LOOP_END);
  return s;
}

tfcl_value *tfcl_wire_value(const tfcl_environment *env, tfcl_wire wire) {
  return wire.step < 0 ? &env->inputs.at[env->aliases[wire.output]]
                       : &env->outputs[wire.step][wire.output];
}

// An input from a step that does not run is null.
static tfcl_value *inputs_of(tfcl_builder *b, const tfcl_environment *env, int s) {
  const tfcl_wires *wires = &env->steps[s].inputs;
  tfcl_value *in = TFCL_NEW(b->arena, tfcl_value, wires->count);
  for (int k = 0; k < wires->count; k++)
    if (wires->at[k].step < 0 || env->outputs[wires->at[k].step])
      in[k] = *tfcl_wire_value(env, wires->at[k]);
  return in;
}

static tfcl_value *copy_values(tfcl_builder *b, const tfcl_value *values, int count) {
  return tfcl_arena_copy(b->arena, values, count * sizeof(tfcl_value));
}

static void lower_op(tfcl_builder *b, tfcl_environment *env, int s) {
  const tfcl_step *step = &env->steps[s];
  tfcl_value *given = inputs_of(b, env, s), *in = copy_values(b, given, step->inputs.count);
  env->outputs[s] = tfcl_call_formula(b, step, in);
  for (int k = 0; k < step->inputs.count && !b->error; k++)
    if (in[k] != given[k]) *tfcl_wire_value(env, step->inputs.at[k]) = in[k];
}

static const tfcl_attr *attr_of(const tfcl_step *step, const char *name) {
  return tfcl_attr_of(&(tfcl_args){.attrs = &step->attrs}, name);
}

// TensorFlow also takes tensors that are not bool scalars for conditions.
static tfcl_value selector_of(tfcl_builder *b, tfcl_value x) {
  if (tfcl_size(x) != 1) return tfcl_fail(b, TFCL_UNIMPLEMENTED, "a condition is not a scalar");
  return tfcl_reshape(b, x, TFCL_SCALAR);
}

static tfcl_value lower_gate(tfcl_builder *b, const tfcl_step *step, tfcl_value selector) {
  int64_t index = attr_of(step, "index")->integer, count = attr_of(step, "branches")->integer;
  if (selector->dtype == TFCL_BOOL) return index ? selector : tfcl_not(b, selector);
  if (index == count - 1) return tfcl_not(b, tfcl_in_range(b, selector, index));
  return tfcl_eq(b, selector, tfcl_integer(b, selector->dtype, index));
}

static tfcl_value lower_merge(tfcl_builder *b, tfcl_value selector, tfcl_value *values, int count) {
  if (tfcl_is_splat(selector))
    return values[tfcl_selected_branch(selector->constant.splat.i, count)];
  for (int pass = 0; pass < 2 * count; pass++)
    values[(pass + 1) % count] =
        tfcl_list_like(b, values[(pass + 1) % count], values[pass % count]);
  for (int k = 1; k < count; k++)
    if (!tfcl_same_type(values[k], values[0]))
      return tfcl_fail(b, TFCL_UNIMPLEMENTED, "the branches of a condition give different shapes");
  return selector->dtype == TFCL_BOOL ? tfcl_case(b, selector, values[1], values[0])
                                      : tfcl_switch(b, selector, values, count);
}

typedef struct {
  tfcl_environment *env;
  int start, test, end, count;
  const int64_t *roles;
  tfcl_value *initial, *next;  // Per loop variable.
  tfcl_value *outer_inputs;    // The environment's, before the loop.
  tfcl_ints assigned;          // The inputs that the body is known to assign to.
  tfcl_loop loop;
} loop_builder;

static tfcl_value lower_condition(tfcl_builder *b, loop_builder *l, tfcl_value *values) {
  l->env->outputs[l->start] = values;
  tfcl_lower_steps(b, l->env, l->start + 1, l->test);
  return b->error ? tfcl_integer(b, TFCL_BOOL, false)
                  : selector_of(b, *inputs_of(b, l->env, l->test));
}

static void lower_body(tfcl_builder *b, loop_builder *l, tfcl_value *values) {
  lower_condition(b, l, values);
  tfcl_lower_steps(b, l->env, l->test + 1, l->end);
  l->next = inputs_of(b, l->env, l->end);
}

// The element that this iteration pops, as a list. A loop's gradient pops the shapes that the loop
// pushed, and needs them as compile-time constants.
static tfcl_value popped_element(tfcl_builder *b, loop_builder *l, tfcl_value list) {
  int64_t length = list->shape.dims[0], bytes = tfcl_bytes_of(list) / tfcl_max_i64(length, 1);
  if (!length) return tfcl_fail(b, TFCL_UNIMPLEMENTED, "a loop pops from an empty list");
  bool has_shapes = tfcl_dtype_in(list->dtype, TFCL_SIGNED) && list->shape.rank <= 2;
  const char *data = has_shapes ? tfcl_interpret(b->arena, list, b->known_params.at) : NULL;
  if (data && memcmp(data, data + bytes, (length - 1) * bytes) == 0)
    return tfcl_constant(b, list->dtype, tfcl_with_size(list->shape, 0, 1),
                         tfcl_specialize_on(b, list));
  tfcl_value last = tfcl_integer(b, TFCL_I64, length - 1);
  return tfcl_slice_at(b, list, 0, tfcl_sub(b, last, tfcl_counter_of(b, &l->loop)), 1);
}

// Loop variable k is carried value 1 + k, and the assigned inputs follow.
static tfcl_value *begin_iteration(tfcl_builder *b, loop_builder *l, tfcl_value condition) {
  l->loop = tfcl_begin_loop(b, condition);
  tfcl_value *current = TFCL_NEW(b->arena, tfcl_value, l->count);
  for (int k = 0; k < l->count; k++) {
    tfcl_value x = l->initial[k];
    tfcl_carry(b, &l->loop, l->roles[k] == TFCL_IS_PUSHED ? NULL : x);
    l->loop.needs_count |= l->roles[k] != TFCL_IS_CARRIED;
    current[k] = l->roles[k] == TFCL_IS_PUSHED   ? tfcl_unset_list(b, x->dtype, 0)
                 : l->roles[k] == TFCL_IS_POPPED ? popped_element(b, l, x)
                 : tfcl_is_unset(x)              ? x
                                                 : l->loop.carried.at[1 + k].current;
  }
  for (int i = 0; i < l->assigned.count; i++) {
    int index = tfcl_carry(b, &l->loop, l->outer_inputs[l->assigned.at[i]]);
    l->env->inputs.at[l->assigned.at[i]] = l->loop.carried.at[index].current;
  }
  return current;
}

// Notes the inputs that the body assigned, and the shapes that it gave to lists. Returns whether
// any is new, so that the body must be lowered again.
static bool learn_from_body(tfcl_builder *b, loop_builder *l) {
  int known = l->assigned.count;
  bool changed = false;
  for (int i = 0; i < l->env->inputs.count; i++)
    if (l->env->inputs.at[i] != l->outer_inputs[i]) tfcl_ints_add(b->arena, &l->assigned, i);
  for (int k = 0; k < l->count; k++) {
    if (l->roles[k] != TFCL_IS_CARRIED) continue;
    tfcl_value list = tfcl_list_like(b, l->initial[k], l->next[k]);
    changed |= list != l->initial[k];
    l->initial[k] = list, l->next[k] = tfcl_list_like(b, l->next[k], list);
  }
  return changed || l->assigned.count > known;
}

static bool keeps_shapes(const loop_builder *l) {
  for (int k = 0; k < l->count; k++)
    if (l->roles[k] == TFCL_IS_CARRIED
            ? !tfcl_same_type(l->initial[k], l->next[k])
            : l->next[k]->shape.dims[0] != (l->roles[k] == TFCL_IS_PUSHED))
      return false;
  return true;
}

static tfcl_value final_value(tfcl_builder *b, const loop_builder *l, int k) {
  tfcl_value parts[] = {l->initial[k], l->loop.carried.at[1 + k].final};
  if (l->roles[k] == TFCL_IS_CARRIED) return parts[1];
  int64_t length = parts[0]->shape.dims[0];
  if (l->roles[k] == TFCL_IS_PUSHED) return length ? tfcl_concat(b, parts, 2, 0) : parts[1];
  if (l->loop.limit->constant.splat.i > length)
    return tfcl_fail(b, TFCL_UNIMPLEMENTED, "a loop pops more elements than its list has");
  return tfcl_slice(b, parts[0], 0, 0, length - l->loop.limit->constant.splat.i);
}

static void end_loop(tfcl_builder *b, loop_builder *l) {
  tfcl_value condition = lower_condition(b, l, l->next);
  tfcl_carried *carried = l->loop.carried.at;
  carried[0].next = condition;
  for (int k = 0; k < l->count; k++) {
    if (l->roles[k] == TFCL_IS_CARRIED) carried[1 + k].next = l->next[k];
    if (l->roles[k] == TFCL_IS_PUSHED) carried[1 + k].next = tfcl_index_axis(b, l->next[k], 0, 0);
  }
  for (int i = 0; i < l->assigned.count; i++)
    carried[1 + l->count + i].next = l->env->inputs.at[l->assigned.at[i]];
  b->origin = "While";
  tfcl_end_loop(b, &l->loop);
  for (int k = 0; k < l->count && !b->error; k++) l->initial[k] = final_value(b, l, k);
  for (int i = 0; i < l->assigned.count; i++)
    l->env->inputs.at[l->assigned.at[i]] = l->loop.carried.at[1 + l->count + i].final;
}

static void undo_iteration(tfcl_builder *b, loop_builder *l) {
  tfcl_cancel_loop(b, &l->loop);
  for (int i = 0; i < l->env->inputs.count; i++) l->env->inputs.at[i] = l->outer_inputs[i];
}

// Leaves the final values in `initial`. Where the first iterations broadcast a value to its lasting
// shape, they are peeled off.
static void lower_loop(tfcl_builder *b, loop_builder *l) {
  for (int peeled = 0; !b->error;) {
    tfcl_value condition = lower_condition(b, l, l->initial);
    bool certain = tfcl_is_splat(condition);
    if (certain && !condition->constant.splat.i) return;
    l->outer_inputs = copy_values(b, l->env->inputs.at, l->env->inputs.count);
    lower_body(b, l, begin_iteration(b, l, condition));
    if (b->error && !certain) b->code = TFCL_UNIMPLEMENTED;  // The body may never run.
    if (b->error) return;
    bool again = learn_from_body(b, l);
    if (!again && keeps_shapes(l)) break;
    undo_iteration(b, l);
    if (again) continue;
    if (!certain || peeled++ == MAX_PEELED)
      tfcl_fail(b, TFCL_UNIMPLEMENTED, "a value changes its shape in the loop %s",
                l->env->steps[l->start].name);
    lower_body(b, l, l->initial);
    l->initial = l->next;
  }
  if (!b->error) end_loop(b, l);
}

// Lowers the steps from `s` to `last`, which are one step or one loop.
static void lower_step(tfcl_builder *b, tfcl_environment *env, int s, int last, tfcl_value gate) {
  const tfcl_step *step = &env->steps[s];
  b->origin = step->def->name;
  if (step->kind == TFCL_OP_STEP) {
    lower_op(b, env, s);
    return;
  }
  tfcl_value *in = inputs_of(b, env, s);
  if (step->kind == TFCL_LOOP_START) {
    loop_builder l = {env,
                      s,
                      tfcl_find_loop_step(env->steps, s, TFCL_LOOP_TEST),
                      last,
                      step->inputs.count,
                      attr_of(step, "roles")->list.at,
                      in};
    lower_loop(b, &l);
    env->outputs[last] = l.initial;
    return;
  }
  tfcl_value selector = selector_of(b, in[0]);
  in[0] = step->kind == TFCL_MERGE ? lower_merge(b, selector, in + 1, step->inputs.count - 1)
                                   : lower_gate(b, step, selector);
  if (step->kind == TFCL_GATE && gate && !(tfcl_is_splat(in[0]) && !in[0]->constant.splat.i))
    in[0] = tfcl_and(b, gate, in[0]);
  env->outputs[s] = in;
}

// A step in a branch has its effects only if the branch is taken. That includes its errors.
static void lower_in_branch(tfcl_builder *b, tfcl_environment *env, int s, int last,
                            tfcl_value gate) {
  const tfcl_value *before = copy_values(b, env->inputs.at, env->inputs.count);
  int first_assertion = b->assertions.count;
  lower_step(b, env, s, last, gate);
  if (b->error) b->code = TFCL_UNIMPLEMENTED;
  for (int i = 0; i < env->inputs.count; i++)
    env->inputs.at[i] = tfcl_case(b, gate, env->inputs.at[i], before[i]);
  tfcl_guard_assertions(b, first_assertion, gate);
}

void tfcl_lower_steps(tfcl_builder *b, tfcl_environment *env, int from, int to) {
  for (int s = from, last; s < to && !b->error; s = last + 1) {
    const tfcl_step *step = &env->steps[s];
    last = step->kind == TFCL_LOOP_START ? tfcl_find_loop_step(env->steps, s, TFCL_LOOP_END) : s;
    const tfcl_value *gate = step->gate ? env->outputs[step->gate - 1] : NULL;
    if (step->gate && (!gate || (tfcl_is_splat(*gate) && !(*gate)->constant.splat.i)))
      env->outputs[last] = NULL;
    else if (gate && !tfcl_is_splat(*gate))
      lower_in_branch(b, env, s, last, *gate);
    else
      lower_step(b, env, s, last, NULL);
  }
}
