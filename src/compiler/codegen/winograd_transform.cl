// winograd_transform.cl: transforms the vector at `channel` of one `tile`. It reads FROM x FROM
// vectors, applies the matrix along each row and then along each column, and writes TO x TO.
const float matrix[$TO][$FROM] = {$MATRIX};
const int height = $HEIGHT, width = $WIDTH, tiles_h = $TILES_H, tiles_w = $TILES_W, pixel_stride = $PIXEL_STRIDE;
const int top = tile / tiles_w % tiles_h * ($POINTS - 2) - $PAD_TOP, left = tile % tiles_w * ($POINTS - 2) - $PAD_LEFT;
const int origin = tile / tiles_w / tiles_h * $IMAGE_STRIDE + (top * width + left) * pixel_stride + channel;
float$N partial[$FROM][$TO], in[$FROM], out[$TO];
#pragma $UNROLL
for (int i = 0; i < $FROM; i++) {
#pragma unroll
  for (int j = 0; j < $FROM; j++) {
    in[j] = $READS ? $SOURCE : 0;
    $PREFETCH_SOURCE;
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
    $PREFETCH_DESTINATION;
  }
}
