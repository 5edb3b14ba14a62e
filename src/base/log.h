// log.h: lines on standard error, and counters. Any thread may call.
#pragma once

#include "base/base.h"

// The levels of TFCL_DEBUG. Each includes those before it.
typedef enum { TFCL_LOG_COMPILES = 1, TFCL_LOG_TIMINGS, TFCL_LOG_SOURCE } tfcl_log_level;

// For what a user must know: no device, or a setting that is ignored.
void tfcl_warn(const char *format, ...) TFCL_PRINTF(1, 2);

bool tfcl_logging(tfcl_log_level level);
void tfcl_log(tfcl_log_level level, const char *format, ...) TFCL_PRINTF(2, 3);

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
  TFCL_LAUNCHES,
  TFCL_COPIES_TO_HOST,
  TFCL_BYTES_TO_HOST,
  TFCL_COPIES_TO_DEVICE,
  TFCL_BYTES_TO_DEVICE,
  TFCL_COUNTER_COUNT,
} tfcl_counter;

void tfcl_count(tfcl_counter counter, int64_t amount);
int64_t tfcl_counter_value(tfcl_counter counter);
const char *tfcl_counter_name(tfcl_counter counter);
