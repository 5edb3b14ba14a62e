// offload.h: runs an executable for tensors that are on another device. TensorFlow has one set of
// kernels for all OpenCL devices, so it gives float64 ops also to one that lacks the type.
#pragma once

#include "runtime/exec/executable.h"

// The first chosen device that has float64, or null.
tfcl_device *tfcl_device_with_float64(void);

// Copies the parameters over, runs and collects, and copies the results back. The executable has no
// packing, and the blocks of `bindings` are not used.
tfcl_status tfcl_run_offloaded(tfcl_executable *executable, const tfcl_bindings *bindings);
