// dot_gpu.cl: a matmul or convolution for GPUs. A work-group computes one tile of the result. For
// each K tile it loads both operands into local memory, coalesced. Each work-item then updates a
// few accumulators, in vectors interleaved with its neighbours'. The extra vector in each row of
// local memory avoids bank conflicts in transposed writes.
enum { tile_m = $ITEM_M * $GROUP_M, tile_n = $ITEM_N * $GROUP_N };
enum { m_vectors = $ITEM_M / $M_LANES, n_vectors = $ITEM_N / $N_LANES };
__local $M_VECTOR lhs[$TILE_K][m_vectors * $GROUP_M + 1];
__local $N_VECTOR rhs[$TILE_K][n_vectors * $GROUP_N + 1];

const int item = get_local_id(0), x = item % $GROUP_N, y = item / $GROUP_N;
const int task = get_group_id(0), block_row = task / $N_TILES, batch_split = block_row / $M_TILES;
const int m_from = block_row % $M_TILES * tile_m, n_from = task % $N_TILES * tile_n;
$DECLARE_BATCH;

union { $N_VECTOR vectors[n_vectors]; $T elements[$ITEM_N]; } acc[$ITEM_M];
#pragma unroll
for (int i = 0; i < $ITEM_M * n_vectors; i++) acc[i / n_vectors].vectors[i % n_vectors] = 0;

for (int k_from = reduce_from; k_from < reduce_to; k_from += $TILE_K) {
  for (int i = item; i < tile_m * $TILE_K; i += $GROUP_M * $GROUP_N) {
    const int m_offset = $LHS_ALONG_K ? i / $TILE_K : i % tile_m;
    const int k = $LHS_ALONG_K ? i % $TILE_K : i / tile_m;
    $T element = 0;
    if (m_from + m_offset < $M_SIZE && k_from + k < reduce_to) {
      $LOAD_LHS;
    }
    ((__local $T *)lhs[k])[m_offset] = element;
  }
  for (int i = item; i < tile_n * $TILE_K; i += $GROUP_M * $GROUP_N) {
    const int n_offset = $RHS_ALONG_K ? i / $TILE_K : i % tile_n;
    const int k = $RHS_ALONG_K ? i % $TILE_K : i / tile_n;
    $T element = 0;
    if (n_from + n_offset < $N_SIZE && k_from + k < reduce_to) {
      $LOAD_RHS;
    }
    ((__local $T *)rhs[k])[n_offset] = element;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int k = 0; k < $TILE_K; k++) {
    union { $M_VECTOR vectors[m_vectors]; $T elements[$ITEM_M]; } lhs_values;
#pragma unroll
    for (int i = 0; i < m_vectors; i++) lhs_values.vectors[i] = lhs[k][y + i * $GROUP_M];
#pragma unroll
    for (int j = 0; j < n_vectors; j++) {
      const $N_VECTOR rhs_vector = rhs[k][x + j * $GROUP_N];
#pragma unroll
      for (int i = 0; i < $ITEM_M; i++)
        acc[i].vectors[j] = $MULTIPLY_ADD(($N_VECTOR)(lhs_values.elements[i]), rhs_vector, acc[i].vectors[j]);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

// Unrolled, so that the accumulators stay in registers.
#pragma unroll
for (int i = 0; i < $ITEM_M; i++) {
#pragma unroll
  for (int j = 0; j < $ITEM_N; j++) {
    const int m_offset = (y + i / $M_LANES * $GROUP_M) * $M_LANES + i % $M_LANES;
    const int n_offset = (x + j / $N_LANES * $GROUP_N) * $N_LANES + j % $N_LANES;
    if (m_from + m_offset < $M_SIZE && n_from + n_offset < $N_SIZE) {
      $EPILOGUE;
    }
  }
}
