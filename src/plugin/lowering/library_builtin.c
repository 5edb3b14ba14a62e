// library_builtin.c: lowers the built-in ops that a library's op calls.
#include "ops/lib/formula.h"
#include "plugin/lowering/lowering.h"

static void write_attr(tfcl_arena *arena, Tf__NodeDef *node, const Tf__AttrDef *attr,
                       const tfcl_attribute *from) {
  if (tfcl_equal(attr->type, "list(int)")) {
    Tf__ListValue *list = tfcl_add_list_attr(arena, node, attr->name);
    list->n_i = from->count, list->i = (int64_t *)from->integers;
  } else if (tfcl_is_one_of(attr->type, "int float bool")) {
    Tf__AttrValue *value = tfcl_add_attr(arena, node, attr->name);
    value->i = from->integer, value->f = (float)from->real;
  }
}

// Infers the type attributes from the inputs. A list argument takes all the surplus inputs.
static Tf__NodeDef *builtin_node(const tfcl_library_use *u, const Tf__OpDef *tf_op,
                                 const tfcl_value *inputs, int count) {
  tfcl_arena *arena = u->b->arena;
  Tf__NodeDef *node = tfcl_new_node_def(arena, tf_op->name, tf_op->name, NULL);
  int list_length = count + 1 - (int)tf_op->n_input_arg;
  for (int i = 0, k = 0; i < (int)tf_op->n_input_arg && k < count && list_length > 0; i++) {
    const Tf__ArgDef *arg = tf_op->input_arg[i];
    if (arg->type_attr)
      tfcl_set_type_attr(arena, node, arg->type_attr, tfcl_tf_type(inputs[k]->dtype));
    if (arg->number_attr) tfcl_add_attr(arena, node, arg->number_attr)->i = list_length;
    k += arg->number_attr ? list_length : 1;
  }
  // If an attribute is added twice, the first value wins.
  const tfcl_declarations *declared = &u->custom->configurations.at[0].attributes;
  for (size_t i = 0; i < tf_op->n_attr; i++) {
    const Tf__AttrDef *attr = tf_op->attr[i];
    const tfcl_declaration *d = tfcl_find_declaration(declared, attr->name);
    const Tf__AttrValue *replaced =
        tfcl_equal(u->node->op, TFCL_CUSTOM_OP) ? NULL : tfcl_node_attr(u->node, attr->name);
    if (d) write_attr(arena, node, attr, &d->value);
    if (replaced) *tfcl_add_attr(arena, node, attr->name) = *replaced;
  }
  return node;
}

const tfcl_value *tfcl_lower_builtin(const tfcl_library_use *u, const char *op,
                                     const tfcl_value *inputs, int count, int min_outputs) {
  tfcl_builder *b = u->b;
  const tfcl_op_def *def = tfcl_find_op(op);
  const Tf__OpDef *tf_op = tfcl_find_tf_op(op);
  if (!def || !tf_op || !tfcl_is_pure(def, tf_op)) {
    tfcl_fail(b, TFCL_INVALID_ARGUMENT, "tfcl has no built-in op %s that a library can use", op);
    return NULL;
  }
  const Tf__NodeDef *node = builtin_node(u, tf_op, inputs, count);
  tfcl_resolved_op resolved = tfcl_resolve_with(b->arena, node, def);
  bool valid =
      resolved.def && resolved.inputs.count == count && resolved.outputs.count >= min_outputs;
  for (int k = 0; valid && k < count; k++)
    valid = resolved.inputs.at[k].type == (int)tfcl_tf_type(inputs[k]->dtype);
  if (!tfcl_require(b, valid,
                    "the built-in %s does not take these inputs, or needs another attribute", op))
    return NULL;
  tfcl_computation *computation = TFCL_NEW(b->arena, tfcl_computation, 1);
  tfcl_import_op(&(tfcl_importer){b->arena, computation}, node, &resolved, false);
  tfcl_value *outputs = TFCL_NEW(b->arena, tfcl_value, resolved.outputs.count);
  tfcl_inline(b, computation, inputs, outputs);
  return b->error ? NULL : outputs;
}

bool tfcl_is_pure(const tfcl_op_def *def, const Tf__OpDef *tf_op) {
  for (size_t i = 0; i < tf_op->n_input_arg; i++)
    if (tf_op->input_arg[i]->type == TF_RESOURCE || tf_op->input_arg[i]->is_ref) return false;
  return def->lower && !def->shape_fn && !(def->flags & (TFCL_SEEDED | TFCL_IN_PLACE_INPUT));
}
