// tiles.cl: either half of Winograd's method, from p0 to p1. A unit of work is one vector of one
// tile's channels: it reads FROM x FROM of those, applies the matrix along both axes, and writes
// TO x TO. The last vector of the channels is moved back to end where they do.
const float matrix[$TO][$FROM] = {$MATRIX};
const int height = $HEIGHT, width = $WIDTH, channels = $CHANNELS, down = $DOWN, across = $ACROSS;
const int vectors = (channels + $LANES - 1) / $LANES, tiles = $TILES, steps = $STEPS;
const int first = task * steps, last = min(first + steps, tiles * vectors);
for (int unit = first; unit < last; unit++) {
  const int tile = unit / vectors, channel = min(unit % vectors * $LANES, channels - $LANES);
  const int top = tile / across % down * ($POINTS - 2) - $ABOVE, left = tile % across * ($POINTS - 2) - $BESIDE;
  const int corner = ((tile / across / down * height + top) * width + left) * channels + channel;
  float$N partial[$TO][$FROM];
#pragma unroll
  for (int j = 0; j < $FROM; j++) {
    float$N line[$FROM];
#pragma unroll
    for (int i = 0; i < $FROM; i++) line[i] = $READS ? $SOURCE : 0;
#pragma unroll
    for (int i = 0; i < $TO; i++) {
      partial[i][j] = -0.0f;
#pragma unroll
      for (int k = 0; k < $FROM; k++) {
#pragma OPENCL FP_CONTRACT ON
        if (matrix[i][k]) partial[i][j] = matrix[i][k] * line[k] + partial[i][j];
      }
    }
  }
#pragma unroll
  for (int i = 0; i < $TO; i++) {
#pragma unroll
    for (int j = 0; j < $TO; j++) {
      float$N sum = -0.0f;
#pragma unroll
      for (int k = 0; k < $FROM; k++) {
#pragma OPENCL FP_CONTRACT ON
        if (matrix[j][k]) sum = matrix[j][k] * partial[i][k] + sum;
      }
      if ($WRITES) $DESTINATION = sum;
    }
  }
}
