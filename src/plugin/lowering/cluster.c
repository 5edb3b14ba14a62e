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

// The wires for a body's inputs, and then for the outputs of each of its nodes.
typedef TFCL_LIST(tfcl_wires) wire_table;

static tfcl_wire find_wire(const wire_table *table, int64_t node, int64_t output) {
  bool valid =
      node >= -1 && node + 1 < table->count && output >= 0 && output < table->at[node + 1].count;
  return valid ? table->at[node + 1].at[output] : (tfcl_wire){-1, -1};
}

static tfcl_status import_control(const tfcl_importer *im, const Tf__NodeDef *node,
                                  tfcl_step step) {
  step.def = &tfcl_control_steps[step.kind], step.name = node->name, step.node = node;
  for (size_t a = 0; a < node->n_attr; a++) {
    const Tf__AttrValue *value = node->attr[a]->value;
    tfcl_attr attr = {node->attr[a]->name, value->i};
    if (value->list) attr.list = (tfcl_int_list){(int64_t)value->list->n_i, value->list->i};
    TFCL_PUSH(im->arena, step.attrs, attr);
  }
  bool per_input = step.kind == TFCL_LOOP_START || step.kind == TFCL_LOOP_END;
  // Their types are those of the values that they pass on.
  while (step.outputs.count < (per_input ? step.inputs.count : 1))
    TFCL_PUSH(im->arena, step.outputs, (tfcl_op_type)TFCL_BOOL);
  for (int k = 0; k < step.inputs.count; k++)
    if (!is_valid_wire(im->computation, step.inputs.at[k])) return malformed();
  TFCL_PUSH(im->arena, im->computation->steps, step);
  return TFCL_OK;
}

static tfcl_step read_step(tfcl_arena *arena, const Tf__NodeDef *node, const wire_table *table) {
  tfcl_step step = {0};
  for (size_t k = 0; k < node->n_input; k++) {
    char *colon;
    int64_t source = strtol(node->input[k] + (*node->input[k] == '^'), &colon, 10);
    tfcl_wire wire = find_wire(table, source, *colon ? strtol(colon + 1, NULL, 10) : 0);
    if (*node->input[k] == '^')
      step.gate = wire.step + 1;
    else
      TFCL_PUSH(arena, step.inputs, wire);
  }
  for (tfcl_step_kind kind = TFCL_LOOP_START; kind <= TFCL_MERGE; kind++)
    if (tfcl_equal(node->op, tfcl_control_steps[kind].name)) step.kind = kind;
  return step;
}

// Appends the steps of a cluster, or of a region in it. `wires` has its inputs, and gets its
// results.
static tfcl_status import_body(const tfcl_importer *im, const Tf__NodeDef *node,
                               tfcl_wires *wires) {
  ProtobufCBinaryData bytes = tfcl_node_attr(node, "computation")->s;
  const Tf__GraphDef *body = TFCL_PARSE(im->arena, graph_def, bytes.data, bytes.len);
  if (!body) return malformed();
  wire_table table = {0};
  TFCL_PUSH(im->arena, table, *wires);
  for (size_t i = 0; i < body->n_node; i++) {
    tfcl_step step = read_step(im->arena, body->node[i], &table);
    tfcl_wires outputs = {0};
    if (tfcl_equal(body->node[i]->op, TFCL_REGION_OP)) {
      outputs = step.inputs;
      TFCL_RETURN_IF_ERROR(import_body(im, body->node[i], &outputs));
    } else {
      TFCL_RETURN_IF_ERROR(
          (step.kind ? import_control : tfcl_import_node)(im, body->node[i], step));
      int last = im->computation->steps.count - 1;
      for (int k = 0; k < im->computation->steps.at[last].outputs.count; k++)
        TFCL_PUSH(im->arena, outputs, (tfcl_wire){last, k});
    }
    TFCL_PUSH(im->arena, table, outputs);
  }
  const Tf__ListValue *results = tfcl_list_attr(node, "results");
  *wires = (tfcl_wires){0};
  for (size_t i = 0; i + 1 < results->n_i; i += 2)
    TFCL_PUSH(im->arena, *wires, find_wire(&table, results->i[i], results->i[i + 1]));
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

  tfcl_wires wires = {0};
  for (int i = 0; i < c->inputs.count; i++) TFCL_PUSH(arena, wires, (tfcl_wire){-1, i});
  TFCL_RETURN_IF_ERROR(import_body(im, node, &wires));
  tfcl_find_constants(arena, c);
  tfcl_find_input_types(arena, c);
  int on_device = (int)tfcl_list_attr(node, "Tdevice_out")->n_type;
  if (wires.count != on_device + (int)tfcl_list_attr(node, "Thost_out")->n_type) return malformed();
  for (int i = 0; i < wires.count; i++)
    TFCL_RETURN_IF_ERROR(tfcl_import_output(im, (tfcl_output){wires.at[i], i >= on_device}));
  return TFCL_OK;
}
