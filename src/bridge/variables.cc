// variables.cc: resource and reference variables, with exclusive locks and dense access.
#include <algorithm>
#include <functional>
#include <memory>
#include <vector>

#include "bridge.h"
#include "tensorflow/core/framework/ref_var.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"

using Variable = tf::core::RefCountPtr<tf::Var>;
using CopyFunction = void (*)(TF_OpKernelContext *, TF_Tensor *, TF_Tensor *);

struct TF_VariableInputLockHolder {
  std::vector<Variable> variables;
  std::vector<tf::mutex_lock> locks;  // Last, so that they are released while the variables live.
};

namespace {

absl::Status LookupVariable(tf::OpKernelContext *kernel, int input, Variable *variable) {
  return tf::LookupResource(kernel, tf::HandleFromInput(kernel, input), variable);
}

// Every thread locks in address order, which prevents deadlock.
absl::Status LockVariables(tf::OpKernelContext *kernel, const int *inputs, size_t count,
                           TF_VariableInputLockHolder **out) {
  auto holder = std::make_unique<TF_VariableInputLockHolder>();
  std::vector<decltype(kernel->input_ref_mutex(0))> mutexes;
  for (size_t i = 0; i < count; i++) {
    if (kernel->input_is_ref(inputs[i])) {
      mutexes.push_back(kernel->input_ref_mutex(inputs[i]));
    } else {
      TF_RETURN_IF_ERROR(LookupVariable(kernel, inputs[i], &holder->variables.emplace_back()));
      mutexes.push_back(holder->variables.back()->mu());
    }
  }
  std::sort(mutexes.begin(), mutexes.end(), std::less<>());
  holder->locks.reserve(count);
  for (size_t i = 0; i < count; i++)
    if (i == 0 || mutexes[i] != mutexes[i - 1]) holder->locks.emplace_back(*mutexes[i]);
  *out = holder.release();
  return absl::OkStatus();
}

// Gives the variable a buffer that no earlier read shares, so that it may be written in place.
absl::Status GetUnsharedTensor(TF_OpKernelContext *context, int input, CopyFunction copy,
                               tf::Tensor *out) {
  Variable variable;
  TF_RETURN_IF_ERROR(LookupVariable(Unwrap(context), input, &variable));
  if (!variable->is_initialized)
    return absl::FailedPreconditionError("a variable is uninitialized");
  tf::Tensor &value = *variable->tensor();
  if (value.NumElements() > 0 && !value.RefCountIsOne()) {
    tf::Tensor unshared;
    TF_RETURN_IF_ERROR(Unwrap(context)->allocate_temp(value.dtype(), value.shape(), &unshared));
    TF_RETURN_IF_ERROR(InvokeCallback(copy, context, value, unshared));
    value = unshared;
  }
  *out = value;
  return absl::OkStatus();
}

}  // namespace

void TF_MaybeLockVariableInputMutexesInOrder(TF_OpKernelContext *ctx, bool /*do_lock*/,
                                             bool /*sparse*/, const int *const inputs, size_t len,
                                             CopyFunction /*copyFunc*/,
                                             TF_VariableInputLockHolder **lockHolder,
                                             TF_Status *status) {
  RunGuarded(status, [&] {
    return LockVariables(Unwrap(ctx), inputs, len, lockHolder);
  }).IgnoreError();
}

void TF_GetInputTensorFromVariable(TF_OpKernelContext *ctx, int input, bool lock_held,
                                   bool /*isVariantType*/, bool /*sparse*/, CopyFunction copyFunc,
                                   TF_Tensor **out, TF_Status *status) {
  RunGuarded(status, [&] {
    tf::Tensor value;
    absl::Status result;
    if (Unwrap(ctx)->input_is_ref(input))
      value = Unwrap(ctx)->mutable_input(input, lock_held);
    else
      result = GetUnsharedTensor(ctx, input, copyFunc, &value);
    if (result.ok()) *out = tf::TF_TensorFromTensor(value, &result);
    return result;
  }).IgnoreError();
}

void TF_ReleaseVariableInputLockHolder(TF_VariableInputLockHolder *lockHolder) {
  delete lockHolder;
}

void TF_OpKernelContext_ForwardRefInputToRefOutput(TF_OpKernelContext *ctx, int32_t input_index,
                                                   int32_t output_index) {
  Unwrap(ctx)->forward_ref_input_to_ref_output(input_index, output_index);
}

void TF_AssignRefVariable(TF_OpKernelContext *ctx, int input_ref_index, int output_ref_index,
                          int value_index, bool use_locking, bool validate_shape,
                          CopyFunction copyFunc, TF_Status *status) {
  auto copy = [&](tf::OpKernelContext *kernel, tf::Tensor *to, const tf::Tensor &from) {
    kernel->SetStatus(InvokeCallback(copyFunc, ctx, from, *to));
  };
  RunGuarded(status, [&] {
    tf::AssignRefVariable(Unwrap(ctx), input_ref_index, output_ref_index, value_index, use_locking,
                          validate_shape, false, copy);
    return absl::OkStatus();
  }).IgnoreError();
}
