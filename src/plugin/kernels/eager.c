// eager.c: executes one node, and interprets a computation's steps with that.
#include "plugin/kernels/eager.h"

#include "base/progress.h"
#include "base/threads.h"
#include "plugin/lowering/lowering.h"

static TFE_Context *host_context;  // Kept for the life of the process.

static void create_host_context(void) {
  // A ConfigProto whose device_count has no OCL and no GPU.
  static const char config[] = "\n\x07\n\x03" TFCL_DEVICE_TYPE "\x10\0\n\x07\n\x03GPU\x10\0";
  TF_Status *status = tf.NewStatus();
  TFE_ContextOptions *options = tf.NewContextOptions();
  tf.ContextOptionsSetConfig(options, config, sizeof config - 1, status);
  host_context = tf.NewContext(options, status);
  tf.DeleteContextOptions(options);
  tf.DeleteStatus(status);
}

static tfcl_status set_attrs(tfcl_arena *scratch, TFE_Op *op, const Tf__NodeDef *node,
                             TF_Status *status) {
  for (size_t i = 0; i < node->n_attr && tf.GetCode(status) == TF_OK; i++) {
    const Tf__NamedAttr *attr = node->attr[i];
    if (attr->name[0] == '_') continue;
    ProtobufCBinaryData bytes = tfcl_serialize(scratch, &attr->value->base);
    tf.OpSetAttrValueProto(op, attr->name, bytes.data, bytes.len, status);
  }
  return tfcl_status_from_tf(status);
}

tfcl_status tfcl_execute_on_host(const Tf__NodeDef *node, TFE_TensorHandle *const *inputs,
                                 int input_count, TFE_TensorHandle **outputs, int output_count) {
  static tfcl_once once;
  tfcl_call_once(&once, create_host_context);
  if (!host_context) return tfcl_error(TFCL_UNIMPLEMENTED, "%s cannot run on the host", node->op);
  TF_Status *tf_status = tf.NewStatus();
  TFE_Op *op = tf.NewOp(host_context, node->op, tf_status);
  tfcl_status status = TFCL_OK;
  TFCL_TRY(TFCL_WITH_ARENA(set_attrs, op, node, tf_status));
  for (int k = 0; k < input_count && tf.GetCode(tf_status) == TF_OK; k++)
    tf.OpAddInput(op, inputs[k], tf_status);
  if (tf.GetCode(tf_status) == TF_OK) tf.Execute(op, outputs, &output_count, tf_status);
  status = tfcl_status_from_tf(tf_status);
done:
  if (op) tf.DeleteOp(op);
  tf.DeleteStatus(tf_status);
  return status;
}

// Each step owns the handles of its latest outputs.
typedef struct {
  const tfcl_computation *c;
  TFE_TensorHandle ***values;  // Per step; at -1, the inputs.
  bool *open;                  // Per GATE.
  TF_Status *status;
  TFCL_LIST(TFE_TensorHandle *) converted;  // Deleted after each step.
  tfcl_arena arena;
} interpreter;

static TFE_TensorHandle *input_of(const interpreter *in, int s, int k) {
  tfcl_wire wire = in->c->steps.at[s].inputs.at[k];
  return in->values[wire.step][wire.output];
}

static void replace_outputs(interpreter *in, int s, TFE_TensorHandle *const *handles) {
  for (int k = 0; k < in->c->steps.at[s].outputs.count; k++) {
    if (in->values[s][k]) tf.DeleteTensorHandle(in->values[s][k]);
    in->values[s][k] = handles ? handles[k] : NULL;
  }
}

// Makes the inputs of step `from`, from number `first` on, the outputs of step `to`.
static tfcl_status forward(tfcl_arena *scratch, interpreter *in, int from, int first, int to) {
  int count = in->c->steps.at[to].outputs.count;
  TFE_TensorHandle **copies = TFCL_NEW(scratch, TFE_TensorHandle *, count);
  for (int k = 0; k < count; k++)
    copies[k] = tf.TensorHandleCopySharingTensor(input_of(in, from, first + k), in->status);
  replace_outputs(in, to, copies);
  return tfcl_status_from_tf(in->status);
}

static tfcl_status read_selector(interpreter *in, int s, int64_t *value) {
  TF_Tensor *tensor = tf.TensorHandleResolve(input_of(in, s, 0), in->status);
  TFCL_RETURN_IF_ERROR(tfcl_status_from_tf(in->status));
  tfcl_dtype dtype;
  bool valid = tfcl_dtype_from(tf.TensorType(tensor), &dtype) && tf.TensorElementCount(tensor) == 1;
  if (valid) *value = tfcl_load_scalar(dtype, tf.TensorData(tensor), 0).i;
  tf.DeleteTensor(tensor);
  return valid ? TFCL_OK : tfcl_error(TFCL_INVALID_ARGUMENT, "a condition must be a scalar");
}

// `op` is TensorListFromTensor or TensorListStack. The elements may have any shape.
static tfcl_status convert_list(tfcl_arena *scratch, interpreter *in, const char *op, int type,
                                TFE_TensorHandle *x, TFE_TensorHandle **result) {
  Tf__NodeDef *node = tfcl_new_node_def(scratch, op, op, NULL);
  tfcl_set_type_attr(scratch, node, "element_dtype", type);
  TF_Tensor *unknown = tf.AllocateTensor(TF_INT32, NULL, 0, sizeof(int32_t));
  if (!unknown) return tfcl_out_of_memory();
  *(int32_t *)tf.TensorData(unknown) = -1;
  TFE_TensorHandle *inputs[] = {x, tf.NewTensorHandle(unknown, in->status)};
  tf.DeleteTensor(unknown);
  TFCL_RETURN_IF_ERROR(tfcl_status_from_tf(in->status));
  tfcl_status status = tfcl_execute_on_host(node, inputs, 2, result, 1);
  tf.DeleteTensorHandle(inputs[1]);
  return status;
}

static bool is_list(TFE_TensorHandle *x) { return tf.TensorHandleDataType(x) == TF_VARIANT; }

static tfcl_status run_op(tfcl_arena *scratch, interpreter *in, int s) {
  const tfcl_step *step = &in->c->steps.at[s];
  tfcl_node_args args = tfcl_resolve_op(scratch, step->node).inputs;
  TFE_TensorHandle **inputs = TFCL_NEW(scratch, TFE_TensorHandle *, args.count);
  TFE_TensorHandle **outputs = TFCL_NEW(scratch, TFE_TensorHandle *, step->outputs.count);
  for (int k = 0; k < args.count; k++) {
    inputs[k] = input_of(in, s, k);
    if (!args.at[k].is_list || is_list(inputs[k])) continue;
    TFCL_RETURN_IF_ERROR(
        convert_list(scratch, in, "TensorListFromTensor", args.at[k].type, inputs[k], &inputs[k]));
    TFCL_PUSH(&in->arena, in->converted, inputs[k]);
  }
  TFCL_RETURN_IF_ERROR(
      tfcl_execute_on_host(step->node, inputs, args.count, outputs, step->outputs.count));
  replace_outputs(in, s, outputs);
  return TFCL_OK;
}

static tfcl_status run_steps(interpreter *in, int from, int to);

static tfcl_status run_loop(interpreter *in, int start, int end) {
  int test = tfcl_find_loop_step(in->c->steps.at, start, TFCL_LOOP_TEST);
  for (int from = start;; from = end) {
    int64_t goes_on = 0;
    TFCL_RETURN_IF_ERROR(TFCL_WITH_ARENA(forward, in, from, 0, start));
    TFCL_RETURN_IF_ERROR(run_steps(in, start + 1, test));
    TFCL_RETURN_IF_ERROR(read_selector(in, test, &goes_on));
    if (!goes_on) break;
    if (tfcl_is_interrupted()) return tfcl_error(TFCL_CANCELLED, "a loop was interrupted");
    TFCL_RETURN_IF_ERROR(run_steps(in, test + 1, end));
  }
  replace_outputs(in, end, in->values[start]);
  for (int k = 0; k < in->c->steps.at[start].outputs.count; k++) in->values[start][k] = NULL;
  return TFCL_OK;
}

static tfcl_status run_step(interpreter *in, int s, int last) {
  const tfcl_step *step = &in->c->steps.at[s];
  if (step->kind == TFCL_OP_STEP) return TFCL_WITH_ARENA(run_op, in, s);
  if (step->kind == TFCL_LOOP_START) return run_loop(in, s, last);
  int64_t selector = 0;
  TFCL_RETURN_IF_ERROR(read_selector(in, s, &selector));
  if (step->kind == TFCL_MERGE)
    return TFCL_WITH_ARENA(forward, in, s,
                           1 + (int)tfcl_selected_branch(selector, step->inputs.count - 1), s);
  in->open[s] = tfcl_node_attr(step->node, "index")->i ==
                tfcl_selected_branch(selector, tfcl_node_attr(step->node, "branches")->i);
  return TFCL_OK;
}

static tfcl_status run_steps(interpreter *in, int from, int to) {
  const tfcl_step *steps = in->c->steps.at;
  for (int s = from, last; s < to; s = last + 1) {
    last = steps[s].kind == TFCL_LOOP_START ? tfcl_find_loop_step(steps, s, TFCL_LOOP_END) : s;
    in->open[s] = false;
    if (!steps[s].gate || in->open[steps[s].gate - 1]) TFCL_RETURN_IF_ERROR(run_step(in, s, last));
    while (in->converted.count) tf.DeleteTensorHandle(in->converted.at[--in->converted.count]);
  }
  return TFCL_OK;
}

static tfcl_status run(tfcl_arena *scratch, interpreter *in, const int *types,
                       TFE_TensorHandle **inputs, TFE_TensorHandle **outputs) {
  const tfcl_computation *c = in->c;
  TFE_TensorHandle ***values = TFCL_NEW(&in->arena, TFE_TensorHandle **, 1 + c->steps.count);
  *values++ = inputs;
  for (int s = 0; s < c->steps.count; s++)
    values[s] = TFCL_NEW(&in->arena, TFE_TensorHandle *, c->steps.at[s].outputs.count);
  in->values = values, in->open = TFCL_NEW(scratch, bool, c->steps.count);
  TFCL_RETURN_IF_ERROR(run_steps(in, 0, c->steps.count));
  for (int k = 0; k < c->outputs.count; k++) {
    TFE_TensorHandle *x = values[c->outputs.at[k].wire.step][c->outputs.at[k].wire.output];
    if (is_list(x))
      TFCL_RETURN_IF_ERROR(convert_list(scratch, in, "TensorListStack", types[k], x, &outputs[k]));
    else
      outputs[k] = tf.TensorHandleCopySharingTensor(x, in->status);
  }
  return tfcl_status_from_tf(in->status);
}

tfcl_status tfcl_run_steps_on_host(const tfcl_computation *c, const int *types,
                                   TFE_TensorHandle **inputs, TFE_TensorHandle **outputs) {
  interpreter in = {c, .status = tf.NewStatus()};
  tfcl_status status = TFCL_WITH_ARENA(run, &in, types, inputs, outputs);
  for (int s = 0; in.values && s < c->steps.count; s++) replace_outputs(&in, s, NULL);
  while (in.converted.count) tf.DeleteTensorHandle(in.converted.at[--in.converted.count]);
  tf.DeleteStatus(in.status);
  tfcl_arena_release(&in.arena);
  return status;
}
