// scatter.cl: copies p0 [ROWS, WIDTH] to p3, unless they are one, and folds row j of p2 into row
// p1[j] of that. Each work-item owns a rectangle of the result and looks at every index, so there is
// no race and repeated indices are folded in order.
const int band = task / $COLUMN_SHARES;
const int column_from = task % $COLUMN_SHARES * $SHARE_COLUMNS;
const int column_to = min(column_from + $SHARE_COLUMNS, $WIDTH);
if (band < $BANDS) {
  const int row_from = band * $SHARE_ROWS, row_to = row_from + min($SHARE_ROWS, $ROWS - row_from);
  for (int row = row_from; $COPIES && row < row_to; row++)
    for (int i = row * $WIDTH + column_from; i < row * $WIDTH + column_to; i++) p3[i] = p0[i];
  for (int j = 0; j < $UPDATES; j++) {
    const long row = p1[j];
    if (row < row_from || row >= row_to) continue;
    for (int column = column_from; column < column_to; column++) {
      const $T total = p3[row * $WIDTH + column], term = p2[j * $WIDTH + column];
      p3[row * $WIDTH + column] = $COMBINE;
    }
  }
}
