// settings.h: every environment setting, read once. Thread-safe.
#pragma once

#include "base/base.h"

typedef enum { TFCL_SCHEDULE_AUTO, TFCL_SCHEDULE_CPU, TFCL_SCHEDULE_GPU } tfcl_schedule;

typedef enum { TFCL_NAMED_BY_KIND, TFCL_NAMED_GPU, TFCL_NAMED_OCL } tfcl_naming;

typedef struct {
  bool disable;                     // TFCL_DISABLE
  char devices[TFCL_MAX_PATH];      // TFCL_DEVICES; empty for the default choice.
  tfcl_schedule schedule;           // TFCL_SCHEDULE
  int debug;                        // TFCL_DEBUG
  int64_t memory_limit;             // TFCL_MEMORY_LIMIT in bytes; 0 for the default.
  char cache_dir[TFCL_MAX_PATH];    // TFCL_CACHE_DIR or its default; absolute, or empty if none.
  int64_t cache_size;               // TFCL_CACHE_SIZE in bytes; 0 for no disk cache.
  char kernel_path[TFCL_MAX_PATH];  // TFCL_KERNEL_PATH
  tfcl_naming naming;               // TFCL_DEVICE_TYPE
  bool graph_kernels;               // TFCL_GRAPH_KERNELS
  bool winograd;                    // TFCL_WINOGRAD
  bool progress;                    // TFCL_PROGRESS
  bool tf32;                        // TFCL_TF32
  bool host_kernels;                // TFCL_HOST_KERNELS
  bool portable;                    // TFCL_PORTABLE
} tfcl_settings;

// An invalid value gives a warning, and the default is used.
const tfcl_settings *tfcl_get_settings(void);
