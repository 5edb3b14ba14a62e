// library_ops.c: lowers a library's op, either as a custom op or in place of a built-in op.
#include "base/log.h"
#include "ops/lib/formula.h"
#include "plugin/lowering/lowering.h"

// The shape function may be in any of the op's entries for this type.
static void infer_shapes(tfcl_library_use *u, const tfcl_op *op) {
  if (u->b->error) return;
  if (!op->shape)
    op = tfcl_find_library_op(op->name, u->use.inputs[0].dtype, TFCL_FOR_SHAPES, NULL);
  const tfcl_declarations *buffers = tfcl_outputs_of(u->custom);
  // Another entry's shape function may set more scratch buffers than this entry has.
  tfcl_tensor *outputs = TFCL_NEW(u->b->arena, tfcl_tensor, TFCL_MAX_OUTPUTS);
  for (int k = 0; k < buffers->count; k++) outputs[k] = u->use.outputs[k];
  u->use.outputs = outputs;
  if (op) op->shape(&u->use);
  for (int k = 0; k < buffers->count; k++) {
    tfcl_declaration *d = &buffers->at[k];
    if (!tfcl_copy_valid_shape(&outputs[k].shape, &d->shape))
      tfcl_fail(u->b, TFCL_INVALID_ARGUMENT,
                op ? "%s has no valid shape" : "the shapes do not broadcast to one for %s",
                d->name);
    outputs[k] = (tfcl_tensor){d->dtype, d->shape};
  }
}

static void lower_kernel(tfcl_library_use *u, const tfcl_op *op, const tfcl_args *args,
                         bool guarded) {
  infer_shapes(u, op);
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
  tfcl_value *results = TFCL_NEW(b->arena, tfcl_value, args->outputs);
  if (op->formula) op->formula(&u->use, inputs, results);
  const tfcl_value *outputs =
      op->formula ? results
                  : tfcl_lower_builtin(u, op->builtin, inputs, args->inputs, args->outputs);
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
    tfcl_lower_elementwise(u->b, u->custom, args, guarded);
  else
    lower_formula(u, op, args);
}

void tfcl_lower_library_op(tfcl_builder *b, const tfcl_args *args, bool guarded) {
  const tfcl_user_formula *self = tfcl_user_formula_of(args);
  tfcl_library_use u = tfcl_begin_use(b, self->impl, self->node, args);
  lower_use(&u, self->impl, args, guarded);
}

tfcl_library_use tfcl_infer_library_op(tfcl_builder *b, const Tf__NodeDef *node,
                                       const tfcl_tensor *inputs, int count) {
  const tfcl_op *on_device = tfcl_library_op_of(b->arena, node, TFCL_FOR_DEVICE, NULL);
  const tfcl_op *on_cpu = tfcl_library_op_of(b->arena, node, TFCL_FOR_CPU, NULL);
  const Tf__ListValue *list = tfcl_list_attr(node, "Tout");
  if ((!on_device && !on_cpu) || !list->n_type) return (tfcl_library_use){0};
  int outputs = (int)list->n_type;
  tfcl_dtype *dtypes = TFCL_NEW(b->arena, tfcl_dtype, outputs);
  tfcl_args args = {.inputs = count,
                    outputs,
                    TFCL_NEW(b->arena, tfcl_value, count),
                    TFCL_NEW(b->arena, tfcl_value, outputs),
                    dtypes};
  for (int k = 0; k < count; k++)
    args.in[k] = tfcl_add_param(b, inputs[k].dtype, inputs[k].shape, false);
  for (int k = 0; k < outputs; k++)
    tfcl_require(b, tfcl_dtype_from(list->type[k], &dtypes[k]),
                 "an output has a type that tfcl lacks");
  const tfcl_op *op = on_cpu ? on_cpu : on_device;
  tfcl_library_use u = tfcl_begin_use(b, op, node, &args);
  // Without a shape function, the shapes come from lowering the device entry.
  if (on_device && !op->shape && !b->error) {
    tfcl_library_use lowered = tfcl_begin_use(b, on_device, node, &args);
    lower_use(&lowered, on_device, &args, false);
    for (int k = 0; k < outputs && !b->error; k++) u.use.outputs[k].shape = args.out[k]->shape;
  }
  infer_shapes(&u, op);
  return u;
}

// The built-in formula is lowered only to check the arguments and to get the output shapes.
static tfcl_value lower_replacement(tfcl_builder *b, const tfcl_args *args) {
  const tfcl_user_formula *self = tfcl_user_formula_of(args);
  tfcl_library_use u = tfcl_begin_use(b, self->impl, self->node, args);
  const tfcl_value *builtin_out =
      tfcl_lower_builtin(&u, args->def->name, args->in, args->inputs, args->outputs);
  for (int k = 0; k < args->outputs && !b->error; k++)
    u.use.outputs[k].shape = builtin_out[k]->shape;
  lower_use(&u, self->impl, args, false);
  for (int k = 0; k < args->outputs && !b->error; k++)
    tfcl_require(b, tfcl_same_shape(&args->out[k]->shape, &builtin_out[k]->shape),
                 "the library's op gives %s, and the built-in one %s",
                 tfcl_type_text(b->arena, args->out[k]), tfcl_type_text(b->arena, builtin_out[k]));
  return args->out[0];
}

static bool can_be_replaced(const char *op) {
  const tfcl_op_def *def = tfcl_find_op(op);
  const Tf__OpDef *tf_op = tfcl_find_tf_op(op);
  return def && tf_op && tfcl_is_pure(def, tf_op) && !(def->flags & TFCL_CLUSTER_ONLY);
}

void tfcl_replace_formula(tfcl_arena *arena, const Tf__NodeDef *node, tfcl_resolved_op *resolved) {
  const tfcl_loaded_library *library = tfcl_first_library();
  tfcl_dtype dtype;
  if (!library || !library->on_path || !resolved->inputs.count ||
      !tfcl_dtype_from(resolved->inputs.at[0].type, &dtype))
    return;
  const tfcl_op *op = tfcl_find_library_op(node->op, dtype, TFCL_FOR_DEVICE, &library);
  if (!op || !library->on_path || !can_be_replaced(node->op)) return;
  tfcl_user_formula *formula = TFCL_NEW(arena, tfcl_user_formula, 1);
  *formula = (tfcl_user_formula){*resolved->def, node, op};
  formula->def.lower = lower_replacement, formula->def.identity = library->identity;
  formula->def.flags |= TFCL_NO_UPCAST | TFCL_OPAQUE;
  resolved->def = &formula->def;
}

void tfcl_check_replacements(void) {
  for (const tfcl_loaded_library *library = tfcl_first_library(); library; library = library->next)
    for (const tfcl_op *op = library->ops; op < library->ops + library->count; op++)
      if (tfcl_find_tf_op(op->name) && !can_be_replaced(op->name))
        tfcl_warn(
            "%s does not replace TensorFlow's %s: tfcl has no kernel for that op, or it has state",
            library->path, op->name);
}
