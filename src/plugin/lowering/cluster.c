// cluster.c: imports a TfclCluster node as a computation.
#include <stdlib.h>

#include "plugin/lowering/lowering.h"

static tfcl_status malformed(void) {
  return tfcl_error(TFCL_INVALID_ARGUMENT, "a cluster is malformed");
}

static bool is_valid_wire(const tfcl_computation *c, tfcl_wire wire) {
  if (wire.step < -1 || wire.step >= c->steps.count || wire.output < 0) return false;
  return wire.output < (wire.step < 0 ? c->inputs.count : c->steps.at[wire.step].outputs.count);
}

tfcl_status tfcl_import_node(const tfcl_importer *im, const Tf__NodeDef *node, tfcl_step step) {
  tfcl_resolved_op resolved = tfcl_resolve_op(im->arena, node);
  if (!resolved.def || !resolved.def->lower || resolved.def->shape_fn)
    return tfcl_error(TFCL_UNIMPLEMENTED, "%s at node %s cannot be compiled", node->op, node->name);
  bool valid = resolved.inputs.count == step.inputs.count;
  for (int k = 0; k < step.inputs.count; k++)
    valid &= is_valid_wire(im->computation, step.inputs.at[k]);
  if (!valid) return malformed();
  tfcl_import_step(im, node, &resolved, step);
  return TFCL_OK;
}

tfcl_status tfcl_import_output(const tfcl_importer *im, tfcl_output output) {
  TFCL_PUSH(im->arena, im->computation->outputs, output);
  return is_valid_wire(im->computation, output.wire) ? TFCL_OK : malformed();
}

static tfcl_wire parse_wire(const char *text) {
  char *colon;
  int step = (int)strtol(text, &colon, 10);
  return (tfcl_wire){step, *colon ? (int)strtol(colon + 1, NULL, 10) : -1};
}

static tfcl_status read_results(const tfcl_importer *im, const Tf__NodeDef *node) {
  const Tf__ListValue *results = tfcl_list_attr(node, "results");
  size_t on_device = tfcl_list_attr(node, "Tdevice_out")->n_type;
  if (results->n_i != 2 * (on_device + tfcl_list_attr(node, "Thost_out")->n_type))
    return malformed();
  for (size_t i = 0; i < results->n_i / 2; i++) {
    tfcl_wire wire = {(int)results->i[2 * i], (int)results->i[2 * i + 1]};
    TFCL_RETURN_IF_ERROR(tfcl_import_output(im, (tfcl_output){wire, i >= on_device}));
  }
  return TFCL_OK;
}

tfcl_status tfcl_import_cluster(const tfcl_importer *im, const Tf__NodeDef *node) {
  static const char *const lists[] = {
      [TFCL_DEVICE_INPUT] = "Tdevice", [TFCL_HOST_INPUT] = "Thost", [TFCL_CONST_INPUT] = "Tconst"};
  tfcl_arena *arena = im->arena;
  tfcl_computation *c = im->computation;
  c->is_cluster = true;
  while (c->inputs.count < tfcl_node_attr(node, "N")->i)
    TFCL_PUSH(arena, c->inputs, TFCL_VARIABLE_INPUT);
  for (tfcl_input_kind kind = TFCL_DEVICE_INPUT; kind <= TFCL_CONST_INPUT; kind++)
    for (size_t k = tfcl_list_attr(node, lists[kind])->n_type; k--;)
      TFCL_PUSH(arena, c->inputs, kind);

  ProtobufCBinaryData bytes = tfcl_node_attr(node, "computation")->s;
  const Tf__GraphDef *body = TFCL_PARSE(arena, graph_def, bytes.data, bytes.len);
  if (!body) return malformed();
  for (size_t i = 0; i < body->n_node; i++) {
    tfcl_step step = {0};
    for (size_t k = 0; k < body->node[i]->n_input; k++)
      TFCL_PUSH(arena, step.inputs, parse_wire(body->node[i]->input[k]));
    TFCL_RETURN_IF_ERROR(tfcl_import_node(im, body->node[i], step));
  }
  tfcl_find_constants(arena, c);
  return read_results(im, node);
}
