// dot.c: a matmul or convolution for CPUs. Each task computes one block of the result with a
// register tile, and runs the fused epilogue on each finished strip of rows. The tile reads an
// operand in place, or from a packed copy in scratch memory that stays in cache.
//
// Tiles at the block's edges also compute on stale or repeated elements; nothing reads the results.
#include "compiler/cpu/cpu.h"
#include "compiler/cpu/pack.h"
#include "compiler/cpu/register_tile.h"

static tfcl_expr index_at(tfcl_emitter *e, tfcl_iteration at, int side, tfcl_expr position) {
  tfcl_place(e, &at, side ? TFCL_LOOP_N : TFCL_LOOP_PARALLEL, position, 1);
  return tfcl_evaluate_index(e, at, tfcl_dot_input(e->nest, side)->in[0]);
}

// An operand that is read in place, from this row or column on.
static tfcl_tile_operand in_place(tfcl_emitter *e, const tfcl_iteration *at, int side,
                                  tfcl_expr position, tfcl_expr spacing) {
  tfcl_kernel_builder *k = e->k;
  const tfcl_instr *load = tfcl_dot_input(e->nest, side);
  tfcl_expr step = tfcl_stride_of(e, load->in[0], tfcl_innermost(e->nest, TFCL_LOOP_REDUCE));
  return tfcl_evenly_spaced(k, OFFSET(OPERAND(load->imm), index_at(e, *at, side, position)), step,
                            spacing);
}

// `row` counts from the strip's first, and `depth` from the K block's. In place, excess rows repeat
// the last.
static tfcl_tile_operand lhs_operand(const tfcl_cpu_dot *d, const tfcl_iteration *at, tfcl_expr row,
                                     tfcl_expr depth) {
  tfcl_emitter *e = d->e;
  tfcl_kernel_builder *k = e->k;
  const tfcl_cpu_tile_config *c = &d->config;
  if (c->lhs == TFCL_PACKED)
    return tfcl_evenly_spaced(k, OFFSET(d->lhs, INDEX(row, c->capacity.k, depth)), INT(1),
                              INT(c->capacity.k));
  if (c->lhs == TFCL_TRANSPOSED)
    return tfcl_evenly_spaced(k, OFFSET(d->lhs, INDEX(depth, c->strip, row)), INT(c->strip),
                              INT(1));
  tfcl_expr first = ADD(d->m.from, row);
  int index = tfcl_dot_input(e->nest, 0)->in[0], loop = tfcl_innermost(e->nest, TFCL_LOOP_PARALLEL);
  tfcl_tile_operand lhs = in_place(e, at, 0, first, tfcl_stride_of(e, index, loop));
  for (int r = 1; r < c->tile_m && !c->even_rows; r++)
    lhs.offsets[r] =
        SUB(index_at(e, *at, 0, MIN(ADD(first, r), SUB(d->m.to, 1))), index_at(e, *at, 0, first));
  return lhs;
}

// Likewise. In place, a vector that would reach past N is shifted back to end there.
static tfcl_tile_operand rhs_operand(const tfcl_cpu_dot *d, const tfcl_iteration *at,
                                     tfcl_expr column, tfcl_expr depth) {
  tfcl_kernel_builder *k = d->e->k;
  const tfcl_cpu_tile_config *c = &d->config;
  tfcl_expr first = ADD(d->n.from, column), panel = INT(tfcl_panel_width(c)), start;
  if (c->rhs == TFCL_IN_PLACE) {
    tfcl_tile_operand rhs = in_place(d->e, at, 1, first, INT(c->width));
    for (int v = 0; v < c->tile_vectors && c->problem.n % panel->imm; v++)
      rhs.offsets[v] = MIN(rhs.offsets[v], SUB(c->problem.n - c->width, first));
    return rhs;
  }
  if (c->rhs == TFCL_PREPACKED) {
    tfcl_expr length = SIZE(tfcl_loop_extent(d->e->nest, TFCL_LOOP_REDUCE));
    start = OFFSET(OPERAND(tfcl_dot_input(d->e->nest, 1)->imm),
                   INDEX(first, length, MUL(ADD(d->k.from, depth), panel)));
  } else {
    start = OFFSET(d->rhs, INDEX(column, c->capacity.k, MUL(depth, panel)));
  }
  return tfcl_evenly_spaced(k, start, panel, INT(c->width));
}

// Prefetches the epilogue's operands while the tile computes.
static void prefetch_epilogue(const tfcl_cpu_dot *d, tfcl_expr top, tfcl_expr left) {
  tfcl_emitter *e = d->e;
  tfcl_kernel_builder *k = e->k;
  tfcl_iteration at = d->at;
  tfcl_range rows = {TFCL_LOOP_PARALLEL, top, END(top, d->config.tile_m, d->m.to)};
  tfcl_range columns = {TFCL_LOOP_N, left, END(left, tfcl_panel_width(&d->config), d->n.to),
                        .granule = tfcl_panel_width(&d->config)};
  tfcl_ints loads = tfcl_loads_of_pass(e->nest, e->nest->passes);
  int loop = tfcl_innermost(e->nest, rows.kind);
  SWEEP_BLOCK (e, at, rows, columns, d->config.width) {
    if (at.width == 1) continue;
    tfcl_prefetch_stores(e, at, loop, 0);
    tfcl_prefetch_loads(e, at, &loads, loop, 0);
  }
}

static void multiply_tile(const tfcl_cpu_dot *d, tfcl_expr sums, tfcl_expr resumes, tfcl_expr row,
                          tfcl_expr column, int vectors) {
  tfcl_kernel_builder *k = d->e->k;
  const tfcl_cpu_tile_config *c = &d->config;
  tfcl_iteration at = d->at;
  tfcl_range run = d->k;
  tfcl_register_tile tile = {c->tile_m,     vectors,
                             c->width,      OFFSET(sums, INDEX(row, c->capacity.n, column)),
                             c->capacity.n, d->e->nest->reduction->reduction.packed};
  tfcl_begin_tile(k, &tile, resumes);
  FOR_RUNS (d->e, at, run) {
    tfcl_tile_operand lhs = lhs_operand(d, &at, row, run.offset);
    tfcl_multiply_tile(k, &tile, lhs, rhs_operand(d, &at, column, run.offset),
                       SUB(run.high, run.low));
  }
  tfcl_store_tile(k, &tile);
}

// Adds the current K block to the sums of the current strip.
static void multiply_strip(const tfcl_cpu_dot *d, tfcl_expr sums, tfcl_expr resumes,
                           tfcl_expr finishes) {
  tfcl_kernel_builder *k = d->e->k;
  const tfcl_cpu_tile_config *c = &d->config;
  int64_t panel = tfcl_panel_width(c);
  FOR (row, 0, SUB(d->m.to, d->m.from), c->tile_m) {
    FOR (column, 0, SUB(d->n.to, d->n.from), panel) {
      tfcl_expr left = ADD(d->n.from, column);
      IF (finishes) prefetch_epilogue(d, ADD(d->m.from, row), left);
      tfcl_expr full = c->edge_vectors ? LESS(left, c->problem.n / panel * panel) : NULL;
      IF (full) multiply_tile(d, sums, resumes, row, column, c->tile_vectors);
      if (full)
        IF (NOT(full)) multiply_tile(d, sums, resumes, row, column, c->edge_vectors);
    }
  }
}

// The sums of a vector that was shifted back are displaced by the same amount.
static void run_epilogue(const tfcl_cpu_dot *d, tfcl_expr sums) {
  tfcl_emitter *e = d->e;
  tfcl_kernel_builder *k = e->k;
  const tfcl_cpu_tile_config *c = &d->config;
  int64_t rest = c->rhs == TFCL_IN_PLACE ? c->problem.n % c->width : 0;
  tfcl_iteration at = d->at;
  tfcl_range rows = d->m, columns = d->n;
  SWEEP_BLOCK (e, at, rows, columns, c->width) {
    tfcl_expr index = INDEX(rows.offset, c->capacity.n, columns.offset);
    if (rest)
      index = ADD(index, SELECT(LESS(ADD(columns.from, columns.offset), c->problem.n - rest), 0,
                                c->width - rest));
    e->bound[tfcl_dot_accumulator(e->nest)] = tfcl_load_lanes(k, &at, sums, index);
    tfcl_emit_stores(e, &at, e->nest->passes);
  }
}

static void compute_block(tfcl_cpu_dot *d, tfcl_interval rows, tfcl_interval split) {
  tfcl_kernel_builder *k = d->e->k;
  const tfcl_cpu_tile_config *c = &d->config;
  tfcl_expr block_k = SIZE(c->block.k), length = SUB(split.to, split.from);
  int64_t granule = tfcl_gcd(c->block.k, d->e->nest->reduction->reduction.split_size);
  FOR (depth, 0, length, block_k) {
    LET(k_from, ADD(split.from, depth));
    LET(k_to, END(k_from, block_k, split.to));
    d->k = (tfcl_range){TFCL_LOOP_REDUCE, k_from, k_to, .granule = granule};
    tfcl_expr finishes = LESS(SUB(split.to, k_to), 1);
    tfcl_pack_rhs(d);
    FOR (m_from, rows.from, rows.to, c->strip) {
      bool full = c->even_rows && c->strip == c->tile_m;
      LET(m_to, full ? ADD(m_from, c->strip) : END(m_from, c->strip, rows.to));
      d->m = (tfcl_range){TFCL_LOOP_PARALLEL, m_from, m_to, .granule = c->strip};
      // Sums are kept for the whole block only if there is more than one K block.
      LET(sums, OFFSET(d->sums, MUL(SELECT(LESS(block_k, length), SUB(m_from, rows.from), 0),
                                    c->capacity.n)));
      tfcl_pack_lhs(d);
      multiply_strip(d, sums, LESS(0, depth), finishes);
      IF (finishes) run_epilogue(d, sums);
    }
  }
}

void tfcl_schedule_cpu_dot(tfcl_emitter *e) {
  tfcl_kernel_builder *k = e->k;
  const tfcl_cpu_tile_config c = tfcl_choose_cpu_config(e->nest, k->target);
  tfcl_cpu_dot d = {e, c, {.width = 1}};
  tfcl_dot_scratch scratch = tfcl_dot_scratch_of(&c);
  tfcl_dtype dtype = e->nest->reduction->dtype;
  d.sums = tfcl_k_local(k, dtype, scratch.acc);
  d.rhs = tfcl_k_named(tfcl_k_local(k, dtype, scratch.rhs), "rhs");
  d.square = tfcl_k_named(tfcl_k_local(k, dtype, scratch.staged), "square");
  d.lhs = tfcl_k_named(tfcl_k_local(k, dtype, scratch.lhs), "lhs");

  // The last tasks are slices of blocks, so that the cores finish together.
  int64_t m_count = tfcl_ceil_div(c.problem.m, c.block.m),
          n_count = tfcl_ceil_div(c.problem.n, c.block.n);
  int64_t blocks = c.batch_splits * m_count * n_count;
  int64_t sliced = c.slices > 1 ? tfcl_min_i64(blocks, k->target->compute_units) : 0;
  tfcl_expr task = tfcl_k_launch(k, blocks + sliced * (c.slices - 1), 1);
  tfcl_expr whole_blocks = SIZE(blocks - sliced), slices = SIZE(c.slices);
  tfcl_expr slice = MAX(SUB(task, whole_blocks), 0), m_blocks = SIZE(m_count),
            n_blocks = SIZE(n_count);
  LET(block, ADD(MIN(task, whole_blocks), DIV(slice, slices)));

  tfcl_expr block_n = SIZE(c.block.n), block_m = SIZE(c.block.m);
  LET(n_from, MUL(MOD(block, n_blocks), block_n));
  LET(n_to, END(n_from, block_n, SIZE(c.problem.n)));
  d.n = (tfcl_range){TFCL_LOOP_N, n_from, n_to, .granule = c.block.n};
  LET(top, MUL(MOD(DIV(block, n_blocks), m_blocks), block_m));
  LET(bottom, END(top, block_m, SIZE(c.problem.m)));
  tfcl_expr slice_m = SIZE(tfcl_round_up(tfcl_ceil_div(c.block.m, c.slices), c.strip));
  tfcl_interval rows = {INDEX(MOD(slice, slices), slice_m, top)};
  rows.to = SELECT(LESS(task, whole_blocks), bottom, END(rows.from, slice_m, bottom));
  compute_block(&d, rows, tfcl_place_batch(e, &d.at, DIV(DIV(block, n_blocks), m_blocks)));
}
