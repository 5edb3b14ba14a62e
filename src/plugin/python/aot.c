// aot.c: compiles one node ahead of time, for tfcl.compile(). The Python package calls this through
// ctypes for each node in turn. It is not a public interface.
#include <inttypes.h>

#include "ir/interpret.h"
#include "ir/scalar.h"
#include "plugin/python/python.h"

typedef struct {
  tfcl_op_kernel *kernel;
  int device;
  const tfcl_tensor_info *inputs;
  int count;
  tfcl_callback *callback;
} request;

// Returns null if the node cannot be compiled. Its executables stay cached until it is closed.
TFCL_EXPORT void *tfcl_python_create_kernel(const void *node, size_t length) {
  tfcl_op_kernel *kernel;
  tfcl_status status = tfcl_read_kernel(node, length, &kernel);
  const tfcl_computation *c = status ? NULL : &kernel->function.computation;
  tfcl_status_free(status);
  if (c && (c->is_cluster || (c->steps.count && c->steps.at[0].def->flags & TFCL_CLUSTER_ONLY)))
    return kernel;
  tfcl_delete_kernel(kernel);
  return NULL;
}

TFCL_EXPORT void tfcl_python_delete_kernel(void *kernel) { tfcl_delete_kernel(kernel); }

// A compile-time constant whose value is unknown is filled with ones, and reported as "guessed".
static tfcl_tensor *read_arguments(tfcl_arena *arena, const request *r) {
  const tfcl_computation *c = &r->kernel->function.computation;
  tfcl_tensor *arguments = TFCL_NEW(arena, tfcl_tensor, c->inputs.count);
  for (int i = 0; i < c->inputs.count; i++) {
    tfcl_tensor *t = &arguments[i];
    *t = i < r->count ? r->inputs[i] : r->kernel->states.at[i - r->count];
    tfcl_op_type type;
    if (i < r->count && tfcl_op_type_from((int)t->dtype, &type))
      t->dtype = tfcl_encoded_dtype(type), t->shape = tfcl_encoded_shape(type, t->shape);
    if (t->data || c->inputs.at[i] != TFCL_CONST_INPUT) continue;
    r->callback("guessed", "", NULL);
    t->data = tfcl_arena_alloc(arena, tfcl_bytes(t->dtype, &t->shape), 1);
    for (int64_t k = 0; k < tfcl_elements(&t->shape); k++)
      tfcl_store_scalar(t->dtype, t->data, k, tfcl_scalar_of(t->dtype, 1));
  }
  return arguments;
}

// Returns the function itself, unless a constant to be folded has no value yet. Then returns a copy
// in which that is an ordinary argument, and which is only listed, never built.
static tfcl_function *without_unknown_constants(tfcl_arena *arena, tfcl_function *function,
                                                const tfcl_tensor *arguments) {
  const tfcl_computation *c = &function->computation;
  tfcl_function *copy = TFCL_NEW(arena, tfcl_function, 1);
  *copy = (tfcl_function){function->name, *c, true, .fingerprint = function->fingerprint};
  copy->computation.guaranteed = (tfcl_ints){0};
  for (int i = 0; i < c->guaranteed.count; i++) {
    int input = c->guaranteed.at[i];
    if (arguments[input].data || !tfcl_is_folded(c, input, &arguments[input]))
      TFCL_PUSH(arena, copy->computation.guaranteed, input);
  }
  return copy->computation.guaranteed.count == c->guaranteed.count ? function : copy;
}

static tfcl_op_type output_type(const tfcl_op_kernel *kernel, int index) {
  const tfcl_computation *c = &kernel->function.computation;
  if (!c->is_cluster) return c->steps.at[0].outputs.at[index];
  tfcl_op_type type;
  tfcl_op_type_from(tfcl_cluster_output_type(kernel->node, index), &type);
  return type;
}

static void send_outputs(tfcl_arena *arena, const request *r, const tfcl_graph *graph,
                         const tfcl_tensor *arguments) {
  const tfcl_computation *c = &r->kernel->function.computation;
  void **host_values = TFCL_NEW(arena, void *, c->inputs.count);
  for (int i = 0; i < r->count; i++)
    if (c->inputs.at[i] != TFCL_VARIABLE_INPUT && tfcl_elements(&arguments[i].shape) <= TFCL_SMALL)
      host_values[i] = r->inputs[i].data;
  for (int i = 0; i < c->outputs.count; i++) {
    tfcl_value x = graph->results.at[i].value;
    bool wanted = tfcl_size(x) <= TFCL_SMALL && (c->outputs.at[i].on_host || !c->is_cluster);
    tfcl_op_type type = output_type(r->kernel, i);
    r->callback(
        "output", "",
        &(tfcl_tensor_info){(tfcl_dtype)tfcl_tf_type(type), tfcl_decoded_shape(type, x->shape),
                            wanted ? (void *)tfcl_interpret(arena, x, host_values) : NULL});
  }
}

// Builds the executable if the function is the kernel's own, and sends the listing in any case.
static tfcl_status build_and_list(tfcl_arena *arena, const request *r, const tfcl_signature *s,
                                  const tfcl_lowered *lowered) {
  tfcl_listing_text text = {.arena = arena};
  tfcl_executable *executable = NULL;
  if (s->function == &r->kernel->function)
    TFCL_RETURN_IF_ERROR(tfcl_specialize(s, lowered, &text, &executable));
  tfcl_release(executable);
  if (!text.graphs.count)  // The executable was cached, or is not to be built.
    TFCL_RETURN_IF_ERROR(
        tfcl_make_executable(s->device, &lowered->graph, lowered->shape_mode, &text, NULL));
  for (int i = 0; i < text.graphs.count; i++) r->callback("ir", text.graphs.at[i], NULL);
  for (int i = 0; i < text.sources.count; i++) r->callback("source", text.sources.at[i], NULL);
  return TFCL_OK;
}

static tfcl_status compile(tfcl_arena *scratch, const request *r) {
  tfcl_device *device = tfcl_visible_device(r->device);
  if (!device) return tfcl_error(TFCL_INVALID_ARGUMENT, "there is no device OCL:%d", r->device);
  if (r->count + r->kernel->states.count != r->kernel->function.computation.inputs.count)
    return tfcl_error(TFCL_INTERNAL, "%s has the wrong number of inputs", r->kernel->node->name);

  const tfcl_tensor *arguments = read_arguments(scratch, r);
  tfcl_function *function = without_unknown_constants(scratch, &r->kernel->function, arguments);
  tfcl_signature s = tfcl_signature_of(scratch, function, device, arguments);
  tfcl_lowered lowered;
  TFCL_RETURN_IF_ERROR(tfcl_lower_signature(scratch, &s, &lowered));
  send_outputs(scratch, r, &lowered.graph, arguments);
  r->callback(
      "fingerprint",
      tfcl_format(scratch, "%016" PRIx64 "%016" PRIx64, s.fingerprint.high, s.fingerprint.low),
      NULL);
  return function->computation.is_cluster ? build_and_list(scratch, r, &s, &lowered) : TFCL_OK;
}

// A variable's `data` is any number that identifies it. Sends the keys "output" (one for each),
// "fingerprint", "ir", "source" and "guessed" to the callback.
TFCL_EXPORT int tfcl_python_compile(void *kernel, int device, const tfcl_tensor_info *arguments,
                                    int count, tfcl_callback *callback) {
  return tfcl_report(
      TFCL_WITH_ARENA(compile, &(request){kernel, device, arguments, count, callback}), callback);
}
