// tile_config.c: searches register tiles and cache blocks for the least cost, in cycles of a core
// that does one vector FMA per cycle. With dynamic shapes, sizes may affect only the block.
#include "compiler/cpu/tile_config.h"

#include <math.h>
#include <stdlib.h>

enum {
  TRANSPOSED_STRIP = 48,  // A multiple of every vector width.
  MAX_ROWS = 16,          // Of a register tile.
  SCATTERED_ROWS = 8,     // Rows that each need a register for their address.
  SHORT_STRIDE = 256,     // Elements. Longer strides in place crowd a few cache sets.
  COMPACT_STRIDE = 64,    // Shorter strides use the caches as well as a packed copy does.
  SMALL_M = 64,           // Up to this M, the rhs is read too seldom for packing to pay.
  SMALL_N = 256,          // Likewise for N and the lhs.
  MAX_STEPS = 64,         // About how many block sizes are tried along one axis.
};

static const tfcl_mnk default_capacity = {384, 128, 256};

// Whether the operand is an unmasked load whose index is affine in the loop counters.
static bool is_affine_load(const tfcl_nest *nest, int side) {
  const tfcl_instr *load = tfcl_dot_input(nest, side);
  return load->kind == TFCL_DO_LOAD && load->in[1] < 0 && tfcl_is_affine(nest, load->in[0]);
}

static int64_t stride_of(const tfcl_nest *nest, int side, tfcl_loop_kind kind) {
  return tfcl_stride(nest, tfcl_dot_input(nest, side)->in[0], tfcl_innermost(nest, kind));
}

static tfcl_operand_access choose_lhs(const tfcl_nest *nest, const tfcl_cpu_tile_config *b) {
  if (!tfcl_is_contiguous_along(nest, 0, TFCL_LOOP_PARALLEL, TFCL_LOOP_REDUCE))
    return is_affine_load(nest, 0) ? TFCL_IN_PLACE : TFCL_PACKED;
  bool short_stride = nest->static_shapes && is_affine_load(nest, 0) &&
                      llabs(stride_of(nest, 0, TFCL_LOOP_REDUCE)) <= SHORT_STRIDE;
  return short_stride && b->problem.n <= SMALL_N ? TFCL_IN_PLACE : TFCL_TRANSPOSED;
}

// Packing pays if many tiles read the copy, unless the tensor is nearly as compact.
static tfcl_operand_access choose_rhs(const tfcl_nest *nest, const tfcl_cpu_tile_config *b) {
  if (nest->reduction->reduction.panel) return TFCL_PREPACKED;
  if (tfcl_is_contiguous_along(nest, 1, TFCL_LOOP_REDUCE, TFCL_LOOP_N)) return TFCL_TRANSPOSED;
  if (!nest->static_shapes || !is_affine_load(nest, 1) || stride_of(nest, 1, TFCL_LOOP_N) != 1 ||
      tfcl_inner_extent(nest, TFCL_LOOP_N) != b->problem.n || b->problem.n < b->width)
    return TFCL_PACKED;
  int64_t stride = llabs(stride_of(nest, 1, TFCL_LOOP_REDUCE));
  bool compact = stride <= COMPACT_STRIDE && stride % b->width == 0;
  return compact || b->problem.m <= SMALL_M ? TFCL_IN_PLACE : TFCL_PACKED;
}

static bool has_even_rows(const tfcl_nest *nest, int rows) {
  return nest->static_shapes && tfcl_inner_extent(nest, TFCL_LOOP_PARALLEL) % rows == 0;
}

// A step is bound by the latency of the previous one, and by loads from L2. With AVX-512 on Intel's
// cores, small tiles measure slower still. Without it, each row takes an instruction to load, and
// three vectors leave no spare register.
double tfcl_step_cycles(const tfcl_target *target, int rows, int vectors) {
  bool wide = target->vector_width == 16;
  double each_row = vectors > 1 ? 0.02 : wide ? 0.1 : 0.3;
  return fmax(rows * vectors, wide ? 12 + 3 * vectors : fmax(8, 4 * vectors)) + each_row * rows +
         (vectors > 2 && !wide ? 0.7 : 0.2);
}

// With one vector, each FMA needs a load of its own. Some cores keep up with that, and on none is
// it faster.
static double step_cost(const tfcl_target *target, int rows, int vectors) {
  return tfcl_step_cycles(target, rows, vectors) * (vectors == 1 ? 1.25 : 1);
}

// The cost of one step across `columns` vectors. Sets `edge` as for edge_vectors. That tile makes
// the kernel longer to compile, so it has to save a few percent.
static double row_cost(const tfcl_target *target, int64_t columns, int rows, int vectors,
                       int *edge) {
  double step = step_cost(target, rows, vectors);
  double padded = (double)tfcl_ceil_div(columns, vectors) * step;
  int rest = (int)(columns % vectors);
  double exact = 1.04 * (padded - step + step_cost(target, rows, rest));
  *edge = exact < padded ? rest : 0;
  return *edge ? exact : padded;
}

static int most_rows(const tfcl_target *target, int vectors) {
  return (int)tfcl_min_i64(tfcl_accumulator_registers(target) / vectors,
                           vectors > 1 ? SCATTERED_ROWS : MAX_ROWS);
}

int tfcl_panel_vectors(const tfcl_target *target, int64_t columns) {
  int best = 1, edge;
  double best_cost = INFINITY;
  for (int vectors = 1; vectors <= tfcl_min_i64(columns, tfcl_max_tile_vectors(target));
       vectors++) {
    int rows = (int)tfcl_min_i64(most_rows(target, vectors), SCATTERED_ROWS);
    double cost = row_cost(target, columns, rows, vectors, &edge) / rows;
    if (cost < best_cost) best_cost = cost, best = vectors;
  }
  return best;
}

static void choose_tile(const tfcl_nest *nest, const tfcl_target *target, tfcl_cpu_tile_config *b) {
  int panel = (int)nest->reduction->reduction.panel;
  b->tile_vectors = panel ? panel / b->width : 2;
  b->tile_m = (int)tfcl_min_i64(most_rows(target, b->tile_vectors), SCATTERED_ROWS);
  double best_cost = INFINITY;
  for (int vectors = 1; vectors <= tfcl_max_tile_vectors(target) && nest->static_shapes;
       vectors++) {
    for (int rows = 1, edge; rows <= most_rows(target, vectors); rows++) {
      if ((panel && vectors * b->width != panel) ||
          (b->lhs == TFCL_TRANSPOSED && TRANSPOSED_STRIP % rows) ||
          (b->lhs == TFCL_IN_PLACE && rows > SCATTERED_ROWS && !has_even_rows(nest, rows)))
        continue;
      double cost = row_cost(target, tfcl_ceil_div(b->problem.n, b->width), rows, vectors, &edge) *
                    (double)tfcl_ceil_div(b->problem.m, rows);
      if (cost >= best_cost) continue;
      best_cost = cost, b->tile_m = rows, b->tile_vectors = vectors, b->edge_vectors = edge;
    }
  }
  b->even_rows = has_even_rows(nest, b->tile_m);
  b->strip = b->lhs == TFCL_TRANSPOSED ? TRANSPOSED_STRIP : b->tile_m;
}

tfcl_dot_scratch tfcl_dot_scratch_of(const tfcl_cpu_tile_config *b) {
  bool packs = b->rhs == TFCL_PACKED || b->rhs == TFCL_TRANSPOSED;
  return (tfcl_dot_scratch){b->lhs == TFCL_IN_PLACE ? 0 : b->strip * b->capacity.k,
                            packs ? b->capacity.n * b->capacity.k : 0,
                            b->rhs == TFCL_TRANSPOSED ? b->width * b->width : 0,
                            b->capacity.m * b->capacity.n};
}

// The elements that a task reuses, which must stay in L2.
static int64_t footprint(const tfcl_cpu_tile_config *b) {
  tfcl_dot_scratch s = tfcl_dot_scratch_of(b);
  return s.lhs + b->capacity.n * b->capacity.k + s.staged + s.acc;
}

// Accumulators are kept for the whole block only if there is more than one K block.
static tfcl_mnk capacity_for(const tfcl_cpu_tile_config *b) {
  return (tfcl_mnk){b->block.k < b->problem.k ? b->block.m : b->strip, b->block.n,
                    tfcl_round_up(b->block.k, b->width)};
}

static double block_cost(const tfcl_cpu_tile_config *b, int units) {
  // Cycles per element, to fetch it from beyond L2 and to pack it.
  const double costs[] = {[TFCL_IN_PLACE] = 0.15,
                          [TFCL_PACKED] = 0.4,
                          [TFCL_TRANSPOSED] = 0.6,
                          [TFCL_PREPACKED] = 0.15};
  const tfcl_mnk *problem = &b->problem;
  double m = (double)tfcl_min_i64(b->block.m, tfcl_round_up(problem->m, b->tile_m)),
         n = (double)b->block.n;
  double steps = (double)tfcl_ceil_div(problem->k, b->block.k);
  double step = m * n / b->width + costs[b->lhs] * m + costs[b->rhs] * n;
  double task = (double)problem->k * step + steps * m * n * 3 / b->width + 200;
  int64_t tasks = b->batch_splits * tfcl_ceil_div(problem->m, b->block.m) *
                  tfcl_ceil_div(problem->n, b->block.n);
  // Cores differ in speed, so some wait for part of the last task; and all but one start late.
  double waves = (double)tfcl_ceil_div(tasks, units) + (units > 1 ? 0.2 : 0);
  return task * waves + (tasks > 1 ? 30000 : 0);
}

// The next smaller block size that covers `extent` evenly and is a multiple of `multiple`; or 0.
static int64_t next_block(int64_t extent, int64_t block, int64_t multiple) {
  if (block <= multiple) return 0;
  int64_t count = tfcl_ceil_div(extent, block - multiple);
  if (count > MAX_STEPS) count += count / 4;
  return tfcl_round_up(tfcl_ceil_div(extent, count), multiple);
}

static bool lies_within(tfcl_mnk inner, tfcl_mnk outer) {
  return inner.m <= outer.m && inner.n <= outer.n && inner.k <= outer.k;
}

static void fit_capacity(tfcl_cpu_tile_config *b, int64_t budget) {
  b->capacity = default_capacity;
  for (int attempt = 0; attempt < 8; attempt++) {
    b->capacity = (tfcl_mnk){tfcl_round_up(b->capacity.m, b->strip),
                             tfcl_round_up(b->capacity.n, tfcl_panel_width(b)),
                             tfcl_round_up(b->capacity.k, b->width)};
    if (footprint(b) <= budget || attempt == 7) return;
    b->capacity = (tfcl_mnk){b->capacity.m / 2, b->capacity.n / 2, b->capacity.k / 2};
  }
}

// Limits the K block, so that the cache lines of one tile's strided reads stay in L1 for the next.
static int64_t max_block_k(const tfcl_nest *nest, const tfcl_cpu_tile_config *b) {
  if (b->rhs == TFCL_IN_PLACE && b->problem.n > COMPACT_STRIDE) return 32;
  return tfcl_is_contiguous_along(nest, 0, TFCL_LOOP_PARALLEL, TFCL_LOOP_REDUCE)
             ? (b->lhs == TFCL_TRANSPOSED ? 128 : 256)
             : 2048;
}

static void choose_block(const tfcl_nest *nest, const tfcl_target *target,
                         tfcl_cpu_tile_config *b) {
  int64_t budget = tfcl_cache_budget(target) / tfcl_dtype_size(nest->reduction->dtype);
  fit_capacity(b, budget);
  const tfcl_mnk problem = b->problem, capacity = b->capacity;
  int64_t run = tfcl_inner_extent(nest, TFCL_LOOP_REDUCE), panel = tfcl_panel_width(b);
  int64_t granule = run <= capacity.k ? run : b->width;
  int64_t max_k = tfcl_max_i64(max_block_k(nest, b), granule);
  tfcl_cpu_tile_config t = *b;
  b->block = (tfcl_mnk){b->strip, panel, tfcl_min_i64(granule, capacity.k)};
  double best_cost = INFINITY;
  tfcl_mnk *at = &t.block;
  for (at->k = tfcl_round_up(problem.k, granule); at->k;
       at->k = next_block(problem.k, at->k, granule)) {
    if (at->k > max_k) continue;
    for (at->n = tfcl_round_up(problem.n, panel); at->n;
         at->n = next_block(problem.n, at->n, panel)) {
      for (at->m = tfcl_round_up(problem.m, b->strip); at->m;
           at->m = next_block(problem.m, at->m, b->strip)) {
        t.capacity = capacity_for(&t);
        if (nest->static_shapes ? footprint(&t) > budget : !lies_within(t.capacity, capacity))
          continue;
        double cost = block_cost(&t, target->compute_units);
        if (cost < best_cost) best_cost = cost, b->block = t.block;
      }
    }
  }
  if (nest->static_shapes) b->capacity = capacity_for(b);
}

// Each slice fetches the rhs again, so it must have many rows and much work.
static int64_t count_slices(const tfcl_cpu_tile_config *b) {
  enum { MIN_SLICE_M = 128, MIN_SLICE_CYCLES = 400000, MAX_SLICES = 4 };
  int64_t cycles = b->block.m * b->block.n / b->width * b->problem.k;
  int64_t slices = tfcl_min_i64(b->block.m / MIN_SLICE_M, cycles / MIN_SLICE_CYCLES);
  return tfcl_max_i64(1, tfcl_min_i64(slices, MAX_SLICES));
}

tfcl_cpu_tile_config tfcl_choose_cpu_config(const tfcl_nest *nest, const tfcl_target *target) {
  tfcl_cpu_tile_config b = {
      {tfcl_loop_extent(nest, TFCL_LOOP_PARALLEL), tfcl_loop_extent(nest, TFCL_LOOP_N),
       tfcl_split_size(nest)},
      tfcl_loop_extent(nest, TFCL_LOOP_SPLIT) * tfcl_loop_extent(nest, TFCL_LOOP_BATCH),
      target->vector_width * 4 / tfcl_dtype_size(nest->reduction->dtype)};
  b.lhs = choose_lhs(nest, &b);
  b.rhs = choose_rhs(nest, &b);
  choose_tile(nest, target, &b);
  choose_block(nest, target, &b);
  b.slices = count_slices(&b);
  return b;
}
