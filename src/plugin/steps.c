// steps.c: a step for an ordinary op, or those of a cluster.
#include "plugin/steps.h"

#include <stdlib.h>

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

// `step` has the wires for the node's own inputs.
static void add_step(const tfcl_step_reader *r, const Tf__Node *node, const tfcl_interface *ports,
                     tfcl_step step) {
  tfcl_arena *arena = r->arena;
  tfcl_computation *c = r->computation;
  step.def = ports->def, step.name = node->name, step.attrs = tfcl_attrs_of(arena, node);
  if (tfcl_node_attr(node, TFCL_UNCHECKED_ATTR))
    TFCL_PUSH(arena, step.attrs, (tfcl_attr){TFCL_UNCHECKED_ATTR, true});
  if (step.measures) TFCL_PUSH(arena, step.outputs, TFCL_I64);
  for (int k = 0; k < ports->outputs.count && !step.measures; k++) {
    tfcl_dtype dtype;
    tfcl_dtype_from(ports->outputs.at[k].type, &dtype);
    if (!ports->outputs.at[k].is_reference && !(step.def->flags & TFCL_OVERWRITES))
      TFCL_PUSH(arena, step.outputs, dtype);
  }
  bool seeded = step.def->flags & TFCL_SEEDED;
  if (seeded) TFCL_PUSH(arena, *r->states, first_state(arena, node));
  // The seeds are in the state now, so other seeds can share the executable.
  for (int i = 0; seeded && i < step.attrs.count; i++)
    if (tfcl_starts_with(step.attrs.at[i].name, "seed")) step.attrs.at[i].integer = 0;
  if (seeded || (step.def->measure && !step.measures)) {
    int extra = TFCL_PUSH(arena, c->inputs, seeded ? TFCL_STATE_INPUT : TFCL_FIXED_INPUT);
    TFCL_PUSH(arena, step.inputs, (tfcl_wire){-1, extra});
  }
  TFCL_PUSH(arena, c->steps, step);
}

void tfcl_read_op(const tfcl_step_reader *r, const Tf__Node *node, const tfcl_interface *ports,
                  bool measures) {
  tfcl_arena *arena = r->arena;
  tfcl_computation *c = r->computation;
  tfcl_step step = {.measures = measures};
  for (int k = 0; k < ports->inputs.count; k++) {
    tfcl_port port = ports->inputs.at[k];
    bool is_variable = port.type == TF_RESOURCE || port.is_reference;
    TFCL_PUSH(arena, step.inputs, (tfcl_wire){-1, k});
    TFCL_PUSH(arena, c->inputs,
              is_variable || (k == 0 && ports->def->flags & TFCL_OVERWRITES) ? TFCL_VARIABLE_INPUT
              : port.fixed                                                   ? TFCL_FIXED_INPUT
              : tfcl_input_on_host(port)                                     ? TFCL_HOST_INPUT
                                                                             : TFCL_DEVICE_INPUT);
  }
  add_step(r, node, ports, step);
  for (int k = 0; k < c->steps.at[0].outputs.count; k++)
    TFCL_PUSH(arena, c->outputs,
              (tfcl_output){{0, k},
                            measures || tfcl_output_on_host(&ports->inputs, ports->outputs.at[k])});
}

static bool is_connected(const tfcl_computation *c, tfcl_wire wire) {
  if (wire.step < -1 || wire.step >= c->steps.count || wire.output < 0) return false;
  return wire.output < (wire.step < 0 ? c->inputs.count : c->steps.at[wire.step].outputs.count);
}

static bool read_step(const tfcl_step_reader *r, const Tf__Node *node,
                      const tfcl_interface *ports) {
  if (ports->inputs.count != (int)node->n_inputs) return false;
  tfcl_step step = {0};
  for (size_t k = 0; k < node->n_inputs; k++) {
    char *colon;
    tfcl_wire wire = {(int)strtol(node->inputs[k], &colon, 10), -1};
    if (*colon) wire.output = (int)strtol(colon + 1, NULL, 10);
    if (!is_connected(r->computation, wire)) return false;
    TFCL_PUSH(r->arena, step.inputs, wire);
  }
  add_step(r, node, ports, step);
  return true;
}

static bool read_results(const tfcl_step_reader *r, const Tf__Node *node) {
  const Tf__Value__List *results = tfcl_list_attr(node, "results");
  size_t on_device = tfcl_list_attr(node, "Tdevice_out")->n_types;
  if (results->n_integers != 2 * (on_device + tfcl_list_attr(node, "Thost_out")->n_types))
    return false;
  for (size_t i = 0; i < results->n_integers / 2; i++) {
    tfcl_wire wire = {(int)results->integers[2 * i], (int)results->integers[2 * i + 1]};
    if (!is_connected(r->computation, wire)) return false;
    TFCL_PUSH(r->arena, r->computation->outputs, (tfcl_output){wire, i >= on_device});
  }
  return true;
}

tfcl_status tfcl_read_cluster(const tfcl_step_reader *r, const Tf__Node *node) {
  static const char *const lists[] = {
      [TFCL_DEVICE_INPUT] = "Tdevice", [TFCL_HOST_INPUT] = "Thost", [TFCL_FIXED_INPUT] = "Tfixed"};
  tfcl_arena *arena = r->arena;
  tfcl_computation *c = r->computation;
  c->is_cluster = true;
  while (c->inputs.count < tfcl_node_attr(node, "N")->integer)
    TFCL_PUSH(arena, c->inputs, TFCL_VARIABLE_INPUT);
  for (tfcl_input_kind kind = TFCL_DEVICE_INPUT; kind <= TFCL_FIXED_INPUT; kind++)
    for (size_t k = tfcl_list_attr(node, lists[kind])->n_types; k--;)
      TFCL_PUSH(arena, c->inputs, kind);

  ProtobufCBinaryData bytes = tfcl_node_attr(node, "computation")->string;
  const Tf__Graph *body = tfcl_parse(arena, &tf__graph__descriptor, bytes.data, bytes.len);
  bool sound = body != NULL;
  for (size_t i = 0; sound && i < body->n_nodes; i++) {
    const Tf__Node *step = body->nodes[i];
    tfcl_interface ports = tfcl_interface_of(arena, step);
    if (!ports.def || !ports.def->lower || ports.def->measure)
      return tfcl_error(TFCL_UNIMPLEMENTED, "%s at node %s cannot be compiled", step->op,
                        step->name);
    sound = read_step(r, step, &ports);
  }
  if (!sound || !read_results(r, node))
    return tfcl_error(TFCL_INVALID_ARGUMENT, "the cluster %s is malformed", node->name);
  tfcl_find_constants(arena, c);
  return TFCL_OK;
}
