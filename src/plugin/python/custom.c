// custom.c: Python's access to custom ops and kernel libraries. Each exported function returns 0,
// or the code of the error that it has sent to `callback`.
#include "compiler/rewrite/blocks.h"
#include "ir/block.h"
#include "ops/custom/declarations.h"
#include "plugin/lowering/lowering.h"
#include "plugin/python/python.h"
#include "stablehlo/module.h"

static void send_type(tfcl_callback *callback, const char *key, const tfcl_tensor *t) {
  callback(key, "", &(tfcl_tensor_info){(tfcl_dtype)tfcl_tf_type(t->dtype), t->shape});
}

static tfcl_status load_library(tfcl_arena *scratch, const char *path, tfcl_callback *callback) {
  const tfcl_loaded_library *library;
  TFCL_RETURN_IF_ERROR(tfcl_load_library(path, &library));
  for (const tfcl_op *op = library->ops; op < library->ops + library->count; op++) {
#define SEND(member) callback(#member, op->member ? op->member : "", NULL)
    SEND(name), SEND(inputs), SEND(outputs), SEND(attributes), SEND(gradient);
#undef SEND
    callback("types", tfcl_format(scratch, "%u", op->types), NULL);
  }
  return TFCL_OK;
}

// Loads a kernel library, and sends the declarations of each of its ops.
TFCL_EXPORT int tfcl_python_load_library(const char *path, tfcl_callback *callback) {
  return tfcl_report(TFCL_WITH_ARENA(load_library, path, callback), callback);
}

static tfcl_status parse_declarations(tfcl_arena *scratch, const char *text,
                                      tfcl_callback *callback) {
  tfcl_builder b = tfcl_new_builder(scratch);
  tfcl_declarations list = tfcl_parse_declarations(&b, text);
  for (int i = 0; i < list.count; i++) {
    const tfcl_declaration *d = &list.at[i];
    callback("type", tfcl_format(scratch, "%s%s", d->type, d->is_list ? "[]" : ""), NULL);
    callback("name", d->name, NULL);
    callback("default", d->literal ? d->literal : "", NULL);
  }
  return tfcl_builder_status(&b);
}

// Sends the "type", "name" and "default" of each declaration.
TFCL_EXPORT int tfcl_python_parse_declarations(const char *text, tfcl_callback *callback) {
  return tfcl_report(TFCL_WITH_ARENA(parse_declarations, text, callback), callback);
}

static void send_module_types(tfcl_callback *callback, const char *key,
                              const tfcl_hlo_types *types) {
  for (int k = 0; k < types->count; k++)
    send_type(callback, key,
              &(tfcl_tensor){(tfcl_dtype)tfcl_hlo_element_type(&types->at[k]), types->at[k].shape});
}

static tfcl_status describe_module(tfcl_arena *scratch, const char *text, size_t length,
                                   tfcl_callback *callback) {
  tfcl_module module;
  TFCL_RETURN_IF_ERROR(tfcl_read_module(scratch, text, length, &module));
  tfcl_builder b = tfcl_new_builder(scratch);
  tfcl_build_module(&b, &module, NULL);
  send_module_types(callback, "input", &module.inputs);
  send_module_types(callback, "output", &module.outputs);
  return tfcl_builder_status(&b);
}

// Checks StableHLO text, and sends each "input" and then each "output".
TFCL_EXPORT int tfcl_python_describe_module(const char *text, size_t length,
                                            tfcl_callback *callback) {
  return tfcl_report(TFCL_WITH_ARENA(describe_module, text, length, callback), callback);
}

static tfcl_status trust_node(tfcl_arena *scratch, const char *bytes, size_t length,
                              tfcl_callback *callback) {
  if (!tfcl_all_tf_ops()) return TFCL_OK;  // The plugin is idle.
  const Tf__NodeDef *node = TFCL_PARSE(scratch, node_def, bytes, length);
  if (!node) return tfcl_error(TFCL_INTERNAL, "a node cannot be read");
  TFCL_RETURN_IF_ERROR(tfcl_trust(scratch, node));
  callback("known", "", NULL);
  if (tfcl_visible_device(0) && tfcl_resolve_op(scratch, node).def) callback("device", "", NULL);
  if (tfcl_library_op_of(scratch, node, TFCL_FOR_CPU, NULL)) callback("cpu", "", NULL);
  return TFCL_OK;
}

// Trusts a node's source. Sends "known" if TensorFlow has tfcl's ops, and then "device" and "cpu"
// for where the node can run.
TFCL_EXPORT int tfcl_python_trust(const char *node, size_t length, tfcl_callback *callback) {
  return tfcl_report(TFCL_WITH_ARENA(trust_node, node, length, callback), callback);
}

static tfcl_status infer_shapes(tfcl_arena *scratch, const char *bytes, size_t length,
                                const tfcl_tensor_info *given, int count, tfcl_callback *callback) {
  if (!tfcl_all_tf_ops()) return TFCL_OK;  // The plugin is idle.
  const Tf__NodeDef *node = TFCL_PARSE(scratch, node_def, bytes, length);
  if (!node) return tfcl_error(TFCL_INTERNAL, "a node cannot be read");
  tfcl_tensor *inputs = tfcl_arena_copy(scratch, given, count * sizeof *inputs);
  for (int k = 0; k < count; k++) tfcl_dtype_from((int)given[k].dtype, &inputs[k].dtype);
  tfcl_builder b = tfcl_new_builder(scratch);
  tfcl_library_use u = tfcl_infer_library_op(&b, node, inputs, count);
  if (!u.b) return tfcl_explain_unsupported(scratch, node);
  for (int k = 0; k < u.use.output_count && !b.error; k++)
    send_type(callback, "output", &u.use.outputs[k]);
  return tfcl_builder_status(&b);
}

// Sends the type and shape of each "output" of a library's op.
TFCL_EXPORT int tfcl_python_infer_shapes(const char *node, size_t length,
                                         const tfcl_tensor_info *inputs, int count,
                                         tfcl_callback *callback) {
  return tfcl_report(TFCL_WITH_ARENA(infer_shapes, node, length, inputs, count, callback),
                     callback);
}

static tfcl_status lower_block(tfcl_arena *scratch, const char *bytes, size_t length,
                               const tfcl_tensor_info *given, int count, bool fits,
                               tfcl_callback *callback) {
  const Tf__NodeDef *node = tfcl_all_tf_ops() ? TFCL_PARSE(scratch, node_def, bytes, length) : NULL;
  if (!node || !tfcl_visible_device(0) || !tfcl_resolve_op(scratch, node).def) return TFCL_OK;
  const Tf__ListValue *outputs = tfcl_list_attr(node, "Tout");
  tfcl_builder b = tfcl_new_builder(scratch);
  tfcl_value *in = TFCL_NEW(scratch, tfcl_value, count);
  tfcl_dtype dtype, *types = TFCL_NEW(scratch, tfcl_dtype, outputs->n_type);
  for (size_t k = 0; k < outputs->n_type; k++) tfcl_dtype_from(outputs->type[k], &types[k]);
  for (int k = 0; k < count && tfcl_dtype_from((int)given[k].dtype, &dtype); k++)
    in[k] = tfcl_add_param(&b, dtype, given[k].shape, false);
  int failed = -1;
  tfcl_args args = {.inputs = count, (int)outputs->n_type, in, .types = types};
  tfcl_custom *custom = tfcl_lower_programs(&b, node, &args, &failed);
  if (failed >= 0) callback("node", tfcl_format(scratch, "%d", failed), NULL);
  if (!custom) return tfcl_builder_status(&b);
  for (int k = 0; k < args.outputs; k++)
    send_type(callback, "output", &(tfcl_tensor){types[k], tfcl_outputs_of(custom)->at[k].shape});
  if (!fits) return TFCL_OK;
  tfcl_add_block_kernel(&b, custom, (tfcl_values){in, count},
                        TFCL_NEW(scratch, tfcl_value, args.outputs));
  if (!b.error && tfcl_elements(&custom->configurations.at[0].program->grid))
    tfcl_fit_kernel(&b, custom, &(tfcl_unit){scratch, &tfcl_visible_device(0)->target});
  return tfcl_builder_status(&b);
}

// Lowers a block kernel, if there is a device for it, and sends each "output". With `fits` it must
// also fit the first device. An error may come with the position of its "node".
TFCL_EXPORT int tfcl_python_lower_block(const char *node, size_t length,
                                        const tfcl_tensor_info *inputs, int count, bool fits,
                                        tfcl_callback *callback) {
  return tfcl_report(TFCL_WITH_ARENA(lower_block, node, length, inputs, count, fits, callback),
                     callback);
}
