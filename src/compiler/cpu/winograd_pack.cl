// winograd_pack.cl: transforms a block of tiles and channels, for winograd_conv.cl. The last vector
// is shifted back to end where the block does.
#pragma nounroll
for (int tile = $TILES_from; tile < $TILES_to; tile++) {
#pragma nounroll
  for (int next = $CHANNELS_from; next < $CHANNELS_to; next += $LANES) {
    const int channel = min(next, $CHANNELS_to - $LANES);
    const int scratch_offset = (tile - $TILES_from) * $STRIDE + channel - $CHANNELS_from;
    $TRANSFORM;
  }
}
