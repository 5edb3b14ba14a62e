// call.c: one call of a kernel: read the inputs, lock the variables, find the executable, allocate,
// and queue the work.

#include "base/log.h"
#include "plugin/plugin.h"
#include "runtime/cache.h"
#include "runtime/trace.h"

typedef struct {
  tfcl_function *function;
  TF_OpKernelContext *context;
  TF_Status *status;
  tfcl_device *device;
  tfcl_tensor *arguments;
  tfcl_ints variables;  // The inputs that are.
  TF_VariableInputLockHolder *locks;
  tfcl_executable *executable;
} call;

// The kernel's context, or a locked variable, keeps the data alive once `source` is deleted.
static tfcl_status consume_tensor(const call *c, TF_Tensor *source, tfcl_tensor *out) {
  TFCL_PASS(tfcl_take_status(c->status));
  if (!source) return tfcl_error(TFCL_FAILED_PRECONDITION, "a variable has not been initialized");
  *out = (tfcl_tensor){.data = tf.TensorData(source)};
  bool known = tfcl_dtype_from(tf.TensorType(source), &out->dtype);
  int rank = tf.NumDims(source);
  for (int d = 0; d < rank; d++) tfcl_shape_add(&out->shape, tf.Dim(source, d));
  tf.DeleteTensor(source);
  if (!known) return tfcl_error(TFCL_INVALID_ARGUMENT, "a variable has the wrong type for its op");
  if (rank > TFCL_MAX_RANK)
    return tfcl_error(TFCL_UNIMPLEMENTED, "%s: tfcl takes at most %d axes, and an input has %d",
                      c->function->name, TFCL_MAX_RANK, rank);
  return TFCL_OK;
}

static tfcl_status read_inputs(tfcl_arena *scratch, call *c) {
  const tfcl_computation *computation = &c->function->computation;
  c->arguments = TFCL_NEW(scratch, tfcl_tensor, computation->inputs.count);
  for (int i = 0; i < computation->inputs.count; i++) {
    if (computation->inputs.at[i] == TFCL_VARIABLE_INPUT) {
      TFCL_PUSH(scratch, c->variables, i);
      continue;
    }
    TF_Tensor *input = NULL;
    tf.GetInput(c->context, i, &input, c->status);
    TFCL_PASS(consume_tensor(c, input, &c->arguments[i]));
  }
  return TFCL_OK;
}

static void fail(TF_OpKernelContext *context, tfcl_status status) {
  if (status == TFCL_OK) return;
  TF_Status *converted = tf.NewStatus();
  tfcl_give_status(status, converted);
  tf.OpKernelContext_Failure(context, converted);
  tf.DeleteStatus(converted);
}

// TensorFlow calls this for a variable whose buffer an earlier read still holds.
static void copy_variable(TF_OpKernelContext *context, TF_Tensor *source, TF_Tensor *destination) {
  fail(context, tfcl_copy(tf.TensorData(destination), tf.TensorData(source),
                          (int64_t)tf.TensorByteSize(source)));
  tf.DeleteTensor(source);
  tf.DeleteTensor(destination);
}

// After this each variable's buffer is its own, so two inputs at one address are one variable.
static tfcl_status lock_variables(call *c) {
  if (!c->variables.count) return TFCL_OK;
  tf.MaybeLockVariableInputMutexesInOrder(c->context, true, false, c->variables.at,
                                          c->variables.count, copy_variable, &c->locks, c->status);
  TFCL_PASS(tfcl_take_status(c->status));
  for (int i = 0; i < c->variables.count; i++) {
    TF_Tensor *value = NULL;
    tf.GetInputTensorFromVariable(c->context, c->variables.at[i], true, false, false, copy_variable,
                                  &value, c->status);
    TFCL_PASS(consume_tensor(c, value, &c->arguments[c->variables.at[i]]));
  }
  return TFCL_OK;
}

static void unlock_variables(call *c) {
  if (c->locks) tf.ReleaseVariableInputLockHolder(c->locks);
  c->locks = NULL;
}

// Leaves the variables locked. They are not while compiling, and may change shape meanwhile.
static tfcl_status find_executable(tfcl_arena *scratch, call *c) {
  for (tfcl_fingerprint compiled = {0};;) {
    TFCL_PASS(lock_variables(c));
    tfcl_signature signature = tfcl_signature_of(scratch, c->function, c->device, c->arguments);
    if (c->executable && tfcl_same_fingerprint(signature.key, compiled)) return TFCL_OK;
    tfcl_release(c->executable);
    c->executable = tfcl_cache_find(signature.key);
    if (c->executable) {
      tfcl_count(TFCL_CACHE_HITS, 1);
      return TFCL_OK;
    }
    unlock_variables(c);
    TFCL_PASS(tfcl_specialize(&signature, &c->executable));
    compiled = signature.key;
  }
}

static tfcl_status allocate_outputs(const call *c, void **results) {
  for (int i = 0; i < c->function->computation.outputs.count; i++) {
    tfcl_value x = c->executable->plan.graph.results.at[i].value;
    TF_Tensor *output =
        tf.AllocateOutput(c->context, i, tfcl_tf_type(x->dtype), x->shape.dims, (int)x->shape.rank,
                          tfcl_bytes(x->dtype, &x->shape), c->status);
    TFCL_PASS(tfcl_take_status(c->status));
    results[i] = tf.TensorData(output);
    tf.DeleteTensor(output);
  }
  return TFCL_OK;
}

static tfcl_status run(tfcl_arena *scratch, void *context) {
  call *c = context;
  c->device = tfcl_device_of(tf.GetStream(c->context, c->status));
  TFCL_PASS(tfcl_take_status(c->status));
  TFCL_PASS(read_inputs(scratch, c));
  TFCL_PASS(find_executable(scratch, c));

  const tfcl_plan *plan = &c->executable->plan;
  void **params = TFCL_NEW(scratch, void *, plan->graph.params.count);
  void **results = TFCL_NEW(scratch, void *, plan->graph.results.count);
  void **blocks = TFCL_NEW(scratch, void *, plan->blocks.count);
  TF_Tensor **borrowed = TFCL_NEW(scratch, TF_Tensor *, plan->blocks.count);
  for (int i = 0; i < plan->graph.params.count; i++) params[i] = c->arguments[i].data;

  tfcl_status status = TFCL_OK;
  tfcl_bindings bindings = {params, results, blocks};
  TFCL_TRY(allocate_outputs(c, results));
  for (int i = 0; i < plan->blocks.count; i++) {
    TF_AllocatorAttributes on_device = {TF_ALLOCATOR_ATTRIBUTES_STRUCT_SIZE, false};
    borrowed[i] =
        tf.AllocateTemp(c->context, TF_UINT8, &plan->blocks.at[i], 1, &on_device, c->status);
    TFCL_TRY(tfcl_take_status(c->status));
    blocks[i] = tf.TensorData(borrowed[i]);
  }
  TFCL_TRY(tfcl_run(c->executable, &bindings));
  unlock_variables(c);
  TFCL_TRY(tfcl_collect(c->executable, &bindings));
done:
  for (int i = 0; i < plan->blocks.count && borrowed[i]; i++) tf.DeleteTensor(borrowed[i]);
  return status;
}

void tfcl_call_kernel(void *kernel, TF_OpKernelContext *context) {
  tfcl_op_kernel *self = kernel;
  if (self->refusal) {
    fail(context, tfcl_error(TFCL_UNIMPLEMENTED, "%s", self->refusal));
    return;
  }
  tfcl_count(self->is_cluster ? TFCL_CLUSTER_CALLS : TFCL_OP_CALLS, 1);
  tfcl_trace_call(self->function.name, self->function.computation.steps.count, self->fallbacks);
  call c = {&self->function, context, tf.NewStatus()};
  tfcl_status status = tfcl_guard(run, &c);
  unlock_variables(&c);
  tfcl_release(c.executable);
  tf.DeleteStatus(c.status);
  fail(context, status);
}
