// variants.c: AddN and ZerosLike on lists and other variants. TensorFlow walks the variant, and
// calls back with each tensor in it.
#include <string.h>

#include <stdlib.h>

#include "base/counters.h"
#include "plugin/kernels/op_kernel.h"
#include "plugin/kernels/tensors.h"
#include "runtime/exec/trace.h"

static bool same_type_and_shape(const TF_Tensor *a, const TF_Tensor *b) {
  bool same = tf.TensorType(a) == tf.TensorType(b) && tf.NumDims(a) == tf.NumDims(b);
  for (int d = 0; same && d < tf.NumDims(a); d++) same = tf.Dim(a, d) == tf.Dim(b, d);
  return same;
}

// TensorFlow's header says that the callbacks own their tensors, but from 2.22 it deletes them.
static void release_tensor(TF_Tensor *tensor) {
  if (tfcl_starts_with(tf.Version(), "2.") && strtol(tf.Version() + 2, NULL, 10) < 22)
    tf.DeleteTensor(tensor);
}

static void add_tensors(TF_OpKernelContext *context, TF_Tensor *x, TF_Tensor *y, TF_Tensor *sum) {
  tfcl_set_op_status(context,
                     same_type_and_shape(x, y)
                         ? tfcl_add_tensors(context, x, y, sum)
                         : tfcl_error(TFCL_INVALID_ARGUMENT,
                                      "AddN: the variants' elements differ in shape or type"));
  release_tensor(x);
  release_tensor(y);
  release_tensor(sum);
}

static void zero_tensor(TF_OpKernelContext *context, TF_Tensor *like, TF_Tensor *zeros) {
  tfcl_set_op_status(context, tfcl_zero_tensor(zeros));
  release_tensor(like);
  release_tensor(zeros);
}

// TF_AddNVariant and TF_ZerosLikeVariant also record any error in the context.
void tfcl_compute_variant(void *kernel, TF_OpKernelContext *context) {
  const Tf__NodeDef *node = ((const tfcl_op_kernel *)kernel)->node;
  tfcl_count(TFCL_OP_CALLS, 1);
  tfcl_trace_call(node->name, 1);
  TF_Status *status = tf.NewStatus();
  if (tfcl_equal(node->op, "AddN"))
    tf.AddNVariant(context, add_tensors, status);
  else
    tf.ZerosLikeVariant(context, zero_tensor, status);
  tf.DeleteStatus(status);
}
