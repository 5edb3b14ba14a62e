// versions.c: a sorted list of the ranges that have a version. A write removes those that it hits.
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/threads.h"
#include "device/device.h"

typedef struct {
  uintptr_t start, end;
  uint64_t version;
} range;

static tfcl_mutex lock;
static range *ranges;  // They do not overlap.
static atomic_int count;
static int capacity;
static uint64_t latest;

static int first_ending_after(uintptr_t address) {
  int low = 0;
  for (int high = count; low < high;) {
    int middle = (low + high) / 2;
    if (ranges[middle].end > address)
      high = middle;
    else
      low = middle + 1;
  }
  return low;
}

// Returns where a range that starts at `start` belongs.
static int remove_overlapping(uintptr_t start, uintptr_t end) {
  int first = first_ending_after(start), last = first;
  while (last < count && ranges[last].start < end) last++;
  if (last > first) memmove(ranges + first, ranges + last, (count - last) * sizeof *ranges);
  count -= last - first;
  return first;
}

// If memory runs out, the range gets a new version each time.
static void insert(range added) {
  int at = remove_overlapping(added.start, added.end);
  if (count == capacity) {
    range *larger = realloc(ranges, (2L * capacity + 64) * sizeof *ranges);
    if (!larger) return;
    ranges = larger, capacity = 2 * capacity + 64;
  }
  memmove(ranges + at + 1, ranges + at, (count++ - at) * sizeof *ranges);
  ranges[at] = added;
}

uint64_t tfcl_version_of(const void *address, int64_t bytes) {
  range wanted = {(uintptr_t)address, (uintptr_t)address + bytes};
  if (!bytes) return 0;
  tfcl_lock(&lock);
  int at = first_ending_after(wanted.start);
  if (at < count && ranges[at].start == wanted.start && ranges[at].end == wanted.end)
    wanted.version = ranges[at].version;
  else
    wanted.version = ++latest, insert(wanted);
  tfcl_unlock(&lock);
  return wanted.version;
}

void tfcl_note_write(const void *address, int64_t bytes) {
  if (!count || !bytes) return;
  tfcl_lock(&lock);
  remove_overlapping((uintptr_t)address, (uintptr_t)address + bytes);
  tfcl_unlock(&lock);
}
