// winograd_conv.cl: all of Winograd's method for one block of the result, so that its tiles never
// leave the caches. An operand that is not yet transformed is staged in scratch memory, a step of
// depth at a time. Then comes a small product for each point, and last the sums are turned back.
//
// Register tiles at the block's edges also compute on stale or repeated elements; nothing reads
// those sums.
__local float *sums = (__local float *)scratch, *lhs = sums + $AREA * $SUMS_POINT;
__local float *rhs = lhs + $AREA * $LHS_POINT;
const int column_from = task % $COLUMN_BLOCKS * $BLOCK_COLUMNS;
const int column_to = min(column_from + $BLOCK_COLUMNS, $COLUMNS);
const int row_from = task / $COLUMN_BLOCKS % $ROW_BLOCKS * $BLOCK_ROWS;
const int row_to = min(row_from + $BLOCK_ROWS, $ROWS);
const int chunk = task / $COLUMN_BLOCKS / $ROW_BLOCKS;
const int fold_from = chunk * $CHUNK, fold_to = min(fold_from + $CHUNK, $DEPTH);

for (int depth_from = fold_from; depth_from < fold_to; depth_from += $BLOCK_DEPTH) {
  const int depth_to = min(depth_from + $BLOCK_DEPTH, fold_to);
  const int depth_low = 0, depth_high = depth_to - depth_from;
  $STAGE_LHS;
  $STAGE_RHS;
#pragma nounroll
  for (int point = 0; point < $AREA; point++) {
#pragma nounroll
    for (int column = 0; column < column_to - column_from; column += $TILE_VECTORS * $WIDTH) {
#pragma nounroll
      for (int row = 0; row < row_to - row_from; row += $TILE_ROWS) {
        __local $VECTOR *c = (__local $VECTOR *)(sums + point * $SUMS_POINT + row * $SUMS_STRIDE + column);
        $SUM;
      }
    }
  }
}
$UNSTAGE;
