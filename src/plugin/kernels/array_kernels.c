// array_kernels.c: registers the kernels of the ops on arrays, and runs one call of such an op.
//
// TensorFlow's placer keeps all ops on one handle together. So an array of a type that has no
// kernels here, such as strings, is on the CPU with all its ops.
#include "base/counters.h"
#include "plugin/kernels/tensor_array.h"
#include "runtime/exec/trace.h"

static bool is_stack_op(const char *op) { return tfcl_starts_with(op, "Stack"); }

// The attribute that has the elements' type, or null.
static const char *element_type_attr(const Tf__OpDef *tf_op) {
  for (size_t i = 0; i < tf_op->n_attr; i++)
    if (tfcl_equal(tf_op->attr[i]->type, "type")) return tf_op->attr[i]->name;
  return NULL;
}

// As TensorFlow's kernels spell it.
static const char *type_name(TF_DataType tf_type) {
  tfcl_op_type type;
  tfcl_op_type_from(tf_type, &type);
  return tf_type == TF_FLOAT ? "float" : tf_type == TF_DOUBLE ? "double" : tfcl_op_type_name(type);
}

static tfcl_status lock_array(tfcl_array_call *c) {
  tfcl_array *array = tfcl_find_array(c->inputs[0]);
  bool closes = tfcl_equal(c->node->op, "TensorArrayCloseV3");  // The graph pass gives it stacks.
  if (!array || (!closes && (array->type == TF_RESOURCE) != is_stack_op(c->node->op)))
    return tfcl_error(TFCL_INVALID_ARGUMENT,
                      "%s was given the handle of another kind of resource, "
                      "or of one on another device",
                      c->node->op);
  tfcl_lock(&array->lock);
  c->array = array;
  if (array->closed && !closes) return tfcl_array_error(c, "it has already been closed.");
  const char *attr = element_type_attr(tfcl_find_tf_op(c->node->op));
  TF_DataType type = attr ? (TF_DataType)tfcl_node_attr(c->node, attr)->type : array->type;
  if (type == array->type) return TFCL_OK;
  return tfcl_array_error(c, "TensorArray dtype is %s but Op %s dtype %s.", type_name(array->type),
                          tfcl_equal(attr, "T") ? "is trying to write" : "requested",
                          type_name(type));
}

static tfcl_status run(tfcl_arena *scratch, tfcl_array_call *c) {
  (void)scratch;
  TFCL_PUSH(c->arena, c->tensors, NULL);
  for (int i = 0; i < tf.NumInputs(c->context); i++) {
    tf.GetInput(c->context, i, &c->inputs[i], c->status);
    tfcl_defer_delete(c, c->inputs[i]);
    TFCL_RETURN_IF_ERROR(tfcl_status_from_tf(c->status));
  }
  if (tf.TensorType(c->inputs[0]) == TF_RESOURCE) TFCL_RETURN_IF_ERROR(lock_array(c));
  const tfcl_array_op *op = tfcl_tensor_array_ops;
  while (!tfcl_equal(op->name, c->node->op)) op++;
  return op->run(c);
}

static void compute(void *kernel, TF_OpKernelContext *context) {
  tfcl_arena arena = {0};
  tfcl_array_call c = {((const tfcl_op_kernel *)kernel)->node, context, tf.NewStatus(), &arena};
  tfcl_count(TFCL_OP_CALLS, 1);
  tfcl_trace_call(c.node->name, 1);
  tfcl_status status = TFCL_WITH_ARENA(run, &c);
  if (c.array) tfcl_unlock(&c.array->lock);
  while (c.tensors.count) tf.DeleteTensor(c.tensors.at[--c.tensors.count]);
  tfcl_arena_release(&arena);
  tf.DeleteStatus(c.status);
  tfcl_set_op_status(context, status);
}

// Of the arguments with a fixed type, only flows are in device memory.
static void add_host_memory(tfcl_arena *arena, tfcl_kernel_def *kernel, Tf__ArgDef *const *args,
                            size_t count, TF_DataType type) {
  for (size_t i = 0; i < count; i++)
    if (args[i]->type_attr ? type == TF_INT32 || type == TF_RESOURCE : args[i]->type != TF_FLOAT)
      TFCL_PUSH(arena, kernel->host_memory, args[i]->name);
}

static tfcl_status register_kernel(tfcl_arena *scratch, const Tf__OpDef *tf_op, TF_DataType type) {
  tfcl_kernel_def kernel = {tf_op->name, compute};
  const char *attr = element_type_attr(tf_op);
  if (attr) tfcl_constrain(scratch, &kernel, attr, type);
  add_host_memory(scratch, &kernel, tf_op->input_arg, tf_op->n_input_arg, type);
  add_host_memory(scratch, &kernel, tf_op->output_arg, tf_op->n_output_arg, type);
  return tfcl_add_kernel(scratch, &kernel);
}

tfcl_status tfcl_register_array_kernels(tfcl_arena *scratch) {
  uint32_t types = TFCL_ANY_TYPE | TFCL_COMPLEX;
  if (!tfcl_device_with_float64()) types &= ~TFCL_NEEDS_FLOAT64;
  for (const tfcl_array_op *op = tfcl_tensor_array_ops; op->name; op++) {
    const Tf__OpDef *tf_op = tfcl_find_tf_op(op->name);
    bool per_type = element_type_attr(tf_op) && !is_stack_op(op->name);
    if (!per_type) TFCL_RETURN_IF_ERROR(register_kernel(scratch, tf_op, TF_RESOURCE));
    for (tfcl_op_type type = 0; per_type && type < TFCL_OP_TYPE_COUNT; type++)
      if (tfcl_type_in(type, types))
        TFCL_RETURN_IF_ERROR(register_kernel(scratch, tf_op, tfcl_tf_type(type)));
  }
  return TFCL_OK;
}
