// loops.c: the loops of a nest. They start as the axes of the leading member, are split where a
// reshape needs it, and are merged where no index distinguishes them.
#include <string.h>

#include "compiler/nest/nest.h"

static void add_loop(tfcl_nest *nest, tfcl_loop_kind kind, int64_t extent) {
  nest->loops[nest->loop_count++] = (tfcl_nest_loop){kind, extent, false};
}

static void add_loops(tfcl_nest *nest, tfcl_loop_kind kind, tfcl_value x, int64_t from,
                      int64_t to) {
  for (int64_t d = from; d < to; d++) add_loop(nest, kind, x->shape.dims[d]);
}

// Drops loops of extent 1, but keeps one loop of each kind. With dynamic shapes that loop stays in
// the indices, so that a size of 1 gives the same kernel text as any other.
static void drop_unit_loops(tfcl_nest *nest) {
  tfcl_nest kept = {0};
  for (tfcl_loop_kind kind = 0; kind < TFCL_LOOP_KIND_COUNT; kind++)
    if (!tfcl_loops_of(nest, kind)) kept.loops[kept.loop_count++] = (tfcl_nest_loop){kind, 1, true};
  for (int l = 0; l < nest->loop_count; l++) {
    tfcl_nest_loop loop = nest->loops[l];
    bool only = tfcl_loop_extent(nest, loop.kind) == 1 && l == tfcl_innermost(nest, loop.kind);
    loop.trivial = only && nest->static_shapes;
    if (loop.extent > 1 || only) kept.loops[kept.loop_count++] = loop;
  }
  nest->loop_count = kept.loop_count;
  memcpy(nest->loops, kept.loops, sizeof kept.loops);
}

// The operand's shape with adjacent axes of one kind merged. Reduced extents are negated.
static tfcl_shape reduction_pattern(tfcl_value x) {
  tfcl_shape pattern = TFCL_SCALAR;
  for (int d = 0; d < x->in[0]->shape.rank; d++) {
    int64_t size = x->in[0]->shape.dims[d];
    bool reduced = tfcl_has_bit(x->reduction.axes, d);
    if (pattern.rank && reduced == (pattern.dims[pattern.rank - 1] < 0))
      pattern.dims[pattern.rank - 1] *= size;
    else if (size > 1)
      tfcl_shape_add(&pattern, reduced ? -size : size);
  }
  return pattern;
}

int64_t tfcl_part_run(tfcl_value x, tfcl_value leader) {
  enum { MAX_PARTS = 4 };
  const tfcl_shape *whole = &tfcl_computed_part(x)->shape,
                   *part = &tfcl_computed_part(leader)->shape;
  int64_t parts = tfcl_elements(whole) / tfcl_elements(part), run = 1, p = part->rank - 1;
  if (tfcl_is_reduction(leader) || parts < 2 || parts > MAX_PARTS ||
      parts * tfcl_elements(part) != tfcl_elements(whole))
    return 0;
  for (int64_t d = whole->rank - 1; d >= 0; d--) {
    while (p >= 0 && part->dims[p] == 1) p--;
    int64_t size = p < 0 ? 1 : part->dims[p];
    if (whole->dims[d] == 1) continue;
    if (whole->dims[d] == parts * size) return run * size;
    if (whole->dims[d] != size) return whole->dims[d] == parts ? run : 0;
    run *= size, p--;
  }
  return 0;
}

static bool fits_loops_of(tfcl_value x, tfcl_value leader) {
  if (x == leader) return true;
  if (tfcl_is_reduction(x)) {
    if (x->op != TFCL_REDUCE || leader->op != TFCL_REDUCE) return false;
    tfcl_shape own = reduction_pattern(x), other = reduction_pattern(leader);
    return x->reduction.split_size == leader->reduction.split_size && tfcl_same_shape(&own, &other);
  }
  int64_t size = tfcl_size(tfcl_computed_part(x));
  if (size == tfcl_size(tfcl_computed_part(leader)))
    return !tfcl_is_reduction(leader) || !leader->reduction.split_size;
  return leader->op == TFCL_REDUCE ? size == tfcl_size(leader->in[0]) : tfcl_part_run(x, leader);
}

bool tfcl_choose_loops(tfcl_nest *nest, const tfcl_unit *unit, const tfcl_ints *members) {
  const tfcl_value *nodes = unit->graph.nodes.at;
  for (int i = 0; i < members->count && !nest->reduction; i++)
    if (tfcl_is_reduction(nodes[members->at[i]])) nest->reduction = nodes[members->at[i]];
  tfcl_value x = nest->reduction ? nest->reduction : nodes[members->at[0]];
  for (int i = 0; i < members->count; i++)
    if (!fits_loops_of(nodes[members->at[i]], x)) return false;

  if (nest->reduction && x->reduction.split_size) add_loop(nest, TFCL_LOOP_SPLIT, x->shape.dims[0]);
  if (x->op == TFCL_DOT) {
    tfcl_value lhs = x->in[0];
    int64_t m_end = lhs->shape.rank - x->reduction.contracting;
    add_loops(nest, TFCL_LOOP_BATCH, lhs, 0, x->reduction.batch);
    add_loops(nest, TFCL_LOOP_PARALLEL, lhs, x->reduction.batch, m_end);
    add_loops(nest, TFCL_LOOP_REDUCE, lhs, m_end, lhs->shape.rank);
    add_loops(nest, TFCL_LOOP_N, x, tfcl_dot_first_n_axis(x), x->shape.rank);
  } else if (x->op == TFCL_REDUCE) {
    for (int d = 0; d < x->in[0]->shape.rank; d++)
      add_loop(nest, tfcl_has_bit(x->reduction.axes, d) ? TFCL_LOOP_REDUCE : TFCL_LOOP_PARALLEL,
               x->in[0]->shape.dims[d]);
  } else if (x->op == TFCL_SCATTER) {
    add_loop(nest, TFCL_LOOP_PARALLEL, tfcl_size(x->in[1]));
    if (x->shape.dims[1] > 1) add_loop(nest, TFCL_LOOP_N, x->shape.dims[1]);
  } else {
    add_loops(nest, TFCL_LOOP_PARALLEL, tfcl_computed_part(x), 0, x->shape.rank);
  }
  if (nest->loop_count + TFCL_LOOP_KIND_COUNT > TFCL_MAX_LOOPS) return false;
  drop_unit_loops(nest);
  return true;
}

// The loop count is limited so that a store's index stays one affine sum, with a term per loop.
bool tfcl_split_loop(tfcl_nest *nest) {
  _Static_assert(TFCL_MAX_TERMS + TFCL_LOOP_KIND_COUNT <= TFCL_MAX_LOOPS, "a split must find room");
  int terms = 0;
  for (int l = 0; l < nest->loop_count; l++) terms += !nest->loops[l].trivial;
  if (nest->split_loop < 0 || terms >= TFCL_MAX_TERMS) return false;
  tfcl_nest_loop *loop = &nest->loops[nest->split_loop];
  memmove(loop + 1, loop, (nest->loop_count++ - nest->split_loop) * sizeof *loop);
  loop[0].extent /= nest->split_extent;
  loop[1].extent = nest->split_extent;
  return true;
}

static int64_t scale_of(const tfcl_instr *sum, int loop) {
  for (int k = 0; sum->kind == TFCL_DO_AFFINE && k < sum->term_count; k++)
    if (sum->terms[k].of == loop) return sum->terms[k].scale;
  return 0;
}

static void merge_if_contiguous(tfcl_nest *nest, int outer, int inner) {
  for (int i = 0; i < nest->instrs.count; i++) {
    const tfcl_instr *sum = &nest->instrs.at[i];
    if (sum->live && scale_of(sum, outer) != scale_of(sum, inner) * nest->loops[inner].extent)
      return;
  }
  for (int i = 0; i < nest->instrs.count; i++) {
    tfcl_instr *sum = &nest->instrs.at[i];
    if (sum->kind != TFCL_DO_AFFINE) continue;
    int64_t count = 0;
    for (int k = 0; k < sum->term_count; k++)
      if (sum->terms[k].of != outer) sum->terms[count++] = sum->terms[k];
    sum->term_count = count;
  }
  nest->loops[inner].extent *= nest->loops[outer].extent;
  nest->loops[outer].kind = TFCL_LOOP_MERGED;
}

void tfcl_merge_loops(tfcl_nest *nest) {
  int previous[TFCL_LOOP_KIND_COUNT] = {-1, -1, -1, -1, -1};
  for (int l = 0; l < nest->loop_count; l++) {
    tfcl_loop_kind kind = nest->loops[l].kind;
    if (previous[kind] >= 0) merge_if_contiguous(nest, previous[kind], l);
    previous[kind] = l;
  }
}

int64_t tfcl_loop_extent(const tfcl_nest *nest, tfcl_loop_kind kind) {
  int64_t extent = 1;
  for (int l = 0; l < nest->loop_count; l++)
    if (nest->loops[l].kind == kind) extent *= nest->loops[l].extent;
  return extent;
}

uint32_t tfcl_loops_of(const tfcl_nest *nest, tfcl_loop_kind kind) {
  uint32_t loops = 0;
  for (int l = 0; l < nest->loop_count; l++)
    if (nest->loops[l].kind == kind) loops |= 1U << l;
  return loops;
}

int tfcl_innermost(const tfcl_nest *nest, tfcl_loop_kind kind) {
  int l = nest->loop_count - 1;
  while (l > 0 && nest->loops[l].kind != kind) l--;
  return l;
}
