// conformance.h: a short check that a driver computes what the interpreter does. It runs in a
// helper the first time that tfcl meets a device and a driver's version, and the disk cache
// remembers it.
#pragma once

#include "runtime/cache/disk_cache.h"

// Each part goes to a helper of its own, since a driver builds one program at a time.
enum { TFCL_CHECK_PARTS = 2 };
typedef struct {
  tfcl_device device;  // The helper adopts it.
  int part;
} tfcl_check_request;

// conformance.c: runs a part in this process. Fails if the driver reports an error.
tfcl_status tfcl_check_conformance(tfcl_check_request *request, tfcl_conformance_result *verdict);

// verdicts.c: checks for tfcl_list_checked_devices(). The second ignores what is remembered.
tfcl_device_check tfcl_check_once, tfcl_check_afresh;
