// autotune.h: searches for the gpu schedule's tile configs, and keeps them in the disk cache. Both
// functions change a device's target, so nothing may be compiling for it meanwhile.
#pragma once

#include "device/device.h"

// Lists the devices that pass the conformance check, with their stored configs. Call once, first.
const char *tfcl_list_tuned_devices(tfcl_device **devices, int *count);

typedef struct {
  double seconds;                                  // The approximate time limit.
  void (*show)(const char *line, bool transient);  // The next line may overwrite a transient one.
} tfcl_autotune_options;

// Hill-climbs from each kernel kind's current config, one parameter at a time, and stores the best.
// A candidate that the device rejects, or that gives a wrong result, is skipped.
tfcl_status tfcl_autotune(tfcl_device *device, const tfcl_autotune_options *options);
