// sort.c: the first step of sorting short runs, and the merges that join longer ones.
#include "compiler/codegen/unfusible.h"

enum { CPU_MERGE_STEPS = 2000, CPU_CHAINS = 3, GPU_MERGE_STEPS = 16, RANKS_PER_TASK = 2048 };

tfcl_sort_run tfcl_locate_run(tfcl_kernel_builder *k, tfcl_value x, tfcl_expr index) {
  tfcl_expr runs = SIZE(tfcl_ceil_div(x->shape.dims[1], x->sort.run));
  tfcl_expr length = SIZE(x->shape.dims[1]), run = SIZE(x->sort.run),
            first = MUL(MOD(index, runs), run);
  LET(start, INDEX(DIV(index, runs), length, first));
  return (tfcl_sort_run){start, tfcl_k_named(MIN(run, SUB(length, first)), "length")};
}

// An entry's place is the number of smaller ones. Counting them has no branch to mispredict.
void tfcl_schedule_rank_sort(tfcl_kernel_builder *k, tfcl_value x) {
  tfcl_expr run_length = SIZE(x->sort.run);
  FOR_EACH (index, tfcl_run_count(x) * x->sort.run, RANKS_PER_TASK) {
    tfcl_sort_run run = tfcl_locate_run(k, x, DIV(index, run_length));
    IF (LESS(MOD(index, run_length), run.length)) {
      LET(entry, LOAD(OPERAND(0), ADD(run.start, MOD(index, run_length)), 1));
      VARIABLE(rank, 0);
      FOR (other, 0, run.length, 1)
        SET(rank,
            ADD(CONVERT(OP(LT, LOAD(OPERAND(0), ADD(run.start, other), 1), entry), k->index_type),
                GET(rank)));
      STORE(OPERAND(1), ADD(run.start, GET(rank)), entry);
    }
  }
}

// How many of the first `rank` merged entries come from the left half, by binary search.
static tfcl_expr merge_path(tfcl_kernel_builder *k, tfcl_expr entries, tfcl_expr middle,
                            tfcl_expr length, tfcl_expr rank) {
  VARIABLE(low, MAX(SUB(rank, SUB(length, middle)), 0));
  VARIABLE(high, MIN(rank, middle));
  FOR_UNROLLED (halving, 0, 32, 1, TFCL_NO_UNROLL) {
    tfcl_expr from = GET(low), to = GET(high);
    BREAK_IF(OP(LE, to, from));
    LET(probe, ADD(from, DIV(SUB(to, from), 2)));
    tfcl_expr left = LOAD(entries, probe, 1);
    tfcl_expr is_taken = OP(LT, left, LOAD(entries, SUB(ADD(middle, rank), ADD(probe, 1)), 1));
    SET(low, SELECT(is_taken, ADD(probe, 1), from));
    SET(high, SELECT(is_taken, to, probe));
  }
  return GET(low);
}

// The entry at `index`, or if that is `end` one that is larger than any.
static tfcl_expr head(tfcl_kernel_builder *k, tfcl_expr entries, tfcl_expr index, tfcl_expr end) {
  tfcl_expr entry = LOAD(entries, MIN(index, SUB(end, 1)), 1);
  return SELECT(LESS(index, end), entry, tfcl_k_identity(k, TFCL_MIN, TFCL_U64, 1));
}

// Each work-item writes a few consecutive entries. It finds its start in both halves of the run,
// and merges on from there. Each step waits for the last, so a CPU's task does several such in
// turns.
void tfcl_schedule_merge(tfcl_kernel_builder *k, tfcl_value x) {
  int steps = tfcl_on_cpu(k->target) ? CPU_MERGE_STEPS : GPU_MERGE_STEPS;
  int chains = tfcl_on_cpu(k->target) ? CPU_CHAINS : 1;
  int64_t per_run =
      tfcl_ceil_div(tfcl_min_i64(x->sort.run, x->shape.dims[1]), (int64_t)steps * chains);
  tfcl_expr pieces = SIZE(per_run), firsts[CPU_CHAINS], taken[CPU_CHAINS];
  FOR_EACH (index, tfcl_run_count(x) * per_run, 1) {
    tfcl_sort_run run = tfcl_locate_run(k, x, DIV(index, pieces));
    LET(middle, MIN(SIZE(x->sort.run / 2), run.length));
    LET(entries, OFFSET(OPERAND(0), run.start));
    for (int c = 0; c < chains; c++) {
      firsts[c] = MIN(MUL(INDEX(MOD(index, pieces), chains, c), steps), run.length);
      taken[c] = tfcl_k_variable(k, "taken", merge_path(k, entries, middle, run.length, firsts[c]));
    }
    FOR (step, 0, MIN(steps, SUB(run.length, firsts[0])), 1) {
      for (int c = 0; c < chains; c++) {
        tfcl_expr i = GET(taken[c]), rank = ADD(firsts[c], step),
                  left = head(k, entries, i, middle);
        tfcl_expr right = head(k, entries, ADD(middle, SUB(rank, i)), run.length);
        IF (c ? LESS(rank, run.length) : NULL)
          STORE(OPERAND(1), ADD(run.start, rank), MIN(left, right));
        SET(taken[c], ADD(i, CONVERT(OP(LT, left, right), k->index_type)));
      }
    }
  }
}
