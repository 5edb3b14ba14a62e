// loops.c: the loops of a body. They start as the axes of the leading member, are split where a
// reshape needs it, and are merged where nothing tells them apart.
#include <string.h>

#include "compiler/nest/nest.h"

static void add_loop(tfcl_nest *body, tfcl_loop_kind role, int64_t extent) {
  body->loops[body->loop_count++] = (tfcl_loop){role, extent, false};
}

static void add_loops(tfcl_nest *body, tfcl_loop_kind role, tfcl_value x, int64_t from,
                      int64_t to) {
  for (int64_t d = from; d < to; d++) add_loop(body, role, x->shape.dims[d]);
}

// Loops that run once go, except that each role keeps one. If sizes are arguments that one stays
// in the indices, so that a size of 1 gives the same text as any other.
static void drop_idle_loops(tfcl_nest *body) {
  tfcl_nest kept = {0};
  for (tfcl_loop_kind role = 0; role < TFCL_LOOP_KIND_COUNT; role++)
    if (!tfcl_loops_of(body, role)) kept.loops[kept.loop_count++] = (tfcl_loop){role, 1, true};
  for (int l = 0; l < body->loop_count; l++) {
    tfcl_loop loop = body->loops[l];
    bool alone = tfcl_loop_extent(body, loop.role) == 1 && l == tfcl_innermost(body, loop.role);
    loop.trivial = alone && body->static_shapes;
    if (loop.extent > 1 || alone) kept.loops[kept.loop_count++] = loop;
  }
  body->loop_count = kept.loop_count;
  memcpy(body->loops, kept.loops, sizeof kept.loops);
}

// A reduction's operand with neighbouring axes of one kind joined: folded sizes are negative.
static tfcl_shape outline(tfcl_value x) {
  tfcl_shape runs = TFCL_SCALAR;
  for (int d = 0; d < x->in[0]->shape.rank; d++) {
    int64_t size = x->in[0]->shape.dims[d];
    bool folded = tfcl_has_bit(x->reduction.axes, d);
    if (runs.rank && folded == (runs.dims[runs.rank - 1] < 0))
      runs.dims[runs.rank - 1] *= size;
    else if (size > 1)
      tfcl_shape_add(&runs, folded ? -size : size);
  }
  return runs;
}

static bool fits_beside(tfcl_value x, tfcl_value leader) {
  if (x == leader) return true;
  if (tfcl_is_reduction(x)) {
    if (x->op != TFCL_REDUCE || leader->op != TFCL_REDUCE) return false;
    tfcl_shape own = outline(x), other = outline(leader);
    return x->reduction.split_size == leader->reduction.split_size && tfcl_same_shape(&own, &other);
  }
  if (tfcl_size(x) == tfcl_size(leader))
    return !tfcl_is_reduction(leader) || !leader->reduction.split_size;
  return leader->op == TFCL_REDUCE && tfcl_size(x) == tfcl_size(leader->in[0]);
}

bool tfcl_choose_loops(tfcl_nest *body, const tfcl_unit *unit, const tfcl_ints *members) {
  const tfcl_value *nodes = unit->graph.nodes.at;
  for (int i = 0; i < members->count && !body->reduction; i++)
    if (tfcl_is_reduction(nodes[members->at[i]])) body->reduction = nodes[members->at[i]];
  tfcl_value x = body->reduction ? body->reduction : nodes[members->at[0]];
  for (int i = 0; i < members->count; i++)
    if (!fits_beside(nodes[members->at[i]], x)) return false;

  if (body->reduction && x->reduction.split_size) add_loop(body, TFCL_LOOP_SPLIT, x->shape.dims[0]);
  if (x->op == TFCL_DOT) {
    tfcl_value lhs = x->in[0];
    int64_t rows_end = lhs->shape.rank - x->reduction.contracting;
    add_loops(body, TFCL_LOOP_BATCH, lhs, 0, x->reduction.batch);
    add_loops(body, TFCL_LOOP_PARALLEL, lhs, x->reduction.batch, rows_end);
    add_loops(body, TFCL_LOOP_REDUCE, lhs, rows_end, lhs->shape.rank);
    add_loops(body, TFCL_LOOP_N, x, tfcl_dot_first_n_axis(x), x->shape.rank);
  } else if (x->op == TFCL_REDUCE) {
    for (int d = 0; d < x->in[0]->shape.rank; d++)
      add_loop(body, tfcl_has_bit(x->reduction.axes, d) ? TFCL_LOOP_REDUCE : TFCL_LOOP_PARALLEL,
               x->in[0]->shape.dims[d]);
  } else {
    add_loops(body, TFCL_LOOP_PARALLEL, x, 0, x->shape.rank);
  }
  if (body->loop_count + TFCL_LOOP_KIND_COUNT > TFCL_MAX_LOOPS) return false;
  drop_idle_loops(body);
  return true;
}

// A store's index must stay one sum, with a term for each loop.
bool tfcl_split_loop(tfcl_nest *body) {
  _Static_assert(TFCL_MAX_TERMS + TFCL_LOOP_KIND_COUNT <= TFCL_MAX_LOOPS, "a split must find room");
  int terms = 0;
  for (int l = 0; l < body->loop_count; l++) terms += !body->loops[l].trivial;
  if (body->split_loop < 0 || terms >= TFCL_MAX_TERMS) return false;
  tfcl_loop *loop = &body->loops[body->split_loop];
  memmove(loop + 1, loop, (body->loop_count++ - body->split_loop) * sizeof *loop);
  loop[0].extent /= body->split_extent;
  loop[1].extent = body->split_extent;
  return true;
}

static int64_t scale_of(const tfcl_instr *sum, int loop) {
  for (int k = 0; sum->action == TFCL_DO_SUM && k < sum->term_count; k++)
    if (sum->terms[k].of == loop) return sum->terms[k].scale;
  return 0;
}

static void merge_if_alike(tfcl_nest *body, int outer, int inner) {
  for (int i = 0; i < body->instrs.count; i++) {
    const tfcl_instr *sum = &body->instrs.at[i];
    if (sum->live && scale_of(sum, outer) != scale_of(sum, inner) * body->loops[inner].extent)
      return;
  }
  for (int i = 0; i < body->instrs.count; i++) {
    tfcl_instr *sum = &body->instrs.at[i];
    if (sum->action != TFCL_DO_SUM) continue;
    int64_t count = 0;
    for (int k = 0; k < sum->term_count; k++)
      if (sum->terms[k].of != outer) sum->terms[count++] = sum->terms[k];
    sum->term_count = count;
  }
  body->loops[inner].extent *= body->loops[outer].extent;
  body->loops[outer].role = TFCL_LOOP_MERGED;
}

void tfcl_merge_loops(tfcl_nest *body) {
  int previous[TFCL_LOOP_KIND_COUNT] = {-1, -1, -1, -1, -1};
  for (int l = 0; l < body->loop_count; l++) {
    tfcl_loop_kind role = body->loops[l].role;
    if (previous[role] >= 0) merge_if_alike(body, previous[role], l);
    previous[role] = l;
  }
}

int64_t tfcl_loop_extent(const tfcl_nest *body, tfcl_loop_kind role) {
  int64_t extent = 1;
  for (int l = 0; l < body->loop_count; l++)
    if (body->loops[l].role == role) extent *= body->loops[l].extent;
  return extent;
}

uint32_t tfcl_loops_of(const tfcl_nest *body, tfcl_loop_kind role) {
  uint32_t loops = 0;
  for (int l = 0; l < body->loop_count; l++)
    if (body->loops[l].role == role) loops |= 1U << l;
  return loops;
}

int tfcl_innermost(const tfcl_nest *body, tfcl_loop_kind role) {
  int l = body->loop_count - 1;
  while (l > 0 && body->loops[l].role != role) l--;
  return l;
}

bool tfcl_reduces_rows(const tfcl_nest *body) {
  int folded = tfcl_innermost(body, TFCL_LOOP_REDUCE),
      kept = tfcl_innermost(body, TFCL_LOOP_PARALLEL);
  return !body->loops[folded].trivial && (folded > kept || body->loops[kept].trivial);
}
