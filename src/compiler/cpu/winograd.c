// winograd.c: all of Winograd's method for one block of the result, so that its tiles never leave
// the caches. For each K block, it transforms into scratch memory each operand that needs it, and
// does a small matmul per point. The output transform of the sums comes last.
//
// Register tiles at the block's edges also compute unused results from stale or repeated elements.
// The numbers of channels are literals, even with dynamic shapes.
#include "compiler/codegen/winograd.h"

#include "compiler/cpu/cpu.h"
#include "compiler/cpu/register_tile.h"
#include "compiler/cpu/winograd_blocking.h"

enum { LHS, RHS, SUMS };

typedef struct {
  tfcl_kernel_builder *k;
  tfcl_winograd_blocking blocking;
  tfcl_expr m_size, k_size;
  tfcl_interval m, n, depth;
  tfcl_transform transforms[3];
  tfcl_expr scratch[3];
  int64_t point_strides[3];  // In scratch memory, or 0 for an operand that is read in place.
} task;

// A filter [3, 3, inputs, outputs] is treated as one single-tile image per input channel.
static tfcl_transform filter_transform(tfcl_kernel_builder *k, bool to_tiles, int64_t points,
                                       tfcl_expr filter, int64_t inputs, int64_t outputs) {
  return (tfcl_transform){to_tiles,
                          points,
                          3,
                          filter,
                          INT(3),
                          INT(3),
                          INT(inputs * outputs),
                          INT(outputs),
                          {INT(0), INT(0)},
                          {INT(1), INT(1)},
                          INT(2 * outputs)};
}

static tfcl_transform image_transform(tfcl_kernel_builder *k, bool to_tiles,
                                      tfcl_winograd_attrs tile, tfcl_value image, int operand) {
  int64_t channels = image->shape.dims[3];
  tfcl_transform t =
      tfcl_image_transform(k, to_tiles, tile, &image->shape, OPERAND(operand), INT(channels));
  t.prefetch_distance = INT((tile.points - 2) * channels);  // The next tile.
  return t;
}

static void choose_transforms(task *t, tfcl_value x, tfcl_expr split) {
  tfcl_kernel_builder *k = t->k;
  const tfcl_winograd_blocking *s = &t->blocking;
  tfcl_winograd_attrs outputs = x->winograd;
  outputs.side -= 2, outputs.low[0] = outputs.low[1] = 0;
  if (s->transforms[LHS]) t->transforms[LHS] = image_transform(k, true, x->winograd, x->in[0], 0);
  if (s->filter_grad) {
    tfcl_expr filter = OFFSET(OPERAND(2), MUL(split, tfcl_size(x) / s->splits));
    t->transforms[RHS] = image_transform(k, true, outputs, x->in[1], 1);
    t->transforms[SUMS] = filter_transform(k, false, s->points, filter, s->problem.m, s->problem.n);
  } else {
    t->transforms[RHS] =
        filter_transform(k, true, s->points, OPERAND(1), s->problem.k, s->problem.n);
    t->transforms[SUMS] = image_transform(k, false, outputs, x, 2);
  }
}

// Transforms a block of tiles and channels. The last vector is shifted back to end with the block.
static void transform_block(const task *t, int part, tfcl_interval tiles, tfcl_interval channels,
                            int64_t stride) {
  tfcl_kernel_builder *k = t->k;
  int lanes = k->target->vector_width;
  if (!t->point_strides[part]) return;
  FOR_UNROLLED (tile, tiles.from, tiles.to, 1, TFCL_NO_UNROLL) {
    FOR_UNROLLED (next, channels.from, channels.to, lanes, TFCL_NO_UNROLL) {
      LET(channel, MIN(next, SUB(channels.to, lanes)));
      LET(points, OFFSET(t->scratch[part],
                         INDEX(SUB(tile, tiles.from), stride, SUB(channel, channels.from))));
      tfcl_emit_transform(k, &t->transforms[part], tile, channel, lanes, points,
                          INT(t->point_strides[part]));
    }
  }
}

static tfcl_expr scratch_at(const task *t, int part, tfcl_expr point, tfcl_expr offset) {
  tfcl_kernel_builder *k = t->k;
  return OFFSET(t->scratch[part], INDEX(point, t->point_strides[part], offset));
}

// In place, excess rows repeat the last one.
static tfcl_tile_operand lhs_operand(const task *t, tfcl_expr point, tfcl_expr row) {
  tfcl_kernel_builder *k = t->k;
  const tfcl_winograd_blocking *s = &t->blocking;
  if (s->filter_grad)
    return tfcl_evenly_spaced(k, scratch_at(t, LHS, point, row), INT(s->block.m), INT(1));
  if (s->transforms[LHS])
    return tfcl_evenly_spaced(k, scratch_at(t, LHS, point, MUL(row, s->block.k)), INT(1),
                              INT(s->block.k));
  tfcl_expr first = ADD(t->m.from, row);
  tfcl_expr start =
      OFFSET(OPERAND(0), INDEX(INDEX(point, t->m_size, first), t->k_size, t->depth.from));
  tfcl_tile_operand lhs = tfcl_evenly_spaced(k, start, INT(1), t->k_size);
  for (int r = 1; r < s->tile_m && t->m_size->multiple % s->tile_m; r++)
    lhs.offsets[r] = MUL(MIN(r, SUB(SUB(t->m.to, first), 1)), t->k_size);
  return lhs;
}

// In place, excess vectors repeat the last one.
static tfcl_tile_operand rhs_operand(const task *t, tfcl_expr point, tfcl_expr column) {
  tfcl_kernel_builder *k = t->k;
  const tfcl_winograd_blocking *s = &t->blocking;
  int64_t width = k->target->vector_width;
  if (s->transforms[RHS])
    return tfcl_evenly_spaced(k, scratch_at(t, RHS, point, column), INT(s->block.n), INT(width));
  tfcl_expr first = ADD(t->n.from, column);
  tfcl_expr start =
      OFFSET(OPERAND(1), INDEX(INDEX(point, t->k_size, t->depth.from), s->problem.n, first));
  tfcl_tile_operand rhs = tfcl_evenly_spaced(k, start, INT(s->problem.n), INT(width));
  for (int v = 1; v < s->tile_vectors && s->problem.n % (s->tile_vectors * width); v++)
    rhs.offsets[v] = MIN(rhs.offsets[v], SUB(SUB(t->n.to, first), width));
  return rhs;
}

static void multiply_points(const task *t, tfcl_expr resumes) {
  tfcl_kernel_builder *k = t->k;
  const tfcl_winograd_blocking *s = &t->blocking;
  int width = k->target->vector_width;
  FOR_UNROLLED (point, 0, s->points * s->points, 1, TFCL_NO_UNROLL) {
    FOR_UNROLLED (column, 0, SUB(t->n.to, t->n.from), (int64_t)s->tile_vectors * width,
                  TFCL_NO_UNROLL) {
      FOR_UNROLLED (row, 0, SUB(t->m.to, t->m.from), s->tile_m, TFCL_NO_UNROLL) {
        tfcl_register_tile tile = {s->tile_m, s->tile_vectors, width,
                                   scratch_at(t, SUMS, point, INDEX(row, s->block.n, column)),
                                   s->block.n};
        tfcl_begin_tile(k, &tile, resumes);
        tfcl_tile_operand lhs = lhs_operand(t, point, row);
        tfcl_multiply_tile(k, &tile, lhs, rhs_operand(t, point, column),
                           SUB(t->depth.to, t->depth.from));
        tfcl_store_tile(k, &tile);
      }
    }
  }
}

static tfcl_interval block_at(tfcl_kernel_builder *k, tfcl_expr index, tfcl_expr length,
                              tfcl_expr limit) {
  LET(from, MUL(index, length));
  LET(to, END(from, length, limit));
  return (tfcl_interval){from, to};
}

// A size that grows with the images if `varies`, and otherwise a literal.
static tfcl_expr size_if(tfcl_kernel_builder *k, bool varies, int64_t size) {
  return varies ? SIZE(size) : INT(size);
}

void tfcl_schedule_winograd_conv(tfcl_kernel_builder *k, tfcl_value x) {
  const tfcl_winograd_blocking s = tfcl_winograd_blocking_of(x, k->target, k->static_shapes);
  tfcl_winograd_scratch sizes = tfcl_winograd_scratch_of(&s);
  task t = {k, s, .point_strides = {sizes.lhs, sizes.rhs, sizes.acc}};
  for (int part = LHS; part <= SUMS; part++)
    t.scratch[part] = tfcl_k_local(k, TFCL_F32, s.points * s.points * t.point_strides[part]);
  t.m_size = size_if(k, !s.filter_grad, s.problem.m),
  t.k_size = size_if(k, s.filter_grad, s.problem.k);
  int64_t m_count = tfcl_ceil_div(s.problem.m, s.block.m),
          n_blocks = tfcl_ceil_div(s.problem.n, s.block.n);
  tfcl_expr block = tfcl_k_launch(k, s.splits * m_count * n_blocks, 1),
            block_row = DIV(block, n_blocks);
  tfcl_expr split = s.filter_grad ? DIV(block_row, m_count) : INT(0);
  t.n = block_at(k, MOD(block, n_blocks), INT(s.block.n), INT(s.problem.n));
  t.m = block_at(k, s.filter_grad ? MOD(block_row, m_count) : block_row, INT(s.block.m), t.m_size);
  tfcl_interval terms =
      block_at(k, split, size_if(k, s.filter_grad, tfcl_ceil_div(s.problem.k, s.splits)), t.k_size);
  choose_transforms(&t, x, split);

  FOR (depth, 0, SUB(terms.to, terms.from), s.block.k) {
    t.depth.from = ADD(terms.from, depth), t.depth.to = END(t.depth.from, s.block.k, terms.to);
    if (s.filter_grad)
      transform_block(&t, LHS, t.depth, t.m, s.block.m);
    else
      transform_block(&t, LHS, t.m, t.depth, s.block.k);
    transform_block(&t, RHS, t.depth, t.n, s.block.n);
    multiply_points(&t, LESS(0, depth));
  }
  transform_block(&t, SUMS, t.m, t.n, s.block.n);
}
