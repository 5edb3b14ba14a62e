// counters.h: the counters behind tfcl.stats(). Thread-safe.
#pragma once

#include "base/base.h"

typedef enum {
  TFCL_COMPILES,
  TFCL_KERNELS_BUILT,
  TFCL_KERNELS_LOADED,
  TFCL_EXECUTABLES,
  TFCL_EXECUTABLES_RELEASED,
  TFCL_CACHE_HITS,
  TFCL_PACKINGS,
  TFCL_TUNINGS,
  TFCL_CLUSTER_CALLS,
  TFCL_OP_CALLS,
  TFCL_LAUNCHES,  // Kernels, counting each part of a horizontal fusion.
  TFCL_ENQUEUES,  // Kernel commands given to the driver.
  TFCL_COPIES_TO_HOST,
  TFCL_BYTES_TO_HOST,
  TFCL_COPIES_TO_DEVICE,
  TFCL_BYTES_TO_DEVICE,
  TFCL_COPIES_ON_DEVICE,
  TFCL_BYTES_ON_DEVICE,
  TFCL_COUNTER_COUNT,
} tfcl_counter;

void tfcl_count(tfcl_counter counter, int64_t amount);
int64_t tfcl_counter_value(tfcl_counter counter);
const char *tfcl_counter_name(tfcl_counter counter);
