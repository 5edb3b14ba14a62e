// offload.h: runs an executable on tensors that are on another device. TensorFlow has one kernel
// registry for all OpenCL devices, so it also places float64 ops on one that lacks the type.
#pragma once

#include "runtime/exec/executable.h"

// The first selected device that has float64, or null.
tfcl_device *tfcl_device_with_float64(void);

// Copies the parameters in, runs and collects, and copies the results back. The executable must
// have no hoisted part. The blocks of `bindings` are not used.
tfcl_status tfcl_run_offloaded(tfcl_executable *executable, const tfcl_bindings *bindings);
