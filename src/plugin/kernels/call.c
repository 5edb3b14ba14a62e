// call.c: Compute for ops and clusters: reads the inputs, locks the variables, finds or compiles
// the executable, allocates the outputs, and enqueues the work.
#include "plugin/kernels/call.h"

#include "base/counters.h"
#include "plugin/lowering/lowering.h"
#include "runtime/exec/failures.h"
#include "runtime/exec/trace.h"

static tfcl_status read_argument(tfcl_call *c, int i, TF_Tensor *tensor) {
  const tfcl_function *function = &c->kernel->function;
  tfcl_op_type expected = function->computation.input_types.at[i], actual;
  tfcl_op_type_from(tf.TensorType(tensor), &actual);
  bool is_stated = expected != TFCL_UNSTATED_TYPE;
  tfcl_tensor *t = &c->arguments[i];
  TFCL_RETURN_IF_ERROR(
      tfcl_consume_tensor(function->name, tensor, is_stated ? expected : actual, t));
  // Nothing decodes such a variable, so it is only a shape.
  if (!is_stated && function->computation.inputs.at[i] == TFCL_VARIABLE_INPUT &&
      tfcl_type_in(actual, TFCL_ENCODED))
    *t = (tfcl_tensor){TFCL_U8, tfcl_decoded_shape(actual, t->shape)};
  return TFCL_OK;
}

// The arguments are the node's inputs, followed by the RNG states or the shape function's results.
static tfcl_status read_inputs(tfcl_call *c) {
  const tfcl_computation *computation = &c->kernel->function.computation;
  int count = tf.NumInputs(c->context);
  c->arguments = TFCL_NEW(c->arena, tfcl_tensor, computation->inputs.count);
  for (int i = 0; i < count; i++) {
    if (computation->inputs.at[i] == TFCL_VARIABLE_INPUT &&
        !(computation->steps.at[0].def->flags & TFCL_IN_PLACE_INPUT)) {
      TFCL_PUSH(c->arena, c->variables.inputs, i);
      continue;
    }
    TF_Tensor *input = NULL;
    tf.GetInput(c->context, i, &input, c->status);
    TFCL_RETURN_IF_ERROR(tfcl_status_from_tf(c->status));
    if (computation->inputs.at[i] == TFCL_VARIABLE_INPUT)
      tf.SetOutput(c->context, 0, input, c->status);
    TFCL_RETURN_IF_ERROR(read_argument(c, i, input));
  }
  for (int i = 0; i < c->kernel->states.count; i++)
    c->arguments[count + i] = c->kernel->states.at[i];
  return TFCL_OK;
}

static tfcl_status read_variables(tfcl_call *c) {
  TFCL_RETURN_IF_ERROR(tfcl_lock_variables(&c->variables));
  for (int i = 0; i < c->variables.inputs.count; i++) {
    TF_Tensor *value;
    TFCL_RETURN_IF_ERROR(tfcl_variable_tensor(&c->variables, c->variables.inputs.at[i], &value));
    TFCL_RETURN_IF_ERROR(read_argument(c, c->variables.inputs.at[i], value));
  }
  return TFCL_OK;
}

// Returns with the variables locked. They are unlocked while compiling, and may change shape then.
static tfcl_status find_executable(tfcl_call *c, tfcl_function *function) {
  for (tfcl_fingerprint compiled = {0};;) {
    TFCL_RETURN_IF_ERROR(read_variables(c));
    tfcl_signature signature = tfcl_signature_of(c->arena, function, c->device, c->arguments);
    if (c->executable && tfcl_same_fingerprint(signature.fingerprint, compiled)) return TFCL_OK;
    tfcl_release(c->executable);
    TFCL_RETURN_IF_ERROR(tfcl_find_executable(&signature, &c->executable));
    if (c->executable) return TFCL_OK;
    tfcl_unlock_variables(&c->variables);
    TFCL_RETURN_IF_ERROR(tfcl_specialize(&signature, NULL, NULL, &c->executable));
    compiled = signature.fingerprint;
  }
}

// Propagates the assertion flags of a run and of its inputs to its outputs. Returns their union.
static tfcl_flags propagate_flags(const tfcl_graph *graph, int inputs,
                                  const tfcl_bindings *bindings, tfcl_flags flags) {
  for (int i = 0; i < inputs; i++)
    if (!graph->params.at[i].on_host)
      flags |= tfcl_flags_of(bindings->params[i], tfcl_bytes_of(graph->params.at[i].value));
  for (int i = 0; i < graph->results.count; i++) {
    const tfcl_result *r = &graph->results.at[i];
    if (r->to == TFCL_TO_DEVICE) tfcl_track(bindings->results[i], tfcl_bytes_of(r->value), flags);
    if (r->to == TFCL_TO_PARAM && r->param < inputs)
      tfcl_track_variable(bindings->params[r->param], tfcl_bytes_of(r->value), flags);
  }
  return flags;
}

static tfcl_status execute(tfcl_call *c, const tfcl_function *function, void **results) {
  const tfcl_plan *plan = &c->executable->plan;
  const tfcl_assertion_outputs *checks = &c->executable->reporting;
  int inputs = function->computation.inputs.count;
  void **params = TFCL_NEW(c->arena, void *, plan->graph.params.count);
  for (int i = 0; i < inputs; i++) params[i] = c->arguments[i].data;
  int64_t *failure = TFCL_NEW(c->arena, int64_t, 1);
  tfcl_flags flags = 0;
  if (checks->host_result >= 0) results[checks->host_result] = failure;
  if (checks->device_param >= 0)
    TFCL_RETURN_IF_ERROR(tfcl_choose_flag(c->device, &flags, &params[checks->device_param]));
  tfcl_bindings bindings = {params, results};
  TFCL_RETURN_IF_ERROR(tfcl_pack_constants(c, params + inputs + (flags != 0)));
  TFCL_RETURN_IF_ERROR(tfcl_run_with_scratch(c, c->executable, &bindings));
  if (flags) TFCL_RETURN_IF_ERROR(tfcl_watch_flag(c->device, flags, &checks->all));
  if (tfcl_is_tracking()) flags = propagate_flags(&plan->graph, inputs, &bindings, flags);
  tfcl_unlock_constants(c);
  tfcl_unlock_variables(&c->variables);
  bool waited = c->executable->offloaded;
  TFCL_RETURN_IF_ERROR(tfcl_collect(c->executable, &bindings, &waited));
  if (waited || c->kernel->raises_at_once) TFCL_RETURN_IF_ERROR(tfcl_take_failure(flags));
  return *failure ? tfcl_failure_status(&checks->all, *failure) : TFCL_OK;
}

static tfcl_status run_shape_fn(tfcl_call *c) {
  TFCL_RETURN_IF_ERROR(find_executable(c, &c->kernel->shape_fn));
  const tfcl_computation *computation = &c->kernel->shape_fn.computation;
  const tfcl_graph *graph = &c->executable->plan.graph;
  void **results = TFCL_NEW(c->arena, void *, graph->results.count);
  for (int i = 0; i < computation->outputs.count; i++) {
    tfcl_value x = graph->results.at[i].value;
    if (computation->outputs.at[i].on_host)
      results[i] = TFCL_NEW(c->arena, int64_t, tfcl_size(x));
    else
      TFCL_RETURN_IF_ERROR(tfcl_allocate_temporary(c, tfcl_bytes_of(x), &results[i]));
    c->arguments[computation->inputs.count + i] = (tfcl_tensor){TFCL_I64, x->shape, results[i]};
  }
  return execute(c, &c->kernel->shape_fn, results);
}

// Allocates an output. It reuses the buffer of `input`, unless that is negative or shared.
static TF_Tensor *forward_or_allocate(tfcl_call *c, int index, int input) {
  tfcl_value x = c->executable->plan.graph.results.at[index].value;
  tfcl_op_type type;
  tfcl_op_type_from(tf.ExpectedOutputDataType(c->context, index), &type);
  int rank = (int)tfcl_decoded_shape(type, x->shape).rank;
  if (input < 0 || input >= tf.NumInputs(c->context))
    return tf.AllocateOutput(c->context, index, tfcl_tf_type(type), x->shape.dims, rank,
                             tfcl_bytes_of(x), c->status);
  return tf.ForwardInputOrAllocateOutput(c->context, &input, 1, index, x->shape.dims, rank, NULL,
                                         c->status);
}

// Inside a collective, an op may not allocate its output, and must leave the result in its first
// input's buffer. If the plan cannot donate that input, the result is copied there.
static tfcl_status allocate_output(tfcl_call *c, int index, void **result) {
  tfcl_value x = c->executable->plan.graph.results.at[index].value;
  TF_Tensor *output = forward_or_allocate(c, index, c->executable->plan.donated.at[index]);
  bool forwards = tf.GetCode(c->status) == TF_INTERNAL && index == 0 &&
                  !c->kernel->function.computation.outputs.at[0].on_host;
  if (forwards) output = forward_or_allocate(c, index, 0);
  TFCL_RETURN_IF_ERROR(tfcl_status_from_tf(c->status));
  *result = tf.TensorData(output);
  tf.DeleteTensor(output);
  if (!forwards) return TFCL_OK;
  c->forwarded = (tfcl_tensor){x->dtype, x->shape, *result};
  return tfcl_allocate_temporary(c, tfcl_bytes_of(x), result);
}

static bool has_long_input(const tfcl_call *c) {
  const tfcl_computation *computation = &c->kernel->function.computation;
  if (computation->is_cluster || !computation->inputs.count) return false;
  tfcl_shape shape = tfcl_decoded_shape(computation->input_types.at[0], c->arguments[0].shape);
  return shape.rank &&
         tfcl_is_faster_on_host(computation->steps.at[0].def, shape.dims[shape.rank - 1]);
}

static tfcl_status run(tfcl_arena *scratch, tfcl_call *c) {
  tfcl_op_kernel *kernel = c->kernel;
  if (!kernel->function.computation.steps.count && !kernel->function.computation.is_cluster)
    return tfcl_explain_unsupported(scratch, kernel->node);
  TFCL_RETURN_IF_ERROR(tfcl_device_of(c->context, &c->device));
  TFCL_RETURN_IF_ERROR(read_inputs(c));
  if (has_long_input(c)) return tfcl_error(TFCL_UNIMPLEMENTED, "the host's kernel is faster");
  TFCL_RETURN_IF_ERROR(tfcl_fetch_folded_constants(c));
  if (kernel->shape_fn.computation.steps.count) TFCL_RETURN_IF_ERROR(run_shape_fn(c));
  TFCL_RETURN_IF_ERROR(find_executable(c, &kernel->function));

  const tfcl_graph *graph = &c->executable->plan.graph;
  int outputs = kernel->function.computation.outputs.count;
  void **results = TFCL_NEW(c->arena, void *, graph->results.count);
  for (int i = 0; i < outputs; i++) TFCL_RETURN_IF_ERROR(allocate_output(c, i, &results[i]));
  // The host computes each RNG state's next value last, and from that state alone.
  for (int i = 0; i < kernel->states.count; i++) results[outputs + i] = kernel->states.at[i].data;
  c->states_locked = kernel->states.count;
  if (c->states_locked) tfcl_lock(&kernel->states_lock);
  TFCL_RETURN_IF_ERROR(execute(c, &kernel->function, results));
  if (!c->forwarded.data) return TFCL_OK;
  int64_t bytes = tfcl_bytes(c->forwarded.dtype, &c->forwarded.shape);
  tfcl_track(c->forwarded.data, bytes, tfcl_flags_of(results[0], bytes));
  return tfcl_copy(c->forwarded.data, results[0], bytes);
}

// TensorFlow's CPU kernels have fewer limits, for example on rank. But they cannot run a user's
// source, or update a reference variable or an in-place input.
static tfcl_status retry_on_host(const tfcl_op_kernel *kernel, TF_OpKernelContext *context,
                                 tfcl_status unsupported) {
  const tfcl_computation *c = &kernel->function.computation;
  bool possible = c->steps.count && !kernel->forwards_ref;
  for (int s = 0; s < c->steps.count; s++)
    possible = possible && !(c->steps.at[s].def->flags & (TFCL_OPAQUE | TFCL_IN_PLACE_INPUT));
  if (!possible) return unsupported;
  tfcl_status status = tfcl_run_host_fallback(kernel, context, unsupported->message);
  bool also_unsupported =
      status && (status->code == TFCL_UNIMPLEMENTED || status->code == TFCL_NOT_FOUND);
  tfcl_status_free(also_unsupported ? status : unsupported);
  return also_unsupported ? unsupported : status;
}

void tfcl_compute(void *kernel, TF_OpKernelContext *context) {
  tfcl_op_kernel *self = kernel;
  const tfcl_computation *computation = &self->function.computation;
  tfcl_count(computation->is_cluster ? TFCL_CLUSTER_CALLS : TFCL_OP_CALLS, 1);
  tfcl_trace_call(self->function.name, computation->steps.count);
  tfcl_trace_notes("host", self->host_ops);
  tfcl_trace_notes("loop", self->host_loops);
  tfcl_arena arena = {0};
  tfcl_call c = {self, context, tf.NewStatus(), &arena};
  c.variables = (tfcl_variable_locks){context, c.status};
  tfcl_status status = TFCL_WITH_ARENA(run, &c);
  // A list is one tensor here, and may exceed the largest allocation where its elements would not.
  bool too_large = status && status->code == TFCL_RESOURCE_EXHAUSTED && !c.executable &&
                   tfcl_has_loop(computation);
  tfcl_unlock_constants(&c);
  tfcl_unlock_variables(&c.variables);
  if (c.states_locked) tfcl_unlock(&self->states_lock);
  if (self->forwards_ref) tf.OpKernelContext_ForwardRefInputToRefOutput(context, 0, 0);
  for (int i = 0; i < c.temporaries.count; i++) tf.DeleteTensor(c.temporaries.at[i]);
  tfcl_arena_release(&arena);
  tfcl_release(c.executable);
  tf.DeleteStatus(c.status);
  if (status && (status->code == TFCL_UNIMPLEMENTED || too_large))
    status = retry_on_host(self, context, status);
  tfcl_set_op_status(context, status);
}
