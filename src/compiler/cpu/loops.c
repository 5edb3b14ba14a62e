// loops.c: elementwise kernels and reductions for CPUs. Each task takes a range of results, and
// vectorizes the innermost loop: across results, or along the row in a row reduction.
#include "compiler/cpu/cpu.h"

enum {
  TASKS_PER_UNIT = 8,
  // A task with fewer iterations and less arithmetic than this costs more to schedule than to run.
  MIN_TASK_ITERATIONS = 32768,
  MIN_TASK_COST = 160000,
  CACHE_LINE_FLOATS = 16,
  STRIP = 32,
};

static void sweep(tfcl_emitter *e, tfcl_range range, int width, tfcl_writer *visit,
                  const void *context) {
  tfcl_open_runs(e, range);
  tfcl_sweep_run(e, range, width, visit, context);
  tfcl_close_scope(e);
}

static void visit_iteration(tfcl_emitter *e, const void *pass) {
  bool along_row = e->width > 1 && e->nest->loops[e->vector_loop].kind == TFCL_LOOP_REDUCE;
  // Only the first pass over a row waits for memory, so the last prefetches the next row.
  if (along_row && *(const int *)pass && *(const int *)pass == e->nest->passes - 1)
    tfcl_prefetch(e, -1, tfcl_innermost(e->nest, TFCL_LOOP_PARALLEL), 1);
  tfcl_pass_iteration(e, *(const int *)pass, along_row ? "lanes" : "v");
}

// Reduces a vector accumulator into its scalar one, by repeated halving.
static void reduce_lanes(tfcl_emitter *e, int id, int width) {
  const tfcl_instr *acc = &e->nest->instrs.at[id];
  const char *lanes = tfcl_variable_name(e, "lanes", id), *name = e->names[id];
  for (width /= 2; width; width /= 2) {
    const char *halved = tfcl_format(e->arena, "%s_%d", name, width);
    tfcl_emit_line(
        e, "const %s %s = %s;", tfcl_cl_type(e, acc->dtype, width), halved,
        tfcl_combine(e, acc->op, acc->dtype, width, tfcl_format(e->arena, "%s.lo", lanes),
                     tfcl_format(e->arena, "%s.hi", lanes)));
    lanes = halved;
  }
  if (acc->dtype == TFCL_BOOL) lanes = tfcl_format(e->arena, "(%s & 1)", lanes);
  tfcl_emit_line(e, "%s = %s;", name, tfcl_combine(e, acc->op, acc->dtype, 1, name, lanes));
}

// A reduction uses a cache line's width: two registers hide the latency of accumulating.
static int width_along(const tfcl_emitter *e, tfcl_loop_kind kind) {
  const tfcl_nest *nest = e->nest;
  bool doubled = nest->reduction && nest->static_shapes &&
                 tfcl_inner_extent(nest, kind) % CACHE_LINE_FLOATS == 0;
  return tfcl_sweep_width(e, kind, doubled ? CACHE_LINE_FLOATS : e->target->vector_width);
}

static void visit_result(tfcl_emitter *e, const void *unused) {
  (void)unused;
  const tfcl_nest *nest = e->nest;
  int width = tfcl_reduces_rows(nest) ? width_along(e, TFCL_LOOP_REDUCE) : 1;
  for (int pass = 0; pass < nest->passes; pass++) {
    tfcl_begin_pass(e, pass);
    for (int i = 0; i < nest->instrs.count && width > 1; i++)
      if (tfcl_is_accumulated_in(nest, i, pass))
        tfcl_emit_line(e, "%s %s = %s;", tfcl_cl_type(e, nest->instrs.at[i].dtype, width),
                       tfcl_variable_name(e, "lanes", i), tfcl_identity_text(e, i, width));
    sweep(e, (tfcl_range){TFCL_LOOP_REDUCE, "reduce", nest->reduction->reduction.split_size}, width,
          visit_iteration, &pass);
    for (int i = 0; i < nest->instrs.count && width > 1; i++)
      if (tfcl_is_accumulated_in(nest, i, pass)) reduce_lanes(e, i, width);
  }
  tfcl_store_results(e);
}

// A transpose uses one element of each cache line that it reads. Going down a narrow strip of the
// result, it returns for the others while they are still in cache.
static bool wants_strips(const tfcl_emitter *e) {
  const tfcl_nest *nest = e->nest;
  int inner = tfcl_innermost(nest, TFCL_LOOP_PARALLEL), outer = inner - 1;
  while (outer >= 0 && nest->loops[outer].kind != TFCL_LOOP_PARALLEL) outer--;
  int64_t run = nest->loops[inner].extent;
  if (!nest->static_shapes || nest->reduction || outer < 0 || run <= 2L * STRIP ||
      tfcl_loop_extent(nest, TFCL_LOOP_PARALLEL) / run / CACHE_LINE_FLOATS <
          e->target->compute_units)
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
  return tfcl_min_i64(MIN_TASK_ITERATIONS, tfcl_ceil_div(MIN_TASK_COST, cost));
}

void tfcl_schedule_cpu(tfcl_emitter *e) {
  const tfcl_nest *nest = e->nest;
  int64_t results = tfcl_loop_extent(nest, TFCL_LOOP_PARALLEL),
          splits = tfcl_loop_extent(nest, TFCL_LOOP_SPLIT);
  int64_t split_size = tfcl_split_size(nest);
  bool rows = tfcl_reduces_rows(nest);
  int64_t wanted = tfcl_max_i64(tfcl_ceil_div(min_iterations(nest), split_size),
                                results * splits / TASKS_PER_UNIT / e->target->compute_units);
  int64_t block = tfcl_range_length(nest, TFCL_LOOP_PARALLEL, tfcl_min_i64(wanted, results),
                                    rows ? 1 : CACHE_LINE_FLOATS);
  int strip = wants_strips(e) ? STRIP : 0;
  if (strip)
    block = tfcl_round_up(block, CACHE_LINE_FLOATS * tfcl_inner_extent(nest, TFCL_LOOP_PARALLEL));
  int64_t blocks = tfcl_ceil_div(results, block);
  tfcl_launch_items(e, splits * blocks);

  TFCL_EMIT(e,
            "const int split = task / $BLOCKS;\n"
            "const int parallel_from = task % $BLOCKS * $BLOCK;\n"
            "const int parallel_to = parallel_from + min($BLOCK, $RESULTS - parallel_from);",
            TFCL_SIZE(BLOCKS, blocks), TFCL_SIZE(BLOCK, block), TFCL_SIZE(RESULTS, results));
  if (nest->reduction) tfcl_declare_split(e, "split");
  sweep(e, (tfcl_range){TFCL_LOOP_PARALLEL, "parallel", block, strip},
        rows ? 1 : width_along(e, TFCL_LOOP_PARALLEL), visit_result, NULL);
}
