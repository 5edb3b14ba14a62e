// tensors.c: copies, zeroes and adds tensors in device memory.
#include "plugin/kernels/tensors.h"

#include "plugin/kernels/op_kernel.h"
#include "runtime/exec/failures.h"
#include "runtime/exec/submit.h"

tfcl_status tfcl_copy_tracked(void *destination, const void *source, int64_t bytes) {
  tfcl_track(destination, bytes, tfcl_flags_of(source, bytes));
  return tfcl_copy(destination, source, bytes);
}

tfcl_status tfcl_zero_tensor(TF_Tensor *tensor) {
  int64_t bytes = (int64_t)tf.TensorByteSize(tensor);
  tfcl_track(tf.TensorData(tensor), bytes, 0);
  return tfcl_fill(tf.TensorData(tensor), "", 1, bytes);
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
  if (!as_vector(x, &terms[0]) || !as_vector(y, &terms[1]))
    return tfcl_error(TFCL_UNIMPLEMENTED, "AddN: tfcl adds only tensors that hold numbers");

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

tfcl_status tfcl_add_tensors(TF_OpKernelContext *context, TF_Tensor *x, TF_Tensor *y,
                             TF_Tensor *sum) {
  tfcl_device *device;
  TFCL_RETURN_IF_ERROR(tfcl_device_of(context, &device));
  return TFCL_WITH_ARENA(add, device, x, y, sum);
}
