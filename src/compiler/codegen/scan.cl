// scan.cl: the running fold of p0 [outer, LENGTH, INNER] along its middle axis. Each line is the
// work of one item, in order, so the result is the sequential one to the last bit.
for (int step = 0; step < $STEPS; step++) {
  const int line = task * $STEPS + step;
  if (line >= $LINES) break;
  const int start = line / $INNER * $LENGTH * $INNER + line % $INNER;
  $T total = p1[start] = p0[start];
  for (int i = 1; i < $LENGTH; i++) {
    const $T term = p0[start + i * $INNER];
    total = $COMBINE;
    p1[start + i * $INNER] = total;
  }
}
