// python.h: shared by the files that Python calls through ctypes. It is not a public interface.
#pragma once

#include "plugin/kernels/op_kernel.h"

// A tensor whose `dtype` is a TF_DataType, and whose `data` is null if the value is unknown.
typedef tfcl_tensor tfcl_tensor_info;

// Returns results to Python. Each call sends a key, with a text or a tensor.
typedef void tfcl_callback(const char *key, const char *text, const tfcl_tensor_info *tensor);

// Sends any error's message as "error" and frees the status. Returns its code, or 0.
int tfcl_report(tfcl_status status, tfcl_callback *callback);
