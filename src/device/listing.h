// listing.h: finds the installed drivers, and lists each one's devices in a worker. So a driver
// that crashes or hangs affects no other, and this process, having loaded none, may still fork.
#pragma once

#include "device/device.h"

enum { TFCL_MAX_DRIVERS = 32 };

typedef struct {
  char source[TFCL_MAX_PATH];  // The vendor file that names it, or else its library.
  char library[TFCL_MAX_PATH];
  char problem[512];  // Why it could not be listed, as the end of a sentence; or empty.
  bool is_broken;     // It crashed or hung, as opposed to being absent.
  int devices;
} tfcl_installed_driver;

// Returns the number of drivers.
int tfcl_find_drivers(tfcl_installed_driver drivers[TFCL_MAX_DRIVERS]);

// Lists the drivers in parallel. Fills up to TFCL_MAX_DEVICES `devices`, and returns their number.
int tfcl_list_in_workers(tfcl_installed_driver *drivers, int count, tfcl_device *devices);

// For a worker: loads the driver in this process, and describes up to `capacity` devices.
tfcl_status tfcl_list_in_process(const char *library, tfcl_device *devices, int capacity,
                                 int *count);

// After tfcl_list_devices(): each driver that was found. Null after the last.
const tfcl_installed_driver *tfcl_found_driver(int index);
