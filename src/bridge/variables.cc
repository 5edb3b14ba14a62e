// variables.cc: the three C functions for resource variables that tfcl needs and the TensorFlow
// 2.20 and 2.21 wheels lack. They have TensorFlow's names and signatures, so the plugin calls
// either. This library is built against one release's C++ headers, and loaded only into that.
//
// Only what the plugin asks for is offered: exclusive locks, and dense access to resource inputs.
#include <algorithm>
#include <functional>
#include <memory>
#include <new>
#include <vector>

#include "tensorflow/c/kernels_experimental.h"
#include "tensorflow/c/tf_tensor_helper.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"

namespace tf = tensorflow;

using Variable = tf::core::RefCountPtr<tf::Var>;
using CopyFunction = void (*)(TF_OpKernelContext *, TF_Tensor *, TF_Tensor *);

struct TF_VariableInputLockHolder {
  std::vector<Variable> variables;
  std::vector<tf::mutex_lock> locks;  // Last, so that they are released while the variables live.
};

namespace {

tf::OpKernelContext *Unwrap(TF_OpKernelContext *context) {
  return reinterpret_cast<tf::OpKernelContext *>(context);
}

absl::Status Find(TF_OpKernelContext *context, int input, Variable *variable) {
  tf::OpKernelContext *kernel = Unwrap(context);
  return tf::LookupResource(kernel, tf::HandleFromInput(kernel, input), variable);
}

// Every thread locks in the order of addresses, so none can deadlock.
absl::Status Lock(TF_OpKernelContext *context, const int *inputs, size_t count,
                  TF_VariableInputLockHolder **out) {
  auto holder = std::make_unique<TF_VariableInputLockHolder>();
  std::vector<Variable> &variables = holder->variables;
  variables.resize(count);
  for (size_t i = 0; i < count; i++) TF_RETURN_IF_ERROR(Find(context, inputs[i], &variables[i]));
  std::sort(variables.begin(), variables.end(),
            [](const Variable &a, const Variable &b) { return std::less<>()(a->mu(), b->mu()); });
  holder->locks.reserve(count);
  for (size_t i = 0; i < count; i++)
    if (i == 0 || variables[i].get() != variables[i - 1].get())
      holder->locks.emplace_back(*variables[i]->mu());
  *out = holder.release();
  return absl::OkStatus();
}

// Gives the variable a buffer that no earlier read shares, so that it may be written in place.
absl::Status Own(TF_OpKernelContext *context, int input, CopyFunction copy, TF_Tensor **out) {
  Variable variable;
  TF_RETURN_IF_ERROR(Find(context, input, &variable));
  if (!variable->is_initialized)
    return absl::FailedPreconditionError("the variable has not been initialized");
  tf::Tensor &value = *variable->tensor();
  absl::Status status;
  if (value.NumElements() > 0 && !value.RefCountIsOne()) {
    tf::Tensor fresh;
    TF_RETURN_IF_ERROR(Unwrap(context)->allocate_temp(value.dtype(), value.shape(), &fresh));
    TF_Tensor *source = tf::TF_TensorFromTensor(value, &status);
    TF_RETURN_IF_ERROR(status);
    TF_Tensor *destination = tf::TF_TensorFromTensor(fresh, &status);
    if (!status.ok()) {
      TF_DeleteTensor(source);
      return status;
    }
    copy(context, source, destination);  // It deletes both.
    TF_RETURN_IF_ERROR(Unwrap(context)->status());
    value = fresh;
  }
  *out = tf::TF_TensorFromTensor(value, &status);
  return status;
}

// No exception may cross into the plugin's C.
template <typename Work>
void Report(TF_Status *out, Work work) {
  try {
    const absl::Status status = work();
    TF_SetStatus(out, static_cast<TF_Code>(status.code()), absl::StatusMessageAsCStr(status));
  } catch (const std::bad_alloc &) {
    TF_SetStatus(out, TF_RESOURCE_EXHAUSTED, "the host is out of memory");
  }
}

}  // namespace

void TF_MaybeLockVariableInputMutexesInOrder(TF_OpKernelContext *ctx, bool /*do_lock*/,
                                             bool /*sparse*/, const int *const inputs, size_t len,
                                             CopyFunction /*copyFunc*/,
                                             TF_VariableInputLockHolder **lockHolder,
                                             TF_Status *status) {
  Report(status, [&] { return Lock(ctx, inputs, len, lockHolder); });
}

void TF_GetInputTensorFromVariable(TF_OpKernelContext *ctx, int input, bool /*lock_held*/,
                                   bool /*isVariantType*/, bool /*sparse*/, CopyFunction copyFunc,
                                   TF_Tensor **out, TF_Status *status) {
  Report(status, [&] { return Own(ctx, input, copyFunc, out); });
}

void TF_ReleaseVariableInputLockHolder(TF_VariableInputLockHolder *lockHolder) {
  delete lockHolder;
}
