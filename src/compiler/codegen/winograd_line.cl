// winograd_line.cl: applies the matrix of winograd_transform.cl to one line, from `in` to `out`.
// BEFORE or AFTER takes sums and differences of paired points. The last columns are often ones.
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
