// array_call.c: the tensors that a call on an array owns, and its errors.
#include "plugin/kernels/tensor_array.h"

// The list always has a free slot, so that the tensor is in it before an allocation can fail.
TF_Tensor *tfcl_defer_delete(tfcl_array_call *c, TF_Tensor *tensor) {
  c->tensors.at[c->tensors.count - 1] = tensor;
  TFCL_PUSH(c->arena, c->tensors, NULL);
  return tensor;
}

// It is usually the newest, or the next part of a split. So a search goes on from the last one.
TF_Tensor *tfcl_take_tensor(tfcl_array_call *c, TF_Tensor *tensor) {
  int newest = c->tensors.count - 2;
  bool is_newest = c->tensors.at[newest] == tensor;
  while (!is_newest && c->tensors.at[c->taken] != tensor)
    c->taken = (c->taken + 1) % c->tensors.count;
  c->tensors.at[is_newest ? newest : c->taken] = NULL;
  return tensor;
}

tfcl_status tfcl_array_error(const tfcl_array_call *c, const char *format, ...) {
  tfcl_strbuf text = {.arena = c->arena};
  va_list args;
  va_start(args, format);
  tfcl_vappendf(&text, format, args);
  va_end(args);
  return tfcl_error(TFCL_INVALID_ARGUMENT, "TensorArray %s: %s",
                    c->array ? c->array->name : c->node->name, tfcl_string(&text));
}
