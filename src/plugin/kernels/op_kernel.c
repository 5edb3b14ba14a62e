// op_kernel.c: creates and deletes OpKernels. Each holds its NodeDef as a tfcl_function.
#include <stdlib.h>

#include "plugin/kernels/op_kernel.h"
#include "plugin/lowering/lowering.h"

static tfcl_status create(tfcl_arena *scratch, tfcl_op_kernel *kernel, const void *bytes,
                          size_t length) {
  const Tf__NodeDef *node = TFCL_PARSE(&kernel->arena, node_def, bytes, length);
  if (!node) return tfcl_error(TFCL_INTERNAL, "a node cannot be read");
  kernel->node = node;
  kernel->function.name = kernel->shape_fn.name = node->name;
  // An eager op's node is named after the op. TensorFlow deletes such kernels when a seed is set.
  kernel->function.persistent = kernel->shape_fn.persistent = tfcl_equal(node->name, node->op);
  tfcl_importer importer = {&kernel->arena, &kernel->function.computation, &kernel->states};
  if (tfcl_equal(node->op, TFCL_CLUSTER_OP)) {
    TFCL_RETURN_IF_ERROR(tfcl_import_cluster(&importer, node));
    kernel->host_ops = tfcl_string_attr(&kernel->arena, node, "fallbacks");
    kernel->host_loops = tfcl_string_attr(&kernel->arena, node, "loops");
    kernel->function.dynamic = tfcl_node_attr(node, "dynamic")->b;
  }
  tfcl_resolved_op resolved = tfcl_resolve_op(&kernel->arena, node);
  if (resolved.def) tfcl_import_op(&importer, node, &resolved, false);
  if (resolved.def && kernel->function.persistent) kernel->function.name = resolved.def->name;
  kernel->forwards_ref = resolved.outputs.count && resolved.outputs.at[0].is_ref;
  if (resolved.def && resolved.def->shape_fn) {
    importer.computation = &kernel->shape_fn.computation;
    tfcl_import_op(&importer, node, &resolved, true);
    tfcl_init_function(scratch, &kernel->shape_fn);
  }
  const tfcl_computation *c = &kernel->function.computation;
  for (int s = 0; s < c->steps.count; s++)
    kernel->raises_at_once |= c->steps.at[s].def->flags & TFCL_RAISES_AT_ONCE;
  tfcl_init_function(scratch, &kernel->function);
  return TFCL_OK;
}

tfcl_status tfcl_read_kernel(const void *node, size_t length, tfcl_op_kernel **kernel) {
  *kernel = calloc(1, sizeof **kernel);
  if (!*kernel) return tfcl_out_of_memory();
  return TFCL_WITH_ARENA(create, *kernel, node, length);
}

void *tfcl_create_op_kernel(TF_OpKernelConstruction *construction) {
  tfcl_op_kernel *kernel = NULL;
  TF_Status *status = tf.NewStatus();
  TF_Buffer *node = tf.OpKernelConstruction_GetNodeDef(construction, status);
  if (tf.GetCode(status) == TF_OK)
    tfcl_status_to_tf(tfcl_read_kernel(node->data, node->length, &kernel), status);
  if (tf.GetCode(status) != TF_OK) tf.OpKernelConstruction_Failure(construction, status);
  tf.DeleteBuffer(node);
  tf.DeleteStatus(status);
  return kernel;
}

void tfcl_delete_kernel(void *kernel) {
  tfcl_op_kernel *self = kernel;
  if (!self) return;
  tfcl_clear_constants(self);
  tfcl_destroy_function(&self->function);
  tfcl_destroy_function(&self->shape_fn);
  tfcl_arena_release(&self->arena);
  free(self);
}
