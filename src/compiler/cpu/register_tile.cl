// register_tile.cl: adds one run of depth to the tile of sums_cpu.cl. ROW is how far row `r` of the left
// operand is from `a`, and VECTOR_AT is vector `v` of the right one.
$A_SPACE const $T *a = $A;
$B_SPACE const $T *b = $B;
#pragma unroll 2
for (int k = depth_low; k < depth_high; k++, a += $A_STEP, b += $B_STEP) {
#pragma unroll
  for (int i = 0; i < $TILE_ROWS * $TILE_VECTORS; i++) {
#pragma OPENCL FP_CONTRACT ON
    const int r = i / $TILE_VECTORS, v = i % $TILE_VECTORS;
    tile[i] = a[$ROW] * $VECTOR_AT + tile[i];
  }
}
