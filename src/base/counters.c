// counters.c: the counters and their public names.
#include "base/counters.h"

#include <stdatomic.h>

static _Atomic int64_t counters[TFCL_COUNTER_COUNT];

void tfcl_count(tfcl_counter counter, int64_t amount) {
  atomic_fetch_add_explicit(&counters[counter], amount, memory_order_relaxed);
}

int64_t tfcl_counter_value(tfcl_counter counter) { return atomic_load(&counters[counter]); }

const char *tfcl_counter_name(tfcl_counter counter) {
  static const char *const names[TFCL_COUNTER_COUNT] = {
      [TFCL_COMPILES] = "compiles",
      [TFCL_KERNELS_BUILT] = "kernels_built",
      [TFCL_KERNELS_LOADED] = "kernels_loaded",
      [TFCL_EXECUTABLES] = "executables",
      [TFCL_EXECUTABLES_RELEASED] = "executables_released",
      [TFCL_CACHE_HITS] = "cache_hits",
      [TFCL_PACKINGS] = "packings",
      [TFCL_TUNINGS] = "tunings",
      [TFCL_CLUSTER_CALLS] = "cluster_calls",
      [TFCL_OP_CALLS] = "op_calls",
      [TFCL_LAUNCHES] = "launches",
      [TFCL_ENQUEUES] = "enqueues",
      [TFCL_COPIES_TO_HOST] = "copies_to_host",
      [TFCL_BYTES_TO_HOST] = "bytes_to_host",
      [TFCL_COPIES_TO_DEVICE] = "copies_to_device",
      [TFCL_BYTES_TO_DEVICE] = "bytes_to_device",
      [TFCL_COPIES_ON_DEVICE] = "copies_on_device",
      [TFCL_BYTES_ON_DEVICE] = "bytes_on_device",
  };
  return names[counter];
}
