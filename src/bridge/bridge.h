// bridge.h: the C API functions that tfcl needs and the TensorFlow 2.19 to 2.21 wheels lack. They
// have TensorFlow's names and signatures, but support only the options that the plugin uses. This
// library is built against one release's C++ headers, and loaded only into that release.
#pragma once

#include <array>
#include <new>
#include <tuple>

#include "tensorflow/c/kernels_experimental.h"
#include "tensorflow/c/tf_tensor_helper.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tf = tensorflow;

inline tf::OpKernelContext *Unwrap(TF_OpKernelContext *context) {
  return reinterpret_cast<tf::OpKernelContext *>(context);
}

// Calls a plugin callback, which deletes the tensors and reports errors through the context.
template <typename Callback, typename... Tensors>
absl::Status InvokeCallback(Callback callback, TF_OpKernelContext *context,
                            const Tensors &...tensors) {
  absl::Status status;
  auto wrap = [&](const tf::Tensor &tensor) {
    return status.ok() ? tf::TF_TensorFromTensor(tensor, &status) : nullptr;
  };
  const std::array wrapped{wrap(tensors)...};
  if (!status.ok()) {
    for (TF_Tensor *tensor : wrapped) TF_DeleteTensor(tensor);
    return status;
  }
  std::apply([&](auto... each) { callback(context, each...); }, wrapped);
  return Unwrap(context)->status();
}

// Runs `work` and stores its status in `out`. No exception may propagate into the plugin's C.
template <typename Work>
absl::Status RunGuarded(TF_Status *out, Work work) {
  absl::Status status;
  try {
    status = work();
  } catch (const std::bad_alloc &) {
    status = absl::Status(absl::StatusCode::kResourceExhausted, "");
  }
  TF_SetStatus(out, static_cast<TF_Code>(status.code()), absl::StatusMessageAsCStr(status));
  return status;
}
