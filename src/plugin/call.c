// call.c: one call of a kernel: read the inputs, lock the variables, find the executable, allocate,
// and queue the work.
#include "base/log.h"
#include "plugin/plugin.h"
#include "runtime/trace.h"

typedef struct {
  tfcl_op_kernel *kernel;
  TF_OpKernelContext *context;
  TF_Status *status;
  tfcl_device *device;
  tfcl_tensor *arguments;
  tfcl_variables variables;
  bool holds_states;
  tfcl_executable *executable;
} call;

// The kernel's context, or a locked variable, keeps the data alive once `source` is deleted.
static tfcl_status consume_tensor(const call *c, TF_Tensor *source, tfcl_tensor *out) {
  *out = (tfcl_tensor){.data = tf.TensorData(source)};
  bool known = tfcl_dtype_from(tf.TensorType(source), &out->dtype);
  int rank = tf.NumDims(source);
  for (int d = 0; d < rank; d++) tfcl_shape_add(&out->shape, tf.Dim(source, d));
  tf.DeleteTensor(source);
  if (!known) return tfcl_error(TFCL_INVALID_ARGUMENT, "a variable has the wrong type for its op");
  if (rank > TFCL_MAX_RANK)
    return tfcl_error(TFCL_UNIMPLEMENTED, "%s: tfcl takes at most %d axes, and an input has %d",
                      c->kernel->function.name, TFCL_MAX_RANK, rank);
  return TFCL_OK;
}

// The node's own inputs come first, and then the states or what was measured.
static tfcl_status read_inputs(tfcl_arena *scratch, call *c) {
  const tfcl_computation *computation = &c->kernel->function.computation;
  int given = tf.NumInputs(c->context);
  c->arguments = TFCL_NEW(scratch, tfcl_tensor, computation->inputs.count);
  for (int i = 0; i < given; i++) {
    if (computation->inputs.at[i] == TFCL_VARIABLE_INPUT &&
        !(computation->steps.at[0].def->flags & TFCL_OVERWRITES)) {
      TFCL_PUSH(scratch, c->variables.inputs, i);
      continue;
    }
    TF_Tensor *input = NULL;
    tf.GetInput(c->context, i, &input, c->status);
    TFCL_PASS(tfcl_take_status(c->status));
    TFCL_PASS(consume_tensor(c, input, &c->arguments[i]));
  }
  for (int i = 0; i < c->kernel->states.count; i++)
    c->arguments[given + i] = c->kernel->states.at[i];
  return TFCL_OK;
}

static tfcl_status read_variables(call *c) {
  TFCL_PASS(tfcl_lock_variables(&c->variables));
  for (int i = 0; i < c->variables.inputs.count; i++) {
    TF_Tensor *value;
    TFCL_PASS(tfcl_open_variable(&c->variables, c->variables.inputs.at[i], &value));
    TFCL_PASS(consume_tensor(c, value, &c->arguments[c->variables.inputs.at[i]]));
  }
  return TFCL_OK;
}

// Leaves the variables locked. They are not while compiling, and may change shape meanwhile.
static tfcl_status find_executable(tfcl_arena *scratch, call *c, tfcl_function *function) {
  for (tfcl_fingerprint compiled = {0};;) {
    TFCL_PASS(read_variables(c));
    tfcl_signature signature = tfcl_signature_of(scratch, function, c->device, c->arguments);
    if (c->executable && tfcl_same_fingerprint(signature.key, compiled)) return TFCL_OK;
    tfcl_release(c->executable);
    TFCL_PASS(tfcl_find_executable(&signature, &c->executable));
    if (c->executable) return TFCL_OK;
    tfcl_unlock_variables(&c->variables);
    TFCL_PASS(tfcl_specialize(&signature, &c->executable));
    compiled = signature.key;
  }
}

static tfcl_status execute(tfcl_arena *scratch, call *c, void *const *results) {
  const tfcl_plan *plan = &c->executable->plan;
  void **params = TFCL_NEW(scratch, void *, plan->graph.params.count);
  void **blocks = TFCL_NEW(scratch, void *, plan->blocks.count);
  TF_Tensor **borrowed = TFCL_NEW(scratch, TF_Tensor *, plan->blocks.count);
  for (int i = 0; i < plan->graph.params.count; i++) params[i] = c->arguments[i].data;

  tfcl_status status = TFCL_OK;
  tfcl_bindings bindings = {params, results, blocks};
  for (int i = 0; i < plan->blocks.count; i++) {
    TF_AllocatorAttributes on_device = {TF_ALLOCATOR_ATTRIBUTES_STRUCT_SIZE, false};
    borrowed[i] =
        tf.AllocateTemp(c->context, TF_UINT8, &plan->blocks.at[i], 1, &on_device, c->status);
    TFCL_TRY(tfcl_take_status(c->status));
    blocks[i] = tf.TensorData(borrowed[i]);
  }
  TFCL_TRY(tfcl_run(c->executable, &bindings));
  tfcl_unlock_variables(&c->variables);
  TFCL_TRY(tfcl_collect(c->executable, &bindings));
done:
  for (int i = 0; i < plan->blocks.count && borrowed[i]; i++) tf.DeleteTensor(borrowed[i]);
  return status;
}

static tfcl_status measure(tfcl_arena *scratch, call *c) {
  TFCL_PASS(find_executable(scratch, c, &c->kernel->measure));
  tfcl_value x = c->executable->plan.graph.results.at[0].value;
  tfcl_tensor *measured = &c->arguments[c->kernel->measure.computation.inputs.count];
  *measured = (tfcl_tensor){TFCL_I64, x->shape, TFCL_NEW(scratch, int64_t, tfcl_size(x))};
  return execute(scratch, c, &measured->data);
}

static tfcl_status run(tfcl_arena *scratch, void *context) {
  call *c = context;
  tfcl_op_kernel *kernel = c->kernel;
  c->device = tfcl_device_of(tf.GetStream(c->context, c->status));
  TFCL_PASS(tfcl_take_status(c->status));
  TFCL_PASS(read_inputs(scratch, c));
  if (kernel->measure.computation.steps.count) TFCL_PASS(measure(scratch, c));
  TFCL_PASS(find_executable(scratch, c, &kernel->function));

  const tfcl_graph *graph = &c->executable->plan.graph;
  int outputs = kernel->function.computation.outputs.count;
  void **results = TFCL_NEW(scratch, void *, graph->results.count);
  for (int i = 0; i < outputs; i++) {
    tfcl_value x = graph->results.at[i].value;
    TF_Tensor *output =
        tf.AllocateOutput(c->context, i, tfcl_tf_type(x->dtype), x->shape.dims, (int)x->shape.rank,
                          tfcl_bytes(x->dtype, &x->shape), c->status);
    TFCL_PASS(tfcl_take_status(c->status));
    results[i] = tf.TensorData(output);
    tf.DeleteTensor(output);
  }
  // The host computes each state's next value last, and from that state alone.
  for (int i = 0; i < kernel->states.count; i++) results[outputs + i] = kernel->states.at[i].data;
  c->holds_states = kernel->states.count && pthread_mutex_lock(&kernel->states_lock) == 0;
  return execute(scratch, c, results);
}

void tfcl_call_function(void *kernel, TF_OpKernelContext *context) {
  tfcl_op_kernel *self = kernel;
  const tfcl_computation *computation = &self->function.computation;
  tfcl_count(computation->is_cluster ? TFCL_CLUSTER_CALLS : TFCL_OP_CALLS, 1);
  tfcl_trace_call(self->function.name, computation->steps.count, self->fallbacks);
  call c = {self, context, tf.NewStatus()};
  c.variables = (tfcl_variables){context, c.status};
  tfcl_status status = tfcl_guard(run, &c);
  tfcl_unlock_variables(&c.variables);
  if (c.holds_states) pthread_mutex_unlock(&self->states_lock);
  if (self->forwards_reference) tf.OpKernelContext_ForwardRefInputToRefOutput(context, 0, 0);
  tfcl_release(c.executable);
  tf.DeleteStatus(c.status);
  tfcl_fail_call(context, status);
}
