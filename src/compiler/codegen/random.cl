// random.cl: the Philox4x32-10 stream of key p0 from counter p1. A work-item turns STEPS vectors of
// WIDTH counters into four words each. OFFSET is the distance of a block's counter from the first.
const ulong key = p0[0], first = p1[0];
for (int step = 0; step < $STEPS; step++) {
  const int counter = (task * $STEPS + step) * $WIDTH;
  if (counter >= ($WORDS + 3) / 4) break;
  const ulong$N block = counter + $LANES, low = first + $OFFSET;
  const ulong$N high = (ulong$N)(p1[1]) + (low < first ? (ulong$N)(1) : (ulong$N)(0));
  // Each word sits in the low half of a ulong, where one multiplication gives both halves.
  ulong$N a = low, b = low >> 32, c = high, d = high >> 32;
  uint k0 = key, k1 = key >> 32;
  for (int round_index = 0; round_index < 10; round_index++, k0 += 0x9E3779B9U, k1 += 0xBB67AE85U) {
    const ulong$N p = (a & 0xFFFFFFFFUL) * 0xD2511F53UL, q = (c & 0xFFFFFFFFUL) * 0xCD9E8D57UL;
    a = (q >> 32) ^ b ^ (ulong)k0;
    b = q;
    c = (p >> 32) ^ d ^ (ulong)k1;
    d = p;
  }
  union {
    ulong$N vectors[4];
    ulong lanes[4][$WIDTH];
  } words = {{a, b, c, d}};
  if (4 * (counter + $WIDTH) <= $WORDS) {
#pragma unroll
    for (int i = 0; i < 4 * $WIDTH; i++) p2[4 * counter + i] = words.lanes[i % 4][i / 4];
  } else {
    for (int i = 0; 4 * counter + i < $WORDS; i++) p2[4 * counter + i] = words.lanes[i % 4][i / 4];
  }
}
