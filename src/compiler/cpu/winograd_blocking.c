// winograd_blocking.c: searches a TILED_DOT's register tiles and blocks for the least cost.
#include "compiler/cpu/winograd_blocking.h"

#include <math.h>

enum { MOST_ROWS = 96, MOST_COLUMNS = 256, MOST_DEPTH = 256, CACHE_LINE_FLOATS = 16 };

// In multiplications: to transform one element of a tile, and to load and store a sum. In cycles:
// to fetch an element that is ready from beyond the second cache.
static const double to_transform = 9, to_accumulate = 3, fetch_cycles = 0.6;

// An odd number of cache lines, so that a transform's points fall into different sets.
static int64_t spaced(int64_t floats) {
  return (tfcl_ceil_div(floats, CACHE_LINE_FLOATS) | 1) * CACHE_LINE_FLOATS;
}

tfcl_stage_sizes tfcl_stage_sizes_of(const tfcl_staging *s) {
  const tfcl_extents *b = &s->block;
  return (tfcl_stage_sizes){s->staged[0] ? spaced(b->rows * b->depth) : 0,
                            s->staged[1] ? spaced(b->depth * b->columns) : 0,
                            spaced(b->rows * b->columns)};
}

static bool leaves_vectors(int64_t channels, int64_t step, int width) {
  return tfcl_least(channels, step) >= width && (channels % step == 0 || channels % step >= width);
}

static bool fits(const tfcl_staging *s, const tfcl_target *target) {
  const tfcl_extents *whole = &s->whole, *block = &s->block;
  tfcl_stage_sizes sizes = tfcl_stage_sizes_of(s);
  int width = target->vector_width;
  return s->points * s->points * (sizes.lhs + sizes.rhs + sizes.sums) * 4 <=
             tfcl_cache_budget(target) &&
         leaves_vectors(whole->columns, block->columns, width) &&
         (s->staged[1] || whole->columns % width == 0) &&
         (s->of_filter ? leaves_vectors(whole->rows, block->rows, width)
                       : leaves_vectors(whole->depth, block->depth, width));
}

static double cost_of(const tfcl_staging *s, const tfcl_target *target) {
  int64_t width = target->vector_width, panel = s->tile_vectors * width;
  int64_t row_blocks = tfcl_ceil_div(s->whole.rows, s->block.rows);
  int64_t column_blocks = tfcl_ceil_div(s->whole.columns, s->block.columns);
  int64_t steps = tfcl_ceil_div(tfcl_ceil_div(s->whole.depth, s->chunks), s->block.depth);
  double rows = (double)tfcl_round_up(s->whole.rows, s->tile_rows), depth = (double)s->whole.depth;
  double columns = (double)tfcl_round_up(s->whole.columns, panel);
  double multiply =
      tfcl_step_cycles(target, s->tile_rows, s->tile_vectors) / s->tile_rows / s->tile_vectors;
  // A right operand that is small enough stays in the cache beside the scratch memory.
  bool near = 4 * s->points * s->points * s->whole.depth * s->whole.columns * 3 <=
              tfcl_cache_budget(target) * 2;
  double to_fetch = fetch_cycles * (double)width;
  double lhs = s->staged[0] ? to_transform : to_fetch;
  double rhs = s->staged[1] ? to_transform : near ? to_fetch / 8 : to_fetch;
  double each_point =
      rows * columns *
          (depth * multiply + (double)s->chunks * (to_transform + (double)steps * to_accumulate)) +
      depth * (rows * lhs * (double)column_blocks + columns * rhs * (double)row_blocks);
  // The cores do not finish together: see block_cost() in blocking.c.
  int64_t tasks = s->chunks * row_blocks * column_blocks;
  double turns = (double)tfcl_ceil_div(tasks, target->units) + 0.25;
  return (double)(s->points * s->points) * each_point * turns * target->units / (double)tasks;
}

static void try_blocks(tfcl_staging t, const tfcl_target *target, tfcl_staging *best) {
  int64_t width = target->vector_width, panel = t.tile_vectors * width;
  tfcl_extents *at = &t.block;
  tfcl_extents most = {tfcl_least(tfcl_round_up(t.whole.rows, t.tile_rows), MOST_ROWS),
                       tfcl_least(tfcl_round_up(t.whole.columns, panel), MOST_COLUMNS),
                       tfcl_least(tfcl_round_up(t.whole.depth, width), MOST_DEPTH)};
  for (at->rows = t.tile_rows; at->rows <= most.rows; at->rows += t.tile_rows) {
    for (at->columns = panel; at->columns <= most.columns; at->columns += panel) {
      at->depth = most.depth;
      while (at->depth && !fits(&t, target)) at->depth = at->depth * 3 / 4 / width * width;
      if (!at->depth) continue;
      t.cost = cost_of(&t, target);
      if (t.cost < best->cost) *best = t;
    }
  }
}

void tfcl_choose_staging(tfcl_staging *s, const tfcl_target *target) {
  int sums = tfcl_sum_registers(target);
  tfcl_staging t = *s;
  s->cost = INFINITY;
  for (t.tile_vectors = 1; t.tile_vectors <= tfcl_most_vectors(target); t.tile_vectors++)
    for (t.tile_rows = 4; t.tile_rows <= tfcl_least(sums / t.tile_vectors, 16); t.tile_rows++)
      try_blocks(t, target, s);
}

tfcl_staging tfcl_staging_of(tfcl_value x, const tfcl_target *target) {
  const tfcl_shape *lhs = &x->in[0]->shape, *rhs = &x->in[1]->shape;
  bool of_filter = x->shape.rank == 5;
  int64_t tiles = (of_filter ? lhs : &x->shape)->dims[0] * x->tile.count[0] * x->tile.count[1];
  int64_t channels = lhs->dims[lhs->rank - 1], filters = rhs->dims[rhs->rank - 1];
  tfcl_staging s = {x->tile.points,
                    of_filter ? x->shape.dims[0] : 1,
                    {of_filter ? channels : tiles, filters, of_filter ? tiles : channels},
                    of_filter,
                    {lhs->rank == 4, rhs->rank == 4}};
  tfcl_choose_staging(&s, target);
  return s;
}
