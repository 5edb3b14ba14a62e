// reduce_gpu.cl: folds the partial totals of the `lanes` work-items that share a result, by halves,
// and gives each of them the whole. Those items lie `spacing` apart in their group.
{
  __local $T *partial = (__local $T *)exchange;
  partial[item] = $TOTAL;
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  for (int reach = lanes / 2; reach > 0; reach /= 2) {
    if (lane < reach) {
      const $T own = partial[item], other = partial[item + reach * spacing];
      partial[item] = $COMBINE;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  $TOTAL = partial[item - lane * spacing];
  barrier(CLK_LOCAL_MEM_FENCE);
}
