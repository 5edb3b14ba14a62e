// kernels.h: the kernels that executables use, shared by name. Thread-safe.
#pragma once

#include "device/device.h"

typedef struct tfcl_shared_kernel tfcl_shared_kernel;

// How many kernels were not ready on the device, and where they came from.
typedef struct {
  int built, loaded;
} tfcl_kernel_origins;

// Sets each of `kernels`, initially null, to a reference to a kernel that is ready on the device. A
// missing one is loaded from an identical device or the disk cache, or else built and cached, by
// one of the threads that want it. The caller must drop the references even on failure.
tfcl_status tfcl_get_kernels(tfcl_device *device, const tfcl_kernel_source *sources, int count,
                             tfcl_shared_kernel **kernels, tfcl_kernel_origins *origins);

// Its two halves. The second takes the references that the first gave.
tfcl_status tfcl_ref_kernels(const tfcl_device *device, const tfcl_kernel_source *sources,
                             int count, tfcl_shared_kernel **kernels);
tfcl_status tfcl_make_ready(tfcl_device *device, const tfcl_kernel_source *sources, int count,
                            tfcl_shared_kernel **kernels, tfcl_kernel_origins *origins);

// Null until it is ready.
tfcl_kernel tfcl_kernel_on(const tfcl_shared_kernel *kernel, const tfcl_device *device);

// Dropping the last reference releases the kernel on every device. Accepts null.
void tfcl_unref_kernel(tfcl_shared_kernel *kernel);
