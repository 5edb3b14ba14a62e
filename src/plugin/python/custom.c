// custom.c: Python's access to custom ops and kernel libraries. Each exported function returns 0,
// or the code of the error that it has sent to `callback`.
#include "plugin/lowering/lowering.h"
#include "plugin/python/python.h"
#include "stablehlo/module.h"

typedef struct {
  const char *bytes;  // A path, a module, or a serialized node.
  size_t length;
  const tfcl_tensor_info *inputs;
  int count;
  tfcl_callback *callback;
  tfcl_status (*handler)(tfcl_arena *scratch, const Tf__NodeDef *node, const void *request);
} request;

static tfcl_status load_library(tfcl_arena *scratch, void *context) {
  const request *r = context;
  const tfcl_loaded_library *library;
  TFCL_RETURN_IF_ERROR(tfcl_load_library(r->bytes, &library));
  for (const tfcl_op *op = library->ops; op < library->ops + library->count; op++) {
#define SEND(member) r->callback(#member, op->member ? op->member : "", NULL)
    SEND(name), SEND(inputs), SEND(outputs), SEND(attributes), SEND(gradient);
#undef SEND
    r->callback("types", tfcl_format(scratch, "%u", op->types), NULL);
  }
  return TFCL_OK;
}

// Loads a kernel library, and sends the declarations of each of its ops.
TFCL_EXPORT int tfcl_python_load(const char *path, tfcl_callback *callback) {
  return tfcl_report(tfcl_with_arena(load_library, &(request){path, .callback = callback}),
                     callback);
}

static tfcl_status describe_module(tfcl_arena *scratch, void *context) {
  const request *r = context;
  tfcl_module module;
  TFCL_RETURN_IF_ERROR(tfcl_read_module(scratch, r->bytes, r->length, &module));
  tfcl_builder b = tfcl_new_builder(scratch);
  tfcl_value *outputs = TFCL_NEW(scratch, tfcl_value, module.outputs.count);
  tfcl_lower_module(&b, &module, tfcl_add_module_params(&b, &module), outputs, NULL);
  for (int k = 0, inputs = module.inputs.count; k < inputs + module.outputs.count; k++) {
    const tfcl_tensor *t = k < inputs ? &module.inputs.at[k] : &module.outputs.at[k - inputs];
    r->callback(k < inputs ? "input" : "output", "",
                &(tfcl_tensor_info){(tfcl_dtype)tfcl_tf_type(t->dtype), t->shape});
  }
  return tfcl_builder_status(&b);
}

// Checks StableHLO text, and sends each "input" and then each "output".
TFCL_EXPORT int tfcl_python_module(const char *text, size_t length, tfcl_callback *callback) {
  return tfcl_report(
      tfcl_with_arena(describe_module, &(request){text, length, .callback = callback}), callback);
}

static tfcl_status with_node(tfcl_arena *scratch, void *context) {
  const request *r = context;
  if (!tfcl_all_tf_ops()) return TFCL_OK;  // The plugin is idle.
  const Tf__NodeDef *node =
      tfcl_parse_proto(scratch, &tf__node_def__descriptor, r->bytes, r->length);
  return node ? r->handler(scratch, node, r) : tfcl_error(TFCL_INTERNAL, "a node cannot be read");
}

static tfcl_status trust_node(tfcl_arena *scratch, const Tf__NodeDef *node, const void *context) {
  const request *r = context;
  tfcl_device *devices;
  TFCL_RETURN_IF_ERROR(tfcl_trust(scratch, node));
  r->callback("known", "", NULL);
  if (tfcl_offered_devices(&devices) && tfcl_resolve_op(scratch, node).def)
    r->callback("device", "", NULL);
  if (tfcl_library_op_of(scratch, node, TFCL_FOR_CPU, NULL)) r->callback("cpu", "", NULL);
  return TFCL_OK;
}

// Trusts a node's source. Sends "known" if TensorFlow has tfcl's ops, and then "device" and "cpu"
// for where the node can run.
TFCL_EXPORT int tfcl_python_admit(const char *node, size_t length, tfcl_callback *callback) {
  return tfcl_report(
      tfcl_with_arena(with_node, &(request){node, length, .callback = callback, trust_node}),
      callback);
}

static tfcl_status infer_shapes(tfcl_arena *scratch, const Tf__NodeDef *node, const void *context) {
  const request *r = context;
  tfcl_tensor *inputs = tfcl_arena_copy(scratch, r->inputs, r->count * sizeof *inputs);
  for (int k = 0; k < r->count; k++) tfcl_dtype_from((int)r->inputs[k].dtype, &inputs[k].dtype);
  tfcl_builder b = tfcl_new_builder(scratch);
  tfcl_library_use u = tfcl_infer_library_op(&b, node, inputs, r->count);
  if (!u.b) return tfcl_explain_unsupported(scratch, node);
  tfcl_use use = u.use;
  for (int k = 0; k < use.output_count && !b.error; k++)
    r->callback(
        "output", "",
        &(tfcl_tensor_info){(tfcl_dtype)tfcl_tf_type(use.outputs[k].dtype), use.outputs[k].shape});
  return tfcl_builder_status(&b);
}

// Sends the type and shape of each "output" of a library's op.
TFCL_EXPORT int tfcl_python_infer(const char *node, size_t length, const tfcl_tensor_info *inputs,
                                  int count, tfcl_callback *callback) {
  return tfcl_report(
      tfcl_with_arena(with_node, &(request){node, length, inputs, count, callback, infer_shapes}),
      callback);
}
