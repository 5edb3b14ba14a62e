// winograd_transform.cl: one of Winograd's transforms, for the vector at `channel` of one `tile`. It reads
// FROM x FROM vectors, applies the matrix along each row and then down each column, and writes
// TO x TO.
const float matrix[$TO][$FROM] = {$MATRIX};
const int height = $HEIGHT, width = $WIDTH, down = $DOWN, across = $ACROSS, pixel = $PIXEL;
const int top = tile / across % down * ($POINTS - 2) - $ABOVE, left = tile % across * ($POINTS - 2) - $BESIDE;
const int corner = tile / across / down * $IMAGE + (top * width + left) * pixel + channel;
float$N partial[$FROM][$TO], in[$FROM], out[$TO];
#pragma $UNROLL
for (int i = 0; i < $FROM; i++) {
#pragma unroll
  for (int j = 0; j < $FROM; j++) {
    in[j] = $READS ? $SOURCE : 0;
    $FORESEE_SOURCE;
  }
  $LINE;
#pragma unroll
  for (int j = 0; j < $TO; j++) partial[i][j] = out[j];
}
#pragma $UNROLL
for (int j = 0; j < $TO; j++) {
#pragma unroll
  for (int i = 0; i < $FROM; i++) in[i] = partial[i][j];
  $LINE;
#pragma unroll
  for (int i = 0; i < $TO; i++) {
    if ($WRITES) $DESTINATION = out[i];
    $FORESEE_DESTINATION;
  }
}
