// conformance.h: a short check that a driver computes what the interpreter does. It runs in
// workers, once per device and driver version, and the result is kept in the disk cache.
#pragma once

#include "runtime/cache/disk_cache.h"

// Each part goes to its own worker, since a driver builds one program at a time. The parts after
// these are the vendor paths, each of which is checked when it is first needed.
enum { TFCL_CHECK_PARTS = 2 };
typedef struct {
  tfcl_device device;  // The worker adopts it.
  int part;
} tfcl_check_request;

// Runs one part in this process. Fails if the driver reports an error.
tfcl_status tfcl_check_conformance(tfcl_check_request *request, tfcl_conformance_result *result);

// Fails with the reason, unless the path is to be used.
tfcl_status tfcl_check_path(tfcl_arena *arena, tfcl_device *device, tfcl_vendor_path path);

// Checks for tfcl_list_devices(). The second ignores the disk cache.
tfcl_device_check tfcl_check_once, tfcl_check_afresh;
