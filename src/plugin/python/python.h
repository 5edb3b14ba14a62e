// python.h: shared by the files that Python calls through ctypes. It is not a public interface.
#pragma once

#include "plugin/kernels/op_kernel.h"

// A tensor whose `dtype` is a TF_DataType, and whose `data` is null if the value is unknown.
typedef tfcl_tensor tfcl_tensor_info;

// Returns results to Python. Each call sends a key, with a text or a tensor.
typedef void tfcl_callback(const char *key, const char *text, const tfcl_tensor_info *tensor);

// Sends any error's message as "error" and frees the status. Returns its code, or 0.
int tfcl_report(tfcl_status status, tfcl_callback *callback);

// implement.c.

typedef struct {
  tfcl_builder *b;
  const Tf__NodeDef *cluster;
} tfcl_trace_result;

// Traces an implementation for a serialized NodeDef, and passes the result to tfcl_python_answer().
typedef void tfcl_tracer(tfcl_trace_result *result, const void *node, size_t length,
                         const tfcl_tensor_info *inputs, int count);

typedef struct {
  const char *tf_op;  // A serialized OpDef.
  size_t length;
  uint32_t types, const_args;
  const char *identity;
  tfcl_tracer *trace;
} tfcl_implement_args;

TFCL_EXPORT int tfcl_python_implement(const tfcl_implement_args *args, tfcl_callback *callback);
TFCL_EXPORT void tfcl_python_answer(tfcl_trace_result *result, bool failed, const char *bytes,
                                    size_t length);
