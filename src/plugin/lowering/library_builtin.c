// library_builtin.c: lowers the built-in ops that a library's op asks for.
#include "ops/lib/formula.h"
#include "plugin/lowering/lowering.h"

static void write_attr(tfcl_arena *arena, Tf__Node *node, const Tf__Op__Attr *attr,
                       const tfcl_attribute *from) {
  if (tfcl_equal(attr->kind, "list(int)")) {
    Tf__Value__List *list = tfcl_add_list_attr(arena, node, attr->name);
    list->n_integers = from->count, list->integers = (int64_t *)from->integers;
  } else if (tfcl_is_one_of(attr->kind, "int float bool")) {
    Tf__Value *value = tfcl_add_attr(arena, node, attr->name);
    value->integer = from->integer, value->real = (float)from->real;
  }
}

// Types follow from the inputs, and a list takes the inputs that the other arguments leave over.
static Tf__Node *builtin_node(const tfcl_library_use *u, const Tf__Op *schema,
                              const tfcl_value *inputs, int count) {
  tfcl_arena *arena = u->b->arena;
  Tf__Node *node = tfcl_new_node(arena, schema->name, schema->name, NULL);
  int listed = count + 1 - (int)schema->n_inputs;
  for (int i = 0, k = 0; i < (int)schema->n_inputs && k < count && listed > 0; i++) {
    const Tf__Op__Arg *arg = schema->inputs[i];
    if (arg->type_attr)
      tfcl_set_type_attr(arena, node, arg->type_attr, tfcl_tf_type(inputs[k]->dtype));
    if (arg->count_attr) tfcl_add_attr(arena, node, arg->count_attr)->integer = listed;
    k += arg->count_attr ? listed : 1;
  }
  // Of two attributes with one name, the first counts.
  const tfcl_declarations *own = &u->custom->configurations.at[0].attributes;
  for (size_t i = 0; i < schema->n_attrs; i++) {
    const Tf__Op__Attr *attr = schema->attrs[i];
    const tfcl_declaration *d = tfcl_find_declaration(own, attr->name);
    const Tf__Value *replaced =
        tfcl_equal(u->node->op, TFCL_CUSTOM_OP) ? NULL : tfcl_node_attr(u->node, attr->name);
    if (d) write_attr(arena, node, attr, &d->value);
    if (replaced) *tfcl_add_attr(arena, node, attr->name) = *replaced;
  }
  return node;
}

const tfcl_value *tfcl_lower_builtin(const tfcl_library_use *u, const char *op,
                                     const tfcl_value *inputs, int count, int at_least) {
  tfcl_builder *b = u->b;
  const tfcl_op_def *def = tfcl_find_op(op);
  const Tf__Op *schema = tfcl_schema_of(op);
  if (!def || !schema || !tfcl_is_plain(def, schema)) {
    tfcl_fail(b, TFCL_INVALID_ARGUMENT, "tfcl has no built-in op %s that a library can use", op);
    return NULL;
  }
  const Tf__Node *node = builtin_node(u, schema, inputs, count);
  tfcl_interface ports = tfcl_interface_with(b->arena, node, def);
  bool fits = ports.def && ports.inputs.count == count && ports.outputs.count >= at_least;
  for (int k = 0; fits && k < count; k++)
    fits = ports.inputs.at[k].type == (int)tfcl_tf_type(inputs[k]->dtype);
  if (!tfcl_require(b, fits,
                    "the built-in %s does not take these inputs, or needs another attribute", op))
    return NULL;
  tfcl_computation *computation = TFCL_NEW(b->arena, tfcl_computation, 1);
  tfcl_read_op(&(tfcl_step_reader){b->arena, computation}, node, &ports, false);
  tfcl_value *outputs = TFCL_NEW(b->arena, tfcl_value, ports.outputs.count);
  tfcl_inline(b, computation, inputs, outputs);
  return b->error ? NULL : outputs;
}

bool tfcl_is_plain(const tfcl_op_def *def, const Tf__Op *schema) {
  for (size_t i = 0; i < schema->n_inputs; i++)
    if (schema->inputs[i]->type == TF_RESOURCE || schema->inputs[i]->is_reference) return false;
  return def->lower && !def->shape_fn && !(def->flags & (TFCL_SEEDED | TFCL_IN_PLACE_INPUT));
}
