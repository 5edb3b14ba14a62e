// host_fallback.c: runs a kernel's nodes with TensorFlow's CPU kernels, in a private eager context.
// That is for an op on a variable that has no formula, as for complex numbers, since TensorFlow
// cannot move such an op; and for a call beyond tfcl's limits, which shows only at run time.
// Variables are copied to the host and back under their locks.
#include <string.h>

#include "ir/interpret.h"
#include "plugin/kernels/op_kernel.h"
#include "runtime/exec/failures.h"
#include "runtime/exec/trace.h"

// Under this name a variable lives as long as its handle.
static const char anonymous[] = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

static TFE_Context *host_context;  // Kept for the life of the process.

static void make_host_context(void) {
  // A ConfigProto whose device_count has no OCL and no GPU.
  static const char config[] = "\n\x07\n\x03" TFCL_DEVICE_TYPE "\x10\0\n\x07\n\x03GPU\x10\0";
  TF_Status *status = tf.NewStatus();
  TFE_ContextOptions *options = tf.NewContextOptions();
  tf.ContextOptionsSetConfig(options, config, sizeof config - 1, status);
  host_context = tf.NewContext(options, status);
  tf.DeleteContextOptions(options);
  tf.DeleteStatus(status);
}

typedef struct {
  const tfcl_op_kernel *kernel;
  tfcl_variables variables;
  tfcl_arena arena;
  bool is_large;  // Some tensor is.
  // What is to be deleted at the end.
  TFE_Op *op;
  TFCL_LIST(TF_Tensor *) tensors;
  TFCL_LIST(TFE_TensorHandle *) handles;
} detour;

static tfcl_status checked(const detour *d) { return tfcl_take_status(d->variables.status); }

static TF_Tensor *own(detour *d, TF_Tensor *tensor) {
  d->is_large |= tensor && tf.TensorElementCount(tensor) > TFCL_SMALL;
  TFCL_PUSH(&d->arena, d->tensors, tensor);
  return tensor;
}

static tfcl_status wrap(detour *d, const TF_Tensor *tensor, TFE_TensorHandle **handle) {
  *handle = tf.NewTensorHandle(tensor, d->variables.status);
  TFCL_PUSH(&d->arena, d->handles, *handle);
  return checked(d);
}

// Runs a node on the CPU.
static tfcl_status execute(detour *d, const Tf__Node *node, TFE_TensorHandle *const *inputs,
                           int input_count, TFE_TensorHandle **outputs, int output_count) {
  TF_Status *status = d->variables.status;
  if (d->op) tf.DeleteOp(d->op);
  d->op = tf.NewOp(host_context, node->op, status);
  TFCL_RETURN_IF_ERROR(checked(d));
  for (size_t i = 0; i < node->n_attrs; i++) {
    const Tf__Attr *attr = node->attrs[i];
    if (attr->name[0] == '_') continue;
    uint8_t *bytes = TFCL_NEW(&d->arena, uint8_t, tf__value__get_packed_size(attr->value));
    tf.OpSetAttrValueProto(d->op, attr->name, bytes, tf__value__pack(attr->value, bytes), status);
    TFCL_RETURN_IF_ERROR(checked(d));
  }
  for (int k = 0; k < input_count; k++) {
    tf.OpAddInput(d->op, inputs[k], status);
    TFCL_RETURN_IF_ERROR(checked(d));
  }
  tf.Execute(d->op, outputs, &(int){output_count}, status);
  TFCL_RETURN_IF_ERROR(checked(d));
  for (int k = 0; k < output_count; k++) TFCL_PUSH(&d->arena, d->handles, outputs[k]);
  return TFCL_OK;
}

static Tf__Node *node_for(detour *d, const char *op, const TF_Tensor *value) {
  Tf__Node *node = tfcl_new_node(&d->arena, op, op, NULL);
  tfcl_set_type_attr(&d->arena, node, "dtype", tf.TensorType(value));
  return node;
}

static int64_t *dims_of(detour *d, const TF_Tensor *tensor) {
  int64_t *dims = TFCL_NEW(&d->arena, int64_t, tf.NumDims(tensor));
  for (int axis = 0; axis < tf.NumDims(tensor); axis++) dims[axis] = tf.Dim(tensor, axis);
  return dims;
}

static tfcl_status download(detour *d, const TF_Tensor *value, TFE_TensorHandle **handle) {
  int64_t bytes = (int64_t)tf.TensorByteSize(value);
  TF_Tensor *copy =
      own(d, tf.AllocateTensor(tf.TensorType(value), dims_of(d, value), tf.NumDims(value), bytes));
  if (!copy || (bytes && !tf.TensorData(copy))) return tfcl_out_of_memory();
  TFCL_RETURN_IF_ERROR(tfcl_take_failure(tfcl_flags_of(tf.TensorData(value), bytes)));
  TFCL_RETURN_IF_ERROR(tfcl_download(tf.TensorData(copy), tf.TensorData(value), bytes));
  return wrap(d, copy, handle);
}

static tfcl_status upload(const TF_Tensor *destination, const TF_Tensor *source) {
  int64_t bytes = (int64_t)tf.TensorByteSize(source);
  if ((int64_t)tf.TensorByteSize(destination) != bytes)
    return tfcl_error(TFCL_INTERNAL, "a variable changed size");
  tfcl_track(tf.TensorData(destination), bytes, 0);
  return tfcl_upload(tf.TensorData(destination), tf.TensorData(source), bytes);
}

// Makes a variable on the host with the contents of one on the device.
static tfcl_status bring(detour *d, const TF_Tensor *value, TFE_TensorHandle **variable) {
  Tf__Node *maker = node_for(d, "VarHandleOp", value);
  Tf__Shape any = TF__SHAPE__INIT;
  any.has_unknown_rank = any.unknown_rank = true;
  tfcl_add_attr(&d->arena, maker, "shape")->shape = &any;
  Tf__Value *name = tfcl_add_attr(&d->arena, maker, "shared_name");
  name->has_string = true,
  name->string = (ProtobufCBinaryData){strlen(anonymous), (uint8_t *)anonymous};
  TFCL_RETURN_IF_ERROR(execute(d, maker, NULL, 0, variable, 1));
  TFE_TensorHandle *inputs[2] = {*variable};
  TFCL_RETURN_IF_ERROR(download(d, value, &inputs[1]));
  TFCL_RETURN_IF_ERROR(execute(d, node_for(d, "AssignVariableOp", value), inputs, 2, NULL, 0));
  // StatefulRandomBinomial loses its update if anything else holds the variable's buffer.
  tf.DeleteTensorHandle(d->handles.at[--d->handles.count]);
  tf.DeleteTensor(d->tensors.at[--d->tensors.count]);
  return TFCL_OK;
}

static tfcl_status resolve(detour *d, TFE_TensorHandle *handle, TF_Tensor **tensor) {
  *tensor = own(d, tf.TensorHandleResolve(handle, d->variables.status));
  return checked(d);
}

static tfcl_status take_back(detour *d, TFE_TensorHandle *variable, TF_Tensor *value) {
  TF_Tensor *updated;
  TFCL_RETURN_IF_ERROR(
      execute(d, node_for(d, "ReadVariableOp", value), &variable, 1, &variable, 1));
  TFCL_RETURN_IF_ERROR(resolve(d, variable, &updated));
  return upload(value, updated);
}

// A kernel with no formula has all its tensors in host memory.
static tfcl_input_kind kind_of_input(const detour *d, int k) {
  const tfcl_computation *c = &d->kernel->function.computation;
  if (c->steps.count) return c->inputs.at[k];
  bool is_variable = tfcl_schema_of(d->kernel->node->op)->inputs[k]->type == TF_RESOURCE;
  return is_variable ? TFCL_VARIABLE_INPUT : TFCL_HOST_INPUT;
}

static tfcl_status read_input(detour *d, int k, TF_Tensor **values, TFE_TensorHandle **inputs) {
  if (kind_of_input(d, k) != TFCL_VARIABLE_INPUT) {
    tf.GetInput(d->variables.context, k, &values[k], d->variables.status);
    TFCL_RETURN_IF_ERROR(checked(d));
    bool on_device = kind_of_input(d, k) == TFCL_DEVICE_INPUT;
    return (on_device ? download : wrap)(d, own(d, values[k]), &inputs[k]);
  }
  TFCL_RETURN_IF_ERROR(tfcl_open_variable(&d->variables, k, &values[k]));
  const void *data = tf.TensorData(own(d, values[k]));
  for (int other = 0; other < k && data; other++)
    if (kind_of_input(d, other) == TFCL_VARIABLE_INPUT && tf.TensorData(values[other]) == data)
      inputs[k] = inputs[other];
  return inputs[k] ? TFCL_OK : bring(d, values[k], &inputs[k]);
}

static tfcl_status run_cluster(detour *d, TFE_TensorHandle **inputs, TFE_TensorHandle **outputs) {
  const tfcl_computation *c = &d->kernel->function.computation;
  ProtobufCBinaryData bytes = tfcl_node_attr(d->kernel->node, "computation")->string;
  const Tf__Graph *body = tfcl_parse(&d->arena, &tf__graph__descriptor, bytes.data, bytes.len);
  TFE_TensorHandle ***values = TFCL_NEW(&d->arena, TFE_TensorHandle **, 1 + c->steps.count);
  *values++ = inputs;  // They are step -1.
  for (int s = 0; s < c->steps.count; s++) {
    const tfcl_step *step = &c->steps.at[s];
    int count = (int)body->nodes[s]->n_inputs;
    TFE_TensorHandle **operands = TFCL_NEW(&d->arena, TFE_TensorHandle *, count);
    for (int k = 0; k < count; k++)
      operands[k] = values[step->inputs.at[k].step][step->inputs.at[k].output];
    values[s] = TFCL_NEW(&d->arena, TFE_TensorHandle *, step->outputs.count);
    TFCL_RETURN_IF_ERROR(
        execute(d, body->nodes[s], operands, count, values[s], step->outputs.count));
  }
  for (int k = 0; k < c->outputs.count; k++)
    outputs[k] = values[c->outputs.at[k].wire.step][c->outputs.at[k].wire.output];
  return TFCL_OK;
}

static tfcl_status write_output(detour *d, int k, TFE_TensorHandle *handle) {
  const tfcl_computation *c = &d->kernel->function.computation;
  TF_OpKernelContext *context = d->variables.context;
  TF_Tensor *value;
  TFCL_RETURN_IF_ERROR(resolve(d, handle, &value));
  if (!c->steps.count || c->outputs.at[k].on_host) {
    tf.SetOutput(context, k, value, d->variables.status);
    return checked(d);
  }
  TF_Tensor *output =
      own(d, tf.AllocateOutput(context, k, tf.TensorType(value), dims_of(d, value),
                               tf.NumDims(value), tf.TensorByteSize(value), d->variables.status));
  TFCL_RETURN_IF_ERROR(checked(d));
  return upload(output, value);
}

static tfcl_status run(tfcl_arena *scratch, void *context) {
  detour *d = context;
  const Tf__Node *node = d->kernel->node;
  const tfcl_computation *c = &d->kernel->function.computation;
  tfcl_variables *variables = &d->variables;
  int count = tf.NumInputs(variables->context), results = tf.NumOutputs(variables->context);
  if (!host_context || (!c->steps.count && (size_t)count != tfcl_schema_of(node->op)->n_inputs))
    return tfcl_error(TFCL_UNIMPLEMENTED, "%s cannot run on a variable of this device", node->op);
  TF_Tensor **values = TFCL_NEW(scratch, TF_Tensor *, count);
  TFE_TensorHandle **inputs = TFCL_NEW(scratch, TFE_TensorHandle *, count);
  TFE_TensorHandle **outputs = TFCL_NEW(scratch, TFE_TensorHandle *, results);
  for (int k = 0; k < count; k++)
    if (kind_of_input(d, k) == TFCL_VARIABLE_INPUT) TFCL_PUSH(scratch, variables->inputs, k);
  TFCL_RETURN_IF_ERROR(tfcl_lock_variables(variables));
  for (int k = 0; k < count; k++) TFCL_RETURN_IF_ERROR(read_input(d, k, values, inputs));
  TFCL_RETURN_IF_ERROR(c->is_cluster ? run_cluster(d, inputs, outputs)
                                     : execute(d, node, inputs, count, outputs, results));
  for (int k = 0; k < results; k++) TFCL_RETURN_IF_ERROR(write_output(d, k, outputs[k]));
  for (int i = 0; i < variables->inputs.count && !strstr(node->op, "Gather"); i++)
    TFCL_RETURN_IF_ERROR(
        take_back(d, inputs[variables->inputs.at[i]], values[variables->inputs.at[i]]));
  return TFCL_OK;
}

tfcl_status tfcl_run_on_host(const tfcl_op_kernel *kernel, TF_OpKernelContext *context) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, make_host_context);
  detour d = {kernel, {context, tf.NewStatus()}};
  tfcl_status status = tfcl_with_arena(run, &d);
  tfcl_trace_call(kernel->node->name, 0, d.is_large ? kernel->node->op : NULL);
  if (d.op) tf.DeleteOp(d.op);
  while (d.handles.count) tf.DeleteTensorHandle(d.handles.at[--d.handles.count]);
  while (d.tensors.count) tf.DeleteTensor(d.tensors.at[--d.tensors.count]);
  tfcl_unlock_variables(&d.variables);
  tf.DeleteStatus(d.variables.status);
  tfcl_arena_release(&d.arena);
  return status;
}

void tfcl_call_on_host(void *kernel, TF_OpKernelContext *context) {
  tfcl_fail_call(context, tfcl_run_on_host(kernel, context));
}
