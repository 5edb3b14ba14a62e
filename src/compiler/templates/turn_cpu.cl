// turn_cpu.cl: packs a right operand that lies along its depth, for dot_cpu.cl. It stages a vector's
// worth of columns as they lie, and transposes squares of that in registers: dealing the even and
// odd lanes apart once for each bit of WIDTH swaps the lanes with the vectors.
for (int group_from = column_from; group_from < column_to; group_from += $WIDTH) {
  const int group_to = min(group_from + $WIDTH, column_to), column = group_from - column_from;
  $STAGE;
  __local $T *panel = rhs + column / $PANEL * $PANEL * $ROOM_DEPTH + column % $PANEL;
  for (int k = 0; k < depth_to - depth_from; k += $WIDTH) {
    $VECTOR square[$WIDTH], dealt[$WIDTH];
#pragma unroll
    for (int i = 0; i < $WIDTH; i++) square[i] = *(__local $VECTOR *)(staged + i * $ROOM_DEPTH + k);
#pragma unroll
    for (int bit = 1; bit < $WIDTH; bit *= 2) {
#pragma unroll
      for (int i = 0; i < $WIDTH / 2; i++) {
        dealt[i] = ($VECTOR)(square[2 * i].even, square[2 * i + 1].even);
        dealt[i + $WIDTH / 2] = ($VECTOR)(square[2 * i].odd, square[2 * i + 1].odd);
      }
#pragma unroll
      for (int i = 0; i < $WIDTH; i++) square[i] = dealt[i];
    }
#pragma unroll
    for (int i = 0; i < $WIDTH; i++) *(__local $VECTOR *)(panel + (k + i) * $PANEL) = square[i];
  }
}
