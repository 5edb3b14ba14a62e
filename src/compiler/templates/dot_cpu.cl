// dot_cpu.cl: a matrix product or convolution for processors. Each work-item computes one block of
// the result. It packs pieces of both operands into scratch memory that stays in its caches,
// multiplies those in a tile of registers, and runs the fused tail on each finished strip of rows.
// The packing is where views, padding and windows are resolved, so the inner loop never sees them.
// A right operand that is constant comes packed already.
//
// Tiles at the block's edges also compute on stale scratch; nothing reads those sums.
__local $T lhs[$LHS_SIZE] __attribute__((aligned(64)));
__local $T rhs[$RHS_SIZE] __attribute__((aligned(64)));
__local $T sums[$SUMS_SIZE] __attribute__((aligned(64)));

const int task = get_global_id(0), block = task / $COLUMN_BLOCKS, slab = block / $ROW_BLOCKS;
const int column_from = task % $COLUMN_BLOCKS * $BLOCK_COLUMNS;
const int column_to = min(column_from + $BLOCK_COLUMNS, $COLUMNS);
const int block_from = block % $ROW_BLOCKS * $BLOCK_ROWS;
const int block_to = min(block_from + $BLOCK_ROWS, $ROWS);
$ENTER_SLAB;

for (int depth_from = fold_from; depth_from < fold_to; depth_from += $BLOCK_DEPTH) {
  const int depth_to = min(depth_from + $BLOCK_DEPTH, fold_to);
  $PACK_RHS;
  for (int row_from = block_from; row_from < block_to; row_from += $STRIP_ROWS) {
    const int row_to = min(row_from + $STRIP_ROWS, block_to);
    // Sums are kept for the whole block only if there is more than one step of depth.
    __local $T *strip = sums + (fold_to - fold_from > $BLOCK_DEPTH ? row_from - block_from : 0) * $SUMS_STRIDE;
    $PACK_LHS;
    for (int column = 0; column < column_to - column_from; column += $TILE_VECTORS * $WIDTH) {
      for (int row = 0; row < row_to - row_from; row += $TILE_ROWS) {
        __local const $T *a = lhs + row * $LHS_ROW_STRIDE;
        $PANEL_SPACE const $VECTOR *b = ($PANEL_SPACE const $VECTOR *)($PANEL);
        __local $VECTOR *c = (__local $VECTOR *)(strip + row * $SUMS_STRIDE + column);
        $VECTOR tile[$TILE_ROWS * $TILE_VECTORS];
#pragma unroll
        for (int i = 0; i < $TILE_ROWS * $TILE_VECTORS; i++) tile[i] = 0;
#pragma unroll 2
        for (int k = depth_from; k < depth_to; k++, a += $LHS_DEPTH_STRIDE, b += $TILE_VECTORS) {
#pragma unroll
          for (int i = 0; i < $TILE_ROWS * $TILE_VECTORS; i++) {
#pragma OPENCL FP_CONTRACT ON
            tile[i] = a[i / $TILE_VECTORS * $LHS_ROW_STRIDE] * b[i % $TILE_VECTORS] + tile[i];
          }
        }
        if (depth_from > fold_from) {
#pragma unroll
          for (int i = 0; i < $TILE_ROWS * $TILE_VECTORS; i++)
            tile[i] += c[i / $TILE_VECTORS * ($SUMS_STRIDE / $WIDTH) + i % $TILE_VECTORS];
        }
#pragma unroll
        for (int i = 0; i < $TILE_ROWS * $TILE_VECTORS; i++)
          c[i / $TILE_VECTORS * ($SUMS_STRIDE / $WIDTH) + i % $TILE_VECTORS] = tile[i];
      }
    }
    if (depth_to == fold_to) {
      $TAIL;
    }
  }
}
