// library_cpu.c: TfclCustom's OpKernel for the CPU device, which calls a library's C function. A
// fallback is an ordinary function call, and does not come here.
#include <string.h>

#include "plugin/kernels/op_kernel.h"
#include "plugin/lowering/lowering.h"

static tfcl_status allocate_outputs(tfcl_arena *scratch, TF_OpKernelContext *context,
                                    TF_Status *status, const tfcl_library_use *u) {
  for (int k = 0; k < tfcl_outputs_of(u->custom)->count; k++) {
    tfcl_tensor *t = &u->use.outputs[k];
    int64_t bytes = tfcl_bytes(t->dtype, &t->shape);
    if (bytes == INT64_MAX) return tfcl_out_of_memory();
    if (k >= u->use.output_count) {
      t->data = tfcl_arena_alloc(scratch, bytes, 1);
      continue;
    }
    TF_Tensor *output = tf.AllocateOutput(context, k, tfcl_tf_type(t->dtype), t->shape.dims,
                                          (int)t->shape.rank, bytes, status);
    TFCL_RETURN_IF_ERROR(tfcl_status_from_tf(status));
    t->data = tf.TensorData(output);
    tf.DeleteTensor(output);
    if (bytes && tfcl_outputs_of(u->custom)->at[k].zeroed) memset(t->data, 0, bytes);
  }
  return TFCL_OK;
}

static tfcl_status run(tfcl_arena *scratch, const Tf__NodeDef *node, TF_OpKernelContext *context,
                       TF_Status *status) {
  const tfcl_op *op = tfcl_library_op_of(scratch, node, TFCL_FOR_CPU, NULL);
  if (!op) return tfcl_explain_unsupported(scratch, node);
  int count = tf.NumInputs(context) - 1;
  tfcl_tensor *inputs = TFCL_NEW(scratch, tfcl_tensor, count);
  for (int k = 0; k < count; k++) {
    TF_Tensor *input = NULL;
    tf.GetInput(context, k, &input, status);
    TFCL_RETURN_IF_ERROR(tfcl_status_from_tf(status));
    TFCL_RETURN_IF_ERROR(tfcl_consume_tensor(op->name, input, 0, &inputs[k]));
  }
  tfcl_builder b = tfcl_new_builder(scratch);
  tfcl_library_use u = tfcl_infer_library_op(&b, node, inputs, count);
  if (!u.b) return tfcl_explain_unsupported(scratch, node);
  u.use.inputs = inputs;
  if (!b.error && tfcl_record_status(&b, allocate_outputs(scratch, context, status, &u)))
    op->cpu(&u.use);
  return tfcl_status_note(tfcl_builder_status(&b), "%s", op->name);
}

void tfcl_compute_library_cpu(void *kernel, TF_OpKernelContext *context) {
  TF_Status *status = tf.NewStatus();
  tfcl_set_op_status(context,
                     TFCL_WITH_ARENA(run, ((tfcl_op_kernel *)kernel)->node, context, status));
  tf.DeleteStatus(status);
}
