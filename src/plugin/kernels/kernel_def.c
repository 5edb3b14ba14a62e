// kernel_def.c: registers one kernel, by a serialized KernelDef. TF_KernelBuilder's own functions
// would reject a constraint to float8.
#include "plugin/kernels/op_kernel.h"

void tfcl_constrain(tfcl_arena *arena, tfcl_kernel_def *kernel, const char *attr,
                    TF_DataType type) {
  Tf__NodeDef holder = TF__NODE_DEF__INIT;
  Tf__ListValue *allowed = tfcl_add_list_attr(arena, &holder, attr);
  allowed->type = tfcl_arena_copy(arena, &(int32_t){type}, sizeof(int32_t));
  allowed->n_type = 1;
  TFCL_PUSH(arena, kernel->constraints, holder.attr[0]);
}

tfcl_status tfcl_add_kernel(tfcl_arena *scratch, const tfcl_kernel_def *kernel) {
  Tf__KernelDef def = TF__KERNEL_DEF__INIT;
  def.op = (char *)kernel->op;
  def.device_type = kernel->on_cpu ? "CPU" : TFCL_DEVICE_TYPE;
  def.constraint = kernel->constraints.at, def.n_constraint = kernel->constraints.count;
  def.host_memory_arg = (char **)kernel->host_memory.at;
  def.n_host_memory_arg = kernel->host_memory.count;
  // TensorFlow takes the message as a C string, so no field may be written as 0.
  def.priority = kernel->priority, def.has_priority = kernel->priority != 0;
  char *serialized = TFCL_NEW(scratch, char, tf__kernel_def__get_packed_size(&def) + 1);
  tf__kernel_def__pack(&def, (uint8_t *)serialized);

  TF_KernelBuilder *builder = tf.NewKernelBuilder(def.op, def.device_type, tfcl_create_op_kernel,
                                                  kernel->compute, tfcl_delete_kernel);
  TF_Status *status = tf.NewStatus();
  tf.RegisterKernelBuilderWithKernelDef(serialized, def.op, builder, status);
  return tfcl_status_note(tfcl_consume_status(status), "registering %s", def.op);
}
