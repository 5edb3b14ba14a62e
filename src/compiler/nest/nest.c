// nest.c: builds a loop nest by requesting each member's element at the current loop position, and
// propagating that index through views and inlined producers down to loads.
#include "compiler/nest/nest.h"

// The position of an element: a row-major `flat` index or, if that is -1, an index per axis.
// Reshapes need the first form and other views the second, so conversion happens only on demand.
typedef struct {
  int flat, axes[TFCL_MAX_RANK];
  int guard;  // If not -1: the position is in bounds only where this instruction is true.
} position;

// A member that has been computed, for later members to read.
typedef struct {
  tfcl_value node;
  int index, value;
} member;

typedef struct {
  tfcl_nest *nest;
  const tfcl_unit *unit;
  tfcl_value leader;
  TFCL_LIST(member) members;
  tfcl_map memo;  // From a node and a position to an instruction.
  bool in_part;   // The position is in a known part of a member, so bounds decide many tests.
  bool failed;
} walk;

static int flat_index(walk *w, tfcl_value x, const position *at) {
  if (at->flat >= 0) return at->flat;
  int flat = tfcl_index_constant(w->nest, 0);
  for (int d = 0; d < x->shape.rank; d++)
    flat = tfcl_index_add(w->nest, flat, at->axes[d], tfcl_extent(&x->shape, d + 1, x->shape.rank));
  return flat;
}

static position by_axes(walk *w, tfcl_value x, position at) {
  if (at.flat < 0) return at;
  for (int64_t d = x->shape.rank - 1; d > 0; d--)
    tfcl_index_divide(w->nest, at.flat, x->shape.dims[d], true, &at.flat, &at.axes[d]);
  at.axes[0] = at.flat;
  at.flat = -1;
  return at;
}

static int apply(walk *w, tfcl_opcode op, tfcl_dtype dtype, int first, int second, int third) {
  tfcl_instr instr = {TFCL_DO_APPLY, dtype, op, .in = {first, second, third}};
  return tfcl_add_instr(w->nest, instr);
}

static int logical_and(walk *w, int first, int second) {
  if (first < 0 || second < 0) return first < 0 ? second : first;
  return apply(w, TFCL_AND, TFCL_BOOL, first, second, -1);
}

// The test that 0 <= index < size, or -1 if that always holds. A test keeps loops from merging, and
// so may set the order of a reduction, which must be the same with static and dynamic shapes.
static int in_bounds(walk *w, int index, int64_t size) {
  const tfcl_instr *sum = &w->nest->instrs.at[index];
  bool reduces = w->nest->reduction && w->nest->reduction->op == TFCL_REDUCE;
  if (((w->nest->static_shapes && !reduces) || w->in_part) && sum->low >= 0 && sum->high < size)
    return -1;
  return tfcl_add_instr(w->nest, tfcl_make_instr(TFCL_DO_IN_BOUNDS, TFCL_BOOL, index, size));
}

static int element(walk *w, tfcl_value x, position at);

static int view(walk *w, tfcl_value x, position at) {
  position source = {.flat = -1, .guard = at.guard};
  for (int d = 0; d < x->in[0]->shape.rank; d++)
    source.axes[d] = tfcl_index_constant(w->nest, x->view.start[d]);
  for (int d = 0; d < x->shape.rank; d++) {
    int64_t axis = x->view.axis[d];
    if (axis >= 0)
      source.axes[axis] = tfcl_index_add(w->nest, source.axes[axis], at.axes[d], x->view.step[d]);
  }
  return element(w, x->in[0], source);
}

static int pad(walk *w, tfcl_value x, position at) {
  tfcl_nest *nest = w->nest;
  int inside = -1;
  for (int d = 0; d < x->shape.rank; d++) {
    if (!tfcl_has_bit(x->pad.axes, d)) continue;
    int64_t period = x->pad.interior[d] + 1;
    at.axes[d] = tfcl_index_add(nest, at.axes[d], tfcl_index_constant(nest, x->pad.low[d]), -1);
    int64_t span = (x->in[0]->shape.dims[d] - 1) * period + 1;
    const tfcl_instr *index = &nest->instrs.at[at.axes[d]];
    if (w->in_part && (index->high < 0 || index->low >= span))
      return element(w, x->in[1], (position){.flat = -1, .guard = -1});
    inside = logical_and(w, inside, in_bounds(w, at.axes[d], span));
    if (period == 1) continue;
    int phase;
    tfcl_index_divide(nest, at.axes[d], period, false, &at.axes[d], &phase);
    inside = logical_and(w, inside, in_bounds(w, phase, 1));
  }
  at.guard = logical_and(w, at.guard, inside);
  int value = element(w, x->in[0], at);
  if (inside < 0) return value;
  int fill = element(w, x->in[1], (position){.flat = -1, .guard = -1});
  return apply(w, TFCL_SELECT, x->dtype, inside, value, fill);
}

// An element of the integer tensor `x`, as an index clamped to [0, last].
static int clamped_index(walk *w, tfcl_value x, position at, int64_t last) {
  tfcl_instr clamped = tfcl_make_instr(TFCL_DO_CLAMP, TFCL_I32, element(w, x, at), last);
  return tfcl_index_of(w->nest, tfcl_add_instr(w->nest, clamped));
}

static int dynamic_slice(walk *w, tfcl_value x, position at) {
  int64_t max_start = x->in[0]->shape.dims[x->axis] - x->shape.dims[x->axis];
  int start = clamped_index(w, x->in[1], (position){.flat = -1, .guard = -1}, max_start);
  at.axes[x->axis] = tfcl_index_add(w->nest, at.axes[x->axis], start, 1);
  return element(w, x->in[0], at);
}

static int gather(walk *w, tfcl_value x, position at) {
  at.axes[x->axis] = clamped_index(w, x->in[1], at, x->in[0]->shape.dims[x->axis] - 1);
  return element(w, x->in[0], at);
}

// The position of a LOAD's element along one axis of the tensor. The start is first brought near
// the tensor, which changes no element and keeps the index arithmetic from overflowing.
static int load_index(walk *w, tfcl_value x, position at, int axis, int *inside) {
  tfcl_nest *nest = w->nest;
  tfcl_value start = x->in[1 + axis];
  int64_t size = x->in[0]->shape.dims[axis], extent = 1;
  int offset = tfcl_index_constant(nest, 0);
  for (int d = 0; d < x->shape.rank; d++)
    if (x->load.axis[d] == axis) offset = at.axes[d], extent = x->shape.dims[d];
  int64_t known = tfcl_is_splat(start) ? start->constant.splat.i : -1;
  if (known >= 0 && known + extent <= size)
    return tfcl_index_add(nest, offset, tfcl_index_constant(nest, known), 1);

  int first = element(w, start, start->shape.rank ? at : (position){.flat = -1, .guard = -1});
  int margin = tfcl_index_constant(nest, extent);
  first = apply(w, TFCL_ADD, TFCL_I32, first, margin, -1);
  nest->in_tile = false;
  first = tfcl_add_instr(nest, tfcl_make_instr(TFCL_DO_CLAMP, TFCL_I32, first, size + extent));
  nest->in_tile = true;
  int index =
      tfcl_index_add(nest, tfcl_index_add(nest, offset, margin, -1), tfcl_index_of(nest, first), 1);
  nest->in_tile = false;
  *inside = logical_and(w, *inside, in_bounds(w, index, size));
  index = tfcl_add_instr(nest, tfcl_make_instr(TFCL_DO_GUARDED, TFCL_I32, index, size - 1));
  nest->in_tile = true;
  return tfcl_index_of(nest, index);
}

static int load_tile(walk *w, tfcl_value x, position at) {
  position source = {.flat = -1};
  int inside = -1;
  for (int axis = 0; axis < x->load.starts; axis++)
    source.axes[axis] = load_index(w, x, at, axis, &inside);
  source.guard = logical_and(w, at.guard, inside);
  w->nest->in_tile = false;
  int value = element(w, x->in[0], source);
  w->nest->in_tile = true;
  if (inside < 0) return value;
  int zero = tfcl_add_instr(w->nest, tfcl_make_instr(TFCL_DO_CONSTANT, x->dtype, -1, 0));
  return apply(w, TFCL_SELECT, x->dtype, inside, value, zero);
}

static int custom(walk *w, tfcl_value x, position at) {
  _Static_assert((int)TFCL_MAX_INPUTS <= TFCL_MAX_TERMS, "each input needs a term");
  tfcl_instr instr = tfcl_make_instr(TFCL_DO_CUSTOM, x->dtype, -1, x->id);
  instr.term_count = tfcl_operands(x);
  for (int k = 0; k < instr.term_count; k++) instr.terms[k].of = element(w, x->in[k], at);
  return tfcl_add_instr(w->nest, instr);
}

static int conditional(walk *w, tfcl_value x, position at) {
  int condition = element(w, x->in[2], (position){.flat = -1, .guard = -1});
  int replacement = element(w, x->in[1], at);
  return apply(w, TFCL_SELECT, x->dtype, condition, replacement, element(w, x->in[0], at));
}

static int random_word(walk *w, tfcl_value x, position at) {
  tfcl_instr instr = tfcl_make_instr(TFCL_DO_RANDOM, x->dtype, -1, x->random.spacing);
  if (x->random.spacing) at = by_axes(w, x, at), instr.in[1] = at.axes[0];
  instr.in[0] = x->random.spacing ? at.axes[1] : flat_index(w, x, &at);
  for (; instr.term_count < 3; instr.term_count++) {
    position word = {tfcl_index_constant(w->nest, instr.term_count == 2), .guard = -1};
    instr.terms[instr.term_count].of = element(w, x->in[instr.term_count > 0], word);
  }
  return tfcl_add_instr(w->nest, instr);
}

// For the select of a concatenation: the operand that the position lies in, if that is known.
static tfcl_value selected_part(walk *w, tfcl_value x, position at) {
  int64_t axis, seam;
  if (!w->in_part || !tfcl_find_seam(x, &axis, &seam)) return NULL;
  int along = by_axes(w, x, at).axes[axis];
  const tfcl_instr *index = &w->nest->instrs.at[along];
  return index->high < seam ? x->in[1] : index->low >= seam ? x->in[2] : NULL;
}

static int compute(walk *w, tfcl_value x, position at) {
  tfcl_value part = selected_part(w, x, at);
  if (part) return element(w, part, at);
  switch (x->op) {
    case TFCL_CONST:
      return tfcl_add_instr(w->nest,
                            tfcl_make_instr(TFCL_DO_CONSTANT, x->dtype, -1, x->constant.splat.i));
    case TFCL_COUNTER:
      return tfcl_add_instr(w->nest, tfcl_make_instr(TFCL_DO_COUNTER, x->dtype, -1, 0));
    case TFCL_IOTA: {
      int index = by_axes(w, x, at).axes[x->axis];
      return x->dtype == TFCL_I32 ? index : apply(w, TFCL_CONVERT, x->dtype, index, -1, -1);
    }
    case TFCL_RESHAPE:
      return element(w, x->in[0], (position){.flat = flat_index(w, x, &at), .guard = at.guard});
    case TFCL_VIEW: return view(w, x, by_axes(w, x, at));
    case TFCL_DYNAMIC_SLICE: return dynamic_slice(w, x, by_axes(w, x, at));
    case TFCL_PAD: return pad(w, x, by_axes(w, x, at));
    case TFCL_GATHER: return gather(w, x, by_axes(w, x, at));
    case TFCL_LOAD: return load_tile(w, x, by_axes(w, x, at));
    case TFCL_CONDITIONAL: return conditional(w, x, at);
    case TFCL_CUSTOM: return custom(w, x, at);
    case TFCL_RANDOM: return random_word(w, x, at);
    default: {
      int in[3] = {-1, -1, -1};
      for (int k = 0; k < tfcl_operands(x); k++) in[k] = element(w, x->in[k], at);
      return apply(w, x->op, x->dtype, in[0], in[1], in[2]);
    }
  }
}

// Loads an element, or forwards it from an earlier member, which must have the same index.
static int load_or_forward(walk *w, tfcl_value x, position at) {
  tfcl_nest *nest = w->nest;
  int index = flat_index(w, x, &at);
  bool is_member = false, partial = tfcl_is_reduction(x) && x->reduction.split_size;
  for (int i = 0; i < w->members.count; i++) {
    if (w->members.at[i].node != x) continue;
    if (!partial && tfcl_same_index(nest, index, w->members.at[i].index))
      return w->members.at[i].value;
    is_member = true;
  }
  w->failed |= is_member;
  int operand = tfcl_ints_add(nest->arena, &nest->operands, (int)x->id);
  tfcl_instr load = tfcl_make_instr(TFCL_DO_LOAD, x->dtype, index, operand);
  load.in[1] = at.guard;
  return tfcl_add_instr(nest, load);
}

static int element(walk *w, tfcl_value x, position at) {
  struct {
    int node;
    position at;
  } key = {(int)x->id, at};
  int instr = tfcl_map_get(&w->memo, &key, sizeof key);
  if (instr >= 0) return instr;
  instr = tfcl_is_in_memory(w->unit, x) ? load_or_forward(w, x, at) : compute(w, x, at);
  return tfcl_map_add(&w->memo, &key, sizeof key, instr);
}

static position position_over(walk *w, uint32_t kinds) {
  return (position){.flat = tfcl_index_over(w->nest, kinds), .guard = -1};
}

// Where the UPDATE_SLICE `x` stores this element of its update.
static int updated_index(walk *w, tfcl_value x, position at) {
  int start =
      clamped_index(w, x->in[2], (position){.flat = -1, .guard = -1}, tfcl_last_update_start(x));
  bool contiguous = tfcl_extent(&x->in[1]->shape, 0, x->axis) == 1;
  if (!contiguous) at = by_axes(w, x->in[1], at);
  return tfcl_index_add(w->nest, flat_index(w, x, &at), start, tfcl_update_stride(x));
}

// `run` is 0, or for one of several parts what tfcl_part_run() gives.
static void add_part(walk *w, tfcl_value x, bool stored, int64_t run, int64_t part) {
  enum {
    POINTS = 1 << TFCL_LOOP_BATCH | 1 << TFCL_LOOP_PARALLEL | 1 << TFCL_LOOP_REDUCE,
    RHS = 1 << TFCL_LOOP_BATCH | 1 << TFCL_LOOP_REDUCE | 1 << TFCL_LOOP_N,
    RESULTS =
        1 << TFCL_LOOP_SPLIT | 1 << TFCL_LOOP_BATCH | 1 << TFCL_LOOP_PARALLEL | 1 << TFCL_LOOP_N,
  };
  tfcl_nest *nest = w->nest;
  bool per_result =
      !nest->reduction || tfcl_size(tfcl_computed_part(x)) == tfcl_size(nest->reduction);
  position at = position_over(w, per_result ? RESULTS : POINTS);
  int value;
  if ((w->in_part = run)) {
    int outer, inner;
    int64_t parts = tfcl_size(tfcl_computed_part(x)) / tfcl_loop_extent(nest, TFCL_LOOP_PARALLEL);
    tfcl_index_divide(nest, at.flat, run, true, &outer, &inner);
    inner = tfcl_index_add(nest, inner, tfcl_index_constant(nest, part), run);
    at.flat = tfcl_index_add(nest, inner, outer, parts * run);
  }
  if (tfcl_is_reduction(x)) {
    tfcl_instr acc = {TFCL_DO_ACCUMULATE, x->dtype, x->reduction.combiner, .in = {-1, -1, -1}};
    acc.in[0] = element(w, x->in[0], position_over(w, POINTS));
    // The schedule indexes a prepacked operand itself, and needs only its base address.
    if (x->op == TFCL_DOT)
      acc.in[1] = element(w, x->in[1], position_over(w, x->reduction.panel ? 0 : RHS));
    value = tfcl_add_instr(nest, acc);
  } else if (x->op == TFCL_UPDATE_SLICE) {
    value = element(w, x->in[1], at);
    at.flat = updated_index(w, x, at);
  } else {
    value = compute(w, x, at);
  }
  TFCL_PUSH(nest->arena, w->members, (member){x, at.flat, value});
  if (!stored) return;
  int operand = tfcl_ints_add(nest->arena, &nest->operands, (int)x->id);
  TFCL_PUSH(nest->arena, nest->stores, (tfcl_store){operand, at.flat, value, per_result});
}

static void add_scatter(walk *w, tfcl_value x) {
  tfcl_nest *nest = w->nest;
  TFCL_PUSH(nest->arena, nest->operands, (int)tfcl_skip_reshape(x->in[0])->id);
  int operand = TFCL_PUSH(nest->arena, nest->operands, (int)x->id);
  int row = element(w, x->in[1], position_over(w, 1 << TFCL_LOOP_PARALLEL));
  int value = element(w, x->in[2], position_over(w, 1 << TFCL_LOOP_PARALLEL | 1 << TFCL_LOOP_N));
  TFCL_PUSH(nest->arena, nest->stores, (tfcl_store){operand, row, value, true});
}

static void add_member(walk *w, tfcl_value x, bool stored) {
  if (x->op == TFCL_SCATTER) {
    add_scatter(w, x);
    return;
  }
  int64_t size = tfcl_size(tfcl_computed_part(x));
  int64_t parts = w->nest->reduction ? 1 : size / tfcl_size(tfcl_computed_part(w->leader));
  for (int64_t part = 0; part < parts; part++)
    add_part(w, x, stored, parts > 1 ? tfcl_part_run(x, w->leader) : 0, part);
}

static void find_live_instrs(tfcl_nest *nest) {
  tfcl_instr *all = nest->instrs.at;
  for (int i = 0; i < nest->stores.count; i++)
    all[nest->stores.at[i].index].live = all[nest->stores.at[i].value].live = true;
  for (int i = nest->instrs.count - 1; i >= 0; i--) {
    int inputs[TFCL_MAX_TERMS];
    for (int k = all[i].live ? tfcl_instr_inputs(&all[i], inputs) : 0; k--;)
      all[inputs[k]].live = true;
  }
}

static void find_dependencies(tfcl_nest *nest) {
  uint32_t results =
      ~(tfcl_loops_of(nest, TFCL_LOOP_REDUCE) | tfcl_loops_of(nest, TFCL_LOOP_MERGED));
  for (int i = 0; i < nest->instrs.count; i++) {
    tfcl_instr *instr = &nest->instrs.at[i];
    int inputs[TFCL_MAX_TERMS];
    instr->loops = instr->kind == TFCL_DO_LOOP ? 1U << i : 0;
    for (int k = tfcl_instr_inputs(instr, inputs); k--;) {
      instr->loops |= nest->instrs.at[inputs[k]].loops;
      instr->pass = (int)tfcl_max_i64(instr->pass, nest->instrs.at[inputs[k]].pass);
    }
    if (instr->kind != TFCL_DO_ACCUMULATE) continue;
    instr->loops = results;
    nest->passes = (int)tfcl_max_i64(nest->passes, ++instr->pass);
  }
  for (int i = 0; i < nest->stores.count; i++)
    if (!nest->stores.at[i].per_result)
      nest->passes =
          (int)tfcl_max_i64(nest->passes, nest->instrs.at[nest->stores.at[i].value].pass + 1);
}

bool tfcl_build_nest(tfcl_arena *arena, const tfcl_unit *unit, const tfcl_ints *members,
                     tfcl_store_mode mode, tfcl_nest *nest) {
  // A predicated kernel seldom runs, so it is not worth compiling for each shape.
  bool static_shapes = unit->static_shapes && !tfcl_predicate_of(unit, members);
  *nest = (tfcl_nest){.arena = arena,
                      .static_shapes = static_shapes,
                      .nodes = unit->graph.nodes.at,
                      .in_region = unit->region};
  if (!tfcl_choose_loops(nest, unit, members)) return false;
  walk w;
  do {
    w = (walk){.nest = nest,
               .unit = unit,
               .leader = nest->nodes[members->at[0]],
               .memo = {.arena = arena}};
    nest->cse = (tfcl_map){.arena = arena};
    nest->instrs.count = nest->stores.count = nest->operands.count = 0;
    nest->split_loop = -1;
    for (int l = 0; l < nest->loop_count; l++)
      tfcl_add_instr(nest, tfcl_make_instr(TFCL_DO_LOOP, TFCL_I32, -1, l));
    for (int i = 0; i < members->count; i++)
      add_member(&w, unit->graph.nodes.at[members->at[i]],
                 mode == TFCL_STORE_ALL || unit->info[members->at[i]].stored);
  } while (tfcl_split_loop(nest));
  if (w.failed || nest->stores.count > TFCL_MAX_OPERANDS ||
      nest->operands.count + !!tfcl_predicate_of(unit, members) > TFCL_MAX_OPERANDS)
    return false;
  find_live_instrs(nest);
  tfcl_merge_loops(nest);
  find_dependencies(nest);
  return true;
}

int tfcl_build_tile_nest(tfcl_arena *arena, const tfcl_unit *unit, tfcl_value x, int64_t rows,
                         tfcl_nest *nest) {
  *nest = (tfcl_nest){arena,
                      unit->static_shapes,
                      unit->graph.nodes.at,
                      .loop_count = 2,
                      .loops = {{TFCL_LOOP_PARALLEL, rows}, {TFCL_LOOP_N, tfcl_size(x) / rows}},
                      .cse = {.arena = arena},
                      .in_tile = true};
  for (int i = 0; i < unit->graph.params.count; i++)
    TFCL_PUSH(arena, nest->operands, (int)unit->graph.params.at[i].value->id);
  for (int l = 0; l < nest->loop_count; l++) {
    nest->loops[l].trivial = nest->loops[l].extent == 1;
    tfcl_add_instr(nest, tfcl_make_instr(TFCL_DO_LOOP, TFCL_I32, -1, l));
  }
  walk w = {nest, unit, .memo = {.arena = arena}};
  int value = element(&w, x, position_over(&w, 1 << TFCL_LOOP_PARALLEL | 1 << TFCL_LOOP_N));
  nest->instrs.at[value].live = true;
  find_live_instrs(nest);
  find_dependencies(nest);
  return value;
}

bool tfcl_can_store_in_place(const tfcl_nest *nest, tfcl_value x, tfcl_value old) {
  int source = tfcl_ints_find(&nest->operands, (int)old->id), index = -1;
  for (int i = 0; i < nest->stores.count; i++) {
    const tfcl_store *store = &nest->stores.at[i];
    if (nest->operands.at[store->operand] == x->id && (store->per_result || nest->passes == 1))
      index = store->index;
  }
  // Whatever their index, a dot's operands are also read by work-items other than the writer.
  int last_shared = -1;
  for (int i = 0; i < nest->instrs.count; i++)
    if (nest->instrs.at[i].kind == TFCL_DO_ACCUMULATE && nest->reduction->op == TFCL_DOT)
      last_shared = i;
  for (int i = 0; i < nest->instrs.count; i++) {
    const tfcl_instr *load = &nest->instrs.at[i];
    if (load->kind != TFCL_DO_LOAD || load->imm != source) continue;
    if (load->in[0] != index || i < last_shared) return false;
  }
  return true;
}
