// reduce.c: reductions for GPUs. A team of work-items shares each result: each accumulates every
// so many terms, and then they combine their totals. Vectors run along the row in a row reduction,
// and otherwise across results.
//
// Teams and vectors depend only on size classes, so static and dynamic shapes give the same bits.
#include "compiler/gpu/collectives.h"
#include "compiler/gpu/gpu.h"
#include "compiler/gpu/tile_config.h"

enum {
  SHORT_COLUMN = 32,      // One work-item reduces this many terms by itself.
  ITEMS_PER_UNIT = 1024,  // So many fill a compute unit.
  MAX_BATCH = 8,          // Steps whose loads are in flight together.
  FETCHED_WORDS = 32,     // The registers that those loads may take.
  HELD_WORDS = 48,        // Likewise for a row that stays in registers between passes.
  MAX_COARSENING = 4,
};

typedef struct {
  tfcl_emitter *e;
  int term_width, result_width;
  int lanes, stride;  // The size of a team, and the distance between its work-items.
  tfcl_expr lane, from, length;
} reducer;

static int choose_lanes(const tfcl_emitter *e, const reducer *r, int items) {
  int64_t terms = tfcl_split_size(e->nest) / r->term_width;
  int64_t results = tfcl_loop_extent(e->nest, TFCL_LOOP_PARALLEL) / r->result_width;
  if (tfcl_reduces_rows(e->nest))
    return (int)tfcl_min_i64(items, terms <= 2      ? 1
                                    : terms <= 32   ? 8
                                    : terms <= 256  ? 32
                                    : terms <= 1024 ? 128
                                                    : items);
  if (terms <= SHORT_COLUMN || results >= (int64_t)ITEMS_PER_UNIT * e->k->target->compute_units)
    return 1;
  return (int)tfcl_max_i64(items / (results <= 4 ? 4 : results <= 16 ? 16 : 32), 1);
}

// The registers that one step's loads take. Intel's count double, since shuffles need 16
// work-items.
static int words_per_step(const reducer *r, const tfcl_ints *loads) {
  const tfcl_nest *nest = r->e->nest;
  int bytes = 0;
  for (int i = 0; i < loads->count; i++)
    if (nest->instrs.at[loads->at[i]].loops & tfcl_loops_of(nest, TFCL_LOOP_REDUCE))
      bytes += (int)tfcl_max_i64(tfcl_dtype_size(nest->instrs.at[loads->at[i]].dtype), 4);
  if (r->lanes > 1 && tfcl_on_intel(r->e->k->target)) bytes *= 2;
  return (int)tfcl_max_i64(bytes / 4L * r->term_width * r->result_width, 1);
}

// How many steps to unroll, so that there is no loop; or 0. The IR then deduplicates the loads of
// different passes, which keeps a row in registers.
static int unrolled_steps(const reducer *r) {
  const tfcl_nest *nest = r->e->nest;
  int64_t steps = tfcl_ceil_div(tfcl_split_size(nest), (int64_t)r->lanes * r->term_width);
  if (nest->passes == 1)
    return nest->static_shapes && steps <= (r->lanes > 1 ? MAX_BATCH : SHORT_COLUMN) ? (int)steps
                                                                                     : 0;
  if (!nest->static_shapes) steps = steps <= 4 ? 4 : tfcl_power_of_two_from(steps);
  tfcl_ints loads = tfcl_loads_of_pass(nest, 0);
  return steps <= MAX_BATCH && steps * words_per_step(r, &loads) <= HELD_WORDS ? (int)steps : 0;
}

// Runs `count` steps from the term `first` on. All their loads come before the arithmetic.
static void run_steps(const reducer *r, const tfcl_iteration *result, int pass,
                      const tfcl_expr *totals, tfcl_expr first, int count) {
  tfcl_emitter *e = r->e;
  tfcl_kernel_builder *k = e->k;
  tfcl_ints loads = tfcl_loads_of_pass(e->nest, pass), ids = tfcl_accumulators_of(e->nest, pass);
  tfcl_iteration steps[MAX_BATCH];
  tfcl_expr in_row[MAX_BATCH];
  for (int s = 0; s < count; s++) {
    tfcl_expr term = INDEX(INDEX(s, r->lanes, r->lane), r->term_width, first);
    steps[s] = *result, in_row[s] = LESS(term, r->length);
    steps[s].mask = AND(result->mask, in_row[s]);
    tfcl_place(e, &steps[s], TFCL_LOOP_REDUCE, ADD(r->from, term), r->term_width);
    tfcl_fetch(e, &steps[s], &loads);
  }
  for (int s = 0; s < count; s++) {
    for (int i = 0; i < ids.count; i++) {
      const tfcl_instr *acc = &e->nest->instrs.at[ids.at[i]];
      tfcl_expr term = tfcl_evaluate(e, &steps[s], acc->in[0]), total = GET(totals[i]);
      SET(totals[i], SELECT(in_row[s], tfcl_k_binary(k, acc->op, total, term), total));
    }
    tfcl_emit_stores(e, &steps[s], pass);
  }
}

static void run_pass(const reducer *r, const tfcl_iteration *result, int pass) {
  tfcl_emitter *e = r->e;
  tfcl_kernel_builder *k = e->k;
  tfcl_ints loads = tfcl_loads_of_pass(e->nest, pass), ids = tfcl_accumulators_of(e->nest, pass);
  tfcl_expr *totals = TFCL_NEW(k->arena, tfcl_expr, ids.count);
  for (int i = 0; i < ids.count; i++) {
    const tfcl_instr *acc = &e->nest->instrs.at[ids.at[i]];
    totals[i] = tfcl_k_variable(
        k, "total", tfcl_k_identity(k, acc->op, acc->dtype, r->term_width * r->result_width));
  }
  int steps = unrolled_steps(r), batch = MAX_BATCH / (steps ? 1 : 2);
  while (batch > 1 && batch * words_per_step(r, &loads) > FETCHED_WORDS) batch /= 2;
  int64_t step = (int64_t)r->lanes * r->term_width;
  for (int s = 0; s < steps; s += batch)
    run_steps(r, result, pass, totals, INT(s * step), (int)tfcl_min_i64(batch, steps - s));
  if (!steps)
    FOR_UNROLLED (first, 0, r->length, batch * step, TFCL_NO_UNROLL)
      run_steps(r, result, pass, totals, first, batch);
  for (int i = 0; i < ids.count; i++) {
    tfcl_opcode op = e->nest->instrs.at[ids.at[i]].op;
    tfcl_expr total =
        r->term_width > 1 ? tfcl_k_reduce_lanes(k, op, GET(totals[i])) : GET(totals[i]);
    e->bound[ids.at[i]] = tfcl_all_reduce(k, op, total, r->lanes, r->stride);
  }
}

// Whether a result may be stored over an element that others of its team have read.
static bool may_overwrite_terms(const tfcl_nest *nest) {
  for (int pass = 0; pass < nest->passes; pass++) {
    tfcl_ints loads = tfcl_loads_of_pass(nest, pass);
    for (int i = 0; i < loads.count; i++)
      for (int s = 0; s < nest->stores.count; s++)
        if (nest->stores.at[s].per_result &&
            nest->stores.at[s].index == nest->instrs.at[loads.at[i]].in[0])
          return true;
  }
  return false;
}

// How many adjacent windows one work-item takes (thread coarsening). Where they overlap, as in a
// depthwise convolution or a pool, the IR deduplicates their loads.
static int choose_coarsening(const reducer *r) {
  const tfcl_nest *nest = r->e->nest;
  int loop = tfcl_next_outer(nest, tfcl_innermost(nest, TFCL_LOOP_PARALLEL));
  int tap = tfcl_innermost(nest, TFCL_LOOP_REDUCE), factor = MAX_COARSENING;
  int64_t items = tfcl_loop_extent(nest, TFCL_LOOP_PARALLEL) / r->result_width;
  if (r->lanes > 1 || r->term_width > 1 || nest->passes > 1 || !unrolled_steps(r) || loop < 0)
    return 1;
  tfcl_ints loads = tfcl_loads_of_pass(nest, 0);
  bool overlap = false;
  for (int i = 0; i < loads.count; i++) {
    int index = nest->instrs.at[loads.at[i]].in[0];
    overlap = overlap || (tfcl_stride(nest, index, loop) > 0 &&
                          tfcl_stride(nest, index, loop) == tfcl_stride(nest, index, tap));
  }
  while (factor > 1 &&
         (nest->loops[loop].extent % factor || factor * unrolled_steps(r) * r->result_width > 96 ||
          items / factor < (int64_t)ITEMS_PER_UNIT * r->e->k->target->compute_units))
    factor /= 2;
  return overlap ? factor : 1;
}

// For teams of one. No result is stored before all are computed, so that no load waits for a store.
static void reduce_alone(reducer r, const tfcl_iteration *split, tfcl_expr first, int coarsening) {
  tfcl_kernel_builder *k = r.e->k;
  const tfcl_nest *nest = r.e->nest;
  int64_t run = tfcl_inner_extent(nest, TFCL_LOOP_PARALLEL);
  tfcl_emitter emitters[MAX_COARSENING];
  tfcl_iteration results[MAX_COARSENING];
  for (int i = 0; i < coarsening; i++) {
    emitters[i] = *r.e, results[i] = *split, r.e = &emitters[i];
    r.e->bound = TFCL_NEW(k->arena, tfcl_expr, nest->instrs.count);
    tfcl_expr position =
        coarsening > 1 ? INDEX(INDEX(DIV(first, run), coarsening, i), run, MOD(first, run)) : first;
    tfcl_place(r.e, &results[i], TFCL_LOOP_PARALLEL, position, r.result_width);
    for (int pass = 0; pass < nest->passes; pass++) run_pass(&r, &results[i], pass);
  }
  for (int i = 0; i < coarsening; i++) tfcl_emit_stores(&emitters[i], &results[i], nest->passes);
}

void tfcl_schedule_gpu_reduce(tfcl_emitter *e) {
  tfcl_kernel_builder *k = e->k;
  const tfcl_nest *nest = e->nest;
  tfcl_gpu_tile_config config = tfcl_gpu_config_of(k->target, nest->reduction);
  bool rows = tfcl_reduces_rows(nest);
  int items = tfcl_group_items(config),
      loop = tfcl_innermost(nest, rows ? TFCL_LOOP_REDUCE : TFCL_LOOP_PARALLEL);
  int widest = config.params[TFCL_VECTOR];
  while (8L * items * widest > k->target->local_bytes) widest /= 2;  // Totals go through there.
  int64_t extent = nest->loops[loop].extent;
  int width = rows ? tfcl_vector_width(k, tfcl_gcd(extent, nest->reduction->reduction.split_size),
                                       tfcl_widest_vector(nest, loop, widest))
                   : tfcl_vector_width(k, extent, widest);
  reducer r = {e, rows ? width : 1, rows ? 1 : width};
  r.lanes = choose_lanes(e, &r, items);
  int teams = items / r.lanes, coarsening = choose_coarsening(&r);
  r.stride = rows ? 1 : teams;
  int64_t results = tfcl_loop_extent(nest, TFCL_LOOP_PARALLEL) / coarsening;
  int64_t block_count = tfcl_ceil_div(results, (int64_t)teams * r.result_width);
  tfcl_expr group = tfcl_k_launch(k, block_count * tfcl_loop_extent(nest, TFCL_LOOP_SPLIT), items);
  tfcl_expr blocks = SIZE(block_count), item = tfcl_k_item(k);

  tfcl_iteration at = {.width = 1};
  tfcl_interval split = tfcl_place_split(e, &at, DIV(group, blocks));
  r.from = split.from, r.length = SUB(split.to, split.from);
  r.lane = tfcl_k_named(MOD(DIV(item, r.stride), r.lanes), "lane");
  tfcl_expr team = rows ? DIV(item, r.lanes) : MOD(item, teams);
  tfcl_expr first =
      MUL(INDEX(tfcl_is_split(nest) ? MOD(group, blocks) : group, teams, team), r.result_width);
  LET(active, LESS(first, SIZE(results)));
  if (r.lanes == 1) {
    IF (active) reduce_alone(r, &at, first, coarsening);
    return;
  }
  tfcl_place(e, &at, TFCL_LOOP_PARALLEL, first, r.result_width);
  at.mask = active;  // Idle work-items must reach the barriers too.
  for (int pass = 0; pass < nest->passes; pass++) run_pass(&r, &at, pass);
  if (may_overwrite_terms(nest)) tfcl_k_barrier(k, TFCL_GLOBAL);
  at.mask = NULL;
  IF (AND(active, LESS(r.lane, 1))) tfcl_emit_stores(e, &at, nest->passes);
}
