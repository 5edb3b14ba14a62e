// variants.c: AddN and ZerosLike on lists and other variants. TensorFlow walks the variant, and
// calls back with each tensor in it.
#include <string.h>

#include "base/counters.h"
#include "plugin/kernels/op_kernel.h"
#include "runtime/exec/failures.h"
#include "runtime/exec/submit.h"
#include "runtime/exec/trace.h"

static bool same_type_and_shape(const TF_Tensor *a, const TF_Tensor *b) {
  bool same = tf.TensorType(a) == tf.TensorType(b) && tf.NumDims(a) == tf.NumDims(b);
  for (int d = 0; same && d < tf.NumDims(a); d++) same = tf.Dim(a, d) == tf.Dim(b, d);
  return same;
}

// Complex numbers add as pairs of floats.
static bool as_vector(TF_Tensor *tensor, tfcl_tensor *vector) {
  TF_DataType type = tf.TensorType(tensor);
  type = type == TF_COMPLEX64 ? TF_FLOAT : type == TF_COMPLEX128 ? TF_DOUBLE : type;
  bool supported = tfcl_dtype_from(type, &vector->dtype);
  vector->shape = TFCL_SHAPE(tf.TensorByteSize(tensor) / tfcl_dtype_size(vector->dtype));
  vector->data = tf.TensorData(tensor);
  return supported;
}

static tfcl_status add(tfcl_arena *scratch, tfcl_device *device, TF_Tensor *x, TF_Tensor *y,
                       TF_Tensor *sum) {
  tfcl_tensor terms[2];
  if (!same_type_and_shape(x, y))
    return tfcl_error(TFCL_INVALID_ARGUMENT,
                      "AddN: the variants' elements differ in shape or type");
  if (!as_vector(x, &terms[0]) || !as_vector(y, &terms[1]))
    return tfcl_error(TFCL_UNIMPLEMENTED, "AddN: tfcl adds only variants that hold numbers");

  tfcl_function function = {"AddN", .persistent = true};
  tfcl_step step = {tfcl_find_op("AddN"), "AddN"};
  for (int k = 0; k < 2; k++) {
    TFCL_PUSH(scratch, function.computation.inputs, TFCL_DEVICE_INPUT);
    TFCL_PUSH(scratch, step.inputs, (tfcl_wire){-1, k});
  }
  TFCL_PUSH(scratch, step.outputs, (tfcl_op_type)terms[0].dtype);
  TFCL_PUSH(scratch, function.computation.steps, step);
  TFCL_PUSH(scratch, function.computation.outputs, (tfcl_output){0});
  tfcl_init_function(scratch, &function);

  tfcl_signature signature = tfcl_signature_of(scratch, &function, device, terms);
  tfcl_bindings bindings = {(void *[]){terms[0].data, terms[1].data},
                            (void *[]){tf.TensorData(sum)}};
  int64_t bytes = (int64_t)tf.TensorByteSize(sum);
  tfcl_track(tf.TensorData(sum), bytes,
             tfcl_flags_of(terms[0].data, bytes) | tfcl_flags_of(terms[1].data, bytes));
  tfcl_executable *executable = NULL;
  tfcl_status status = TFCL_OK;
  TFCL_TRY(tfcl_find_executable(&signature, &executable));
  if (!executable) TFCL_TRY(tfcl_specialize(&signature, NULL, NULL, &executable));
  TFCL_TRY(tfcl_submit(executable, &bindings));
  TFCL_TRY(tfcl_collect(executable, &bindings, NULL));
done:
  tfcl_release(executable);
  return status;
}

// TensorFlow's header says that the callbacks own their tensors, but from 2.22 it deletes them.
static void release_tensor(TF_Tensor *tensor) {
  if (strverscmp(tf.Version(), "2.22") < 0) tf.DeleteTensor(tensor);
}

static void add_tensors(TF_OpKernelContext *context, TF_Tensor *x, TF_Tensor *y, TF_Tensor *sum) {
  tfcl_device *device;
  tfcl_status status = tfcl_device_of(context, &device);
  tfcl_set_op_status(context, status ? status : TFCL_WITH_ARENA(add, device, x, y, sum));
  release_tensor(x);
  release_tensor(y);
  release_tensor(sum);
}

static void zero_tensor(TF_OpKernelContext *context, TF_Tensor *like, TF_Tensor *zeros) {
  int64_t bytes = (int64_t)tf.TensorByteSize(zeros);
  tfcl_track(tf.TensorData(zeros), bytes, 0);
  tfcl_set_op_status(context, tfcl_fill(tf.TensorData(zeros), "", 1, bytes));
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
