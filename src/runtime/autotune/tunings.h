// tunings.h: the tuned tile configs of each device, in its target and in the disk cache. These
// functions change a target, so nothing may be compiling for it meanwhile.
#pragma once

#include "device/device.h"

// Lists the devices that pass the conformance check, with their stored tunings.
const char *tfcl_list_tuned_devices(tfcl_device **devices, int *count);

// Replaces the target's tuning of that name, or adds it. This allocates, and so may unwind.
void tfcl_set_tuning(tfcl_device *device, tfcl_tuning tuning);

// Fails if the disk cache does not keep it.
tfcl_status tfcl_store_tuning(tfcl_arena *scratch, const tfcl_device *device, tfcl_tuning tuning);

// "group_m=16 group_n=8", for the parameters in the bit mask.
const char *tfcl_config_text(tfcl_arena *arena, tfcl_gpu_tile_config config, uint32_t params);
