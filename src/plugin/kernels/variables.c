// variables.c: access to the buffers of resource and reference variables.
#include "base/counters.h"
#include "plugin/kernels/op_kernel.h"
#include "runtime/exec/failures.h"

// TensorFlow calls this to give a variable an unshared buffer, and to assign to a reference
// variable, in which case the source may be the destination.
static void copy_tensor(TF_OpKernelContext *context, TF_Tensor *source, TF_Tensor *destination) {
  int64_t bytes = (int64_t)tf.TensorByteSize(source);
  tfcl_track_variable(tf.TensorData(destination), bytes,
                      tfcl_flags_of(tf.TensorData(source), bytes));
  tfcl_set_op_status(context, tfcl_copy(tf.TensorData(destination), tf.TensorData(source), bytes));
  tf.DeleteTensor(source);
  tf.DeleteTensor(destination);
}

// A variable that was never assigned is NOT_FOUND. This reports it as ReadVariableOp does.
static tfcl_status as_uninitialized(tfcl_status status) {
  if (status == TFCL_OK || status->code != TFCL_NOT_FOUND) return status;
  status->code = TFCL_FAILED_PRECONDITION;
  return tfcl_status_note(status, "a variable is uninitialized or has been deleted");
}

tfcl_status tfcl_lock_variables(tfcl_variable_locks *v) {
  if (!v->inputs.count) return TFCL_OK;
  tf.MaybeLockVariableInputMutexesInOrder(v->context, true, false, v->inputs.at, v->inputs.count,
                                          copy_tensor, &v->holder, v->status);
  return as_uninitialized(tfcl_status_from_tf(v->status));
}

void tfcl_unlock_variables(tfcl_variable_locks *v) {
  if (v->holder) tf.ReleaseVariableInputLockHolder(v->holder);
  v->holder = NULL;
}

tfcl_status tfcl_variable_tensor(const tfcl_variable_locks *v, int input, TF_Tensor **value) {
  *value = NULL;
  tf.GetInputTensorFromVariable(v->context, input, true, false, false, copy_tensor, value,
                                v->status);
  TFCL_RETURN_IF_ERROR(as_uninitialized(tfcl_status_from_tf(v->status)));
  return *value ? TFCL_OK : tfcl_error(TFCL_FAILED_PRECONDITION, "a variable is uninitialized");
}

void tfcl_compute_assign_ref(void *kernel, TF_OpKernelContext *context) {
  const Tf__NodeDef *node = ((const tfcl_op_kernel *)kernel)->node;
  TF_Status *status = tf.NewStatus();
  tfcl_count(TFCL_OP_CALLS, 1);
  tf.AssignRefVariable(context, 0, 0, 1, true, tfcl_node_attr(node, "validate_shape")->b,
                       copy_tensor, status);
  tfcl_set_op_status(context, tfcl_consume_status(status));
}
