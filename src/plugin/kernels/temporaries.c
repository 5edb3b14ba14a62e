// temporaries.c: allocates a call's device memory from TensorFlow.
#include "plugin/kernels/call.h"
#include "runtime/exec/submit.h"

tfcl_status tfcl_allocate_tensor(const tfcl_call *c, int64_t bytes, TF_Tensor **tensor) {
  TF_AllocatorAttributes on_device = {TF_ALLOCATOR_ATTRIBUTES_STRUCT_SIZE, false};
  *tensor = tf.AllocateTemp(c->context, TF_UINT8, &bytes, 1, &on_device, c->status);
  return tfcl_status_from_tf(c->status);
}

tfcl_status tfcl_allocate_temporary(tfcl_call *c, int64_t bytes, void **address) {
  int at = TFCL_PUSH(c->arena, c->temporaries, NULL);
  TFCL_RETURN_IF_ERROR(tfcl_allocate_tensor(c, bytes, &c->temporaries.at[at]));
  *address = tf.TensorData(c->temporaries.at[at]);
  return TFCL_OK;
}

tfcl_status tfcl_run_with_scratch(tfcl_call *c, tfcl_executable *executable,
                                  tfcl_bindings *bindings) {
  const tfcl_plan *plan = &executable->plan;
  void **blocks = TFCL_NEW(c->arena, void *, plan->blocks.count);
  for (int i = 0; i < plan->blocks.count; i++)
    TFCL_RETURN_IF_ERROR(tfcl_allocate_temporary(c, plan->blocks.at[i], &blocks[i]));
  bindings->blocks = blocks;
  return tfcl_submit(executable, bindings);
}
