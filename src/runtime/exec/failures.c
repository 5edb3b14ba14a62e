// failures.c: the assertion flags, and the memory ranges that depend on each.
#include "runtime/exec/failures.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/threads.h"

enum { FLAG_COUNT = 64, FLAG_BYTES = FLAG_COUNT * sizeof(int64_t) };

typedef struct {
  uintptr_t start, end;
  tfcl_flags flags;
  bool is_variable;
} range;

static struct {
  tfcl_mutex lock;                    // Guards all below. Never held while waiting.
  tfcl_mutex fetch_lock;              // Taken first. One thread at a time fetches the flags.
  int64_t *memory[TFCL_MAX_DEVICES];  // Every device has all the flags.
  // A flag is pending, then fetching, and if it was set, failed and finally reported.
  tfcl_flags pending[TFCL_MAX_DEVICES], fetching, failed, reported;
  _Atomic tfcl_flags watched;    // The union of those sets.
  int next;                      // Flags are assigned round-robin.
  int64_t failures[FLAG_COUNT];  // The values of failed and reported flags.
  tfcl_arena arena;              // For the messages.
  tfcl_assertions assertions;
  range *ranges;  // Sorted and disjoint.
  size_t range_count, range_capacity;
} state;

static tfcl_flags bit(int flag) { return (tfcl_flags)1 << flag; }

// Stops watching the flags that were clear, and the reported ones that no memory depends on.
static void unwatch_resolved(void) {
  tfcl_flags unresolved = state.fetching | state.failed, in_use = 0;
  for (int d = 0; d < TFCL_MAX_DEVICES; d++) unresolved |= state.pending[d];
  size_t count = 0;
  for (size_t i = 0; i < state.range_count; i++) {
    in_use |= state.ranges[i].flags &= unresolved | state.reported;
    if (state.ranges[i].flags) state.ranges[count++] = state.ranges[i];
  }
  state.range_count = count;
  state.reported &= in_use;
  state.watched = unresolved | state.reported;
  if (state.watched) return;
  tfcl_arena_release(&state.arena);
  state.assertions = (tfcl_assertions){0};
}

static tfcl_status allocate_flags(tfcl_device *device) {
  int64_t *memory = tfcl_alloc_lazily(device, FLAG_BYTES);
  tfcl_status status = memory ? tfcl_fill(memory, "", 1, FLAG_BYTES) : tfcl_out_of_memory();
  if (status == TFCL_OK)
    state.memory[device->number] = memory;
  else
    tfcl_free(memory);
  return status;
}

// If all flags are in use, runs share one, which only affects which thread gets an error.
tfcl_status tfcl_choose_flag(tfcl_device *device, tfcl_flags *flag, void **address) {
  tfcl_lock(&state.lock);
  tfcl_status status = state.memory[device->number] ? TFCL_OK : allocate_flags(device);
  if (!~state.watched && state.reported) state.reported = 0, unwatch_resolved();
  tfcl_flags avoided = ~state.watched ? state.watched : ~state.failed ? state.failed : 0;
  do state.next = (state.next + 1) % FLAG_COUNT;
  while (avoided & bit(state.next));
  *flag = bit(state.next);
  *address = status ? NULL : state.memory[device->number] + state.next;
  tfcl_unlock(&state.lock);
  return status;
}

static tfcl_status copy_messages(tfcl_arena *scratch, const tfcl_assertions *assertions) {
  (void)scratch;
  tfcl_keep_assertions(&state.arena, &state.assertions, assertions);
  return TFCL_OK;
}

tfcl_status tfcl_watch_flag(const tfcl_device *device, tfcl_flags flag,
                            const tfcl_assertions *assertions) {
  tfcl_lock(&state.lock);
  state.pending[device->number] |= flag;
  state.watched |= flag;
  tfcl_status status = TFCL_WITH_ARENA(copy_messages, assertions);
  tfcl_unlock(&state.lock);
  return status;
}

bool tfcl_is_tracking(void) { return state.watched; }

// Sets [*first, *last) to the ranges that overlap the given one.
static void find_overlaps(range query, size_t *first, size_t *last) {
  size_t low = 0, high = state.range_count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (state.ranges[middle].end <= query.start)
      low = middle + 1;
    else
      high = middle;
  }
  *first = *last = low;
  while (*last < state.range_count && state.ranges[*last].start < query.end) ++*last;
}

tfcl_flags tfcl_flags_of(const void *address, int64_t bytes) {
  if (!state.watched || !bytes) return 0;
  tfcl_flags flags = 0;
  size_t first, last;
  tfcl_lock(&state.lock);
  find_overlaps((range){(uintptr_t)address, (uintptr_t)address + bytes}, &first, &last);
  for (size_t i = first; i < last; i++) flags |= state.ranges[i].flags;
  tfcl_unlock(&state.lock);
  return flags;
}

static bool reserve_range(void) {
  if (state.range_count < state.range_capacity) return true;
  size_t capacity = 2 * state.range_capacity + 64;
  range *grown = realloc(state.ranges, capacity * sizeof *grown);
  if (grown) state.ranges = grown, state.range_capacity = capacity;
  return grown;
}

static void track(const void *address, int64_t bytes, tfcl_flags flags, bool is_variable) {
  if (!state.watched || !bytes) return;
  size_t first, last;
  tfcl_lock(&state.lock);
  range added = {(uintptr_t)address, (uintptr_t)address + bytes, flags & state.watched,
                 is_variable};
  find_overlaps(added, &first, &last);
  size_t inserted = added.flags && reserve_range();
  if (first + inserted != last)
    memmove(state.ranges + first + inserted, state.ranges + last,
            (state.range_count - last) * sizeof added);
  state.range_count += first + inserted - last;
  if (inserted) state.ranges[first] = added;
  tfcl_unlock(&state.lock);
}

void tfcl_track(const void *address, int64_t bytes, tfcl_flags flags) {
  track(address, bytes, flags, false);
}

void tfcl_track_variable(const void *address, int64_t bytes, tfcl_flags flags) {
  track(address, bytes, flags, true);
}

// A run that is enqueued meanwhile makes its flag pending again.
static tfcl_status fetch_flags(int device) {
  int64_t values[FLAG_COUNT];
  tfcl_lock(&state.lock);
  tfcl_flags pending = state.pending[device];
  state.pending[device] = 0, state.fetching |= pending;
  tfcl_unlock(&state.lock);
  if (!pending) return TFCL_OK;
  TFCL_RETURN_IF_ERROR(tfcl_download(values, state.memory[device], FLAG_BYTES));
  for (int flag = 0; flag < FLAG_COUNT; flag++) {
    if (!(pending & bit(flag)) || !values[flag]) continue;
    tfcl_lock(&state.lock);
    state.failed |= bit(flag);
    state.failures[flag] = values[flag];
    tfcl_unlock(&state.lock);
    TFCL_RETURN_IF_ERROR(tfcl_fill(state.memory[device] + flag, "", 1, sizeof *values));
  }
  return TFCL_OK;
}

static atomic_int other_readers;  // The living threads, but the main one, that collect failures.

static void on_reader_exit(void) { other_readers--; }

// Marks all of `flags` as reported, and returns the error of `flag`.
static tfcl_status report(int flag, tfcl_flags flags) {
  state.failed &= ~flags, state.reported |= flags;
  for (size_t i = 0; i < state.range_count; i++)
    if (state.ranges[i].is_variable) state.ranges[i].flags &= ~flags;
  return tfcl_failure_status(&state.assertions, state.failures[flag]);
}

static tfcl_status synchronize(bool take_error, tfcl_flags wanted) {
  if (!state.watched) return TFCL_OK;
  tfcl_status status = TFCL_OK;
  int count = tfcl_device_count();
  tfcl_lock(&state.fetch_lock);
  for (int d = 0; d < count && status == TFCL_OK; d++) status = fetch_flags(d);
  tfcl_lock(&state.lock);
  state.fetching = 0;
  wanted &= state.failed | state.reported;
  if (take_error && tfcl_on_main_thread() && !other_readers) wanted |= state.failed;
  // The flag after the last one assigned is the oldest.
  for (int i = 1; i <= FLAG_COUNT && status == TFCL_OK; i++) {
    int flag = (state.next + i) % FLAG_COUNT;
    if (wanted & bit(flag)) status = report(flag, wanted);
  }
  unwatch_resolved();
  tfcl_unlock(&state.lock);
  tfcl_unlock(&state.fetch_lock);
  return status;
}

tfcl_status tfcl_collect_failures(void) {
  if (!tfcl_on_main_thread() && tfcl_at_thread_exit(on_reader_exit)) other_readers++;
  return synchronize(false, 0);
}

tfcl_status tfcl_take_failure(tfcl_flags flags) { return synchronize(true, flags); }
