// reduce_gpu.cl: a tree reduction of the accumulators of the `lanes` work-items that share a
// result. They lie `lane_stride` apart in their work-group, and all of them get the result.
{
  __local $T *partial = (__local $T *)workspace;
  partial[item] = $ACC;
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  for (int span = lanes / 2; span > 0; span /= 2) {
    if (lane < span) {
      const $T own = partial[item], other = partial[item + span * lane_stride];
      partial[item] = $COMBINE;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  $ACC = partial[item - lane * lane_stride];
  barrier(CLK_LOCAL_MEM_FENCE);
}
