// dot_cpu.cl: a matrix product or convolution for processors. Each work-item computes one block of
// the result in a tile of registers, and runs the fused tail on each finished strip of rows. The
// tile reads an operand in place, or from a copy in scratch memory that stays in the caches.
// Arithmetic and padding in an operand are resolved by that packing, so the tile never sees them.
//
// Tiles at the block's edges also compute on stale or repeated elements; nothing reads those sums.
__local $T *sums = (__local $T *)scratch, *rhs = sums + $SUMS_SIZE, *staged = rhs + $RHS_SIZE;
__local $T *lhs = staged + $STAGED_SIZE;

// The last tasks are slices of blocks, so that the cores finish together.
const int slice = max(task - $UNCUT, 0), block = task - slice + slice / $SLICES;
const int band = block / $COLUMN_BLOCKS, slab = band / $ROW_BLOCKS;
const int column_from = block % $COLUMN_BLOCKS * $BLOCK_COLUMNS;
const int column_to = min(column_from + $BLOCK_COLUMNS, $COLUMNS);
const int top = band % $ROW_BLOCKS * $BLOCK_ROWS, bottom = min(top + $BLOCK_ROWS, $ROWS);
const int block_from = top + slice % $SLICES * $SLICE_ROWS;
const int block_to = task < $UNCUT ? bottom : min(block_from + $SLICE_ROWS, bottom);
$ENTER_SLAB;

for (int depth_from = fold_from; depth_from < fold_to; depth_from += $BLOCK_DEPTH) {
  const int depth_to = min(depth_from + $BLOCK_DEPTH, fold_to);
  $PACK_RHS;
  for (int row_from = block_from; row_from < block_to; row_from += $STRIP_ROWS) {
    const int row_to = min(row_from + $STRIP_ROWS, block_to);
    // Sums are kept for the whole block only if there is more than one step of depth.
    __local $T *strip = sums + (fold_to - fold_from > $BLOCK_DEPTH ? row_from - block_from : 0) * $SUMS_STRIDE;
    $PACK_LHS;
    for (int row = 0; row < row_to - row_from; row += $TILE_ROWS) {
      $FIND_ROWS;
      for (int column = 0; column < column_to - column_from; column += $TILE_VECTORS * $WIDTH) {
        __local $VECTOR *c = (__local $VECTOR *)(strip + row * $SUMS_STRIDE + column);
        // What the tail needs arrives while the tile is busy.
        if (depth_to == fold_to) {
          const int high_from = row_from + row, high_to = min(high_from + $TILE_ROWS, row_to);
          const int wide_from = column_from + column, wide_to = min(wide_from + $PANEL, column_to);
          $FORESEE;
        }
        $SUM;
      }
    }
    if (depth_to == fold_to) {
      $TAIL;
    }
  }
}
