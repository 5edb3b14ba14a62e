// steps.c: imports one NodeDef as a step, and writes one for that.
#include "plugin/lowering/steps.h"

#include "base/log.h"
#include "base/system.h"

// Philox's counter and key, as TensorFlow derives them. If both seeds are 0, they are random.
static tfcl_tensor initial_rng_state(tfcl_arena *arena, const Tf__NodeDef *node) {
  int64_t *state = TFCL_NEW(arena, int64_t, 3);
  state[1] = tfcl_node_attr(node, "seed2")->i;
  state[2] = tfcl_node_attr(node, "seed")->i;
  if (!state[1] && !state[2] && !tfcl_get_entropy(&state[1], 2 * sizeof *state))
    state[1] = (intptr_t)state, state[2] = (int64_t)(1e9 * tfcl_now());
  return (tfcl_tensor){TFCL_I64, TFCL_SHAPE(3), state};
}

// A variable has its op's main type.
static tfcl_op_type input_type(const Tf__NodeDef *node, tfcl_node_arg arg) {
  const Tf__AttrDef *attr =
      arg.type == TF_RESOURCE ? tfcl_main_type_attr(tfcl_find_tf_op(node->op)) : NULL;
  if (tfcl_equal(node->op, "VariableShape")) return TFCL_UNSTATED_TYPE;
  tfcl_op_type type;
  tfcl_op_type_from(attr ? tfcl_node_attr(node, attr->name)->type : arg.type, &type);
  return type;
}

static void add_extra_input(const tfcl_importer *im, tfcl_step *step, tfcl_input_kind kind) {
  int input = TFCL_PUSH(im->arena, im->computation->inputs, kind);
  TFCL_PUSH(im->arena, step->inputs, (tfcl_wire){-1, input});
}

// Where a `shape_fn` leaves what it passes on.
static bool passes_on_host(const tfcl_computation *c) { return c->inputs.at[0] == TFCL_HOST_INPUT; }

void tfcl_import_step(const tfcl_importer *im, const Tf__NodeDef *node,
                      const tfcl_resolved_op *resolved, tfcl_step step) {
  tfcl_arena *arena = im->arena;
  tfcl_computation *c = im->computation;
  step.node = node;
  step.def = resolved->def, step.name = node->name, step.attrs = tfcl_attrs_of(arena, node);
  if (tfcl_node_attr(node, TFCL_UNCHECKED_ATTR))
    TFCL_PUSH(arena, step.attrs, (tfcl_attr){TFCL_UNCHECKED_ATTR, true});
  const Tf__AttrValue *list = tfcl_node_attr(node, TFCL_LIST_ATTR);
  tfcl_attr elements = {TFCL_LIST_ATTR};
  if (list && tfcl_op_type_from(list->type, &elements.type)) TFCL_PUSH(arena, step.attrs, elements);
  bool passes_on = step.def->shape_fn && step.def->flags & TFCL_SHAPE_FN_PASSES_ON;
  for (int k = 0; k <= passes_on && step.is_shape_fn; k++)
    TFCL_PUSH(arena, step.outputs, (tfcl_op_type)TFCL_I64);
  for (int k = 0; k < resolved->outputs.count && !step.is_shape_fn; k++) {
    tfcl_op_type type;
    tfcl_op_type_from(resolved->outputs.at[k].type, &type);
    if (!resolved->outputs.at[k].is_ref && !(step.def->flags & TFCL_IN_PLACE_INPUT))
      TFCL_PUSH(arena, step.outputs, type);
  }
  for (int k = 0; k < resolved->inputs.count; k++)
    TFCL_PUSH(arena, step.input_types, input_type(node, resolved->inputs.at[k]));
  bool seeded = step.def->flags & TFCL_SEEDED;
  if (seeded) TFCL_PUSH(arena, *im->states, initial_rng_state(arena, node));
  // The seeds are in the state now, so other seeds can share the executable.
  for (int i = 0; seeded && i < step.attrs.count; i++)
    if (tfcl_starts_with(step.attrs.at[i].name, "seed")) step.attrs.at[i].integer = 0;
  if (seeded) add_extra_input(im, &step, TFCL_STATE_INPUT);
  if (step.def->shape_fn && !step.is_shape_fn) add_extra_input(im, &step, TFCL_CONST_INPUT);
  if (passes_on && !step.is_shape_fn)
    add_extra_input(im, &step, passes_on_host(c) ? TFCL_HOST_INPUT : TFCL_DEVICE_INPUT);
  TFCL_PUSH(arena, c->steps, step);
}

int tfcl_write_step(tfcl_step_writer *w, const Tf__NodeDef *node, tfcl_wires inputs, int gate) {
  Tf__NodeDef *step = tfcl_new_node_def(w->arena, node->name, node->op, NULL);
  step->input = TFCL_NEW(w->arena, char *, inputs.count + 1);
  for (int k = 0; k < inputs.count; k++)
    step->input[step->n_input++] =
        tfcl_format(w->arena, "%d:%d", inputs.at[k].step, inputs.at[k].output);
  if (gate >= 0) step->input[step->n_input++] = tfcl_format(w->arena, "^%d", gate);
  step->attr = TFCL_NEW(w->arena, Tf__NamedAttr *, node->n_attr);
  for (size_t i = 0; i < node->n_attr; i++)
    if (node->attr[i]->name[0] != '_' ||
        tfcl_is_one_of(node->attr[i]->name, TFCL_UNCHECKED_ATTR " " TFCL_LIST_ATTR))
      step->attr[step->n_attr++] = node->attr[i];
  return TFCL_PUSH(w->arena, w->nodes, step);
}

ProtobufCBinaryData tfcl_serialize_steps(const tfcl_step_writer *w) {
  Tf__GraphDef body = TF__GRAPH_DEF__INIT;
  body.n_node = w->nodes.count, body.node = w->nodes.at;
  return tfcl_serialize(w->arena, &body.base);
}

void tfcl_import_op(const tfcl_importer *im, const Tf__NodeDef *node,
                    const tfcl_resolved_op *resolved, bool is_shape_fn) {
  tfcl_arena *arena = im->arena;
  tfcl_computation *c = im->computation;
  tfcl_step step = {.is_shape_fn = is_shape_fn};
  for (int k = 0; k < resolved->inputs.count; k++) {
    tfcl_node_arg arg = resolved->inputs.at[k];
    bool is_variable = arg.type == TF_RESOURCE || arg.is_ref;
    TFCL_PUSH(arena, step.inputs, (tfcl_wire){-1, k});
    TFCL_PUSH(arena, c->inputs,
              is_variable || (k == 0 && resolved->def->flags & TFCL_IN_PLACE_INPUT)
                  ? TFCL_VARIABLE_INPUT
              : arg.is_const            ? TFCL_CONST_INPUT
              : tfcl_input_on_host(arg) ? TFCL_HOST_INPUT
                                        : TFCL_DEVICE_INPUT);
  }
  tfcl_import_step(im, node, resolved, step);
  tfcl_find_input_types(arena, c);
  for (int k = 0; k < c->steps.at[0].outputs.count; k++) {
    bool on_host = is_shape_fn ? !k || passes_on_host(c)
                               : tfcl_output_on_host(&resolved->inputs, resolved->outputs.at[k]);
    TFCL_PUSH(arena, c->outputs, (tfcl_output){{0, k}, on_host});
  }
}
