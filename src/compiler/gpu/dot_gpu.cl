// dot_gpu.cl: a matrix product or convolution for graphics cards. A work-group computes one tile of
// the result. For each step of depth it stages both operands in local memory, with neighbouring
// items reading neighbouring addresses. Every item then adds to a few sums, in vectors that
// alternate with its neighbours'. The extra vector keeps transposed writes off a single bank.
enum { tile_rows = $ITEM_ROWS * $GROUP_ROWS, tile_columns = $ITEM_COLUMNS * $GROUP_COLUMNS };
enum { down = $ITEM_ROWS / $ROW_LANES, across = $ITEM_COLUMNS / $COLUMN_LANES };
__local $ROW_VECTOR lhs[$DEPTH][down * $GROUP_ROWS + 1];
__local $COLUMN_VECTOR rhs[$DEPTH][across * $GROUP_COLUMNS + 1];

const int item = get_local_id(0), x = item % $GROUP_COLUMNS, y = item / $GROUP_COLUMNS;
const int task = get_group_id(0), band = task / $COLUMN_TILES, slab = band / $ROW_TILES;
const int row_from = band % $ROW_TILES * tile_rows, column_from = task % $COLUMN_TILES * tile_columns;
$ENTER_SLAB;

union { $COLUMN_VECTOR vectors[across]; $T each[$ITEM_COLUMNS]; } sums[$ITEM_ROWS];
#pragma unroll
for (int i = 0; i < $ITEM_ROWS * across; i++) sums[i / across].vectors[i % across] = 0;

for (int depth_from = fold_from; depth_from < fold_to; depth_from += $DEPTH) {
  for (int i = item; i < tile_rows * $DEPTH; i += $GROUP_ROWS * $GROUP_COLUMNS) {
    const int row = $LHS_ALONG_DEPTH ? i / $DEPTH : i % tile_rows;
    const int k = $LHS_ALONG_DEPTH ? i % $DEPTH : i / tile_rows;
    $T staged = 0;
    if (row_from + row < $ROWS && depth_from + k < fold_to) {
      $LOAD_LHS;
    }
    ((__local $T *)lhs[k])[row] = staged;
  }
  for (int i = item; i < tile_columns * $DEPTH; i += $GROUP_ROWS * $GROUP_COLUMNS) {
    const int column = $RHS_ALONG_DEPTH ? i / $DEPTH : i % tile_columns;
    const int k = $RHS_ALONG_DEPTH ? i % $DEPTH : i / tile_columns;
    $T staged = 0;
    if (column_from + column < $COLUMNS && depth_from + k < fold_to) {
      $LOAD_RHS;
    }
    ((__local $T *)rhs[k])[column] = staged;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int k = 0; k < $DEPTH; k++) {
    union { $ROW_VECTOR vectors[down]; $T each[$ITEM_ROWS]; } factors;
#pragma unroll
    for (int i = 0; i < down; i++) factors.vectors[i] = lhs[k][y + i * $GROUP_ROWS];
#pragma unroll
    for (int j = 0; j < across; j++) {
      const $COLUMN_VECTOR right = rhs[k][x + j * $GROUP_COLUMNS];
#pragma unroll
      for (int i = 0; i < $ITEM_ROWS; i++)
        sums[i].vectors[j] = $MULTIPLY_ADD(($COLUMN_VECTOR)(factors.each[i]), right, sums[i].vectors[j]);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

// Unrolled, so that the sums stay in registers.
#pragma unroll
for (int i = 0; i < $ITEM_ROWS; i++) {
#pragma unroll
  for (int j = 0; j < $ITEM_COLUMNS; j++) {
    const int row = (y + i / $ROW_LANES * $GROUP_ROWS) * $ROW_LANES + i % $ROW_LANES;
    const int column = (x + j / $COLUMN_LANES * $GROUP_COLUMNS) * $COLUMN_LANES + j % $COLUMN_LANES;
    if (row_from + row < $ROWS && column_from + column < $COLUMNS) {
      $TAIL;
    }
  }
}
