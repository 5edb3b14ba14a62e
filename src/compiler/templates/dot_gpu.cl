// dot_gpu.cl: a matrix product or convolution for graphics cards. A work-group of SIDE x SIDE items
// computes one tile of the result. For each step of depth it stages both operands in local memory,
// with neighbouring items reading neighbouring addresses, and every item adds to a few sums that
// lie SIDE apart. The extra column keeps transposed writes off a single bank.
__local $T lhs[$DEPTH][$ITEM_ROWS * $SIDE + 1], rhs[$DEPTH][$ITEM_COLUMNS * $SIDE + 1];

const int item = get_local_id(0), x = item % $SIDE, y = item / $SIDE;
const int task = get_group_id(0), band = task / $COLUMN_TILES, slab = band / $ROW_TILES;
const int tile_rows = $ITEM_ROWS * $SIDE, tile_columns = $ITEM_COLUMNS * $SIDE;
const int row_from = band % $ROW_TILES * tile_rows, column_from = task % $COLUMN_TILES * tile_columns;
$ENTER_SLAB;

$T sums[$ITEM_ROWS][$ITEM_COLUMNS];
for (int i = 0; i < $ITEM_ROWS; i++)
  for (int j = 0; j < $ITEM_COLUMNS; j++) sums[i][j] = 0;

for (int depth_from = fold_from; depth_from < fold_to; depth_from += $DEPTH) {
  for (int i = item; i < tile_rows * $DEPTH; i += $SIDE * $SIDE) {
    const int row = $LHS_ALONG_DEPTH ? i / $DEPTH : i % tile_rows;
    const int k = $LHS_ALONG_DEPTH ? i % $DEPTH : i / tile_rows;
    $T staged = 0;
    if (row_from + row < $ROWS && depth_from + k < fold_to) {
      $LOAD_LHS;
    }
    lhs[k][row] = staged;
  }
  for (int i = item; i < tile_columns * $DEPTH; i += $SIDE * $SIDE) {
    const int column = $RHS_ALONG_DEPTH ? i / $DEPTH : i % tile_columns;
    const int k = $RHS_ALONG_DEPTH ? i % $DEPTH : i / tile_columns;
    $T staged = 0;
    if (column_from + column < $COLUMNS && depth_from + k < fold_to) {
      $LOAD_RHS;
    }
    rhs[k][column] = staged;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int k = 0; k < $DEPTH; k++) {
#pragma unroll
    for (int i = 0; i < $ITEM_ROWS; i++) {
#pragma unroll
      for (int j = 0; j < $ITEM_COLUMNS; j++)
        sums[i][j] = fma(lhs[k][y + i * $SIDE], rhs[k][x + j * $SIDE], sums[i][j]);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

// Unrolled, so that the sums stay in registers.
#pragma unroll
for (int i = 0; i < $ITEM_ROWS; i++) {
#pragma unroll
  for (int j = 0; j < $ITEM_COLUMNS; j++) {
    const int row = y + i * $SIDE, column = x + j * $SIDE;
    if (row_from + row < $ROWS && column_from + column < $COLUMNS) {
      $TAIL;
    }
  }
}
