// cluster.c: imports a TfclCluster node as a computation.
#include <stdlib.h>

#include "plugin/lowering/lowering.h"

static bool is_valid_wire(const tfcl_computation *c, tfcl_wire wire) {
  if (wire.step < -1 || wire.step >= c->steps.count || wire.output < 0) return false;
  return wire.output < (wire.step < 0 ? c->inputs.count : c->steps.at[wire.step].outputs.count);
}

static bool read_step(const tfcl_importer *im, const Tf__NodeDef *node,
                      const tfcl_resolved_op *resolved) {
  if (resolved->inputs.count != (int)node->n_input) return false;
  tfcl_step step = {0};
  for (size_t k = 0; k < node->n_input; k++) {
    char *colon;
    tfcl_wire wire = {(int)strtol(node->input[k], &colon, 10), -1};
    if (*colon) wire.output = (int)strtol(colon + 1, NULL, 10);
    if (!is_valid_wire(im->computation, wire)) return false;
    TFCL_PUSH(im->arena, step.inputs, wire);
  }
  tfcl_import_step(im, node, resolved, step);
  return true;
}

static bool read_results(const tfcl_importer *im, const Tf__NodeDef *node) {
  const Tf__ListValue *results = tfcl_list_attr(node, "results");
  size_t on_device = tfcl_list_attr(node, "Tdevice_out")->n_type;
  if (results->n_i != 2 * (on_device + tfcl_list_attr(node, "Thost_out")->n_type)) return false;
  for (size_t i = 0; i < results->n_i / 2; i++) {
    tfcl_wire wire = {(int)results->i[2 * i], (int)results->i[2 * i + 1]};
    if (!is_valid_wire(im->computation, wire)) return false;
    TFCL_PUSH(im->arena, im->computation->outputs, (tfcl_output){wire, i >= on_device});
  }
  return true;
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
  bool valid = body != NULL;
  for (size_t i = 0; valid && i < body->n_node; i++) {
    const Tf__NodeDef *step = body->node[i];
    tfcl_resolved_op resolved = tfcl_resolve_op(arena, step);
    if (!resolved.def || !resolved.def->lower || resolved.def->shape_fn)
      return tfcl_error(TFCL_UNIMPLEMENTED, "%s at node %s cannot be compiled", step->op,
                        step->name);
    valid = read_step(im, step, &resolved);
  }
  if (!valid || !read_results(im, node))
    return tfcl_error(TFCL_INVALID_ARGUMENT, "the cluster %s is malformed", node->name);
  tfcl_find_constants(arena, c);
  return TFCL_OK;
}
