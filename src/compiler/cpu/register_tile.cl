// register_tile.cl: the microkernel, which adds one run of K to the tile of accumulate.cl. A_OFFSET
// is the offset of the lhs's row `r` from `a`, and B_VECTOR is vector `v` of the rhs.
$A_SPACE const $T *a = $A;
$B_SPACE const $T *b = $B;
#pragma unroll 2
for (int k = k_low; k < k_high; k++, a += $A_STEP, b += $B_STEP) {
#pragma unroll
  for (int i = 0; i < $TILE_M * $TILE_VECTORS; i++) {
#pragma OPENCL FP_CONTRACT ON
    const int r = i / $TILE_VECTORS, v = i % $TILE_VECTORS;
    tile[i] = a[$A_OFFSET] * $B_VECTOR + tile[i];
  }
}
