// steps.c: turns one node into a step.
#include "plugin/lowering/steps.h"

#include "base/log.h"
#include "base/system.h"

// Philox's counter and key, as TensorFlow makes them from a node's seeds. Two zeros mean any seeds.
static tfcl_tensor first_state(tfcl_arena *arena, const Tf__Node *node) {
  int64_t *state = TFCL_NEW(arena, int64_t, 3);
  state[1] = tfcl_node_attr(node, "seed2")->integer;
  state[2] = tfcl_node_attr(node, "seed")->integer;
  if (!state[1] && !state[2] && !tfcl_get_entropy(&state[1], 2 * sizeof *state))
    state[1] = (intptr_t)state, state[2] = (int64_t)(1e9 * tfcl_now());
  return (tfcl_tensor){TFCL_I64, TFCL_SHAPE(3), state};
}

void tfcl_add_step(const tfcl_step_reader *r, const Tf__Node *node, const tfcl_interface *ports,
                   tfcl_step step) {
  tfcl_arena *arena = r->arena;
  tfcl_computation *c = r->computation;
  step.def = ports->def, step.name = node->name, step.attrs = tfcl_attrs_of(arena, node);
  if (tfcl_node_attr(node, TFCL_UNCHECKED_ATTR))
    TFCL_PUSH(arena, step.attrs, (tfcl_attr){TFCL_UNCHECKED_ATTR, true});
  if (step.is_shape_fn) TFCL_PUSH(arena, step.outputs, TFCL_I64);
  for (int k = 0; k < ports->outputs.count && !step.is_shape_fn; k++) {
    tfcl_dtype dtype;
    tfcl_dtype_from(ports->outputs.at[k].type, &dtype);
    if (!ports->outputs.at[k].is_reference && !(step.def->flags & TFCL_IN_PLACE_INPUT))
      TFCL_PUSH(arena, step.outputs, dtype);
  }
  bool seeded = step.def->flags & TFCL_SEEDED;
  if (seeded) TFCL_PUSH(arena, *r->states, first_state(arena, node));
  // The seeds are in the state now, so other seeds can share the executable.
  for (int i = 0; seeded && i < step.attrs.count; i++)
    if (tfcl_starts_with(step.attrs.at[i].name, "seed")) step.attrs.at[i].integer = 0;
  if (seeded || (step.def->shape_fn && !step.is_shape_fn)) {
    int extra = TFCL_PUSH(arena, c->inputs, seeded ? TFCL_STATE_INPUT : TFCL_CONST_INPUT);
    TFCL_PUSH(arena, step.inputs, (tfcl_wire){-1, extra});
  }
  TFCL_PUSH(arena, c->steps, step);
}

void tfcl_read_op(const tfcl_step_reader *r, const Tf__Node *node, const tfcl_interface *ports,
                  bool measures) {
  tfcl_arena *arena = r->arena;
  tfcl_computation *c = r->computation;
  tfcl_step step = {.is_shape_fn = measures};
  for (int k = 0; k < ports->inputs.count; k++) {
    tfcl_port port = ports->inputs.at[k];
    bool is_variable = port.type == TF_RESOURCE || port.is_reference;
    TFCL_PUSH(arena, step.inputs, (tfcl_wire){-1, k});
    TFCL_PUSH(arena, c->inputs,
              is_variable || (k == 0 && ports->def->flags & TFCL_IN_PLACE_INPUT)
                  ? TFCL_VARIABLE_INPUT
              : port.is_const            ? TFCL_CONST_INPUT
              : tfcl_input_on_host(port) ? TFCL_HOST_INPUT
                                         : TFCL_DEVICE_INPUT);
  }
  tfcl_add_step(r, node, ports, step);
  for (int k = 0; k < c->steps.at[0].outputs.count; k++)
    TFCL_PUSH(arena, c->outputs,
              (tfcl_output){{0, k},
                            measures || tfcl_output_on_host(&ports->inputs, ports->outputs.at[k])});
}
