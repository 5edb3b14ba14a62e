// detour.c: TensorFlow cannot move an op on a variable to the CPU. So where tfcl has no formula, as
// for complex numbers, this copies the variables to the host, runs TensorFlow's CPU kernel on them
// in a private eager context, and copies them back, all under their locks. The op's other inputs
// and its outputs are in host memory.
#include <string.h>

#include "ir/interpret.h"
#include "plugin/plugin.h"
#include "runtime/trace.h"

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

enum { MOST_OWNED = 64 };  // No op on variables has more than a dozen arguments.

typedef struct {
  const Tf__Node *node;
  tfcl_variables variables;
  bool is_large;  // Some tensor is.
  // What is to be deleted at the end.
  TFE_Op *op;
  TF_Tensor *tensors[MOST_OWNED];
  TFE_TensorHandle *handles[MOST_OWNED];
  int tensor_count, handle_count;
} detour;

static tfcl_status checked(const detour *d) { return tfcl_take_status(d->variables.status); }

static TF_Tensor *own(detour *d, TF_Tensor *tensor) {
  d->is_large |= tensor && tf.TensorElementCount(tensor) > TFCL_SMALL;
  return d->tensors[d->tensor_count++] = tensor;
}

static tfcl_status wrap(detour *d, const TF_Tensor *tensor, TFE_TensorHandle **handle) {
  *handle = d->handles[d->handle_count++] = tf.NewTensorHandle(tensor, d->variables.status);
  return checked(d);
}

// Runs a node on the CPU. Its outputs are the last of the detour's handles.
static tfcl_status execute(tfcl_arena *scratch, detour *d, const Tf__Node *node,
                           TFE_TensorHandle *const *inputs, int input_count, int output_count) {
  TF_Status *status = d->variables.status;
  if (d->op) tf.DeleteOp(d->op);
  d->op = tf.NewOp(host_context, node->op, status);
  TFCL_PASS(checked(d));
  for (size_t i = 0; i < node->n_attrs; i++) {
    const Tf__Attr *attr = node->attrs[i];
    if (attr->name[0] == '_') continue;
    uint8_t *bytes = TFCL_NEW(scratch, uint8_t, tf__value__get_packed_size(attr->value));
    tf.OpSetAttrValueProto(d->op, attr->name, bytes, tf__value__pack(attr->value, bytes), status);
    TFCL_PASS(checked(d));
  }
  for (int k = 0; k < input_count; k++) {
    tf.OpAddInput(d->op, inputs[k], status);
    TFCL_PASS(checked(d));
  }
  tf.Execute(d->op, d->handles + d->handle_count, &output_count, status);
  TFCL_PASS(checked(d));
  d->handle_count += output_count;
  return TFCL_OK;
}

static Tf__Node *node_for(tfcl_arena *scratch, const char *op, const TF_Tensor *value) {
  Tf__Node *node = tfcl_new_node(scratch, op, op, NULL);
  tfcl_set_type_attr(scratch, node, "dtype", tf.TensorType(value));
  return node;
}

// Makes a variable on the host with the contents of one on the device.
static tfcl_status bring(tfcl_arena *scratch, detour *d, const TF_Tensor *value,
                         TFE_TensorHandle **variable) {
  int64_t *dims = TFCL_NEW(scratch, int64_t, tf.NumDims(value));
  for (int axis = 0; axis < tf.NumDims(value); axis++) dims[axis] = tf.Dim(value, axis);
  size_t bytes = tf.TensorByteSize(value);
  TF_Tensor *copy = own(d, tf.AllocateTensor(tf.TensorType(value), dims, tf.NumDims(value), bytes));
  if (!copy || (bytes && !tf.TensorData(copy))) return tfcl_out_of_memory();
  TFCL_PASS(tfcl_download(tf.TensorData(copy), tf.TensorData(value), (int64_t)bytes));

  Tf__Node *maker = node_for(scratch, "VarHandleOp", value);
  Tf__Shape any = TF__SHAPE__INIT;
  any.has_unknown_rank = any.unknown_rank = true;
  tfcl_add_attr(scratch, maker, "shape")->shape = &any;
  Tf__Value *name = tfcl_add_attr(scratch, maker, "shared_name");
  name->has_string = true,
  name->string = (ProtobufCBinaryData){strlen(anonymous), (uint8_t *)anonymous};
  TFCL_PASS(execute(scratch, d, maker, NULL, 0, 1));
  TFE_TensorHandle *inputs[2] = { *variable = d->handles[d->handle_count - 1]};
  TFCL_PASS(wrap(d, copy, &inputs[1]));
  TFCL_PASS(execute(scratch, d, node_for(scratch, "AssignVariableOp", value), inputs, 2, 0));
  // StatefulRandomBinomial loses its update if anything else holds the variable's buffer.
  tf.DeleteTensorHandle(d->handles[--d->handle_count]);
  tf.DeleteTensor(d->tensors[--d->tensor_count]);
  return TFCL_OK;
}

// The tensor of the handle that is `back` from the end.
static tfcl_status resolve(detour *d, int back, TF_Tensor **tensor) {
  *tensor = own(d, tf.TensorHandleResolve(d->handles[d->handle_count - back], d->variables.status));
  return checked(d);
}

static tfcl_status take_back(tfcl_arena *scratch, detour *d, TFE_TensorHandle *variable,
                             TF_Tensor *value) {
  TF_Tensor *updated;
  TFCL_PASS(execute(scratch, d, node_for(scratch, "ReadVariableOp", value), &variable, 1, 1));
  TFCL_PASS(resolve(d, 1, &updated));
  size_t bytes = tf.TensorByteSize(value);
  if (tf.TensorByteSize(updated) != bytes)
    return tfcl_error(TFCL_INTERNAL, "a variable changed size");
  return tfcl_upload(tf.TensorData(value), tf.TensorData(updated), (int64_t)bytes);
}

static tfcl_status run(tfcl_arena *scratch, void *context) {
  detour *d = context;
  tfcl_variables *variables = &d->variables;
  const Tf__Op *schema = tfcl_schema_of(d->node->op);
  int count = tf.NumInputs(variables->context), outputs = tf.NumOutputs(variables->context);
  if (!host_context || (size_t)count != schema->n_inputs || 4 * count + outputs > MOST_OWNED)
    return tfcl_error(TFCL_UNIMPLEMENTED, "%s cannot run on a variable of this device",
                      d->node->op);
  TF_Tensor **values = TFCL_NEW(scratch, TF_Tensor *, count);
  TFE_TensorHandle **inputs = TFCL_NEW(scratch, TFE_TensorHandle *, count);
  for (int k = 0; k < count; k++)
    if (schema->inputs[k]->type == TF_RESOURCE) TFCL_PUSH(scratch, variables->inputs, k);
  TFCL_PASS(tfcl_lock_variables(variables));
  for (int k = 0; k < count; k++) {
    if (schema->inputs[k]->type == TF_RESOURCE) {
      TFCL_PASS(tfcl_open_variable(variables, k, &values[k]));
      TFCL_PASS(bring(scratch, d, own(d, values[k]), &inputs[k]));
    } else {
      tf.GetInput(variables->context, k, &values[k], variables->status);
      TFCL_PASS(checked(d));
      TFCL_PASS(wrap(d, own(d, values[k]), &inputs[k]));
    }
  }
  TFCL_PASS(execute(scratch, d, d->node, inputs, count, outputs));
  for (int k = 0; k < outputs; k++) {
    TF_Tensor *output;
    TFCL_PASS(resolve(d, outputs - k, &output));
    tf.SetOutput(variables->context, k, output, variables->status);
    TFCL_PASS(checked(d));
  }
  for (int i = 0; i < variables->inputs.count && !strstr(d->node->op, "Gather"); i++)
    TFCL_PASS(
        take_back(scratch, d, inputs[variables->inputs.at[i]], values[variables->inputs.at[i]]));
  return TFCL_OK;
}

void tfcl_call_on_host(void *kernel, TF_OpKernelContext *context) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, make_host_context);
  detour d = {((const tfcl_op_kernel *)kernel)->node, {context, tf.NewStatus()}};

  tfcl_status status = tfcl_guard(run, &d);
  tfcl_trace_call(d.node->name, 0, d.is_large ? d.node->op : NULL);
  if (d.op) tf.DeleteOp(d.op);
  while (d.handle_count) tf.DeleteTensorHandle(d.handles[--d.handle_count]);
  while (d.tensor_count) tf.DeleteTensor(d.tensors[--d.tensor_count]);
  tfcl_unlock_variables(&d.variables);
  tf.DeleteStatus(d.variables.status);
  tfcl_fail_call(context, status);
}
