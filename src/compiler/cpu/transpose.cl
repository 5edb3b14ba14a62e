// transpose.cl: packs a right operand that lies along its depth, for dot_cpu.cl. It stages a square
// as it lies, and transposes that. Moving elements across a register is slow beyond a PART of 16
// bytes, so the loads put whole parts in their places. Interleaving pairs of vectors once for each
// bit of PART then does the rest. The lanes are listed, because Clang makes twice the instructions
// of `.even` and `.odd`.
for (int group_from = column_from; group_from < column_to; group_from += $WIDTH) {
  const int group_to = min(group_from + $WIDTH, column_to), column = group_from - column_from;
  __local $T *panel = rhs + column / $PANEL * $PANEL * $ROOM_DEPTH + column % $PANEL;
  for (int piece_from = depth_from; piece_from < depth_to; piece_from += $WIDTH) {
    const int piece_to = min(piece_from + $WIDTH, depth_to);
    $STAGE;
#pragma unroll
    for (int k = 0; k < $WIDTH; k += $PART) {
      $VECTOR lines[$PART], mixed[$PART];
#pragma unroll
      for (int i = 0; i < $PART; i++) {
        __local const $T$PART *parts = (__local const $T$PART *)(staged + i * $WIDTH + k);
        lines[i] = ($VECTOR)($PARTS);
      }
#pragma unroll
      for (int bit = 1; bit < $PART; bit *= 2) {
#pragma unroll
        for (int i = 0; i < $PART / 2; i++) {
          const $VECTOR a = lines[i], b = lines[i + $PART / 2];
          mixed[2 * i] = ($VECTOR)($LOW_LANES);
          mixed[2 * i + 1] = ($VECTOR)($HIGH_LANES);
        }
#pragma unroll
        for (int i = 0; i < $PART; i++) lines[i] = mixed[i];
      }
#pragma unroll
      for (int i = 0; i < $PART; i++)
        *(__local $VECTOR *)(panel + (piece_from - depth_from + k + i) * $PANEL) = lines[i];
    }
  }
}
