// custom.c: nodes of the op TfclCustom, which SavedModels hold. docs/custom-ops.md has the format.
#include <stdlib.h>
#include <string.h>

#include "base/key.h"
#include "base/settings.h"
#include "base/table.h"
#include "ops/formula.h"
#include "plugin/extensions.h"
#include "stablehlo/module.h"

enum { FORMAT = 1 };

// Trusted source is kept whole, since a fingerprint is no cryptographic hash.
typedef struct {
  tfcl_link link;
  size_t length;
  char key[];
} source;

static tfcl_table trusted;
static pthread_mutex_t trusted_lock = PTHREAD_MUTEX_INITIALIZER;

// The op as the node declares it.
static tfcl_op read_op(tfcl_arena *arena, const Tf__Node *node) {
#define READ(member) .member = tfcl_string_attr(arena, node, #member)
  const char *name = tfcl_string_attr(arena, node, "op");
  return (tfcl_op){name ? name : "", READ(inputs), READ(outputs), READ(elementwise),
                   READ(kernel),     READ(header), READ(scratch), READ(zeroed)};
#undef READ
}

static bool has_source(const tfcl_op *op) { return op->elementwise || op->kernel; }

static bool has_known_format(const Tf__Node *node) {
  const Tf__Value *format = tfcl_node_attr(node, "format");
  return format && format->integer == FORMAT;
}

// All of a node's text that reaches a kernel as it is. The rest gets there as names and numbers.
static tfcl_text source_key(tfcl_arena *scratch, const tfcl_op *op) {
  const char *texts[] = {op->inputs, op->outputs,     op->scratch,
                         op->header, op->elementwise, op->kernel};
  tfcl_text key = {.arena = scratch};
  for (size_t i = 0; i < TFCL_COUNT(texts); i++) tfcl_key_string(&key, texts[i]);
  return key;
}

static bool is_trusted(tfcl_arena *scratch, const tfcl_op *op) {
  if (tfcl_get_settings()->graph_kernels) return true;
  tfcl_text key = source_key(scratch, op);
  pthread_mutex_lock(&trusted_lock);
  const source *found = (const source *)tfcl_table_find(&trusted, tfcl_key_fingerprint(&key));
  pthread_mutex_unlock(&trusted_lock);
  return found && found->length == key.length && !memcmp(found->key, key.data, key.length);
}

tfcl_status tfcl_trust(tfcl_arena *scratch, const Tf__Node *node) {
  tfcl_op op = read_op(scratch, node);
  if (is_trusted(scratch, &op)) return TFCL_OK;
  tfcl_text key = source_key(scratch, &op);
  source *added = malloc(sizeof *added + key.length);
  if (!added) return tfcl_out_of_memory();
  *added = (source){{tfcl_key_fingerprint(&key)}, key.length};
  memcpy(added->key, key.data, key.length);
  pthread_mutex_lock(&trusted_lock);
  if (tfcl_table_find(&trusted, added->link.key))
    free(added);
  else
    tfcl_table_add(&trusted, &added->link);
  pthread_mutex_unlock(&trusted_lock);
  return TFCL_OK;
}

static int64_t next_size(tfcl_builder *b, tfcl_numbers *sizes) {
  if (!tfcl_require(b, sizes->count > 0, "its list of sizes is too short")) return 0;
  return sizes->count--, *sizes->at++;
}

static void read_sizes(tfcl_builder *b, tfcl_numbers *sizes, tfcl_configuration *c) {
  for (int k = 0; k < c->outputs.count; k++)
    for (int64_t rank = next_size(b, sizes); rank > 0 && !b->error; rank--)
      tfcl_shape_add(&c->outputs.at[k].shape, next_size(b, sizes));
  for (int d = 0; d < 3; d++) c->grid.items[d] = next_size(b, sizes);
  for (int d = 0; d < 3; d++) c->grid.group[d] = next_size(b, sizes);
}

static void lower_source(tfcl_builder *b, const tfcl_args *args, bool guarded) {
  const Tf__Node *node = tfcl_extension_of(args)->node;
  tfcl_op op = read_op(b->arena, node);
  tfcl_custom *custom = tfcl_declare_custom(b, &op, args);
  tfcl_declarations buffers = *tfcl_outputs_of(custom);
  tfcl_numbers sizes = op.kernel ? tfcl_known(b, args->in[args->inputs]) : (tfcl_numbers){0};
  char *lines = (char *)tfcl_string_attr(b->arena, node, "attributes");
  custom->configurations.count = 0;
  do {
    tfcl_configuration c = {tfcl_parse_declarations(b, strsep(&lines, "\n")), buffers};
    c.outputs.at = tfcl_arena_copy(b->arena, buffers.at, buffers.count * sizeof *buffers.at);
    if (op.kernel) read_sizes(b, &sizes, &c);
    TFCL_PUSH(b->arena, custom->configurations, c);
  } while (lines && !b->error);
  if (op.kernel)
    tfcl_lower_kernel(b, custom, args, guarded);
  else
    tfcl_lower_elementwise(b, custom, args);
}

// A module can only use the primitives, so unlike a kernel it needs no trust.
static bool has_module(const Tf__Node *node) {
  const Tf__Value *module = tfcl_node_attr(node, "module");
  return module && module->string.len;
}

static void lower_module(tfcl_builder *b, const tfcl_args *args) {
  const Tf__Node *node = tfcl_extension_of(args)->node;
  const char *text = tfcl_string_attr(b->arena, node, "module");
  tfcl_module module;
  if (!tfcl_adopt(b, tfcl_read_module(b->arena, text, strlen(text), &module))) return;
  if (tfcl_require(b, module.inputs.count == args->inputs && module.outputs.count == args->outputs,
                   "its module has other inputs or outputs"))
    tfcl_lower_module(b, &module, args->in, args->out, NULL);
}

static tfcl_value lower(tfcl_builder *b, const tfcl_args *args) {
  bool guarded = tfcl_int_attr(args, "guarded");
  tfcl_args own = *args;  // Without the sizes and the overruns.
  own.inputs--, own.outputs -= guarded;
  args->out[own.outputs] = tfcl_zeros(b, TFCL_BOOL, TFCL_SHAPE(0));
  const tfcl_extension *extension = tfcl_extension_of(args);
  if (has_module(extension->node))
    lower_module(b, &own);
  else
    (extension->source ? tfcl_lower_library_op : lower_source)(b, &own, guarded);
  return args->out[0];
}

const tfcl_op *tfcl_library_op_of(tfcl_arena *arena, const Tf__Node *node, tfcl_purpose purpose,
                                  const tfcl_loaded **library) {
  tfcl_op op = read_op(arena, node);
  const Tf__Value__List *inputs = tfcl_list_attr(node, "Tin");
  tfcl_dtype dtype;
  bool typed = inputs->n_types && tfcl_dtype_from(inputs->types[0], &dtype);
  if (!typed || has_source(&op) || has_module(node) || !has_known_format(node)) return NULL;
  return tfcl_find_library_op(op.name, dtype, purpose, library);
}

tfcl_interface tfcl_custom_interface(tfcl_arena *arena, const Tf__Node *node) {
  tfcl_op op = read_op(arena, node);
  const tfcl_loaded *library = NULL;
  const tfcl_op *entry = tfcl_library_op_of(arena, node, TFCL_FOR_DEVICE, &library);
  bool own = has_module(node) || (has_source(&op) && is_trusted(arena, &op));
  if (!entry && !(has_known_format(node) && own)) return (tfcl_interface){0};
  tfcl_extension *made = TFCL_NEW(arena, tfcl_extension, 1);
  *made = (tfcl_extension){
      {op.name, lower, TFCL_ANY_TYPE, .fixed = TFCL_ARG(1), .flags = TFCL_NARROW | TFCL_OPAQUE,
       .identity = library ? library->identity : TFCL_CUSTOM_OP},
      node,
      entry};
  tfcl_interface found = tfcl_interface_with(arena, node, &made->def);
  return (found.inputs.count > 1 || has_module(node)) && found.outputs.count ? found
                                                                             : (tfcl_interface){0};
}

tfcl_status tfcl_explain_refusal(tfcl_arena *scratch, const Tf__Node *node) {
  if (!tfcl_equal(node->op, TFCL_CUSTOM_OP))
    return tfcl_error(TFCL_UNIMPLEMENTED, "tfcl has no formula for %s in these types", node->op);
  tfcl_op op = read_op(scratch, node);
  if (!has_known_format(node))
    return tfcl_error(TFCL_UNIMPLEMENTED, "the custom op %s was saved by a later release of tfcl",
                      op.name);
  if (has_source(&op) && !is_trusted(scratch, &op))
    return tfcl_error(
        TFCL_PERMISSION_DENIED,
        "the kernel of %s came with a model, would run as native code, and has no fallback. If you "
        "trust the model, call tfcl.trust(path) before you load it, or set TFCL_GRAPH_KERNELS=1",
        op.name);
  if (tfcl_custom_interface(scratch, node).def)
    return tfcl_error(TFCL_UNIMPLEMENTED,
                      "%s runs only on an OpenCL device. To run it here, give it a fallback: "
                      "fallback=, or set_fallback()",
                      op.name);
  if (has_source(&op) || has_module(node))
    return tfcl_error(TFCL_UNIMPLEMENTED,
                      "the device lacks a type that %s is used in, and it has no fallback",
                      op.name);
  return tfcl_error(TFCL_NOT_FOUND,
                    "no kernel library has %s for these types on this device: load one with "
                    "tfcl.load_library() or TFCL_KERNEL_PATH",
                    op.name);
}
