// loops.c: elementwise kernels and reductions for CPUs. Each task takes a range of results, and
// vectorizes the innermost loop: across results, or along the row in a row reduction.
#include "compiler/cpu/cpu.h"
#include "compiler/cpu/ranges.h"

enum {
  TASKS_PER_UNIT = 8,
  // A task with fewer iterations and less arithmetic than this costs more to schedule than to run.
  MIN_TASK_ITERATIONS = 32768,
  MIN_TASK_COST = 160000,
  CACHE_LINE_FLOATS = 16,
  STRIP = 32,
};

// A row is reduced in one order, whatever is known of its length: full cache lines go into a vector
// of partial results, and the other elements one by one into the total.
typedef struct {
  int id;
  tfcl_opcode op;
  tfcl_expr total, lanes;
} accumulator;

static void accumulate(tfcl_kernel_builder *k, const accumulator *acc, tfcl_expr term) {
  tfcl_expr into = acc->lanes && term->width == acc->lanes->width ? acc->lanes : acc->total;
  for (int lane = 0; lane < term->width; lane += into->width)
    SET(into, tfcl_k_binary(k, acc->op, GET(into), tfcl_k_extract(k, term, lane, into->width)));
}

// Only the first pass over a row waits for memory, so the last prefetches the next row.
static void prefetch_next_row(tfcl_emitter *e, const tfcl_iteration *at) {
  const tfcl_nest *nest = e->nest;
  int loop = tfcl_innermost(nest, TFCL_LOOP_PARALLEL);
  tfcl_ints loads = tfcl_loads_of_pass(nest, nest->passes - 1);
  tfcl_prefetch_stores(e, *at, loop, 1);
  tfcl_prefetch_loads(e, *at, &loads, loop, 1);
}

static void run_pass(tfcl_emitter *e, tfcl_iteration at, tfcl_range range, int pass) {
  tfcl_kernel_builder *k = e->k;
  const tfcl_nest *nest = e->nest;
  bool rows = tfcl_reduces_rows(nest);
  bool has_lines = !k->static_shapes || tfcl_inner_extent(nest, range.kind) >= CACHE_LINE_FLOATS;
  tfcl_ints ids = tfcl_accumulators_of(nest, pass);
  accumulator *accs = TFCL_NEW(k->arena, accumulator, ids.count), *end = accs + ids.count;
  for (int i = 0; i < ids.count; i++) {
    const tfcl_instr *instr = &nest->instrs.at[ids.at[i]];
    VARIABLE(total, tfcl_k_identity(k, instr->op, instr->dtype, at.width));
    VARIABLE(lanes, tfcl_k_identity(k, instr->op, instr->dtype, CACHE_LINE_FLOATS));
    accs[i] = (accumulator){ids.at[i], instr->op, total, rows && has_lines ? lanes : NULL};
  }
  FOR_RUNS (e, at, range) {
    SWEEP (e, at, range, rows ? CACHE_LINE_FLOATS : 1) {
      if (rows && at.width > 1 && pass && pass == nest->passes - 1) prefetch_next_row(e, &at);
      for (accumulator *acc = accs; acc < end; acc++)
        accumulate(k, acc, tfcl_evaluate(e, &at, nest->instrs.at[acc->id].in[0]));
      tfcl_emit_stores(e, &at, pass);
    }
  }
  for (accumulator *acc = accs; acc < end; acc++) {
    if (acc->lanes) accumulate(k, acc, tfcl_k_reduce_lanes(k, acc->op, GET(acc->lanes)));
    e->bound[acc->id] = GET(acc->total);
  }
}

// A column reduction takes a cache line of results: two registers hide the latency of accumulating.
static int results_at_once(const tfcl_emitter *e) {
  if (tfcl_reduces_rows(e->nest)) return 1;
  bool doubled = e->nest->reduction && tfcl_may_choose_widths(e) &&
                 tfcl_inner_extent(e->nest, TFCL_LOOP_PARALLEL) % CACHE_LINE_FLOATS == 0;
  return doubled ? CACHE_LINE_FLOATS : e->k->target->vector_width;
}

// With a `strip`, only STRIP results of each run are computed, from that one on.
static void compute_results(tfcl_emitter *e, tfcl_iteration at, tfcl_range results,
                            tfcl_range terms, tfcl_expr strip) {
  tfcl_kernel_builder *k = e->k;
  FOR_RUNS (e, at, results) {
    if (strip) results.low = strip, results.high = END(strip, STRIP, results.high);
    SWEEP (e, at, results, results_at_once(e)) {
      for (int pass = 0; pass < e->nest->passes; pass++) run_pass(e, at, terms, pass);
      tfcl_emit_stores(e, &at, e->nest->passes);
    }
  }
}

// A transpose uses one element of each cache line that it reads. Going down a narrow strip of the
// result, it returns for the others while they are still in cache.
static bool wants_strips(const tfcl_emitter *e) {
  const tfcl_nest *nest = e->nest;
  int inner = tfcl_innermost(nest, TFCL_LOOP_PARALLEL), outer = tfcl_next_outer(nest, inner);
  int64_t run = nest->loops[inner].extent;
  if (!tfcl_may_choose_widths(e) || nest->reduction || outer < 0 || run <= 2L * STRIP ||
      tfcl_loop_extent(nest, TFCL_LOOP_PARALLEL) / run / CACHE_LINE_FLOATS <
          e->k->target->compute_units)
    return false;
  for (int i = 0; i < nest->instrs.count; i++) {
    const tfcl_instr *load = &nest->instrs.at[i];
    if (load->live && load->kind == TFCL_DO_LOAD && tfcl_stride(nest, load->in[0], outer) == 1 &&
        tfcl_stride(nest, load->in[0], inner) >= CACHE_LINE_FLOATS)
      return true;
  }
  return false;
}

static int64_t min_iterations(const tfcl_nest *nest) {
  int64_t cost = 1;
  for (int i = 0; i < nest->instrs.count; i++)
    if (nest->instrs.at[i].live && nest->instrs.at[i].kind == TFCL_DO_APPLY)
      cost += tfcl_primitives[nest->instrs.at[i].op].cost;
  // In a loop the cores are awake already.
  return tfcl_min_i64(MIN_TASK_ITERATIONS, tfcl_ceil_div(MIN_TASK_COST, cost)) /
         (nest->in_region ? 4 : 1);
}

// How many results a task takes. That cuts few runs, and no vectors.
static int64_t choose_block(const tfcl_nest *nest, const tfcl_target *target) {
  int64_t results = tfcl_loop_extent(nest, TFCL_LOOP_PARALLEL);
  int64_t all = results * tfcl_loop_extent(nest, TFCL_LOOP_SPLIT);
  int64_t wanted = tfcl_max_i64(tfcl_ceil_div(min_iterations(nest), tfcl_split_size(nest)),
                                all / TASKS_PER_UNIT / target->compute_units);
  int64_t run = tfcl_inner_extent(nest, TFCL_LOOP_PARALLEL);
  wanted = tfcl_min_i64(wanted, results);
  return tfcl_round_up(wanted, run <= wanted             ? run
                               : tfcl_reduces_rows(nest) ? 1
                                                         : CACHE_LINE_FLOATS);
}

void tfcl_schedule_cpu_loops(tfcl_emitter *e) {
  tfcl_kernel_builder *k = e->k;
  const tfcl_nest *nest = e->nest;
  int64_t count = tfcl_loop_extent(nest, TFCL_LOOP_PARALLEL), block = choose_block(nest, k->target);
  int64_t run = tfcl_inner_extent(nest, TFCL_LOOP_PARALLEL);
  bool strips = wants_strips(e);
  if (strips) block = tfcl_round_up(block, CACHE_LINE_FLOATS * run);
  int64_t block_count = tfcl_ceil_div(count, block);
  tfcl_expr task = tfcl_k_launch(k, tfcl_loop_extent(nest, TFCL_LOOP_SPLIT) * block_count, 1);
  tfcl_expr blocks = SIZE(block_count), step = SIZE(block);

  tfcl_iteration at = {.width = 1};
  tfcl_interval split = tfcl_place_split(e, &at, DIV(task, blocks));
  LET(from, MUL(tfcl_is_split(nest) ? MOD(task, blocks) : task, step));
  LET(to, END(from, step, SIZE(count)));
  tfcl_range results = {TFCL_LOOP_PARALLEL, from, to, strips};
  tfcl_range terms = {TFCL_LOOP_REDUCE, split.from, split.to, !tfcl_is_split(nest)};
  if (!strips)
    compute_results(e, at, results, terms, NULL);
  else
    FOR (strip, 0, run, STRIP) compute_results(e, at, results, terms, strip);
}
