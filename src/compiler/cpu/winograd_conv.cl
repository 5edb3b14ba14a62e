// winograd_conv.cl: all of Winograd's method for one block of the result, so that its tiles never
// leave the caches. For each K block, it transforms into scratch memory each operand that needs it,
// and does a small matmul per point. The output transform of the accumulators comes last.
//
// Register tiles at the block's edges also compute unused results from stale or repeated elements.
__local float *acc = (__local float *)scratch, *lhs = acc + $AREA * $ACC_POINT;
__local float *rhs = lhs + $AREA * $LHS_POINT;
const int n_from = task % $N_BLOCKS * $BLOCK_N;
const int n_to = min(n_from + $BLOCK_N, $N_SIZE);
const int m_from = task / $N_BLOCKS % $M_BLOCKS * $BLOCK_M;
const int m_to = min(m_from + $BLOCK_M, $M_SIZE);
const int split = task / $N_BLOCKS / $M_BLOCKS;
const int reduce_from = split * $SPLIT_SIZE, reduce_to = min(reduce_from + $SPLIT_SIZE, $K_SIZE);

for (int k_from = reduce_from; k_from < reduce_to; k_from += $BLOCK_K) {
  const int k_to = min(k_from + $BLOCK_K, reduce_to);
  const int k_low = 0, k_high = k_to - k_from;
  $TRANSFORM_LHS;
  $TRANSFORM_RHS;
#pragma nounroll
  for (int point = 0; point < $AREA; point++) {
#pragma nounroll
    for (int n_offset = 0; n_offset < n_to - n_from; n_offset += $TILE_VECTORS * $WIDTH) {
#pragma nounroll
      for (int m_offset = 0; m_offset < m_to - m_from; m_offset += $TILE_M) {
        __local $VECTOR *c = (__local $VECTOR *)(acc + point * $ACC_POINT + m_offset * $ACC_STRIDE + n_offset);
        $ACCUMULATE;
      }
    }
  }
}
$TRANSFORM_OUTPUT;
