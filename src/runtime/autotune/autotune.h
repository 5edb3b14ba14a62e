// autotune.h: the gpu schedule's tilings for a device: searching for them, and keeping them in the
// disk cache. These change the device's target, so nothing may be compiling for it meanwhile.
#pragma once

#include "device/device.h"

// The devices that pass the conformance check, with the tilings that were stored for each. Call it
// once, at the start.
const char *tfcl_list_tuned_devices(tfcl_device **devices, int *count);

typedef struct {
  double seconds;                                // Roughly the longest that the search may take.
  void (*show)(const char *line, bool passing);  // A passing line may be replaced by the next.
} tfcl_autotune_options;

// From the present tiling of each kind, turns one knob at a time while that gains, and stores the
// best. A candidate that the device refuses, or that gives a wrong result, is passed over.
tfcl_status tfcl_autotune(tfcl_device *device, const tfcl_autotune_options *search);
