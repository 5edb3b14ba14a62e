// accumulate.cl: multiplies one step of depth in a tile of registers, and adds that to the sums at
// `c`, for dot_cpu.cl and winograd_cpu.cl. Adding each step as a whole rounds less than one long
// sum would.
$VECTOR tile[$TILE_ROWS * $TILE_VECTORS];
#pragma unroll
for (int i = 0; i < $TILE_ROWS * $TILE_VECTORS; i++) tile[i] = 0;
$MULTIPLY;
if (depth_from > fold_from) {
#pragma unroll
  for (int i = 0; i < $TILE_ROWS * $TILE_VECTORS; i++)
    tile[i] += c[i / $TILE_VECTORS * ($SUMS_STRIDE / $WIDTH) + i % $TILE_VECTORS];
}
#pragma unroll
for (int i = 0; i < $TILE_ROWS * $TILE_VECTORS; i++)
  c[i / $TILE_VECTORS * ($SUMS_STRIDE / $WIDTH) + i % $TILE_VECTORS] = tile[i];
