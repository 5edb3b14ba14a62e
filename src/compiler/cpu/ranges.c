// ranges.c: builds the loops over a range, with only the bounds checks that the sizes require.
#include "compiler/cpu/ranges.h"

#include "compiler/print/print.h"

enum { UNROLLED_VECTORS = 4, MIN_WIDTH = 4 };

static bool has_whole_runs(const tfcl_range *range, tfcl_expr extent) {
  return range->whole || (extent->kind == TFCL_K_CONST &&
                          tfcl_gcd(range->from->multiple, range->to->multiple) % extent->imm == 0);
}

tfcl_expr tfcl_open_runs(tfcl_emitter *e, tfcl_iteration *at, tfcl_range *range) {
  tfcl_kernel_builder *k = e->k;
  int inner = tfcl_innermost(e->nest, range->kind);
  uint32_t outer = tfcl_loops_of(e->nest, range->kind) & ~(1U << inner);
  tfcl_expr run;
  if (outer) {
    tfcl_expr extent = tfcl_extent_of(e, inner);
    bool whole = has_whole_runs(range, extent);
    tfcl_expr end = whole ? DIV(range->to, extent) : ADD(DIV(SUB(range->to, 1), extent), 1);
    run = tfcl_k_for(k, "run", DIV(range->from, extent), end, INT(1), TFCL_ANY_UNROLL);
    tfcl_unravel(e, at, outer, run);
    range->base = MUL(run, extent);
    range->low = whole ? INT(0) : MAX(SUB(range->from, range->base), 0);
    range->high = whole ? extent : MIN(SUB(range->to, range->base), extent);
  } else {
    run = tfcl_k_if(k, NULL);
    range->base = INT(0), range->low = range->from, range->high = range->to;
  }
  at->counters[inner] = range->low;
  range->offset = ADD(SUB(range->base, range->from), range->low);
  return run;
}

bool tfcl_may_choose_widths(const tfcl_emitter *e) {
  for (int i = 0; i < e->nest->instrs.count; i++) {
    const tfcl_instr *instr = &e->nest->instrs.at[i];
    bool calls = instr->kind == TFCL_DO_CUSTOM ||
                 (instr->kind == TFCL_DO_APPLY &&
                  tfcl_is_library_call(e->k->target, instr->op, instr->dtype));
    if (instr->live && calls) return false;
  }
  return e->nest->static_shapes;
}

// After a loop of `width`. A narrower vector is worth its code if it is a full register, or the
// widest that a short run has room for, or if it takes all the rest.
static int next_width(const tfcl_sweep *s, int width) {
  int64_t extent = tfcl_inner_extent(s->e->nest, s->range->kind);
  bool useful = width > s->e->k->target->vector_width || width > extent;
  if (!tfcl_may_choose_widths(s->e)) return width > 1;
  int64_t divisor = s->range->granule ? tfcl_gcd(width, tfcl_gcd(s->range->granule, extent)) : 1;
  if (divisor == width) return 0;
  return useful && width > MIN_WIDTH ? width / 2 : (int)divisor;
}

// Returns whether the loop ever runs.
static bool open_sweep(tfcl_sweep *s, int width) {
  tfcl_kernel_builder *k = s->e->k;
  int loop = tfcl_innermost(s->e->nest, s->range->kind);
  const tfcl_nest_loop *swept = &s->e->nest->loops[loop];
  if (width > 1 && (swept->trivial || (k->static_shapes && swept->extent < width))) return false;
  tfcl_expr from = s->next, to = s->range->high, span = SUB(to, from);
  s->next = to = SUB(to, MOD(span, width));
  int unroll = width == 1 && from != s->range->low ? TFCL_SCALAR_LOOP : TFCL_ANY_UNROLL;
  if (width > 1 && span->kind == TFCL_K_CONST && span->imm <= (int64_t)UNROLLED_VECTORS * width)
    unroll = TFCL_FULL_UNROLL;
  tfcl_expr counter = tfcl_k_for(k, "i", from, to, INT(width), unroll);
  if (!counter) return false;
  s->at->counters[loop] = counter;
  if (width > 1) s->at->width = width, s->at->vector_loop = loop;
  s->range->offset = ADD(SUB(s->range->base, s->range->from), counter);
  return true;
}

int tfcl_place_vector(tfcl_emitter *e, tfcl_iteration *at, int loop, tfcl_expr first, int count) {
  tfcl_kernel_builder *k = e->k;
  int width = (int)tfcl_power_of_two_from(count);
  if (first->low < width - count) count = width /= 2;
  at->counters[loop] = SUB(first, width - count);
  if (width > 1) at->width = width, at->vector_loop = loop, at->overlap = width - count;
  return count;
}

// How many iterations follow the last full vector, in each run that has any; or -1.
static int64_t find_remainder(const tfcl_sweep *s) {
  tfcl_kernel_builder *k = s->e->k;
  const tfcl_nest *nest = s->e->nest;
  const tfcl_range *range = s->range;
  int loop = tfcl_innermost(nest, range->kind);
  tfcl_expr span = SUB(range->high, range->low);
  if (s->width == 1 || !tfcl_may_choose_widths(s->e)) return -1;
  if (span->kind == TFCL_K_CONST) return span->imm % s->width;
  bool aligned =
      range->granule && range->granule % s->width == 0 && tfcl_next_outer(nest, loop) < 0;
  return aligned ? nest->loops[loop].extent % s->width : -1;
}

// A run that is shorter than the remainder's vector takes several narrower ones.
static bool open_remainder(tfcl_sweep *s) {
  tfcl_kernel_builder *k = s->e->k;
  tfcl_range *range = s->range;
  int loop = tfcl_innermost(s->e->nest, range->kind);
  bool always = SUB(range->high, range->low)->kind == TFCL_K_CONST;
  tfcl_expr end = always ? range->high : tfcl_extent_of(s->e, loop), first = SUB(end, s->rest);
  tfcl_iteration vector = *s->at;
  s->rest -= tfcl_place_vector(s->e, &vector, loop, first, (int)s->rest);
  if (!tfcl_k_if(k, always ? NULL : LESS(first, range->high))) return false;
  *s->at = vector;
  range->offset = ADD(SUB(range->base, range->from), first);
  return true;
}

bool tfcl_next_sweep(tfcl_sweep *s) {
  if (s->next) {
    tfcl_k_end(s->e->k);
    *s->at = s->outer;
  } else {
    s->outer = *s->at, s->next = s->range->low, s->rest = find_remainder(s);
  }
  while (s->width) {
    int width = s->width;
    s->width = s->rest < 0 ? next_width(s, width) : 0;
    if (open_sweep(s, width)) return true;
  }
  while (s->rest > 0)
    if (open_remainder(s)) return true;
  return false;
}
