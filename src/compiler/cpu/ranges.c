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
    if (instr->live && instr->kind == TFCL_DO_APPLY &&
        tfcl_is_library_call(e->k->target, instr->op, instr->dtype))
      return false;
  }
  return e->nest->static_shapes;
}

// After a loop of `width`. A narrower vector is worth its code if it is a full register, or the
// widest that a short run has room for.
static int next_width(const tfcl_sweep *s, int width) {
  int64_t extent = tfcl_inner_extent(s->e->nest, s->range->kind);
  bool useful = width > s->e->k->target->vector_width || width > extent;
  return useful && width > MIN_WIDTH && tfcl_may_choose_widths(s->e) ? width / 2 : width > 1;
}

// Returns whether the loop ever runs.
static bool open_sweep(tfcl_sweep *s, int width) {
  tfcl_kernel_builder *k = s->e->k;
  int loop = tfcl_innermost(s->e->nest, s->range->kind);
  const tfcl_loop *swept = &s->e->nest->loops[loop];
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

bool tfcl_next_sweep(tfcl_sweep *s) {
  if (s->next) {
    tfcl_k_end(s->e->k);
    *s->at = s->outer;
  } else {
    s->outer = *s->at, s->next = s->range->low;
  }
  while (s->width) {
    int width = s->width;
    s->width = next_width(s, width);
    if (open_sweep(s, width)) return true;
  }
  return false;
}
