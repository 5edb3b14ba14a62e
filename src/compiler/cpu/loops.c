// loops.c: elementwise kernels and reductions for processors. A work-group is one work-item,
// which takes a range of results and computes in explicit vectors along the innermost loop: across
// results, or, when it reduces rows, within one result.
#include "compiler/cpu/cpu.h"
#include "compiler/cpu/ranges.h"

enum {
  TASKS_PER_UNIT = 8,
  // With fewer points than this and less arithmetic, a task costs more to hand out than to do.
  MIN_TASK_POINTS = 32768,
  MIN_TASK_COST = 160000,
  CACHE_LINE_FLOATS = 16,
  STRIP = 32,
};

static void visit_point(tfcl_emitter *e, const void *pass) {
  bool along_row = e->width > 1 && e->nest->loops[e->vector_loop].role == TFCL_LOOP_REDUCE;
  // Only the first pass over a row waits for memory, so the last fetches the next row meanwhile.
  if (along_row && *(const int *)pass && *(const int *)pass == e->nest->passes - 1)
    tfcl_prefetch(e, -1, tfcl_innermost(e->nest, TFCL_LOOP_PARALLEL), 1);
  tfcl_continue_pass(e, *(const int *)pass, along_row ? "lanes" : "v");
}

// Folds the lanes of a row's vector into its scalar total, by halves.
static void fold_lanes(tfcl_emitter *e, int id, int width) {
  const tfcl_instr *total = &e->nest->instrs.at[id];
  const char *lanes = tfcl_variable_name(e, "lanes", id), *name = e->names[id];
  for (width /= 2; width; width /= 2) {
    const char *halved = tfcl_format(e->arena, "%s_%d", name, width);
    tfcl_emit_line(
        e, "const %s %s = %s;", tfcl_cl_type(e, total->dtype, width), halved,
        tfcl_combine(e, total->op, total->dtype, width, tfcl_format(e->arena, "%s.lo", lanes),
                     tfcl_format(e->arena, "%s.hi", lanes)));
    lanes = halved;
  }
  if (total->dtype == TFCL_BOOL) lanes = tfcl_format(e->arena, "(%s & 1)", lanes);
  tfcl_emit_line(e, "%s = %s;", name, tfcl_combine(e, total->op, total->dtype, 1, name, lanes));
}

// Two registers hide the latency of adding to a total, and use whole cache lines.
static int width_along(const tfcl_emitter *e, tfcl_loop_kind role) {
  const tfcl_nest *body = e->nest;
  bool doubled = body->reduction && body->static_shapes &&
                 body->loops[tfcl_innermost(body, role)].extent % CACHE_LINE_FLOATS == 0;
  return tfcl_sweep_width(e, role, doubled ? CACHE_LINE_FLOATS : e->target->vector_width);
}

static void visit_result(tfcl_emitter *e, const void *unused) {
  (void)unused;
  const tfcl_nest *body = e->nest;
  int width = tfcl_reduces_rows(body) ? width_along(e, TFCL_LOOP_REDUCE) : 1;
  for (int pass = 0; pass < body->passes; pass++) {
    tfcl_begin_pass(e, pass);
    for (int i = 0; i < body->instrs.count && width > 1; i++)
      if (tfcl_is_accumulated_in(body, i, pass))
        tfcl_emit_line(e, "%s %s = %s;", tfcl_cl_type(e, body->instrs.at[i].dtype, width),
                       tfcl_variable_name(e, "lanes", i), tfcl_identity_text(e, i, width));
    tfcl_sweep(e, (tfcl_range){TFCL_LOOP_REDUCE, "fold", body->reduction->reduction.split_size},
               width, visit_point, &pass);
    for (int i = 0; i < body->instrs.count && width > 1; i++)
      if (tfcl_is_accumulated_in(body, i, pass)) fold_lanes(e, i, width);
  }
  tfcl_store_results(e);
}

// A transpose takes one element from each cache line that it reads. If it goes down a narrow strip
// of its result, it comes back for the others while they are still near.
static bool wants_strips(const tfcl_emitter *e) {
  const tfcl_nest *body = e->nest;
  int inner = tfcl_innermost(body, TFCL_LOOP_PARALLEL), outer = inner - 1;
  while (outer >= 0 && body->loops[outer].role != TFCL_LOOP_PARALLEL) outer--;
  int64_t run = body->loops[inner].extent;
  if (!body->static_shapes || body->reduction || outer < 0 || run <= 2L * STRIP ||
      tfcl_loop_extent(body, TFCL_LOOP_PARALLEL) / run / CACHE_LINE_FLOATS <
          e->target->compute_units)
    return false;
  for (int i = 0; i < body->instrs.count; i++) {
    const tfcl_instr *load = &body->instrs.at[i];
    if (load->live && load->action == TFCL_DO_LOAD && tfcl_stride(body, load->in[0], outer) == 1 &&
        tfcl_stride(body, load->in[0], inner) >= CACHE_LINE_FLOATS)
      return true;
  }
  return false;
}

static int64_t fewest_points(const tfcl_nest *body) {
  int64_t cost = 1;
  for (int i = 0; i < body->instrs.count; i++)
    if (body->instrs.at[i].live && body->instrs.at[i].action == TFCL_DO_APPLY)
      cost += tfcl_primitives[body->instrs.at[i].op].cost;
  return tfcl_min_i64(MIN_TASK_POINTS, tfcl_ceil_div(MIN_TASK_COST, cost));
}

void tfcl_schedule_cpu(tfcl_emitter *e) {
  const tfcl_nest *body = e->nest;
  int64_t results = tfcl_loop_extent(body, TFCL_LOOP_PARALLEL),
          chunks = tfcl_loop_extent(body, TFCL_LOOP_SPLIT);
  int64_t chunk = tfcl_split_size(body);
  bool rows = tfcl_reduces_rows(body);
  int64_t wanted = tfcl_max_i64(tfcl_ceil_div(fewest_points(body), chunk),
                                results * chunks / TASKS_PER_UNIT / e->target->compute_units);
  int64_t share = tfcl_range_length(body, TFCL_LOOP_PARALLEL, tfcl_min_i64(wanted, results),
                                    rows ? 1 : CACHE_LINE_FLOATS);
  int strip = wants_strips(e) ? STRIP : 0;
  if (strip)
    share = tfcl_round_up(
        share, CACHE_LINE_FLOATS * body->loops[tfcl_innermost(body, TFCL_LOOP_PARALLEL)].extent);
  int64_t shares = tfcl_ceil_div(results, share);
  tfcl_declare_tasks(e, chunks * shares);

  tfcl_emit_lines(
      e, TFCL_EXPAND(e,
                     "const int chunk = task / $SHARES;\n"
                     "const int kept_from = task % $SHARES * $SHARE;\n"
                     "const int kept_to = kept_from + min($SHARE, $RESULTS - kept_from);",
                     {"SHARES", tfcl_size_text(e, shares)}, {"SHARE", tfcl_size_text(e, share)},
                     {"RESULTS", tfcl_size_text(e, results)}));
  if (body->reduction) tfcl_declare_split(e, "chunk");
  tfcl_sweep(e, (tfcl_range){TFCL_LOOP_PARALLEL, "kept", share, strip},
             rows ? 1 : width_along(e, TFCL_LOOP_PARALLEL), visit_result, NULL);
}
