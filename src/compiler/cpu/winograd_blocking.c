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

tfcl_winograd_scratch tfcl_winograd_scratch_of(const tfcl_winograd_blocking *s) {
  const tfcl_mnk *b = &s->block;
  return (tfcl_winograd_scratch){s->staged[0] ? spaced(b->m * b->k) : 0,
                                 s->staged[1] ? spaced(b->k * b->n) : 0, spaced(b->m * b->n)};
}

static bool leaves_vectors(int64_t channels, int64_t step, int width) {
  return tfcl_min_i64(channels, step) >= width &&
         (channels % step == 0 || channels % step >= width);
}

static bool fits(const tfcl_winograd_blocking *s, const tfcl_target *target) {
  const tfcl_mnk *whole = &s->problem, *block = &s->block;
  tfcl_winograd_scratch sizes = tfcl_winograd_scratch_of(s);
  int width = target->vector_width;
  return s->points * s->points * (sizes.lhs + sizes.rhs + sizes.sums) * 4 <=
             tfcl_cache_budget(target) &&
         leaves_vectors(whole->n, block->n, width) && (s->staged[1] || whole->n % width == 0) &&
         (s->of_filter ? leaves_vectors(whole->m, block->m, width)
                       : leaves_vectors(whole->k, block->k, width));
}

static double cost_of(const tfcl_winograd_blocking *s, const tfcl_target *target) {
  int64_t width = target->vector_width, panel = s->tile_vectors * width;
  int64_t row_blocks = tfcl_ceil_div(s->problem.m, s->block.m);
  int64_t column_blocks = tfcl_ceil_div(s->problem.n, s->block.n);
  int64_t steps = tfcl_ceil_div(tfcl_ceil_div(s->problem.k, s->chunks), s->block.k);
  double rows = (double)tfcl_round_up(s->problem.m, s->tile_m), depth = (double)s->problem.k;
  double columns = (double)tfcl_round_up(s->problem.n, panel);
  double multiply =
      tfcl_step_cycles(target, s->tile_m, s->tile_vectors) / s->tile_m / s->tile_vectors;
  // A right operand that is small enough stays in the cache beside the scratch memory.
  bool near =
      4 * s->points * s->points * s->problem.k * s->problem.n * 3 <= tfcl_cache_budget(target) * 2;
  double to_fetch = fetch_cycles * (double)width;
  double lhs = s->staged[0] ? to_transform : to_fetch;
  double rhs = s->staged[1] ? to_transform : near ? to_fetch / 8 : to_fetch;
  double each_point =
      rows * columns *
          (depth * multiply + (double)s->chunks * (to_transform + (double)steps * to_accumulate)) +
      depth * (rows * lhs * (double)column_blocks + columns * rhs * (double)row_blocks);
  // The cores do not finish together: see block_cost() in blocking.c.
  int64_t tasks = s->chunks * row_blocks * column_blocks;
  double turns = (double)tfcl_ceil_div(tasks, target->compute_units) + 0.25;
  return (double)(s->points * s->points) * each_point * turns * target->compute_units /
         (double)tasks;
}

static void try_blocks(tfcl_winograd_blocking t, const tfcl_target *target,
                       tfcl_winograd_blocking *best) {
  int64_t width = target->vector_width, panel = t.tile_vectors * width;
  tfcl_mnk *at = &t.block;
  tfcl_mnk most = {tfcl_min_i64(tfcl_round_up(t.problem.m, t.tile_m), MOST_ROWS),
                   tfcl_min_i64(tfcl_round_up(t.problem.n, panel), MOST_COLUMNS),
                   tfcl_min_i64(tfcl_round_up(t.problem.k, width), MOST_DEPTH)};
  for (at->m = t.tile_m; at->m <= most.m; at->m += t.tile_m) {
    for (at->n = panel; at->n <= most.n; at->n += panel) {
      at->k = most.k;
      while (at->k && !fits(&t, target)) at->k = at->k * 3 / 4 / width * width;
      if (!at->k) continue;
      t.cost = cost_of(&t, target);
      if (t.cost < best->cost) *best = t;
    }
  }
}

void tfcl_choose_winograd_blocking(tfcl_winograd_blocking *s, const tfcl_target *target) {
  int sums = tfcl_accumulator_registers(target);
  tfcl_winograd_blocking t = *s;
  s->cost = INFINITY;
  for (t.tile_vectors = 1; t.tile_vectors <= tfcl_max_tile_vectors(target); t.tile_vectors++)
    for (t.tile_m = 4; t.tile_m <= tfcl_min_i64(sums / t.tile_vectors, 16); t.tile_m++)
      try_blocks(t, target, s);
}

tfcl_winograd_blocking tfcl_winograd_blocking_of(tfcl_value x, const tfcl_target *target) {
  const tfcl_shape *lhs = &x->in[0]->shape, *rhs = &x->in[1]->shape;
  bool of_filter = x->shape.rank == 5;
  int64_t tiles =
      (of_filter ? lhs : &x->shape)->dims[0] * x->winograd.count[0] * x->winograd.count[1];
  int64_t channels = lhs->dims[lhs->rank - 1], filters = rhs->dims[rhs->rank - 1];
  tfcl_winograd_blocking s = {x->winograd.points,
                              of_filter ? x->shape.dims[0] : 1,
                              {of_filter ? channels : tiles, filters, of_filter ? tiles : channels},
                              of_filter,
                              {lhs->rank == 4, rhs->rank == 4}};
  tfcl_choose_winograd_blocking(&s, target);
  return s;
}
