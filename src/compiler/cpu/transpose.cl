// transpose.cl: packs an rhs that is contiguous along K, for dot_cpu.cl. It copies a square to
// `staged`, and transposes that. Shuffles are slow beyond a PART of 16 bytes, so the loads put
// whole parts in place. Interleaving pairs of vectors log2(PART) times does the rest. The lanes are
// listed, because Clang makes twice as many instructions of `.even` and `.odd`.
for (int square_n_from = n_from; square_n_from < n_to; square_n_from += $WIDTH) {
  const int square_n_to = min(square_n_from + $WIDTH, n_to), n_offset = square_n_from - n_from;
  __local $T *panel = rhs + n_offset / $PANEL * $PANEL * $CAPACITY_K + n_offset % $PANEL;
  for (int square_k_from = k_from; square_k_from < k_to; square_k_from += $WIDTH) {
    const int square_k_to = min(square_k_from + $WIDTH, k_to);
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
        *(__local $VECTOR *)(panel + (square_k_from - k_from + k + i) * $PANEL) = lines[i];
    }
  }
}
