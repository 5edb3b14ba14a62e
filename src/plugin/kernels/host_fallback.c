// host_fallback.c: runs an op or a cluster on TensorFlow's CPU kernels, in a private eager context.
// It serves variable ops that have no formula, such as a complex ScatterMul, which TensorFlow
// cannot move to the CPU; and calls that turn out at run time to exceed tfcl's limits. Variables
// are copied to the host and back while locked.
#include <string.h>

#include "ir/interpret.h"
#include "plugin/kernels/eager.h"
#include "plugin/kernels/op_kernel.h"
#include "runtime/exec/failures.h"
#include "runtime/exec/trace.h"

// ResourceHandle::ANONYMOUS_NAME. A variable with this name lives as long as its handle.
static const char anonymous_name[] = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

typedef struct {
  const tfcl_op_kernel *kernel;
  tfcl_variable_locks variables;
  tfcl_arena arena;
  bool is_large;  // Some tensor has more than TFCL_SMALL elements.
  // These are deleted when the call ends.
  TFCL_LIST(TF_Tensor *) tensors;
  TFCL_LIST(TFE_TensorHandle *) handles;
} fallback;

static tfcl_status check_status(const fallback *f) {
  return tfcl_status_from_tf(f->variables.status);
}

static TF_Tensor *defer_delete(fallback *f, TF_Tensor *tensor) {
  f->is_large |= tensor && tf.TensorElementCount(tensor) > TFCL_SMALL;
  TFCL_PUSH(&f->arena, f->tensors, tensor);
  return tensor;
}

static tfcl_status to_handle(fallback *f, const TF_Tensor *tensor, TFE_TensorHandle **handle) {
  *handle = tf.NewTensorHandle(tensor, f->variables.status);
  TFCL_PUSH(&f->arena, f->handles, *handle);
  return check_status(f);
}

// Runs a node on the CPU.
static tfcl_status execute(fallback *f, const Tf__NodeDef *node, TFE_TensorHandle *const *inputs,
                           int input_count, TFE_TensorHandle **outputs, int output_count) {
  TFCL_RETURN_IF_ERROR(tfcl_execute_on_host(node, inputs, input_count, outputs, output_count));
  for (int k = 0; k < output_count; k++) TFCL_PUSH(&f->arena, f->handles, outputs[k]);
  return TFCL_OK;
}

static Tf__NodeDef *variable_op(fallback *f, const char *op, const TF_Tensor *value) {
  Tf__NodeDef *node = tfcl_new_node_def(&f->arena, op, op, NULL);
  tfcl_set_type_attr(&f->arena, node, "dtype", tf.TensorType(value));
  return node;
}

static int64_t *dims_of(fallback *f, const TF_Tensor *tensor) {
  int64_t *dims = TFCL_NEW(&f->arena, int64_t, tf.NumDims(tensor));
  for (int axis = 0; axis < tf.NumDims(tensor); axis++) dims[axis] = tf.Dim(tensor, axis);
  return dims;
}

static tfcl_status download(fallback *f, const TF_Tensor *value, TFE_TensorHandle **handle) {
  int64_t bytes = (int64_t)tf.TensorByteSize(value);
  TF_Tensor *copy = defer_delete(
      f, tf.AllocateTensor(tf.TensorType(value), dims_of(f, value), tf.NumDims(value), bytes));
  if (!copy || (bytes && !tf.TensorData(copy))) return tfcl_out_of_memory();
  TFCL_RETURN_IF_ERROR(tfcl_take_failure(tfcl_flags_of(tf.TensorData(value), bytes)));
  TFCL_RETURN_IF_ERROR(tfcl_download(tf.TensorData(copy), tf.TensorData(value), bytes));
  return to_handle(f, copy, handle);
}

static tfcl_status upload(const TF_Tensor *destination, const TF_Tensor *source) {
  int64_t bytes = (int64_t)tf.TensorByteSize(source);
  if ((int64_t)tf.TensorByteSize(destination) != bytes)
    return tfcl_error(TFCL_INTERNAL, "a variable changed size");
  tfcl_track(tf.TensorData(destination), bytes, 0);
  return tfcl_upload(tf.TensorData(destination), tf.TensorData(source), bytes);
}

// Creates a host variable with the value of a device variable.
static tfcl_status download_variable(fallback *f, const TF_Tensor *value,
                                     TFE_TensorHandle **variable) {
  Tf__NodeDef *handle_op = variable_op(f, "VarHandleOp", value);
  Tf__TensorShapeProto unknown = TF__TENSOR_SHAPE_PROTO__INIT;
  unknown.has_unknown_rank = unknown.unknown_rank = true;
  tfcl_add_attr(&f->arena, handle_op, "shape")->shape = &unknown;
  tfcl_add_bytes_attr(&f->arena, handle_op, "shared_name",
                      (ProtobufCBinaryData){strlen(anonymous_name), (uint8_t *)anonymous_name});
  TFCL_RETURN_IF_ERROR(execute(f, handle_op, NULL, 0, variable, 1));
  TFE_TensorHandle *inputs[2] = {*variable};
  TFCL_RETURN_IF_ERROR(download(f, value, &inputs[1]));
  TFCL_RETURN_IF_ERROR(execute(f, variable_op(f, "AssignVariableOp", value), inputs, 2, NULL, 0));
  // StatefulRandomBinomial loses its update if anything else holds the variable's buffer.
  tf.DeleteTensorHandle(f->handles.at[--f->handles.count]);
  tf.DeleteTensor(f->tensors.at[--f->tensors.count]);
  return TFCL_OK;
}

static tfcl_status to_tensor(fallback *f, TFE_TensorHandle *handle, TF_Tensor **tensor) {
  *tensor = defer_delete(f, tf.TensorHandleResolve(handle, f->variables.status));
  return check_status(f);
}

static tfcl_status upload_variable(fallback *f, TFE_TensorHandle *variable, TF_Tensor *value) {
  TF_Tensor *updated;
  TFCL_RETURN_IF_ERROR(
      execute(f, variable_op(f, "ReadVariableOp", value), &variable, 1, &variable, 1));
  TFCL_RETURN_IF_ERROR(to_tensor(f, variable, &updated));
  return upload(value, updated);
}

// A kernel with no formula has all its tensors in host memory.
static tfcl_input_kind input_kind(const fallback *f, int k) {
  const tfcl_computation *c = &f->kernel->function.computation;
  if (c->steps.count) return c->inputs.at[k];
  bool is_variable = tfcl_find_tf_op(f->kernel->node->op)->input_arg[k]->type == TF_RESOURCE;
  return is_variable ? TFCL_VARIABLE_INPUT : TFCL_HOST_INPUT;
}

static tfcl_status read_input(fallback *f, int k, TF_Tensor **values, TFE_TensorHandle **inputs) {
  if (input_kind(f, k) != TFCL_VARIABLE_INPUT) {
    tf.GetInput(f->variables.context, k, &values[k], f->variables.status);
    TFCL_RETURN_IF_ERROR(check_status(f));
    bool on_device = input_kind(f, k) == TFCL_DEVICE_INPUT;
    return (on_device ? download : to_handle)(f, defer_delete(f, values[k]), &inputs[k]);
  }
  TFCL_RETURN_IF_ERROR(tfcl_variable_tensor(&f->variables, k, &values[k]));
  const void *data = tf.TensorData(defer_delete(f, values[k]));
  for (int other = 0; other < k && data; other++)
    if (input_kind(f, other) == TFCL_VARIABLE_INPUT && tf.TensorData(values[other]) == data)
      inputs[k] = inputs[other];
  return inputs[k] ? TFCL_OK : download_variable(f, values[k], &inputs[k]);
}

static tfcl_status run_cluster(fallback *f, TFE_TensorHandle **inputs, TFE_TensorHandle **outputs) {
  const tfcl_computation *c = &f->kernel->function.computation;
  int *types = TFCL_NEW(&f->arena, int, c->outputs.count);
  for (int k = 0; k < c->outputs.count; k++)
    types[k] = tfcl_cluster_output_type(f->kernel->node, k);
  tfcl_status status = tfcl_run_steps_on_host(c, types, inputs, outputs);
  for (int k = 0; k < c->outputs.count && outputs[k]; k++)
    TFCL_PUSH(&f->arena, f->handles, outputs[k]);
  return status;
}

static tfcl_status write_output(fallback *f, int k, TFE_TensorHandle *handle) {
  const tfcl_computation *c = &f->kernel->function.computation;
  TF_OpKernelContext *context = f->variables.context;
  TF_Tensor *value;
  TFCL_RETURN_IF_ERROR(to_tensor(f, handle, &value));
  if (!c->steps.count || c->outputs.at[k].on_host) {
    tf.SetOutput(context, k, value, f->variables.status);
    return check_status(f);
  }
  TF_Tensor *output = defer_delete(
      f, tf.AllocateOutput(context, k, tf.TensorType(value), dims_of(f, value), tf.NumDims(value),
                           tf.TensorByteSize(value), f->variables.status));
  TFCL_RETURN_IF_ERROR(check_status(f));
  return upload(output, value);
}

static tfcl_status run(tfcl_arena *scratch, fallback *f) {
  const Tf__NodeDef *node = f->kernel->node;
  const tfcl_computation *c = &f->kernel->function.computation;
  tfcl_variable_locks *variables = &f->variables;
  int count = tf.NumInputs(variables->context), results = tf.NumOutputs(variables->context);
  if (!c->steps.count && (size_t)count != tfcl_find_tf_op(node->op)->n_input_arg)
    return tfcl_error(TFCL_UNIMPLEMENTED, "%s cannot run on a variable of this device", node->op);
  TF_Tensor **values = TFCL_NEW(scratch, TF_Tensor *, count);
  TFE_TensorHandle **inputs = TFCL_NEW(scratch, TFE_TensorHandle *, count);
  TFE_TensorHandle **outputs = TFCL_NEW(scratch, TFE_TensorHandle *, results);
  for (int k = 0; k < count; k++)
    if (input_kind(f, k) == TFCL_VARIABLE_INPUT) TFCL_PUSH(scratch, variables->inputs, k);
  TFCL_RETURN_IF_ERROR(tfcl_lock_variables(variables));
  for (int k = 0; k < count; k++) TFCL_RETURN_IF_ERROR(read_input(f, k, values, inputs));
  TFCL_RETURN_IF_ERROR(c->is_cluster ? run_cluster(f, inputs, outputs)
                                     : execute(f, node, inputs, count, outputs, results));
  for (int k = 0; k < results; k++) TFCL_RETURN_IF_ERROR(write_output(f, k, outputs[k]));
  for (int i = 0; i < variables->inputs.count && !strstr(node->op, "Gather"); i++)
    TFCL_RETURN_IF_ERROR(
        upload_variable(f, inputs[variables->inputs.at[i]], values[variables->inputs.at[i]]));
  return TFCL_OK;
}

tfcl_status tfcl_run_host_fallback(const tfcl_op_kernel *kernel, TF_OpKernelContext *context,
                                   const char *reason) {
  fallback f = {kernel, {context, tf.NewStatus()}};
  tfcl_status status = TFCL_WITH_ARENA(run, &f);
  tfcl_trace_call(kernel->node->name, 0);
  if (f.is_large) tfcl_trace_notes("host", kernel->node->op);
  if (tfcl_has_loop(&kernel->function.computation)) tfcl_trace_notes("loop", reason);
  while (f.handles.count) tf.DeleteTensorHandle(f.handles.at[--f.handles.count]);
  while (f.tensors.count) tf.DeleteTensor(f.tensors.at[--f.tensors.count]);
  tfcl_unlock_variables(&f.variables);
  tf.DeleteStatus(f.variables.status);
  tfcl_arena_release(&f.arena);
  return status;
}

void tfcl_compute_on_host(void *kernel, TF_OpKernelContext *context) {
  tfcl_set_op_status(context, tfcl_run_host_fallback(kernel, context, NULL));
}
