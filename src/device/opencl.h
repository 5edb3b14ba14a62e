// opencl.h: opens one OpenCL driver, and calls it. Private to this folder.
//
// The system's ICD loader would load every driver, so one that crashes would kill the process. It
// is not needed either, since every object of an ICD begins with a pointer to its dispatch table.
// A libOpenCL.so.1 that is neither a loader nor an ICD is called directly, and is the only driver.
// So is the loader on Windows, which alone can find the drivers there.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_icd.h>

#include "device/device.h"

extern const cl_icd_dispatch *tfcl_direct_library;  // Or null.

// The dispatch table of a non-null object.
static inline const cl_icd_dispatch *tfcl_cl(const void *object) {
  return tfcl_direct_library ? tfcl_direct_library : *(const cl_icd_dispatch *const *)object;
}

// Calls an OpenCL function through the dispatch table of its first argument.
#define TFCL_CL(name, ...) tfcl_cl(TFCL_FIRST(__VA_ARGS__, 0))->name(__VA_ARGS__)
#define TFCL_FIRST(first, ...) first

// Loads the origin's driver, which is never unloaded, and lists its devices.
tfcl_status tfcl_open_driver(const tfcl_device_origin *origin, cl_device_id ids[TFCL_MAX_DEVICES],
                             int *count);

// Saves the environment variables that select a driver's devices, for tfcl_open_driver().
void tfcl_save_selector_vars(void);

// TFCL_OK for CL_SUCCESS, or else an error that names the action.
tfcl_status tfcl_cl_status(cl_int code, const char *action);

// Fills `device` from the driver's queries, correcting known driver bugs. Its origin is `origin`
// plus its own PCI address. Returns false if the device is unavailable or has no compiler.
bool tfcl_describe_device(cl_device_id id, const tfcl_device_origin *origin, tfcl_device *device);
