// winograd_kernel.cl: either half of Winograd's method, from p0 to p1. A unit of work is one vector of one
// tile's channels. The last vector of the channels is moved back to end where they do.
const int channels = $CHANNELS, vectors = (channels + $LANES - 1) / $LANES;
const int tiles = $TILES, steps = $STEPS;
const int first = task * steps, last = min(first + steps, tiles * vectors);
for (int unit = first; unit < last; unit++) {
  const int tile = unit / vectors, channel = min(unit % vectors * $LANES, channels - $LANES);
  $TRANSFORM;
}
