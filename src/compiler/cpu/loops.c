// loops.c: elementwise kernels and reductions for CPUs. Each task takes a range of results, and
// vectorizes the innermost loop: across results, or along the row in a row reduction.
#include "compiler/cpu/cpu.h"
#include "compiler/cpu/ranges.h"
#include "compiler/cpu/transpose.h"

enum {
  TASKS_PER_UNIT = 8,
  // A task with fewer iterations and less arithmetic than this costs more to schedule than to run.
  MIN_TASK_ITERATIONS = 32768,
  MIN_TASK_COST = 160000,
  CACHE_LINE_FLOATS = 16,
  MAX_VECTORS = 6,
  GROUP_WORK = 120,  // About how many instructions the vectors of a group may have together.
};

// A row is reduced in one order, whatever is known of its length: full cache lines go into a vector
// of partial results, and the other elements one by one into the total.
typedef struct {
  int id;
  tfcl_opcode op;
  tfcl_expr total, lanes;
} accumulator;

// Vectors of results that go through the reduction loops together. They share the index arithmetic,
// and hide the latency of accumulating. Each has its own values of the accumulators.
typedef struct {
  int count;
  tfcl_emitter emitters[MAX_VECTORS];
  tfcl_iteration at[MAX_VECTORS];
} result_group;

static void accumulate(tfcl_kernel_builder *k, const accumulator *acc, tfcl_expr term, int first) {
  bool full_line = acc->lanes && term->width == acc->lanes->width && !first;
  tfcl_expr into = full_line ? acc->lanes : acc->total;
  for (int lane = first; lane < term->width; lane += into->width)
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

// The iteration of a vector of results, at the reduction loops' counters in `term`.
static tfcl_iteration at_term(const tfcl_nest *nest, tfcl_iteration at,
                              const tfcl_iteration *term) {
  if (tfcl_reduces_rows(nest)) return *term;
  for (int l = 0; l < nest->loop_count; l++)
    if (nest->loops[l].kind == TFCL_LOOP_REDUCE) at.counters[l] = term->counters[l];
  return at;
}

static void run_pass(result_group *g, tfcl_range range, int pass) {
  tfcl_emitter *e = g->emitters;
  tfcl_kernel_builder *k = e->k;
  const tfcl_nest *nest = e->nest;
  bool rows = tfcl_reduces_rows(nest);
  bool has_lines = !k->static_shapes || tfcl_inner_extent(nest, range.kind) >= CACHE_LINE_FLOATS;
  tfcl_ints ids = tfcl_accumulators_of(nest, pass);
  int count = g->count * ids.count;
  accumulator *accs = TFCL_NEW(k->arena, accumulator, count);
  for (int i = 0; i < count; i++) {
    const tfcl_instr *instr = &nest->instrs.at[ids.at[i % ids.count]];
    VARIABLE(total, tfcl_k_identity(k, instr->op, instr->dtype, g->at[i / ids.count].width));
    VARIABLE(lanes, tfcl_k_identity(k, instr->op, instr->dtype, CACHE_LINE_FLOATS));
    accs[i] =
        (accumulator){ids.at[i % ids.count], instr->op, total, rows && has_lines ? lanes : NULL};
  }
  tfcl_iteration term = g->at[0];
  FOR_RUNS (e, term, range) {
    SWEEP (e, term, range, rows ? CACHE_LINE_FLOATS : 1) {
      if (rows && term.width > 1 && pass && pass == nest->passes - 1) prefetch_next_row(e, &term);
      const accumulator *acc = accs;
      for (int v = 0; v < g->count; v++) {
        tfcl_iteration at = at_term(nest, g->at[v], &term);
        for (int i = 0; i < ids.count; i++, acc++)
          accumulate(k, acc, tfcl_evaluate(&e[v], &at, nest->instrs.at[acc->id].in[0]),
                     rows ? at.overlap : 0);
        tfcl_emit_stores(&e[v], &at, pass);
      }
    }
  }
  for (int i = 0; i < count; i++) {
    const accumulator *acc = &accs[i];
    if (acc->lanes) accumulate(k, acc, tfcl_k_reduce_lanes(k, acc->op, GET(acc->lanes)), 0);
    e[i / ids.count].bound[acc->id] = GET(acc->total);
  }
}

static void add_vector(result_group *g, const tfcl_emitter *e, tfcl_iteration at) {
  g->at[g->count] = at, g->emitters[g->count] = *e;
  g->emitters[g->count++].bound = TFCL_NEW(e->k->arena, tfcl_expr, e->nest->instrs.count);
}

static void compute_group(result_group *g, tfcl_range terms) {
  int passes = g->emitters->nest->passes;
  for (int pass = 0; pass < passes; pass++) run_pass(g, terms, pass);
  for (int v = 0; v < g->count; v++) tfcl_emit_stores(&g->emitters[v], &g->at[v], passes);
}

// Computes `count` adjacent results of a column reduction, from the one at `first` on.
static void compute_columns(tfcl_emitter *e, tfcl_iteration at, tfcl_expr first, int64_t count,
                            tfcl_range terms) {
  tfcl_kernel_builder *k = e->k;
  result_group g = {0};
  int64_t done = 0;
  do {
    int64_t lanes = tfcl_min_i64(count - done, k->target->vector_width);
    tfcl_iteration vector = at;
    done += tfcl_place_vector(e, &vector, tfcl_innermost(e->nest, TFCL_LOOP_PARALLEL),
                              ADD(first, done), (int)lanes);
    add_vector(&g, e, vector);
  } while (done < count);
  compute_group(&g, terms);
}

// How many results of a column reduction form a group, within the registers and a short text; or 0.
static int64_t group_size(const tfcl_emitter *e) {
  const tfcl_nest *nest = e->nest;
  if (!nest->reduction || tfcl_reduces_rows(nest) || !tfcl_may_choose_widths(e)) return 0;
  int work = 0, width = e->k->target->vector_width;
  for (int i = 0; i < nest->instrs.count; i++)
    if (nest->instrs.at[i].live && nest->instrs.at[i].kind >= TFCL_DO_LOAD)
      work += nest->instrs.at[i].kind == TFCL_DO_APPLY ? tfcl_primitives[nest->instrs.at[i].op].cost
                                                       : 1;
  int64_t most = width * tfcl_clamp(GROUP_WORK / tfcl_max_i64(work, 1), 2, MAX_VECTORS);
  int64_t run = tfcl_inner_extent(nest, TFCL_LOOP_PARALLEL);
  return tfcl_round_up(tfcl_ceil_div(run, tfcl_ceil_div(run, most)), width);
}

static void compute_results(tfcl_emitter *e, tfcl_iteration at, tfcl_range results,
                            tfcl_range terms) {
  tfcl_kernel_builder *k = e->k;
  int64_t size = group_size(e);
  FOR_RUNS (e, at, results) {
    tfcl_expr span = SUB(results.high, results.low);
    if (size) {
      tfcl_expr end = SUB(results.high, MOD(span, size));
      FOR_UNROLLED (first, results.low, end, size, TFCL_NO_UNROLL)
        compute_columns(e, at, first, size, terms);
      results.low = end;
    }
    if (size && span->kind == TFCL_K_CONST) {
      if (span->imm % size) compute_columns(e, at, results.low, span->imm % size, terms);
      continue;
    }
    SWEEP (e, at, results, tfcl_reduces_rows(e->nest) ? 1 : k->target->vector_width) {
      result_group g = {0};
      add_vector(&g, e, at);
      compute_group(&g, terms);
    }
  }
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
  if (nest->reduction && !tfcl_reduces_rows(nest))
    wanted = tfcl_max_i64(wanted, tfcl_min_i64(run, 2L * MAX_VECTORS * CACHE_LINE_FLOATS));
  return tfcl_round_up(wanted, run <= wanted             ? run
                               : tfcl_reduces_rows(nest) ? 1
                                                         : CACHE_LINE_FLOATS);
}

void tfcl_schedule_cpu_loops(tfcl_emitter *e) {
  tfcl_kernel_builder *k = e->k;
  const tfcl_nest *nest = e->nest;
  tfcl_transposed_loads transposed = tfcl_find_transposed_loads(nest);
  if (transposed.loads.count) {
    tfcl_schedule_cpu_transpose(e, &transposed);
    return;
  }
  int64_t count = tfcl_loop_extent(nest, TFCL_LOOP_PARALLEL), block = choose_block(nest, k->target);
  int64_t block_count = tfcl_ceil_div(count, block);
  tfcl_expr task = tfcl_k_launch(k, tfcl_loop_extent(nest, TFCL_LOOP_SPLIT) * block_count, 1);
  tfcl_expr blocks = SIZE(block_count), step = SIZE(block);

  tfcl_iteration at = {.width = 1};
  tfcl_interval split = tfcl_place_split(e, &at, DIV(task, blocks));
  LET(from, MUL(tfcl_is_split(nest) ? MOD(task, blocks) : task, step));
  LET(to, END(from, step, SIZE(count)));
  tfcl_range results = {TFCL_LOOP_PARALLEL, from, to, false, block};
  tfcl_range terms = {TFCL_LOOP_REDUCE, split.from, split.to, !tfcl_is_split(nest),
                      tfcl_split_size(nest)};
  compute_results(e, at, results, terms);
}
