// nest.c: builds a body by asking each member for its element at the loops' position, and passing
// that question down through views until it reaches memory.
#include "compiler/nest/nest.h"

// Which element of a node is wanted: by `flat` position, or, if that is -1, by an index per axis.
// Reshapes want the first form and other views the second, so each is converted only on demand.
typedef struct {
  int flat, axes[TFCL_MAX_RANK];
  int guard;  // If not -1: the position lies inside the node only where this holds.
} position;

// A member that has been computed, for later members to read.
typedef struct {
  tfcl_value node;
  int index, value;
} member;

typedef struct {
  tfcl_nest *body;
  const tfcl_unit *unit;
  TFCL_LIST(member) members;
  tfcl_map answers;  // From a node and a position to an instruction.
  bool failed;
} walk;

static int flat_index(walk *w, tfcl_value x, const position *at) {
  if (at->flat >= 0) return at->flat;
  int flat = tfcl_index_constant(w->body, 0);
  for (int d = 0; d < x->shape.rank; d++)
    flat = tfcl_index_add(w->body, flat, at->axes[d], tfcl_extent(&x->shape, d + 1, x->shape.rank));
  return flat;
}

static position by_axes(walk *w, tfcl_value x, position at) {
  if (at.flat < 0) return at;
  for (int64_t d = x->shape.rank - 1; d > 0; d--)
    tfcl_index_divide(w->body, at.flat, x->shape.dims[d], true, &at.flat, &at.axes[d]);
  at.axes[0] = at.flat;
  at.flat = -1;
  return at;
}

static int apply(walk *w, tfcl_opcode op, tfcl_dtype dtype, int first, int second, int third) {
  tfcl_instr instr = {TFCL_DO_APPLY, dtype, op, .in = {first, second, third}};
  return tfcl_add_instr(w->body, instr);
}

static int both(walk *w, int first, int second) {
  if (first < 0 || second < 0) return first < 0 ? second : first;
  return apply(w, TFCL_AND, TFCL_BOOL, first, second, -1);
}

// The test that 0 <= index < size, or -1 if that is sure.
static int within(walk *w, int index, int64_t size) {
  const tfcl_instr *sum = &w->body->instrs.at[index];
  if (w->body->static_shapes && sum->low >= 0 && sum->high < size) return -1;
  return tfcl_add_instr(w->body, tfcl_instruction(TFCL_DO_WITHIN, TFCL_BOOL, index, size));
}

static int element(walk *w, tfcl_value x, position at);

static int view(walk *w, tfcl_value x, position at) {
  position source = {.flat = -1, .guard = at.guard};
  for (int d = 0; d < x->in[0]->shape.rank; d++)
    source.axes[d] = tfcl_index_constant(w->body, x->view.start[d]);
  for (int d = 0; d < x->shape.rank; d++) {
    int64_t axis = x->view.axis[d];
    if (axis >= 0)
      source.axes[axis] = tfcl_index_add(w->body, source.axes[axis], at.axes[d], x->view.step[d]);
  }
  return element(w, x->in[0], source);
}

static int pad(walk *w, tfcl_value x, position at) {
  tfcl_nest *body = w->body;
  int inside = -1;
  for (int d = 0; d < x->shape.rank; d++) {
    if (!tfcl_has_bit(x->pad.axes, d)) continue;
    int64_t period = x->pad.interior[d] + 1;
    at.axes[d] = tfcl_index_add(body, at.axes[d], tfcl_index_constant(body, x->pad.low[d]), -1);
    inside = both(w, inside, within(w, at.axes[d], (x->in[0]->shape.dims[d] - 1) * period + 1));
    if (period == 1) continue;
    int phase;
    tfcl_index_divide(body, at.axes[d], period, false, &at.axes[d], &phase);
    inside = both(w, inside, within(w, phase, 1));
  }
  at.guard = both(w, at.guard, inside);
  int value = element(w, x->in[0], at);
  if (inside < 0) return value;
  int fill = element(w, x->in[1], (position){.flat = -1, .guard = -1});
  return apply(w, TFCL_SELECT, x->dtype, inside, value, fill);
}

// An element of the integer tensor `x`, as an index from 0 to `last`.
static int index_in(walk *w, tfcl_value x, position at, int64_t last) {
  tfcl_instr clamped = tfcl_instruction(TFCL_DO_CLAMP, TFCL_I32, element(w, x, at), last);
  return tfcl_index_of(w->body, tfcl_add_instr(w->body, clamped));
}

static int slice(walk *w, tfcl_value x, position at) {
  int64_t room = x->in[0]->shape.dims[x->axis] - x->shape.dims[x->axis];
  int start = index_in(w, x->in[1], (position){.flat = -1, .guard = -1}, room);
  at.axes[x->axis] = tfcl_index_add(w->body, at.axes[x->axis], start, 1);
  return element(w, x->in[0], at);
}

static int gather(walk *w, tfcl_value x, position at) {
  at.axes[x->axis] = index_in(w, x->in[1], at, x->in[0]->shape.dims[x->axis] - 1);
  return element(w, x->in[0], at);
}

static int custom(walk *w, tfcl_value x, position at) {
  _Static_assert((int)TFCL_MAX_INPUTS <= TFCL_MAX_TERMS, "each input needs a term");
  tfcl_instr instr = tfcl_instruction(TFCL_DO_CUSTOM, x->dtype, -1, x->id);
  instr.term_count = tfcl_operands(x);
  for (int k = 0; k < instr.term_count; k++) instr.terms[k].of = element(w, x->in[k], at);
  return tfcl_add_instr(w->body, instr);
}

static int conditional(walk *w, tfcl_value x, position at) {
  int condition = element(w, x->in[2], (position){.flat = -1, .guard = -1});
  int replacement = element(w, x->in[1], at);
  return apply(w, TFCL_SELECT, x->dtype, condition, replacement, element(w, x->in[0], at));
}

static int compute(walk *w, tfcl_value x, position at) {
  switch (x->op) {
    case TFCL_CONST:
      return tfcl_add_instr(w->body,
                            tfcl_instruction(TFCL_DO_CONSTANT, x->dtype, -1, x->constant.splat.i));
    case TFCL_IOTA: {
      int index = by_axes(w, x, at).axes[x->axis];
      return x->dtype == TFCL_I32 ? index : apply(w, TFCL_CONVERT, x->dtype, index, -1, -1);
    }
    case TFCL_RESHAPE:
      return element(w, x->in[0], (position){.flat = flat_index(w, x, &at), .guard = at.guard});
    case TFCL_VIEW: return view(w, x, by_axes(w, x, at));
    case TFCL_SLICE: return slice(w, x, by_axes(w, x, at));
    case TFCL_PAD: return pad(w, x, by_axes(w, x, at));
    case TFCL_GATHER: return gather(w, x, by_axes(w, x, at));
    case TFCL_CONDITIONAL: return conditional(w, x, at);
    case TFCL_CUSTOM: return custom(w, x, at);
    default: {
      int in[3] = {-1, -1, -1};
      for (int k = 0; k < tfcl_operands(x); k++) in[k] = element(w, x->in[k], at);
      return apply(w, x->op, x->dtype, in[0], in[1], in[2]);
    }
  }
}

static int fetch(walk *w, tfcl_value x, position at) {
  tfcl_nest *body = w->body;
  int index = flat_index(w, x, &at);
  for (int i = 0; i < w->members.count; i++) {
    if (w->members.at[i].node != x) continue;
    bool partial = tfcl_is_reduction(x) && x->reduction.split_size;
    if (partial || !tfcl_same_index(body, index, w->members.at[i].index)) w->failed = true;
    return w->members.at[i].value;
  }
  int operand = tfcl_ints_add(body->arena, &body->operands, (int)x->id);
  tfcl_instr load = tfcl_instruction(TFCL_DO_LOAD, x->dtype, index, operand);
  load.in[1] = at.guard;
  return tfcl_add_instr(body, load);
}

static int element(walk *w, tfcl_value x, position at) {
  struct {
    int node;
    position at;
  } question = {(int)x->id, at};
  int answer = tfcl_map_get(&w->answers, &question, sizeof question);
  if (answer >= 0) return answer;
  answer = tfcl_is_in_memory(w->unit, x) ? fetch(w, x, at) : compute(w, x, at);
  return tfcl_map_add(&w->answers, &question, sizeof question, answer);
}

static position over(walk *w, uint32_t roles) {
  return (position){.flat = tfcl_index_over(w->body, roles), .guard = -1};
}

static void add_member(walk *w, tfcl_value x, bool stored) {
  enum {
    POINTS = 1 << TFCL_LOOP_BATCH | 1 << TFCL_LOOP_PARALLEL | 1 << TFCL_LOOP_REDUCE,
    RHS = 1 << TFCL_LOOP_BATCH | 1 << TFCL_LOOP_REDUCE | 1 << TFCL_LOOP_N,
    RESULTS =
        1 << TFCL_LOOP_SPLIT | 1 << TFCL_LOOP_BATCH | 1 << TFCL_LOOP_PARALLEL | 1 << TFCL_LOOP_N,
  };
  tfcl_nest *body = w->body;
  bool per_result = !body->reduction || tfcl_size(x) == tfcl_size(body->reduction);
  position at = over(w, per_result ? RESULTS : POINTS);
  int value;
  if (tfcl_is_reduction(x)) {
    tfcl_instr total = {TFCL_DO_ACCUMULATE, x->dtype, x->reduction.combiner, .in = {-1, -1, -1}};
    total.in[0] = element(w, x->in[0], over(w, POINTS));
    // The schedule reads a packed operand itself, and needs only to know where that begins.
    if (x->op == TFCL_DOT)
      total.in[1] = element(w, x->in[1], over(w, x->reduction.panel ? 0 : RHS));
    value = tfcl_add_instr(body, total);
  } else {
    value = compute(w, x, at);
  }
  TFCL_PUSH(body->arena, w->members, (member){x, at.flat, value});
  if (!stored) return;
  int operand = tfcl_ints_add(body->arena, &body->operands, (int)x->id);
  TFCL_PUSH(body->arena, body->stores, (tfcl_store){operand, at.flat, value, per_result});
}

static void find_live_instrs(tfcl_nest *body) {
  tfcl_instr *all = body->instrs.at;
  for (int i = 0; i < body->stores.count; i++)
    all[body->stores.at[i].index].live = all[body->stores.at[i].value].live = true;
  for (int i = body->instrs.count - 1; i >= 0; i--) {
    int inputs[TFCL_MAX_TERMS];
    for (int k = all[i].live ? tfcl_inputs_of(&all[i], inputs) : 0; k--;)
      all[inputs[k]].live = true;
  }
}

static void find_dependencies(tfcl_nest *body) {
  uint32_t results =
      ~(tfcl_loops_of(body, TFCL_LOOP_REDUCE) | tfcl_loops_of(body, TFCL_LOOP_MERGED));
  for (int i = 0; i < body->instrs.count; i++) {
    tfcl_instr *instr = &body->instrs.at[i];
    int inputs[TFCL_MAX_TERMS];
    instr->loops = instr->action == TFCL_DO_LOOP ? 1U << i : 0;
    for (int k = tfcl_inputs_of(instr, inputs); k--;) {
      instr->loops |= body->instrs.at[inputs[k]].loops;
      instr->pass = (int)tfcl_max_i64(instr->pass, body->instrs.at[inputs[k]].pass);
    }
    if (instr->action != TFCL_DO_ACCUMULATE) continue;
    instr->loops = results;
    body->passes = (int)tfcl_max_i64(body->passes, ++instr->pass);
  }
  for (int i = 0; i < body->stores.count; i++)
    if (!body->stores.at[i].per_result)
      body->passes =
          (int)tfcl_max_i64(body->passes, body->instrs.at[body->stores.at[i].value].pass + 1);
}

bool tfcl_build_nest(tfcl_arena *arena, const tfcl_unit *unit, const tfcl_ints *members,
                     tfcl_store_mode storing, tfcl_nest *body) {
  // A kernel that seldom runs is not worth compiling for each shape.
  bool literal = unit->static_shapes && !tfcl_predicate_of(unit, members);
  *body = (tfcl_nest){.arena = arena, .static_shapes = literal, .nodes = unit->graph.nodes.at};
  if (!tfcl_choose_loops(body, unit, members)) return false;
  walk w;
  do {
    w = (walk){.body = body, .unit = unit, .answers = {.arena = arena}};
    body->cse = (tfcl_map){.arena = arena};
    body->instrs.count = body->stores.count = body->operands.count = 0;
    body->split_loop = -1;
    for (int l = 0; l < body->loop_count; l++)
      tfcl_add_instr(body, tfcl_instruction(TFCL_DO_LOOP, TFCL_I32, -1, l));
    for (int i = 0; i < members->count; i++)
      add_member(&w, unit->graph.nodes.at[members->at[i]],
                 storing == TFCL_STORE_ALL || unit->info[members->at[i]].stored);
  } while (tfcl_split_loop(body));
  if (w.failed || body->operands.count + !!tfcl_predicate_of(unit, members) > TFCL_MAX_OPERANDS)
    return false;
  find_live_instrs(body);
  tfcl_merge_loops(body);
  find_dependencies(body);
  return true;
}

bool tfcl_can_store_in_place(const tfcl_nest *body, tfcl_value x, tfcl_value old) {
  int source = tfcl_ints_find(&body->operands, (int)old->id), index = -1;
  for (int i = 0; i < body->stores.count; i++) {
    const tfcl_store *store = &body->stores.at[i];
    if (body->operands.at[store->operand] == x->id && (store->per_result || body->passes == 1))
      index = store->index;
  }
  // A dot's operands are read by other work-items than the one that writes, whatever their index.
  int last_shared = -1;
  for (int i = 0; i < body->instrs.count; i++)
    if (body->instrs.at[i].action == TFCL_DO_ACCUMULATE && body->reduction->op == TFCL_DOT)
      last_shared = i;
  for (int i = 0; i < body->instrs.count; i++) {
    const tfcl_instr *load = &body->instrs.at[i];
    if (load->action != TFCL_DO_LOAD || load->number != source) continue;
    if (load->in[0] != index || i < last_shared) return false;
  }
  return true;
}
