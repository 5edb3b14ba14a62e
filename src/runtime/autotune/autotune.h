// autotune.h: searches for the gpu schedule's tile configs, and keeps them in the disk cache. That
// changes the device's target, so nothing may be compiling for it meanwhile.
#pragma once

#include "device/device.h"

typedef struct {
  double seconds;                                  // The approximate time limit.
  void (*show)(const char *line, bool transient);  // The next line may overwrite a transient one.
} tfcl_autotune_options;

// Tunes each kind of kernel, on a few typical problems, for each matrix unit too.
tfcl_status tfcl_tune_kinds(tfcl_device *device, const tfcl_autotune_options *options);

// From here on, remembers the dots that are compiled for the device; and tunes each of those.
void tfcl_record_shapes(tfcl_device *device);
tfcl_status tfcl_tune_shapes(tfcl_device *device, const tfcl_autotune_options *options);
