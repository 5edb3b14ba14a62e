// load_or_build.h: gets kernels onto a device, from the cheapest place that has them. Any thread
// may call.
#pragma once

#include "runtime/cache/kernels.h"

typedef struct {
  tfcl_source source;
  tfcl_kernel twin;    // The same kernel on an identical device, or null.
  tfcl_kernel kernel;  // The answer, which the caller owns.
} tfcl_need;

// The needs have different names. If this fails, some of them may still have been met.
tfcl_status tfcl_supply_kernels(tfcl_device *device, tfcl_need *needs, int count,
                                tfcl_supply *supply);
