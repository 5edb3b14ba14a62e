// tensors.h: copies, zeroes and adds tensors in device memory, for the kernels that have no
// formula. These keep track of failed assertions. Thread-safe.
#pragma once

#include "plugin/api/tf.h"

tfcl_status tfcl_copy_tracked(void *destination, const void *source, int64_t bytes);
tfcl_status tfcl_zero_tensor(TF_Tensor *tensor);

// The three have one type and shape. Fails with UNIMPLEMENTED unless they hold numbers.
tfcl_status tfcl_add_tensors(TF_OpKernelContext *context, TF_Tensor *x, TF_Tensor *y,
                             TF_Tensor *sum);
