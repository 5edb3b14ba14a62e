// opencl.h: opens one OpenCL driver, and calls it. Private to this folder.
//
// The system's loader would open every driver, and one that crashes would take the process along.
// It is not needed either, since each of a driver's objects begins with its table of functions.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_icd.h>

#include "device/device.h"

// The table of functions for an object, which is not null.
static inline const cl_icd_dispatch *tfcl_cl(const void *object) {
  return *(const cl_icd_dispatch *const *)object;
}

// Calls the function on the object that is its first argument.
#define TFCL_CL(name, ...) tfcl_cl(TFCL_FIRST(__VA_ARGS__, 0))->name(__VA_ARGS__)
#define TFCL_FIRST(first, ...) first

// Opens the origin's driver for good, and gives its devices.
tfcl_status tfcl_open_driver(const tfcl_device_origin *origin, cl_device_id ids[TFCL_MAX_DEVICES],
                             int *count);

// Notes the environment variables that select a driver's devices, for when it is opened.
void tfcl_keep_selectors(void);

// TFCL_OK for CL_SUCCESS, or an error that says what was being done.
tfcl_status tfcl_cl_status(cl_int code, const char *doing);

// describe.c: all that the driver says of a device, with the known faults allowed for. The origin
// is `from`, with the device's own address. Returns false for a device that can run no source.
bool tfcl_describe_device(cl_device_id id, const tfcl_device_origin *from, tfcl_device *device);
