// accumulate.cl: computes one K block in a register tile, and adds that to the accumulators at `c`,
// for dot_cpu.cl and winograd_conv.cl. Adding whole blocks rounds less than one long sum would.
$VECTOR tile[$TILE_M * $TILE_VECTORS];
#pragma unroll
for (int i = 0; i < $TILE_M * $TILE_VECTORS; i++) tile[i] = 0;
$MULTIPLY;
if (k_from > reduce_from) {
#pragma unroll
  for (int i = 0; i < $TILE_M * $TILE_VECTORS; i++)
    tile[i] += c[i / $TILE_VECTORS * ($ACC_STRIDE / $WIDTH) + i % $TILE_VECTORS];
}
#pragma unroll
for (int i = 0; i < $TILE_M * $TILE_VECTORS; i++)
  c[i / $TILE_VECTORS * ($ACC_STRIDE / $WIDTH) + i % $TILE_VECTORS] = tile[i];
