// scan.cl: the inclusive scan of p0 [outer, LENGTH, INNER] along its middle axis. One work-item
// scans a whole line in order, so the result is bitwise equal to a sequential scan.
for (int step = 0; step < $STEPS; step++) {
  const int line = task * $STEPS + step;
  if (line >= $LINES) break;
  const int start = line / $INNER * $LENGTH * $INNER + line % $INNER;
  $T acc = p1[start] = p0[start];
  for (int i = 1; i < $LENGTH; i++) {
    const $T term = p0[start + i * $INNER];
    acc = $COMBINE;
    p1[start + i * $INNER] = acc;
  }
}
