// cluster.c: reads a TfclCluster node into a computation.
#include <stdlib.h>

#include "plugin/lowering/lowering.h"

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
  tfcl_add_step(r, node, ports, step);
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
      [TFCL_DEVICE_INPUT] = "Tdevice", [TFCL_HOST_INPUT] = "Thost", [TFCL_CONST_INPUT] = "Tfixed"};
  tfcl_arena *arena = r->arena;
  tfcl_computation *c = r->computation;
  c->is_cluster = true;
  while (c->inputs.count < tfcl_node_attr(node, "N")->integer)
    TFCL_PUSH(arena, c->inputs, TFCL_VARIABLE_INPUT);
  for (tfcl_input_kind kind = TFCL_DEVICE_INPUT; kind <= TFCL_CONST_INPUT; kind++)
    for (size_t k = tfcl_list_attr(node, lists[kind])->n_types; k--;)
      TFCL_PUSH(arena, c->inputs, kind);

  ProtobufCBinaryData bytes = tfcl_node_attr(node, "computation")->string;
  const Tf__Graph *body = tfcl_parse(arena, &tf__graph__descriptor, bytes.data, bytes.len);
  bool sound = body != NULL;
  for (size_t i = 0; sound && i < body->n_nodes; i++) {
    const Tf__Node *step = body->nodes[i];
    tfcl_interface ports = tfcl_interface_of(arena, step);
    if (!ports.def || !ports.def->lower || ports.def->shape_fn)
      return tfcl_error(TFCL_UNIMPLEMENTED, "%s at node %s cannot be compiled", step->op,
                        step->name);
    sound = read_step(r, step, &ports);
  }
  if (!sound || !read_results(r, node))
    return tfcl_error(TFCL_INVALID_ARGUMENT, "the cluster %s is malformed", node->name);
  tfcl_find_constants(arena, c);
  return TFCL_OK;
}
