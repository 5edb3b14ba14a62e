// library_use.c: sets up one use of a library's op.
#include "ops/lib/formula.h"
#include "plugin/lowering/lowering.h"

// Converts a built-in op's attribute for a library that replaces the op. False if it is missing.
static bool read_attr(tfcl_arena *arena, const Tf__AttrValue *value, tfcl_attribute *out) {
  if (!value) return false;
  int64_t integer = value->has_b ? value->b : value->i;
  *out = (tfcl_attribute){integer, value->has_f ? value->f : (double)integer};
  const Tf__ListValue *list = value->list;
  if (!list) return true;
  out->count = (int64_t)(list->n_f ? list->n_f : list->n_i);
  double *reals = TFCL_NEW(arena, double, out->count);
  for (int i = 0; i < out->count; i++) reals[i] = list->n_f ? list->f[i] : (double)list->i[i];
  out->reals = reals;
  out->integers = list->n_f ? TFCL_NEW(arena, int64_t, out->count) : list->i;
  return true;
}

static void set_attributes(const tfcl_library_use *u) {
  tfcl_builder *b = u->b;
  bool replaces = !tfcl_equal(u->node->op, TFCL_CUSTOM_OP);
  tfcl_declarations given = tfcl_parse_declarations(
      b, replaces ? NULL : tfcl_string_attr(b->arena, u->node, "attributes"));
  const tfcl_declarations *declared = &u->custom->configurations.at[0].attributes;
  for (int i = 0; i < declared->count; i++) {
    tfcl_declaration *d = &declared->at[i];
    const tfcl_declaration *other = tfcl_find_declaration(&given, d->name);
    if (other) d->value = other->value;
    bool set =
        replaces ? read_attr(b->arena, tfcl_node_attr(u->node, d->name), &d->value) : other != NULL;
    tfcl_require(b, set || d->literal, "the attribute %s has no value", d->name);
  }
}

tfcl_library_use tfcl_begin_use(tfcl_builder *b, const tfcl_op *op, const Tf__NodeDef *node,
                                const tfcl_args *args) {
  tfcl_library_use u = {{&tfcl_library_functions, args->inputs, args->outputs},
                        b,
                        node,
                        tfcl_declare_custom(b, op, args)};
  set_attributes(&u);
  tfcl_tensor *inputs = TFCL_NEW(b->arena, tfcl_tensor, args->inputs);
  for (int k = 0; k < args->inputs; k++)
    inputs[k] = (tfcl_tensor){args->in[k]->dtype, args->in[k]->shape};
  u.use.inputs = inputs;
  tfcl_shape common;
  if (!tfcl_common_shape(&u.custom->inputs, &common)) common = TFCL_SHAPE(-1);
  const tfcl_declarations *buffers = tfcl_outputs_of(u.custom);
  u.use.outputs = TFCL_NEW(b->arena, tfcl_tensor, buffers->count);
  for (int k = 0; k < buffers->count; k++)
    u.use.outputs[k] = (tfcl_tensor){buffers->at[k].dtype, common};
  return u;
}
