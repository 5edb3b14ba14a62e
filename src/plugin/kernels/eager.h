// eager.h: runs nodes on TensorFlow's CPU kernels, in a private eager context. Thread-safe.
#pragma once

#include "plugin/lowering/steps.h"

// Both give new handles, which the caller deletes.
tfcl_status tfcl_execute_on_host(const Tf__NodeDef *node, TFE_TensorHandle *const *inputs,
                                 int input_count, TFE_TensorHandle **outputs, int output_count);

// Runs a cluster, with its loops and branches. Lists enter and leave it as tensors. `types` has
// the TF_DataType of each output. Some outputs may be set although it fails.
tfcl_status tfcl_run_steps_on_host(const tfcl_computation *c, const int *types,
                                   TFE_TensorHandle **inputs, TFE_TensorHandle **outputs);
