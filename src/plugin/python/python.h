// python.h: what the files that Python calls through ctypes share. It is no public interface.
#pragma once

#include "plugin/kernels/op_kernel.h"

// A tensor whose `dtype` is a TF_DataType, and whose data is null if that is not known.
typedef tfcl_tensor tfcl_tensor_info;

// Gets the parts of an answer: each has a name, and a text or a tensor.
typedef void tfcl_callback(const char *what, const char *text, const tfcl_tensor_info *tensor);

// Gives any error to `receive` as "error", frees it, and returns its code or 0.
int tfcl_report(tfcl_status status, tfcl_callback *receive);

// implemented.c.

typedef struct {
  tfcl_builder *b;
  const Tf__Node *cluster;
} tfcl_answer;

// Gets a serialized node, and calls tfcl_python_answer() with a serialized cluster or a message.
typedef void tfcl_tracer(tfcl_answer *answer, const void *node, size_t length,
                         const tfcl_tensor_info *inputs, int count);

typedef struct {
  const char *schema;  // Serialized.
  size_t length;
  uint32_t types, const_args;
  const char *identity;
  tfcl_tracer *trace;
} tfcl_implementing;

TFCL_EXPORT int tfcl_python_implement(const tfcl_implementing *given, tfcl_callback *receive);
TFCL_EXPORT void tfcl_python_answer(tfcl_answer *answer, bool failed, const char *bytes,
                                    size_t length);
