// merge.cl: merges each pair of runs in p0 [lines, RUNS, WIDTH], which index the keys p1 [lines,
// LENGTH], into p2 [lines, PAIRS, COUNT]. A work-item writes STEPS entries. It finds its start in
// both runs by binary search (merge path), and merges on from there.
const int end = min((int)(task + 1) * $STEPS, $ENTRIES);
for (int at = task * $STEPS; at < end;) {
  const int pair = at / $COUNT, line = pair / $PAIRS, run = pair % $PAIRS * 2, rank = at % $COUNT;
  const int right_width = run + 1 < $RUNS ? $WIDTH : 0, stop = min(end, at - rank + $COUNT);
  const uint length = $LENGTH;
  __global const int *left = p0 + (line * $RUNS + run) * $WIDTH, *right = left + $WIDTH;
  __global const $KEY *keys = p1 + line * length;
  int i = max(0, rank - $WIDTH);
  for (int high = min(rank, $WIDTH); i < high;) {
    const int middle = i + (high - i) / 2, opposite = rank - 1 - middle;
    const uint a = left[middle], b = opposite < right_width ? right[opposite] : length;
    if (b < length && (a >= length || keys[b] < keys[a]))
      high = middle;
    else
      i = middle + 1;
  }
  for (int j = rank - i; at < stop; at++) {
    const uint a = i < $WIDTH ? left[i] : length, b = j < right_width ? right[j] : length;
    const int from_right = b < length && (a >= length || keys[b] < keys[a]);
    p2[at] = from_right ? b : a;
    i += !from_right, j += from_right;
  }
}
