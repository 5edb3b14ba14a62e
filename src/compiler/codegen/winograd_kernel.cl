// winograd_kernel.cl: an input or output transform, from p0 to p1. Each iteration takes one vector
// of one tile's channels. The last vector is shifted back to end at the last channel.
const int channels = $CHANNELS, vectors = (channels + $LANES - 1) / $LANES;
const int tiles = $TILES, steps = $STEPS;
const int first = task * steps, last = min(first + steps, tiles * vectors);
for (int index = first; index < last; index++) {
  const int tile = index / vectors, channel = min(index % vectors * $LANES, channels - $LANES);
  $TRANSFORM;
}
