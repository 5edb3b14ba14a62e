// dot_cpu.cl: a matmul or convolution for CPUs. Each task computes one block of the result with a
// register tile, and runs the fused epilogue on each finished strip of rows. The tile reads an
// operand in place, or from a packed copy in scratch memory that stays in cache. Packing applies
// any fused arithmetic and padding, so the tile never sees them.
//
// Tiles at the block's edges also compute on stale or repeated elements; nothing reads the results.
__local $T *acc = (__local $T *)scratch, *rhs = acc + $ACC_SIZE, *staged = rhs + $RHS_SIZE;
__local $T *lhs = staged + $STAGED_SIZE;

// The last tasks are slices of blocks, so that the cores finish together.
const int slice = max(task - $WHOLE_BLOCKS, 0), block = task - slice + slice / $SLICES;
const int block_row = block / $N_BLOCKS, batch_split = block_row / $M_BLOCKS;
const int n_from = block % $N_BLOCKS * $BLOCK_N;
const int n_to = min(n_from + $BLOCK_N, $N_SIZE);
const int top = block_row % $M_BLOCKS * $BLOCK_M, bottom = min(top + $BLOCK_M, $M_SIZE);
const int task_m_from = top + slice % $SLICES * $SLICE_M;
const int task_m_to = task < $WHOLE_BLOCKS ? bottom : min(task_m_from + $SLICE_M, bottom);
$DECLARE_BATCH;

for (int k_from = reduce_from; k_from < reduce_to; k_from += $BLOCK_K) {
  const int k_to = min(k_from + $BLOCK_K, reduce_to);
  $PACK_RHS;
  for (int m_from = task_m_from; m_from < task_m_to; m_from += $STRIP_M) {
    const int m_to = min(m_from + $STRIP_M, task_m_to);
    // Accumulators are kept for the whole block only if there is more than one K block.
    __local $T *strip = acc + (reduce_to - reduce_from > $BLOCK_K ? m_from - task_m_from : 0) * $ACC_STRIDE;
    $PACK_LHS;
    for (int m_offset = 0; m_offset < m_to - m_from; m_offset += $TILE_M) {
      $ROW_OFFSETS;
      for (int n_offset = 0; n_offset < n_to - n_from; n_offset += $TILE_VECTORS * $WIDTH) {
        __local $VECTOR *c = (__local $VECTOR *)(strip + m_offset * $ACC_STRIDE + n_offset);
        // Prefetches the epilogue's operands while the tile computes.
        if (k_to == reduce_to) {
          const int tile_m_from = m_from + m_offset, tile_m_to = min(tile_m_from + $TILE_M, m_to);
          const int tile_n_from = n_from + n_offset, tile_n_to = min(tile_n_from + $PANEL, n_to);
          $PREFETCH;
        }
        $ACCUMULATE;
      }
    }
    if (k_to == reduce_to) {
      $EPILOGUE;
    }
  }
}
