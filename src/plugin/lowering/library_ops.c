// library_ops.c: lowers a library's op, which may stand for a built-in one.
#include "base/log.h"
#include "ops/lib/formula.h"
#include "plugin/lowering/lowering.h"

// Any entry for the type may have the shape function.
static void find_shapes(tfcl_library_use *u, const tfcl_op *op) {
  if (u->b->error) return;
  if (!op->shape)
    op = tfcl_find_library_op(op->name, u->use.inputs[0].dtype, TFCL_FOR_SHAPES, NULL);
  const tfcl_declarations *buffers = tfcl_outputs_of(u->custom);
  // Another entry's function may have more scratch buffers to set.
  tfcl_tensor *room = TFCL_NEW(u->b->arena, tfcl_tensor, TFCL_MAX_OUTPUTS);
  for (int k = 0; k < buffers->count; k++) room[k] = u->use.outputs[k];
  u->use.outputs = room;
  if (op) op->shape(&u->use);
  for (int k = 0; k < buffers->count; k++) {
    tfcl_declaration *d = &buffers->at[k];
    if (!tfcl_take_shape(&room[k].shape, &d->shape))
      tfcl_fail(u->b, TFCL_INVALID_ARGUMENT,
                op ? "%s has no valid shape" : "the shapes do not broadcast to one for %s",
                d->name);
    room[k] = (tfcl_tensor){d->dtype, d->shape};
  }
}

static void lower_kernel(tfcl_library_use *u, const tfcl_op *op, const tfcl_args *args,
                         bool guarded) {
  find_shapes(u, op);
  if (u->b->error) return;
  tfcl_grid *grid = &u->custom->configurations.at[0].grid;
  *grid = (tfcl_grid){{tfcl_elements(&u->use.outputs[0].shape), 1, 1}};
  if (op->grid) op->grid(&u->use, grid);
  tfcl_lower_kernel(u->b, u->custom, args, guarded);
}

static void lower_formula(tfcl_library_use *u, const tfcl_op *op, const tfcl_args *args) {
  tfcl_builder *b = u->b;
  tfcl_value *inputs = TFCL_NEW(b->arena, tfcl_value, args->inputs);
  for (int k = 0; k < args->inputs; k++) inputs[k] = tfcl_widen(b, args->in[k]);
  tfcl_value *made = TFCL_NEW(b->arena, tfcl_value, args->outputs);
  if (op->formula) op->formula(&u->use, inputs, made);
  const tfcl_value *outputs =
      op->formula ? made : tfcl_lower_builtin(u, op->builtin, inputs, args->inputs, args->outputs);
  for (int k = 0; k < args->outputs && !b->error; k++) {
    tfcl_require(b, outputs[k] != NULL, "its formula gives no %s",
                 tfcl_outputs_of(u->custom)->at[k].name);
    args->out[k] = outputs[k];
  }
}

static void lower_use(tfcl_library_use *u, const tfcl_op *op, const tfcl_args *args, bool guarded) {
  if (u->b->error) return;
  if (op->kernel)
    lower_kernel(u, op, args, guarded);
  else if (op->elementwise)
    tfcl_lower_elementwise(u->b, u->custom, args);
  else
    lower_formula(u, op, args);
}

void tfcl_lower_library_op(tfcl_builder *b, const tfcl_args *args, bool guarded) {
  const tfcl_extension *self = tfcl_extension_of(args);
  tfcl_library_use u = tfcl_begin_use(b, self->source, self->node, args);
  lower_use(&u, self->source, args, guarded);
}

tfcl_library_use tfcl_infer_library_op(tfcl_builder *b, const Tf__Node *node,
                                       const tfcl_tensor *inputs, int count) {
  const tfcl_op *on_device = tfcl_library_op_of(b->arena, node, TFCL_FOR_DEVICE, NULL);
  const tfcl_op *on_cpu = tfcl_library_op_of(b->arena, node, TFCL_FOR_CPU, NULL);
  const Tf__Value__List *list = tfcl_list_attr(node, "Tout");
  if ((!on_device && !on_cpu) || !list->n_types) return (tfcl_library_use){0};
  int outputs = (int)list->n_types;
  tfcl_dtype *dtypes = TFCL_NEW(b->arena, tfcl_dtype, outputs);
  tfcl_args args = {.inputs = count,
                    outputs,
                    TFCL_NEW(b->arena, tfcl_value, count),
                    TFCL_NEW(b->arena, tfcl_value, outputs),
                    dtypes};
  for (int k = 0; k < count; k++)
    args.in[k] = tfcl_add_param(b, inputs[k].dtype, inputs[k].shape, false);
  for (int k = 0; k < outputs; k++)
    tfcl_require(b, tfcl_dtype_from(list->types[k], &dtypes[k]),
                 "an output has a type that tfcl lacks");
  const tfcl_op *op = on_cpu ? on_cpu : on_device;
  tfcl_library_use u = tfcl_begin_use(b, op, node, &args);
  // A formula's shapes need no shape function.
  if (on_device && !op->shape && !b->error) {
    tfcl_library_use lowered = tfcl_begin_use(b, on_device, node, &args);
    lower_use(&lowered, on_device, &args, false);
    for (int k = 0; k < outputs && !b->error; k++) u.use.outputs[k].shape = args.out[k]->shape;
  }
  find_shapes(&u, op);
  return u;
}

// The built-in formula checks the arguments and gives the shapes; its nodes go unused.
static tfcl_value lower_replacement(tfcl_builder *b, const tfcl_args *args) {
  const tfcl_extension *self = tfcl_extension_of(args);
  tfcl_library_use u = tfcl_begin_use(b, self->source, self->node, args);
  const tfcl_value *usual =
      tfcl_lower_builtin(&u, args->def->name, args->in, args->inputs, args->outputs);
  for (int k = 0; k < args->outputs && !b->error; k++) u.use.outputs[k].shape = usual[k]->shape;
  lower_use(&u, self->source, args, false);
  for (int k = 0; k < args->outputs && !b->error; k++)
    tfcl_require(b, tfcl_same_shape(&args->out[k]->shape, &usual[k]->shape),
                 "the library's op gives %s, and the built-in one %s",
                 tfcl_type_text(b->arena, args->out[k]), tfcl_type_text(b->arena, usual[k]));
  return args->out[0];
}

static bool can_be_replaced(const char *op) {
  const tfcl_op_def *def = tfcl_find_op(op);
  const Tf__Op *schema = tfcl_schema_of(op);
  return def && schema && tfcl_is_plain(def, schema) && !(def->flags & TFCL_CLUSTER_ONLY);
}

void tfcl_replace_formula(tfcl_arena *arena, const Tf__Node *node, tfcl_interface *interface) {
  const tfcl_loaded_library *library = tfcl_first_library();
  tfcl_dtype dtype;
  if (!library || !library->on_path || !interface->inputs.count ||
      !tfcl_dtype_from(interface->inputs.at[0].type, &dtype))
    return;
  const tfcl_op *op = tfcl_find_library_op(node->op, dtype, TFCL_FOR_DEVICE, &library);
  if (!op || !library->on_path || !can_be_replaced(node->op)) return;
  tfcl_extension *made = TFCL_NEW(arena, tfcl_extension, 1);
  *made = (tfcl_extension){*interface->def, node, op};
  made->def.lower = lower_replacement, made->def.identity = library->identity;
  made->def.flags |= TFCL_NO_UPCAST | TFCL_OPAQUE;
  interface->def = &made->def;
}

void tfcl_check_replacements(void) {
  for (const tfcl_loaded_library *library = tfcl_first_library(); library; library = library->next)
    for (const tfcl_op *op = library->ops; op < library->ops + library->count; op++)
      if (tfcl_schema_of(op->name) && !can_be_replaced(op->name))
        tfcl_warn(
            "%s does not replace TensorFlow's %s: tfcl has no kernel for that op, or it has state",
            library->path, op->name);
}
