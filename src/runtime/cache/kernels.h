// kernels.h: the kernels that executables use, shared by name. Any thread may call.
#pragma once

#include "device/device.h"

typedef struct tfcl_shared_kernel tfcl_shared_kernel;

// How many kernels were not ready on the device, and where they came from.
typedef struct {
  int built, loaded;
} tfcl_kernel_origins;

// Sets each of `kernels`, which start as null, to a reference that is ready on the device. A
// missing kernel comes from an identical device or the disk cache, or else is built and stored
// there. If several threads want it, one does that. Whether or not this fails, release the
// references.
tfcl_status tfcl_get_kernels(tfcl_device *device, const tfcl_kernel_source *sources, int count,
                             tfcl_shared_kernel **kernels, tfcl_kernel_origins *supply);

tfcl_kernel tfcl_kernel_on(const tfcl_shared_kernel *kernel, const tfcl_device *device);

// With its last reference, a kernel leaves every device. It may be null.
void tfcl_unref_kernel(tfcl_shared_kernel *kernel);
