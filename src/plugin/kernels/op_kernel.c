// op_kernel.c: makes a node into a kernel, which holds a function.
#include <stdlib.h>

#include "plugin/kernels/op_kernel.h"
#include "plugin/lowering/lowering.h"

typedef struct {
  tfcl_op_kernel *kernel;
  const void *node;
  size_t length;
} creation;

static tfcl_status create(tfcl_arena *scratch, void *context) {
  const creation *c = context;
  tfcl_op_kernel *kernel = c->kernel;
  const Tf__Node *node = tfcl_parse(&kernel->arena, &tf__node__descriptor, c->node, c->length);
  if (!node) return tfcl_error(TFCL_INTERNAL, "a node cannot be read");
  kernel->node = node;
  kernel->function.name = kernel->shape_fn.name = node->name;
  // An eager op is named after its type. TensorFlow deletes such kernels whenever a seed is set.
  kernel->function.persistent = kernel->shape_fn.persistent = tfcl_equal(node->name, node->op);
  tfcl_step_reader reader = {&kernel->arena, &kernel->function.computation, &kernel->states};
  if (tfcl_equal(node->op, TFCL_CLUSTER_OP)) {
    TFCL_RETURN_IF_ERROR(tfcl_read_cluster(&reader, node));
    kernel->fallbacks = tfcl_string_attr(&kernel->arena, node, "fallbacks");
    kernel->function.dynamic = tfcl_node_attr(node, "dynamic")->flag;
  }
  tfcl_interface ports = tfcl_interface_of(&kernel->arena, node);
  if (ports.def) tfcl_read_op(&reader, node, &ports, false);
  if (ports.def && kernel->function.persistent) kernel->function.name = ports.def->name;
  kernel->forwards_reference = ports.outputs.count && ports.outputs.at[0].is_reference;
  if (ports.def && ports.def->shape_fn) {
    reader.computation = &kernel->shape_fn.computation;
    tfcl_read_op(&reader, node, &ports, true);
    tfcl_init_function(scratch, &kernel->shape_fn);
  }
  tfcl_init_function(scratch, &kernel->function);
  return TFCL_OK;
}

tfcl_status tfcl_read_kernel(const void *node, size_t length, tfcl_op_kernel **kernel) {
  *kernel = calloc(1, sizeof **kernel);
  if (!*kernel) return tfcl_out_of_memory();
  (*kernel)->states_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  (*kernel)->packs_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  return tfcl_with_arena(create, &(creation){*kernel, node, length});
}

void *tfcl_create_kernel(TF_OpKernelConstruction *construction) {
  tfcl_op_kernel *kernel = NULL;
  TF_Status *status = tf.NewStatus();
  TF_Buffer *node = tf.OpKernelConstruction_GetNodeDef(construction, status);
  if (tf.GetCode(status) == TF_OK)
    tfcl_give_status(tfcl_read_kernel(node->data, node->length, &kernel), status);
  if (tf.GetCode(status) != TF_OK) tf.OpKernelConstruction_Failure(construction, status);
  tf.DeleteBuffer(node);
  tf.DeleteStatus(status);
  return kernel;
}

void tfcl_delete_kernel(void *kernel) {
  tfcl_op_kernel *self = kernel;
  if (!self) return;
  tfcl_discard_packs(self);
  tfcl_destroy_function(&self->function);
  tfcl_destroy_function(&self->shape_fn);
  tfcl_arena_release(&self->arena);
  free(self);
}
