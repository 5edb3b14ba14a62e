// load_or_build.h: gets kernels onto a device, from the cheapest place that has them. Any thread
// may call.
#pragma once

#include "runtime/cache/kernels.h"

typedef struct {
  tfcl_kernel_source source;
  tfcl_kernel twin;    // The same kernel on an identical device, or null.
  tfcl_kernel kernel;  // The answer, which the caller owns.
} tfcl_kernel_request;

// The needs have different names. If this fails, some of them may still have been met.
tfcl_status tfcl_load_or_build(tfcl_device *device, tfcl_kernel_request *needs, int count,
                               tfcl_kernel_origins *supply);
