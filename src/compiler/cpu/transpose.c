// transpose.c: elementwise kernels whose operands are transposed. They go square by square, so that
// each load and each store is a whole vector.
#include "compiler/cpu/transpose.h"

#include "compiler/cpu/ranges.h"

enum {
  SIDE = TFCL_MIN_TRANSPOSED_EXTENT,
  // A block's rows and columns in the result. Both reads and writes get adjacent cache lines.
  BLOCK_ROWS = 2 * SIDE,
  BLOCK_COLUMNS = 32 * SIDE,
  MIN_TASK_ELEMENTS = 32768,
};

// Interleaves the lanes of `a` and `b`, from the first or the second half of each part. The
// variable keeps this one shuffle, which a compiler makes one instruction of.
static tfcl_expr interleave(tfcl_kernel_builder *k, tfcl_expr a, tfcl_expr b, int half, int part) {
  tfcl_expr lanes[TFCL_MAX_WIDTH], *end = lanes;
  for (int lane = 0; lane < a->width; lane++)
    if (lane % part * 2 / part == half)
      *end++ = tfcl_k_extract(k, a, lane, 1), *end++ = tfcl_k_extract(k, b, lane, 1);
  VARIABLE(mixed, tfcl_k_pack(k, lanes, a->width));
  return GET(mixed);
}

// Shuffles are slow beyond a part of 16 bytes, so the loads put whole parts in place. Interleaving
// pairs of vectors log2(part) times does the rest.
void tfcl_transpose_square(tfcl_kernel_builder *k, int side, tfcl_expr from, int64_t from_stride,
                           tfcl_expr to, int64_t stride) {
  int part = 16 / tfcl_dtype_size(to->dtype);
  FOR_UNROLLED (column, 0, side, part, TFCL_FULL_UNROLL) {
    tfcl_expr lines[2][TFCL_MAX_WIDTH], parts[TFCL_MAX_WIDTH];
    for (int i = 0; i < part; i++) {
      for (int p = 0; p < side / part; p++)
        parts[p] = LOAD(from, INDEX(p * part + i, from_stride, column), part);
      VARIABLE(line, tfcl_k_pack(k, parts, side / part));
      lines[0][i] = GET(line);
    }
    int round = 0;
    for (; 1 << round < part; round++)
      for (int i = 0; i < part; i++)
        lines[~round & 1][i] =
            interleave(k, lines[round & 1][i / 2], lines[round & 1][(i + part) / 2], i % 2, part);
    for (int i = 0; i < part; i++) STORE(to, MUL(ADD(column, i), stride), lines[round & 1][i]);
  }
}

// Copies a load's square as it lies in memory, and returns the transpose of the copy.
static tfcl_expr stage(tfcl_emitter *e, tfcl_iteration corner, int across, int load) {
  tfcl_kernel_builder *k = e->k;
  int inner = corner.vector_loop;
  tfcl_dtype dtype = e->nest->instrs.at[load].dtype;
  LET(square, tfcl_k_private(k, dtype, (int64_t)SIDE * SIDE));
  LET(transposed, tfcl_k_private(k, dtype, (int64_t)SIDE * SIDE));
  FOR (line, 0, SIDE, 1) {
    tfcl_iteration at = corner;
    at.vector_loop = across, at.counters[inner] = ADD(corner.counters[inner], line);
    tfcl_prefetch_loads(e, at, &(tfcl_ints){&load, 1}, inner, SIDE);
    STORE(square, MUL(line, SIDE), tfcl_evaluate(e, &at, load));
  }
  tfcl_transpose_square(k, SIDE, square, SIDE, transposed, SIDE);
  return transposed;
}

// The last square of a column is shifted back to end with it, but stores only its own rows.
static void compute_square(tfcl_emitter *e, const tfcl_transposed_loads *t, tfcl_iteration at,
                           tfcl_expr top) {
  tfcl_kernel_builder *k = e->k;
  tfcl_expr squares[TFCL_MAX_TRANSPOSED_LOADS];
  LET(first, MIN(top, SUB(tfcl_extent_of(e, t->across), SIDE)));
  at.counters[t->across] = first;
  for (int i = 0; i < t->loads.count; i++) squares[i] = stage(e, at, t->across, t->loads.at[i]);
  FOR_UNROLLED (row, SUB(top, first), SIDE, 1, TFCL_NO_UNROLL) {
    at.counters[t->across] = ADD(first, row);
    for (int i = 0; i < t->loads.count; i++)
      e->bound[t->loads.at[i]] = LOAD(squares[i], MUL(row, SIDE), SIDE);
    tfcl_prefetch_stores(e, at, at.vector_loop, SIDE);
    tfcl_emit_stores(e, &at, 0);
  }
  for (int i = 0; i < t->loads.count; i++) e->bound[t->loads.at[i]] = NULL;
}

void tfcl_schedule_cpu_transpose(tfcl_emitter *e, const tfcl_transposed_loads *t) {
  tfcl_kernel_builder *k = e->k;
  const tfcl_nest *nest = e->nest;
  int inner = tfcl_innermost(nest, TFCL_LOOP_PARALLEL);
  int64_t height = nest->loops[t->across].extent, width = nest->loops[inner].extent;
  int64_t down = tfcl_ceil_div(height, BLOCK_ROWS), along = tfcl_ceil_div(width, BLOCK_COLUMNS);
  int64_t blocks = tfcl_loop_extent(nest, TFCL_LOOP_PARALLEL) / height / width * down * along;
  tfcl_expr rows = tfcl_extent_of(e, t->across), columns = tfcl_extent_of(e, inner);
  tfcl_expr blocks_down = SIZE(down), blocks_along = SIZE(along),
            covered = SIZE(width / SIDE * SIDE);
  FOR_EACH (block, blocks, tfcl_ceil_div(MIN_TASK_ELEMENTS, height / down * (width / along))) {
    tfcl_iteration at = {.width = 1};
    LET(left, MUL(MOD(block, blocks_along), BLOCK_COLUMNS));
    LET(top, MUL(MOD(DIV(block, blocks_along), blocks_down), BLOCK_ROWS));
    LET(bottom, END(top, BLOCK_ROWS, rows));
    tfcl_unravel(e, &at, tfcl_loops_of(nest, TFCL_LOOP_PARALLEL) & ~(1U << t->across | 1U << inner),
                 DIV(DIV(block, blocks_along), blocks_down));
    FOR (column, left, END(left, BLOCK_COLUMNS, covered), SIDE) {
      tfcl_iteration vector = at;
      vector.width = SIDE, vector.vector_loop = inner, vector.counters[inner] = column;
      FOR_UNROLLED (row, top, bottom, SIDE, TFCL_NO_UNROLL) compute_square(e, t, vector, row);
    }
    // The columns that fill no square read their operands in place.
    tfcl_range rest = {TFCL_LOOP_PARALLEL, covered, columns, .base = INT(0), covered, columns};
    IF (LESS(SUB(columns, left), BLOCK_COLUMNS + 1)) {
      FOR (row, top, bottom, 1) {
        at.counters[t->across] = row;
        SWEEP (e, at, rest, k->static_shapes ? SIDE : 1) tfcl_emit_stores(e, &at, 0);
      }
    }
  }
}
