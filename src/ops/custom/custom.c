// custom.c: binds a custom op's type templates, checks its shapes, and adds its nodes.
#include "ops/custom/custom.h"

#include <ctype.h>
#include <string.h>

#include "ops/lib/formula.h"

enum { MARGIN = 1 << 14 };  // Guard elements on each side of a buffer, to detect overruns.

// A type template is bound at its first use. `actual` is null for a scratch buffer.
static void bind_type(tfcl_builder *b, tfcl_custom *custom, tfcl_declaration *d,
                      const tfcl_dtype *actual) {
  const tfcl_declaration *bound = tfcl_find_declaration(&custom->templates, d->type);
  if (bound) {
    d->dtype = bound->dtype;
  } else if (!tfcl_parse_dtype(d->type, &d->dtype)) {
    if (!actual || !isupper((unsigned char)*d->type)) {
      tfcl_fail(b, TFCL_INVALID_ARGUMENT, "%s has the unknown type %s", d->name, d->type);
      return;
    }
    d->dtype = *actual;
    TFCL_PUSH(b->arena, custom->templates, (tfcl_declaration){.name = d->type, .dtype = *actual});
  }
  if (actual)
    tfcl_require(b, d->dtype == *actual, "%s must be %s, not %s", d->name,
                 tfcl_dtype_name(d->dtype), tfcl_dtype_name(*actual));
}

tfcl_custom *tfcl_declare_custom(tfcl_builder *b, const tfcl_op *op, const tfcl_args *args) {
  tfcl_custom *custom = TFCL_NEW(b->arena, tfcl_custom, 1);
  *custom = (tfcl_custom){op->name, op->header, op->kernel ? op->kernel : op->elementwise};
  custom->inputs = tfcl_parse_declarations(b, op->inputs);
  tfcl_declarations outputs = tfcl_parse_declarations(b, op->outputs);
  tfcl_declarations scratch = tfcl_parse_declarations(b, op->scratch);
  tfcl_require(b, tfcl_is_identifier(op->name), "an op's name must be an identifier");
  tfcl_require(b, custom->inputs.count == args->inputs && outputs.count == args->outputs,
               "it has %d inputs and %d outputs, and %s declares %d and %d", args->inputs,
               args->outputs, op->name, custom->inputs.count, outputs.count);
  for (int k = 0; k < scratch.count; k++) TFCL_PUSH(b->arena, outputs, scratch.at[k]);
  tfcl_require(b, args->inputs && args->inputs <= TFCL_MAX_INPUTS, "an op has from 1 to %d inputs",
               TFCL_MAX_INPUTS);
  tfcl_require(b, args->outputs && outputs.count <= TFCL_MAX_OUTPUTS,
               "an op has from 1 to %d outputs and scratch buffers", TFCL_MAX_OUTPUTS);
  for (int k = 0; k < custom->inputs.count && !b->error; k++) {
    bind_type(b, custom, &custom->inputs.at[k], &args->in[k]->dtype);
    custom->inputs.at[k].shape = args->in[k]->shape;
  }
  for (int k = 0; k < outputs.count && !b->error; k++) {
    bind_type(b, custom, &outputs.at[k], k < args->outputs ? &args->types[k] : NULL);
    outputs.at[k].zeroed = op->zeroed && tfcl_is_one_of(outputs.at[k].name, op->zeroed);
  }
  TFCL_PUSH(b->arena, custom->configurations,
            (tfcl_configuration){tfcl_parse_declarations(b, op->attributes), outputs});
  return custom;
}

bool tfcl_common_shape(const tfcl_declarations *inputs, tfcl_shape *shape) {
  *shape = TFCL_SCALAR;
  for (int k = 0; k < inputs->count; k++) {
    tfcl_shape so_far = *shape;
    if (!tfcl_broadcast_shape(&so_far, &inputs->at[k].shape, shape)) return false;
  }
  return true;
}

static void widen_all(tfcl_declarations *list) {
  for (int i = 0; i < list->count; i++) list->at[i].dtype = tfcl_wide_type(list->at[i].dtype);
}

// Upcasts half types, so that the user's source sees only float32.
static tfcl_node make_custom_node(tfcl_builder *b, tfcl_opcode op, tfcl_custom *custom,
                                  const tfcl_args *args) {
  widen_all(&custom->templates);
  widen_all(&custom->inputs);
  for (int c = 0; c < custom->configurations.count; c++)
    widen_all(&custom->configurations.at[c].outputs);
  tfcl_node node = {op, TFCL_U8};
  node.custom.source = custom;
  for (int k = 0; k < args->inputs; k++) node.in[k] = tfcl_widen(b, args->in[k]);
  return node;
}

void tfcl_lower_elementwise(tfcl_builder *b, tfcl_custom *custom, const tfcl_args *args,
                            bool guarded) {
  if (b->error) return;
  custom->margin = guarded;
  tfcl_node node = make_custom_node(b, TFCL_CUSTOM, custom, args);
  tfcl_require(b, tfcl_common_shape(&custom->inputs, &node.shape), "the shapes do not broadcast");
  for (int k = 0; k < args->inputs; k++) node.in[k] = tfcl_broadcast(b, node.in[k], node.shape);
  for (int k = 0; k < args->outputs; k++) {
    node.dtype = tfcl_outputs_of(custom)->at[k].dtype;
    node.custom.output = k;
    args->out[k] = tfcl_add_node(b, node);
  }
}

// Checks every configuration's grid and output shapes. Returns whether there is work to launch.
static bool validate_launch(tfcl_builder *b, const tfcl_custom *custom, int outputs) {
  bool has_work = true;
  for (int c = 0; c < custom->configurations.count; c++) {
    const tfcl_configuration *configuration = &custom->configurations.at[c];
    const int64_t *items = configuration->grid.items, *group = configuration->grid.group;
    for (int d = 0; d < 3; d++) {
      tfcl_require_int32_positions(b, items[d], custom->name);
      tfcl_require(b,
                   items[d] >= 0 && group[d] <= INT32_MAX && (group[0] ? group[d] > 0 : !group[d]),
                   "a grid of %s with groups of %s cannot be launched",
                   tfcl_shape_text(b->arena, &TFCL_SHAPE(items[0], items[1], items[2])),
                   tfcl_shape_text(b->arena, &TFCL_SHAPE(group[0], group[1], group[2])));
      has_work = has_work && items[d];
    }
    for (int k = 0; k < configuration->outputs.count; k++) {
      const tfcl_declaration *d = &configuration->outputs.at[k];
      tfcl_zeros(b, d->dtype, d->shape);  // The builder checks the shape.
      tfcl_require(
          b, k >= outputs || tfcl_same_shape(&d->shape, &tfcl_outputs_of(custom)->at[k].shape),
          "the shape of %s depends on the configuration", d->name);
    }
  }
  return has_work && !b->error;
}

static tfcl_value margin_overwritten(tfcl_builder *b, tfcl_value buffer, int64_t elements) {
  tfcl_dtype bits = tfcl_unsigned_type(tfcl_dtype_size(buffer->dtype));
  uint64_t pattern;
  memset(&pattern, TFCL_MARGIN_BYTE, sizeof pattern);
  tfcl_value changed = buffer->dtype == TFCL_BOOL
                           ? tfcl_not(b, buffer)
                           : tfcl_ne(b, tfcl_bitcast(b, buffer, bits),
                                     tfcl_constant(b, bits, TFCL_SCALAR, &pattern));
  tfcl_value position = tfcl_plus(b, tfcl_iota(b, TFCL_I32, buffer->shape, 0), -MARGIN);
  tfcl_value outside = tfcl_not(b, tfcl_in_range(b, position, elements));
  return tfcl_reduce(b, TFCL_OR, tfcl_and(b, changed, outside), 1);
}

void tfcl_lower_kernel(tfcl_builder *b, tfcl_custom *custom, const tfcl_args *args, bool guarded) {
  if (b->error) return;
  custom->margin = guarded ? MARGIN : 0;
  tfcl_node node = make_custom_node(b, TFCL_KERNEL, custom, args);
  for (int k = 0; k < args->inputs; k++)  // An empty tensor has no address.
    if (!tfcl_size(node.in[k])) node.in[k] = tfcl_zeros(b, node.in[k]->dtype, TFCL_SCALAR);
  tfcl_value kernel = validate_launch(b, custom, args->outputs) ? tfcl_add_node(b, node) : NULL;

  const tfcl_declarations *outputs = tfcl_outputs_of(custom);
  tfcl_value overruns[TFCL_MAX_OUTPUTS];
  for (int k = 0; k < outputs->count && !b->error; k++) {
    const tfcl_declaration *d = &outputs->at[k];
    tfcl_value x = tfcl_zeros(b, d->dtype, d->shape);
    overruns[k] = tfcl_zeros(b, TFCL_BOOL, TFCL_SCALAR);
    tfcl_value buffer = kernel ? b->graph.nodes.at[kernel->id + 1 + k] : NULL;
    if (buffer && guarded) overruns[k] = margin_overwritten(b, buffer, tfcl_size(x));
    if (buffer && tfcl_size(x))
      x = guarded ? tfcl_reshape(b, tfcl_slice(b, buffer, 0, MARGIN, tfcl_size(x)), d->shape)
                  : buffer;
    if (k < args->outputs) args->out[k] = x;
  }
  if (guarded && !b->error) args->out[args->outputs] = tfcl_stack(b, overruns, outputs->count, 0);
}
