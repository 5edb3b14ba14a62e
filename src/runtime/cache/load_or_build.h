// load_or_build.h: gets kernels onto a device, from the cheapest source. Thread-safe.
#pragma once

#include "runtime/cache/kernels.h"

typedef struct {
  tfcl_kernel_source source;
  tfcl_kernel peer;    // The same kernel on an identical device, or null.
  tfcl_kernel kernel;  // The result, which the caller owns.
} tfcl_kernel_request;

// The requests must have distinct names. On failure, some of them may still have a kernel.
tfcl_status tfcl_load_or_build(tfcl_arena *scratch, tfcl_device *device,
                               tfcl_kernel_request *requests, int count,
                               tfcl_kernel_origins *origins);
