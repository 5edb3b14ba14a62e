// custom.c: lowers TfclCustom nodes. SavedModels store them; docs/formats.md has the format.
#include <string.h>

#include "ir/block.h"
#include "ops/lib/formula.h"
#include "plugin/lowering/lowering.h"
#include "stablehlo/module.h"

static int64_t next_size(tfcl_builder *b, tfcl_int_list *sizes) {
  if (!tfcl_require(b, sizes->count > 0, "its list of sizes is too short")) return 0;
  return sizes->count--, *sizes->at++;
}

static void read_sizes(tfcl_builder *b, tfcl_int_list *sizes, tfcl_configuration *c) {
  for (int k = 0; k < c->outputs.count; k++)
    for (int64_t rank = next_size(b, sizes); rank > 0 && !b->error; rank--)
      tfcl_shape_add(&c->outputs.at[k].shape, next_size(b, sizes));
  for (int d = 0; d < 3; d++) c->grid.items[d] = next_size(b, sizes);
  for (int d = 0; d < 3; d++) c->grid.group[d] = next_size(b, sizes);
}

static void lower_source(tfcl_builder *b, const tfcl_args *args, bool guarded) {
  const Tf__NodeDef *node = tfcl_user_formula_of(args)->node;
  tfcl_op op = tfcl_declared_op(b->arena, node);
  tfcl_custom *custom = tfcl_declare_custom(b, &op, args);
  tfcl_declarations buffers = *tfcl_outputs_of(custom);
  tfcl_int_list sizes =
      op.kernel ? tfcl_const_values(b, args->in[args->inputs]) : (tfcl_int_list){0};
  char *lines = (char *)tfcl_string_attr(b->arena, node, "attributes");
  custom->configurations.count = 0;
  do {
    char *line = lines;
    if (line && (lines = strchr(line, '\n'))) *lines++ = '\0';
    tfcl_configuration c = {tfcl_parse_declarations(b, line), buffers};
    c.outputs.at = tfcl_arena_copy(b->arena, buffers.at, buffers.count * sizeof *buffers.at);
    if (op.kernel) read_sizes(b, &sizes, &c);
    TFCL_PUSH(b->arena, custom->configurations, c);
  } while (lines && !b->error);
  if (op.kernel)
    tfcl_lower_kernel(b, custom, args, guarded);
  else
    tfcl_lower_elementwise(b, custom, args, guarded);
}

static void lower_module(tfcl_builder *b, const tfcl_args *args) {
  const Tf__NodeDef *node = tfcl_user_formula_of(args)->node;
  const char *text = tfcl_string_attr(b->arena, node, "module");
  tfcl_module module;
  if (!tfcl_record_status(b, tfcl_read_module(b->arena, text, strlen(text), &module))) return;
  tfcl_complex *in = TFCL_NEW(b->arena, tfcl_complex, args->inputs + args->outputs);
  tfcl_complex *out = in + args->inputs;
  for (int k = 0; k < args->inputs; k++) in[k] = tfcl_complex_input(args, k);
  if (tfcl_require(b, module.inputs.count == args->inputs && module.outputs.count == args->outputs,
                   "its module has other inputs or outputs"))
    tfcl_lower_module(b, &module, in, out, NULL);
  for (int k = 0; k < args->outputs && !b->error; k++)
    args->out[k] = tfcl_complex_output(args, k, out[k]);
}

static void lower_block(tfcl_builder *b, const tfcl_args *args) {
  tfcl_custom *custom = tfcl_lower_programs(b, tfcl_user_formula_of(args)->node, args, &(int){0});
  if (custom) tfcl_add_block_kernel(b, custom, (tfcl_values){args->in, args->inputs}, args->out);
}

static tfcl_value lower(tfcl_builder *b, const tfcl_args *args) {
  bool guarded = tfcl_int_attr(args, "guarded");
  tfcl_args declared = *args;  // Without the `sizes` input and the guard's output.
  declared.inputs--, declared.outputs -= guarded;
  args->out[declared.outputs] = tfcl_zeros(b, TFCL_BOOL, TFCL_SHAPE(0));
  const tfcl_user_formula *formula = tfcl_user_formula_of(args);
  if (tfcl_has_programs(formula->node))
    lower_block(b, &declared);
  else if (tfcl_has_module(formula->node))
    lower_module(b, &declared);
  else
    (formula->impl ? tfcl_lower_library_op : lower_source)(b, &declared, guarded);
  return args->out[0];
}

tfcl_resolved_op tfcl_resolve_custom(tfcl_arena *arena, const Tf__NodeDef *node) {
  tfcl_op op = tfcl_declared_op(arena, node);
  const tfcl_loaded_library *library = NULL;
  const tfcl_op *entry = tfcl_library_op_of(arena, node, TFCL_FOR_DEVICE, &library);
  const char *identity = tfcl_has_programs(node) ? tfcl_programs_identity(arena, node)
                         : library               ? library->identity
                                                 : TFCL_CUSTOM_OP;
  bool runnable = tfcl_has_module(node) || tfcl_has_programs(node) ||
                  (tfcl_has_source(&op) && tfcl_is_trusted(arena, &op));
  if (!entry && !(tfcl_has_known_format(node) && runnable)) return (tfcl_resolved_op){0};
  tfcl_user_formula *formula = TFCL_NEW(arena, tfcl_user_formula, 1);
  uint32_t types = TFCL_ANY_TYPE | (tfcl_has_module(node) ? TFCL_COMPLEX : 0);
  *formula = (tfcl_user_formula){{op.name, lower, types, .const_args = TFCL_ARG(1),
                                  .flags = TFCL_NO_UPCAST | TFCL_OPAQUE, .identity = identity},
                                 node,
                                 entry};
  tfcl_resolved_op found = tfcl_resolve_with(arena, node, &formula->def);
  bool has_operands = found.inputs.count > 1 || tfcl_has_module(node);
  return has_operands && found.outputs.count ? found : (tfcl_resolved_op){0};
}

tfcl_status tfcl_explain_unsupported(tfcl_arena *scratch, const Tf__NodeDef *node) {
  if (!tfcl_equal(node->op, TFCL_CUSTOM_OP))
    return tfcl_error(TFCL_UNIMPLEMENTED, "tfcl has no formula for %s in these types", node->op);
  tfcl_op op = tfcl_declared_op(scratch, node);
  if (!tfcl_has_known_format(node))
    return tfcl_error(TFCL_UNIMPLEMENTED, "the custom op %s was saved by a later release of tfcl",
                      op.name);
  if (tfcl_has_source(&op) && !tfcl_is_trusted(scratch, &op))
    return tfcl_error(
        TFCL_PERMISSION_DENIED,
        "the kernel of %s came with a model, would run as native code, and has no fallback. If you "
        "trust the model, call tfcl.trust(path) before you load it, or set TFCL_GRAPH_KERNELS=1",
        op.name);
  if (tfcl_resolve_custom(scratch, node).def)
    return tfcl_error(TFCL_UNIMPLEMENTED,
                      "%s runs only on an OpenCL device. To run it here, give it a fallback: "
                      "fallback=, or set_fallback()",
                      op.name);
  if (tfcl_has_source(&op) || tfcl_has_module(node) || tfcl_has_programs(node))
    return tfcl_error(TFCL_UNIMPLEMENTED,
                      "the device lacks a type that %s is used in, and it has no fallback",
                      op.name);
  return tfcl_error(TFCL_NOT_FOUND,
                    "no kernel library has %s for these types on this device: load one with "
                    "tfcl.load_library() or TFCL_KERNEL_PATH",
                    op.name);
}
