// winograd_line.cl: the matrix of transform.cl applied to one line, from `in` to `out`. Pairs of points are
// replaced by their sums and differences, BEFORE or AFTER. The last columns tend to be ones.
$BEFORE;
#pragma unroll
for (int n = 0; n < $TO; n++) {
  out[n] = -0.0f;
#pragma unroll
  for (int k = $FROM - 1; k >= 0; k--) {
#pragma OPENCL FP_CONTRACT ON
    if (matrix[n][k]) out[n] = matrix[n][k] * in[k] + out[n];
  }
}
$AFTER;
