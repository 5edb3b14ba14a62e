// scatter.cl: copies p0 [ROWS, WIDTH] to p3, unless they are one buffer, and combines row j of p2
// into row p1[j] of p3. Each work-item owns a block of the result and reads every index, so there
// is no race and duplicate indices are combined in order.
const int row_block = task / $COLUMN_BLOCKS;
const int column_from = task % $COLUMN_BLOCKS * $BLOCK_COLUMNS;
const int column_to = min(column_from + $BLOCK_COLUMNS, $WIDTH);
if (row_block < $ROW_BLOCKS) {
  const int row_from = row_block * $BLOCK_ROWS, row_to = row_from + min($BLOCK_ROWS, $ROWS - row_from);
  for (int row = row_from; $COPIES && row < row_to; row++)
    for (int i = row * $WIDTH + column_from; i < row * $WIDTH + column_to; i++) p3[i] = p0[i];
  for (int j = 0; j < $UPDATES; j++) {
    const long row = p1[j];
    if (row < row_from || row >= row_to) continue;
    for (int column = column_from; column < column_to; column++) {
      const $T acc = p3[row * $WIDTH + column], term = p2[j * $WIDTH + column];
      p3[row * $WIDTH + column] = $COMBINE;
    }
  }
}
