// winograd_blocking.c: searches a WINOGRAD_CONV's register tiles and blocks for the least cost.
#include "compiler/cpu/winograd_blocking.h"

#include <math.h>

enum { MAX_M = 96, MAX_N = 256, MAX_K = 256, CACHE_LINE_FLOATS = 16 };

// In multiplications: to transform one element, and to load and store an accumulator. In cycles: to
// fetch an element that is already transformed from beyond L2.
static const double transform_cost = 9, accumulate_cost = 3, fetch_cycles = 0.6;

// Pads to an odd number of cache lines, so that a transform's points fall into different sets.
static int64_t padded(int64_t floats) {
  return (tfcl_ceil_div(floats, CACHE_LINE_FLOATS) | 1) * CACHE_LINE_FLOATS;
}

tfcl_winograd_scratch tfcl_winograd_scratch_of(const tfcl_winograd_blocking *s) {
  const tfcl_mnk *b = &s->block;
  return (tfcl_winograd_scratch){s->transforms[0] ? padded(b->m * b->k) : 0,
                                 s->transforms[1] ? padded(b->k * b->n) : 0, padded(b->m * b->n)};
}

static bool has_full_vectors(int64_t channels, int64_t step, int width) {
  return tfcl_min_i64(channels, step) >= width &&
         (channels % step == 0 || channels % step >= width);
}

static bool fits(const tfcl_winograd_blocking *s, const tfcl_target *target) {
  const tfcl_mnk *problem = &s->problem, *block = &s->block;
  tfcl_winograd_scratch sizes = tfcl_winograd_scratch_of(s);
  int width = target->vector_width;
  return s->points * s->points * (sizes.lhs + sizes.rhs + sizes.acc) * 4 <=
             tfcl_cache_budget(target) &&
         has_full_vectors(problem->n, block->n, width) &&
         (s->transforms[1] || problem->n % width == 0) &&
         (s->filter_grad ? has_full_vectors(problem->m, block->m, width)
                         : has_full_vectors(problem->k, block->k, width));
}

static double cost_of(const tfcl_winograd_blocking *s, const tfcl_target *target) {
  int64_t width = target->vector_width, panel = s->tile_vectors * width;
  int64_t m_blocks = tfcl_ceil_div(s->problem.m, s->block.m);
  int64_t n_blocks = tfcl_ceil_div(s->problem.n, s->block.n);
  int64_t steps = tfcl_ceil_div(tfcl_ceil_div(s->problem.k, s->splits), s->block.k);
  double m = (double)tfcl_round_up(s->problem.m, s->tile_m), k = (double)s->problem.k;
  double n = (double)tfcl_round_up(s->problem.n, panel);
  double multiply =
      tfcl_step_cycles(target, s->tile_m, s->tile_vectors) / s->tile_m / s->tile_vectors;
  // An rhs that is small enough stays in cache beside the scratch memory.
  bool cached =
      4 * s->points * s->points * s->problem.k * s->problem.n * 3 <= tfcl_cache_budget(target) * 2;
  double fetch_cost = fetch_cycles * (double)width;
  double lhs = s->transforms[0] ? transform_cost : fetch_cost;
  double rhs = s->transforms[1] ? transform_cost : cached ? fetch_cost / 8 : fetch_cost;
  double per_point =
      m * n *
          (k * multiply + (double)s->splits * (transform_cost + (double)steps * accumulate_cost)) +
      k * (m * lhs * (double)n_blocks + n * rhs * (double)m_blocks);
  // The cores do not finish together: see block_cost() in tile_config.c.
  int64_t tasks = s->splits * m_blocks * n_blocks;
  double waves = (double)tfcl_ceil_div(tasks, target->compute_units) + 0.25;
  return (double)(s->points * s->points) * per_point * waves * target->compute_units /
         (double)tasks;
}

static void try_blocks(tfcl_winograd_blocking t, const tfcl_target *target,
                       tfcl_winograd_blocking *best) {
  int64_t width = target->vector_width, panel = t.tile_vectors * width;
  tfcl_mnk *at = &t.block;
  tfcl_mnk limit = {tfcl_min_i64(tfcl_round_up(t.problem.m, t.tile_m), MAX_M),
                    tfcl_min_i64(tfcl_round_up(t.problem.n, panel), MAX_N),
                    tfcl_min_i64(tfcl_round_up(t.problem.k, width), MAX_K)};
  for (at->m = t.tile_m; at->m <= limit.m; at->m += t.tile_m) {
    for (at->n = panel; at->n <= limit.n; at->n += panel) {
      at->k = limit.k;
      while (at->k && !fits(&t, target)) at->k = at->k * 3 / 4 / width * width;
      if (!at->k) continue;
      t.cost = cost_of(&t, target);
      if (t.cost < best->cost) *best = t;
    }
  }
}

void tfcl_choose_winograd_blocking(tfcl_winograd_blocking *s, const tfcl_target *target) {
  int registers = tfcl_accumulator_registers(target);
  tfcl_winograd_blocking t = *s;
  s->cost = INFINITY;
  for (t.tile_vectors = 1; t.tile_vectors <= tfcl_max_tile_vectors(target); t.tile_vectors++)
    for (t.tile_m = 4; t.tile_m <= tfcl_min_i64(registers / t.tile_vectors, 16); t.tile_m++)
      try_blocks(t, target, s);
}

tfcl_winograd_blocking tfcl_winograd_blocking_of(tfcl_value x, const tfcl_target *target,
                                                 bool static_shapes) {
  const tfcl_shape *lhs = &x->in[0]->shape, *rhs = &x->in[1]->shape;
  bool filter_grad = x->shape.rank == 5;
  int64_t tiles =
      (filter_grad ? lhs : &x->shape)->dims[0] * x->winograd.count[0] * x->winograd.count[1];
  int64_t channels = lhs->dims[lhs->rank - 1], filters = rhs->dims[rhs->rank - 1];
  tfcl_winograd_blocking s = {
      x->winograd.points,
      filter_grad ? x->shape.dims[0] : 1,
      {filter_grad ? channels : tiles, filters, filter_grad ? tiles : channels},
      filter_grad,
      {lhs->rank == 4, rhs->rank == 4}};
  tfcl_winograd_blocking typical = s;
  if (!static_shapes) {
    int64_t per_split = tiles / s.splits;
    typical.splits = filter_grad ? target->compute_units : 1;
    *(filter_grad ? &typical.problem.k : &typical.problem.m) =
        typical.splits * (per_split <= 32    ? 16
                          : per_split <= 256 ? 96
                                             : 1536);
  }
  tfcl_choose_winograd_blocking(&typical, target);
  typical.splits = s.splits, typical.problem = s.problem;
  return typical;
}
