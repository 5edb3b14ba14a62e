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

static const tfcl_extents usual_room = {384, 128, 256};

static const tfcl_instr *operand_of(const tfcl_body *body, int side) {
  return &body->instrs.at[tfcl_dot_operand(body, side)];
}

// Whether the operand is a load whose index is a sum of loop counters.
static bool is_plain(const tfcl_body *body, int side) {
  const tfcl_instr *load = operand_of(body, side);
  if (load->action != TFCL_DO_LOAD || load->in[1] >= 0) return false;
  const tfcl_instr *index = &body->instrs.at[load->in[0]];
  for (int k = 0; k < index->term_count; k++)
    if (index->terms[k].of >= body->loop_count) return false;
  return true;
}

static int64_t stride_of(const tfcl_body *body, int side, tfcl_role role) {
  return tfcl_stride(body, operand_of(body, side)->in[0], tfcl_innermost(body, role));
}

static int64_t run_of(const tfcl_body *body, tfcl_role role) {
  return body->loops[tfcl_innermost(body, role)].extent;
}

static tfcl_access choose_lhs(const tfcl_body *body, const tfcl_blocking *b) {
  if (!tfcl_lies_along(body, 0, TFCL_KEPT, TFCL_FOLDED))
    return is_plain(body, 0) ? TFCL_IN_PLACE : TFCL_PACKED;
  bool near =
      body->literal && is_plain(body, 0) && llabs(stride_of(body, 0, TFCL_FOLDED)) <= SHORT_STRIDE;
  return near && b->whole.columns <= FEW_COLUMNS ? TFCL_IN_PLACE : TFCL_CROSSWISE;
}

// Packing pays if many tiles read the copy, unless the tensor is nearly as compact.
static tfcl_access choose_rhs(const tfcl_body *body, const tfcl_blocking *b) {
  if (body->fold->fold.panel) return TFCL_PREPACKED;
  if (tfcl_lies_along(body, 1, TFCL_FOLDED, TFCL_COLUMN)) return TFCL_CROSSWISE;
  if (!body->literal || !is_plain(body, 1) || stride_of(body, 1, TFCL_COLUMN) != 1 ||
      run_of(body, TFCL_COLUMN) != b->whole.columns || b->whole.columns < b->width)
    return TFCL_PACKED;
  int64_t stride = llabs(stride_of(body, 1, TFCL_FOLDED));
  bool compact = stride <= COMPACT_STRIDE && stride % b->width == 0;
  return compact || b->whole.rows <= FEW_ROWS ? TFCL_IN_PLACE : TFCL_PACKED;
}

static bool has_even_rows(const tfcl_body *body, int rows) {
  return body->literal && run_of(body, TFCL_KEPT) % rows == 0;
}

// It waits for the sums of the step before, and for its vectors from the second cache. Without
// AVX-512, each row takes an instruction to load, and three vectors leave no register to spare.
double tfcl_step_cycles(const tfcl_target *target, int rows, int vectors) {
  bool wide = target->vector_width == 16;
  double each_row = vectors > 1 ? 0.02 : wide ? 0.1 : 0.3;
  return fmax(rows * vectors, fmax(8, (wide ? 6 : 4) * vectors)) + each_row * rows +
         (vectors > 2 && !wide ? 0.7 : 0.2);
}

static double tile_cost(const tfcl_blocking *b, const tfcl_target *target, int rows, int vectors) {
  return tfcl_step_cycles(target, rows, vectors) * (double)tfcl_ceil_div(b->whole.rows, rows) *
         (double)tfcl_ceil_div(b->whole.columns, (int64_t)vectors * b->width);
}

static void choose_tile(const tfcl_body *body, const tfcl_target *target, tfcl_blocking *b) {
  int sums = tfcl_sum_registers(target), panel = (int)body->fold->fold.panel;
  b->tile_vectors = panel ? panel / b->width : 2;
  b->tile_rows = (int)tfcl_least(sums / b->tile_vectors, SCATTERED_ROWS);
  double least = INFINITY;
  for (int vectors = 1; vectors <= tfcl_most_vectors(target) && body->literal; vectors++) {
    for (int rows = 1; rows <= tfcl_least(sums / vectors, 16); rows++) {
      if ((panel && vectors * b->width != panel) || (vectors > 1 && rows > SCATTERED_ROWS) ||
          (b->lhs == TFCL_CROSSWISE && CROSSWISE_STRIP % rows) ||
          (b->lhs == TFCL_IN_PLACE && rows > SCATTERED_ROWS && !has_even_rows(body, rows)))
        continue;
      if (tile_cost(b, target, rows, vectors) >= least) continue;
      least = tile_cost(b, target, rows, vectors);
      b->tile_rows = rows, b->tile_vectors = vectors;
    }
  }
  b->even_rows = has_even_rows(body, b->tile_rows);
  b->strip = b->lhs == TFCL_CROSSWISE ? CROSSWISE_STRIP : b->tile_rows;
}

tfcl_scratch tfcl_scratch_of(const tfcl_blocking *b) {
  bool packs = b->rhs == TFCL_PACKED || b->rhs == TFCL_CROSSWISE;
  return (tfcl_scratch){b->lhs == TFCL_IN_PLACE ? 0 : b->strip * b->room.depth,
                        packs ? b->room.columns * b->room.depth : 0,
                        b->rhs == TFCL_CROSSWISE ? b->width * b->width : 0,
                        b->room.rows * b->room.columns};
}

// What a work-item comes back to, and so must stay in its second cache.
static int64_t footprint(const tfcl_blocking *b) {
  tfcl_scratch s = tfcl_scratch_of(b);
  return s.lhs + b->room.columns * b->room.depth + s.staged + s.sums;
}

// Sums are kept for the whole block only if there is more than one step of depth.
static tfcl_extents room_for(const tfcl_blocking *b) {
  return (tfcl_extents){b->block.depth < b->whole.depth ? b->block.rows : b->strip,
                        b->block.columns, tfcl_round_up(b->block.depth, b->width)};
}

static double block_cost(const tfcl_blocking *b, int units) {
  // Per element: to fetch it from afar, and to pack it.
  const double costs[] = {
      [TFCL_IN_PLACE] = 0.15, [TFCL_PACKED] = 0.4, [TFCL_CROSSWISE] = 0.6, [TFCL_PREPACKED] = 0.15};
  const tfcl_extents *whole = &b->whole;
  double rows = (double)b->block.rows, columns = (double)b->block.columns;
  double steps = (double)tfcl_ceil_div(whole->depth, b->block.depth);
  double step = rows * columns / b->width + costs[b->lhs] * rows + costs[b->rhs] * columns;
  double task = (double)whole->depth * step + steps * rows * columns * 3 / b->width + 200;
  int64_t tasks = b->slabs * tfcl_ceil_div(whole->rows, b->block.rows) *
                  tfcl_ceil_div(whole->columns, b->block.columns);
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

static bool lies_within(tfcl_extents inner, tfcl_extents outer) {
  return inner.rows <= outer.rows && inner.columns <= outer.columns && inner.depth <= outer.depth;
}

static void shrink_room(tfcl_blocking *b, int64_t budget) {
  b->room = usual_room;
  for (int turn = 0; turn < 8; turn++) {
    b->room = (tfcl_extents){tfcl_round_up(b->room.rows, b->strip),
                             tfcl_round_up(b->room.columns, tfcl_panel(b)),
                             tfcl_round_up(b->room.depth, b->width)};
    if (footprint(b) <= budget || turn == 7) return;
    b->room = (tfcl_extents){b->room.rows / 2, b->room.columns / 2, b->room.depth / 2};
  }
}

// What a tile reads across the grain of memory, the next must find in the first cache.
static int64_t deepest_step(const tfcl_body *body, const tfcl_blocking *b) {
  if (b->rhs == TFCL_IN_PLACE && b->whole.columns > COMPACT_STRIDE) return 32;
  return tfcl_lies_along(body, 0, TFCL_KEPT, TFCL_FOLDED) ? 256 : 2048;
}

static void choose_block(const tfcl_body *body, const tfcl_target *target, tfcl_blocking *b) {
  int64_t budget = tfcl_cache_budget(target) / tfcl_dtype_size(body->fold->dtype);
  shrink_room(b, budget);
  const tfcl_extents whole = b->whole, room = b->room;
  int64_t run = run_of(body, TFCL_FOLDED), panel = tfcl_panel(b);
  int64_t granule = run <= room.depth ? run : b->width;
  int64_t deepest = tfcl_most(deepest_step(body, b), granule);
  tfcl_blocking t = *b;
  b->block = (tfcl_extents){b->strip, panel, tfcl_least(granule, room.depth)};
  double least = INFINITY;
  tfcl_extents *at = &t.block;
  for (at->depth = tfcl_round_up(whole.depth, granule); at->depth;
       at->depth = next_share(whole.depth, at->depth, granule)) {
    if (at->depth > deepest) continue;
    for (at->columns = tfcl_round_up(whole.columns, panel); at->columns;
         at->columns = next_share(whole.columns, at->columns, panel)) {
      for (at->rows = tfcl_round_up(whole.rows, b->strip); at->rows;
           at->rows = next_share(whole.rows, at->rows, b->strip)) {
        t.room = room_for(&t);
        if (body->literal ? footprint(&t) > budget : !lies_within(t.room, room)) continue;
        double cost = block_cost(&t, target->units);
        if (cost < least) least = cost, b->block = t.block;
      }
    }
  }
  if (body->literal) b->room = room_for(b);
}

// Each slice fetches the right operand anew, so it must have many rows and much work.
static int64_t count_slices(const tfcl_blocking *b) {
  enum { SLICE_ROWS = 128, SLICE_CYCLES = 400000, MOST_SLICES = 4 };
  int64_t cycles = b->block.rows * b->block.columns / b->width * b->whole.depth;
  int64_t slices = tfcl_least(b->block.rows / SLICE_ROWS, cycles / SLICE_CYCLES);
  return tfcl_most(1, tfcl_least(slices, MOST_SLICES));
}

tfcl_blocking tfcl_choose_blocking(const tfcl_body *body, const tfcl_target *target) {
  tfcl_blocking b = {{tfcl_role_extent(body, TFCL_KEPT), tfcl_role_extent(body, TFCL_COLUMN),
                      tfcl_chunk_length(body)},
                     tfcl_role_extent(body, TFCL_CHUNK) * tfcl_role_extent(body, TFCL_BATCH),
                     target->vector_width * 4 / tfcl_dtype_size(body->fold->dtype)};
  b.lhs = choose_lhs(body, &b);
  b.rhs = choose_rhs(body, &b);
  choose_tile(body, target, &b);
  choose_block(body, target, &b);
  b.slices = count_slices(&b);
  return b;
}
