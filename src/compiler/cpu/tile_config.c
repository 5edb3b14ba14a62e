// tile_config.c: searches tiles and blocks for the least cost, in cycles of a core that multiplies
// and adds one vector in each. Where sizes are arguments, they may choose the block and nothing
// else.
#include "compiler/cpu/tile_config.h"

#include <math.h>
#include <stdlib.h>

enum {
  CROSSWISE_STRIP = 48,  // A multiple of every vector width.
  SCATTERED_ROWS = 8,    // Rows that each need a register for their address.
  SHORT_STRIDE = 256,    // Elements. Longer steps in place crowd a few sets of the caches.
  COMPACT_STRIDE = 64,   // Shorter ones use the caches as well as a packed copy does.
  FEW_ROWS = 64,         // With no more, the right operand is read too seldom for packing to pay;
  FEW_COLUMNS = 256,     // and likewise the left.
  MOST_STEPS = 64,       // How many ways of cutting one axis are tried.
};

static const tfcl_mnk usual_room = {384, 128, 256};

static const tfcl_instr *operand_of(const tfcl_nest *body, int side) {
  return &body->instrs.at[tfcl_dot_operand(body, side)];
}

// Whether the operand is a load whose index is a sum of loop counters.
static bool is_plain(const tfcl_nest *body, int side) {
  const tfcl_instr *load = operand_of(body, side);
  if (load->action != TFCL_DO_LOAD || load->in[1] >= 0) return false;
  const tfcl_instr *index = &body->instrs.at[load->in[0]];
  for (int k = 0; k < index->term_count; k++)
    if (index->terms[k].of >= body->loop_count) return false;
  return true;
}

static int64_t stride_of(const tfcl_nest *body, int side, tfcl_loop_kind role) {
  return tfcl_stride(body, operand_of(body, side)->in[0], tfcl_innermost(body, role));
}

static int64_t run_of(const tfcl_nest *body, tfcl_loop_kind role) {
  return body->loops[tfcl_innermost(body, role)].extent;
}

static tfcl_access choose_lhs(const tfcl_nest *body, const tfcl_cpu_tile_config *b) {
  if (!tfcl_is_contiguous_along(body, 0, TFCL_LOOP_PARALLEL, TFCL_LOOP_REDUCE))
    return is_plain(body, 0) ? TFCL_IN_PLACE : TFCL_PACKED;
  bool near = body->static_shapes && is_plain(body, 0) &&
              llabs(stride_of(body, 0, TFCL_LOOP_REDUCE)) <= SHORT_STRIDE;
  return near && b->problem.n <= FEW_COLUMNS ? TFCL_IN_PLACE : TFCL_TRANSPOSED;
}

// Packing pays if many tiles read the copy, unless the tensor is nearly as compact.
static tfcl_access choose_rhs(const tfcl_nest *body, const tfcl_cpu_tile_config *b) {
  if (body->reduction->reduction.panel) return TFCL_PREPACKED;
  if (tfcl_is_contiguous_along(body, 1, TFCL_LOOP_REDUCE, TFCL_LOOP_N)) return TFCL_TRANSPOSED;
  if (!body->static_shapes || !is_plain(body, 1) || stride_of(body, 1, TFCL_LOOP_N) != 1 ||
      run_of(body, TFCL_LOOP_N) != b->problem.n || b->problem.n < b->width)
    return TFCL_PACKED;
  int64_t stride = llabs(stride_of(body, 1, TFCL_LOOP_REDUCE));
  bool compact = stride <= COMPACT_STRIDE && stride % b->width == 0;
  return compact || b->problem.m <= FEW_ROWS ? TFCL_IN_PLACE : TFCL_PACKED;
}

static bool has_even_rows(const tfcl_nest *body, int rows) {
  return body->static_shapes && run_of(body, TFCL_LOOP_PARALLEL) % rows == 0;
}

// It waits for the sums of the step before, and for its vectors from the second cache. Without
// AVX-512, each row takes an instruction to load, and three vectors leave no register to spare.
double tfcl_step_cycles(const tfcl_target *target, int rows, int vectors) {
  bool wide = target->vector_width == 16;
  double each_row = vectors > 1 ? 0.02 : wide ? 0.1 : 0.3;
  return fmax(rows * vectors, fmax(8, (wide ? 6 : 4) * vectors)) + each_row * rows +
         (vectors > 2 && !wide ? 0.7 : 0.2);
}

static double tile_cost(const tfcl_cpu_tile_config *b, const tfcl_target *target, int rows,
                        int vectors) {
  return tfcl_step_cycles(target, rows, vectors) * (double)tfcl_ceil_div(b->problem.m, rows) *
         (double)tfcl_ceil_div(b->problem.n, (int64_t)vectors * b->width);
}

static void choose_tile(const tfcl_nest *body, const tfcl_target *target, tfcl_cpu_tile_config *b) {
  int sums = tfcl_accumulator_registers(target), panel = (int)body->reduction->reduction.panel;
  b->tile_vectors = panel ? panel / b->width : 2;
  b->tile_m = (int)tfcl_min_i64(sums / b->tile_vectors, SCATTERED_ROWS);
  double least = INFINITY;
  for (int vectors = 1; vectors <= tfcl_max_tile_vectors(target) && body->static_shapes;
       vectors++) {
    for (int rows = 1; rows <= tfcl_min_i64(sums / vectors, 16); rows++) {
      if ((panel && vectors * b->width != panel) || (vectors > 1 && rows > SCATTERED_ROWS) ||
          (b->lhs == TFCL_TRANSPOSED && CROSSWISE_STRIP % rows) ||
          (b->lhs == TFCL_IN_PLACE && rows > SCATTERED_ROWS && !has_even_rows(body, rows)))
        continue;
      if (tile_cost(b, target, rows, vectors) >= least) continue;
      least = tile_cost(b, target, rows, vectors);
      b->tile_m = rows, b->tile_vectors = vectors;
    }
  }
  b->even_rows = has_even_rows(body, b->tile_m);
  b->strip = b->lhs == TFCL_TRANSPOSED ? CROSSWISE_STRIP : b->tile_m;
}

tfcl_scratch tfcl_scratch_of(const tfcl_cpu_tile_config *b) {
  bool packs = b->rhs == TFCL_PACKED || b->rhs == TFCL_TRANSPOSED;
  return (tfcl_scratch){b->lhs == TFCL_IN_PLACE ? 0 : b->strip * b->capacity.k,
                        packs ? b->capacity.n * b->capacity.k : 0,
                        b->rhs == TFCL_TRANSPOSED ? b->width * b->width : 0,
                        b->capacity.m * b->capacity.n};
}

// What a work-item comes back to, and so must stay in its second cache.
static int64_t footprint(const tfcl_cpu_tile_config *b) {
  tfcl_scratch s = tfcl_scratch_of(b);
  return s.lhs + b->capacity.n * b->capacity.k + s.staged + s.sums;
}

// Sums are kept for the whole block only if there is more than one step of depth.
static tfcl_mnk room_for(const tfcl_cpu_tile_config *b) {
  return (tfcl_mnk){b->block.k < b->problem.k ? b->block.m : b->strip, b->block.n,
                    tfcl_round_up(b->block.k, b->width)};
}

static double block_cost(const tfcl_cpu_tile_config *b, int units) {
  // Per element: to fetch it from afar, and to pack it.
  const double costs[] = {[TFCL_IN_PLACE] = 0.15,
                          [TFCL_PACKED] = 0.4,
                          [TFCL_TRANSPOSED] = 0.6,
                          [TFCL_PREPACKED] = 0.15};
  const tfcl_mnk *whole = &b->problem;
  double rows = (double)b->block.m, columns = (double)b->block.n;
  double steps = (double)tfcl_ceil_div(whole->k, b->block.k);
  double step = rows * columns / b->width + costs[b->lhs] * rows + costs[b->rhs] * columns;
  double task = (double)whole->k * step + steps * rows * columns * 3 / b->width + 200;
  int64_t tasks =
      b->slabs * tfcl_ceil_div(whole->m, b->block.m) * tfcl_ceil_div(whole->n, b->block.n);
  // Cores are not equally fast, so some wait for a part of the last task; and all but one start
  // late.
  double turns = (double)tfcl_ceil_div(tasks, units) + (units > 1 ? 0.2 : 0);
  return task * turns + (tasks > 1 ? 30000 : 0);
}

// The next smaller of the equal pieces that cover `total`, each a multiple of `multiple`; or 0.
static int64_t next_share(int64_t total, int64_t share, int64_t multiple) {
  if (share <= multiple) return 0;
  int64_t pieces = tfcl_ceil_div(total, share - multiple);
  if (pieces > MOST_STEPS) pieces += pieces / 4;
  return tfcl_round_up(tfcl_ceil_div(total, pieces), multiple);
}

static bool lies_within(tfcl_mnk inner, tfcl_mnk outer) {
  return inner.m <= outer.m && inner.n <= outer.n && inner.k <= outer.k;
}

static void shrink_room(tfcl_cpu_tile_config *b, int64_t budget) {
  b->capacity = usual_room;
  for (int turn = 0; turn < 8; turn++) {
    b->capacity = (tfcl_mnk){tfcl_round_up(b->capacity.m, b->strip),
                             tfcl_round_up(b->capacity.n, tfcl_panel(b)),
                             tfcl_round_up(b->capacity.k, b->width)};
    if (footprint(b) <= budget || turn == 7) return;
    b->capacity = (tfcl_mnk){b->capacity.m / 2, b->capacity.n / 2, b->capacity.k / 2};
  }
}

// What a tile reads across the grain of memory, the next must find in the first cache.
static int64_t deepest_step(const tfcl_nest *body, const tfcl_cpu_tile_config *b) {
  if (b->rhs == TFCL_IN_PLACE && b->problem.n > COMPACT_STRIDE) return 32;
  return tfcl_is_contiguous_along(body, 0, TFCL_LOOP_PARALLEL, TFCL_LOOP_REDUCE) ? 256 : 2048;
}

static void choose_block(const tfcl_nest *body, const tfcl_target *target,
                         tfcl_cpu_tile_config *b) {
  int64_t budget = tfcl_cache_budget(target) / tfcl_dtype_size(body->reduction->dtype);
  shrink_room(b, budget);
  const tfcl_mnk whole = b->problem, room = b->capacity;
  int64_t run = run_of(body, TFCL_LOOP_REDUCE), panel = tfcl_panel(b);
  int64_t granule = run <= room.k ? run : b->width;
  int64_t deepest = tfcl_max_i64(deepest_step(body, b), granule);
  tfcl_cpu_tile_config t = *b;
  b->block = (tfcl_mnk){b->strip, panel, tfcl_min_i64(granule, room.k)};
  double least = INFINITY;
  tfcl_mnk *at = &t.block;
  for (at->k = tfcl_round_up(whole.k, granule); at->k;
       at->k = next_share(whole.k, at->k, granule)) {
    if (at->k > deepest) continue;
    for (at->n = tfcl_round_up(whole.n, panel); at->n; at->n = next_share(whole.n, at->n, panel)) {
      for (at->m = tfcl_round_up(whole.m, b->strip); at->m;
           at->m = next_share(whole.m, at->m, b->strip)) {
        t.capacity = room_for(&t);
        if (body->static_shapes ? footprint(&t) > budget : !lies_within(t.capacity, room)) continue;
        double cost = block_cost(&t, target->compute_units);
        if (cost < least) least = cost, b->block = t.block;
      }
    }
  }
  if (body->static_shapes) b->capacity = room_for(b);
}

// Each slice fetches the right operand anew, so it must have many rows and much work.
static int64_t count_slices(const tfcl_cpu_tile_config *b) {
  enum { SLICE_ROWS = 128, SLICE_CYCLES = 400000, MOST_SLICES = 4 };
  int64_t cycles = b->block.m * b->block.n / b->width * b->problem.k;
  int64_t slices = tfcl_min_i64(b->block.m / SLICE_ROWS, cycles / SLICE_CYCLES);
  return tfcl_max_i64(1, tfcl_min_i64(slices, MOST_SLICES));
}

tfcl_cpu_tile_config tfcl_choose_cpu_config(const tfcl_nest *body, const tfcl_target *target) {
  tfcl_cpu_tile_config b = {
      {tfcl_loop_extent(body, TFCL_LOOP_PARALLEL), tfcl_loop_extent(body, TFCL_LOOP_N),
       tfcl_split_size(body)},
      tfcl_loop_extent(body, TFCL_LOOP_SPLIT) * tfcl_loop_extent(body, TFCL_LOOP_BATCH),
      target->vector_width * 4 / tfcl_dtype_size(body->reduction->dtype)};
  b.lhs = choose_lhs(body, &b);
  b.rhs = choose_rhs(body, &b);
  choose_tile(body, target, &b);
  choose_block(body, target, &b);
  b.slices = count_slices(&b);
  return b;
}
