// listing.h: finds the installed drivers, and has a helper list each one's devices. A driver that
// crashes or hangs then costs only itself, and this process has opened none, so it may still fork.
#pragma once

#include "device/device.h"

enum { TFCL_MAX_DRIVERS = 32 };

typedef struct {
  char source[PATH_MAX];  // The vendor file that names it, or else its library.
  char library[PATH_MAX];
  char problem[512];  // Why it could not be listed, as the end of a sentence; or empty.
  bool is_broken;     // It crashed or hung, and is not merely absent.
  int devices;
} tfcl_installed_driver;

// vendors.c: looks wherever the two loaders in use, ocl-icd and that of Khronos, do. Returns how
// many there are.
int tfcl_find_drivers(tfcl_installed_driver drivers[TFCL_MAX_DRIVERS]);

// Lists the drivers side by side. `devices` has room for TFCL_MAX_DEVICES; returns their number.
int tfcl_list_in_workers(tfcl_installed_driver *drivers, int count, tfcl_device *devices);

// For a helper: opens the driver in this process, and describes up to `room` of its devices.
tfcl_status tfcl_list_in_process(const char *library, tfcl_device *devices, int room, int *count);

// After tfcl_list_devices(): each driver that was found, and then null.
const tfcl_installed_driver *tfcl_found_driver(int index);
