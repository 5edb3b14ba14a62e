// kernel.c: turns a node into a function: one step for an ordinary op, or those of a cluster.
#include <stdlib.h>

#include "plugin/plugin.h"
#include "plugin/schema.h"

static tfcl_step step_of(tfcl_arena *arena, const Tf__Node *node, const tfcl_interface *ports) {
  return (tfcl_step){ports->def, node->name, tfcl_attrs_of(arena, node),
                     .outputs = ports->outputs.count};
}

static void read_op(tfcl_op_kernel *kernel, const Tf__Node *node) {
  tfcl_arena *arena = &kernel->arena;
  tfcl_computation *c = &kernel->function.computation;
  tfcl_interface ports = tfcl_interface_of(arena, node);
  if (!ports.def) {
    kernel->refusal = tfcl_format(
        arena,
        "tfcl cannot run %s%s yet, and an op on a variable cannot fall back to the CPU. Create the "
        "variable under `with tf.device(\"CPU\"):`",
        node->op, tfcl_find_op(node->op) ? " in this type" : "");
    return;
  }
  tfcl_step step = step_of(arena, node, &ports);
  for (int k = 0; k < ports.inputs.count; k++) {
    tfcl_port port = ports.inputs.at[k];
    TFCL_PUSH(arena, step.inputs, (tfcl_wire){-1, k});
    TFCL_PUSH(arena, c->inputs,
              port.type == TF_RESOURCE   ? TFCL_VARIABLE_INPUT
              : port.fixed               ? TFCL_FIXED_INPUT
              : tfcl_input_on_host(port) ? TFCL_HOST_INPUT
                                         : TFCL_DEVICE_INPUT);
  }
  for (int k = 0; k < ports.outputs.count; k++)
    TFCL_PUSH(arena, c->outputs,
              (tfcl_output){{0, k}, tfcl_output_on_host(&ports.inputs, ports.outputs.at[k])});
  TFCL_PUSH(arena, c->steps, step);
}

static const Tf__Value__List *list_attr(const Tf__Node *node, const char *name) {
  static const Tf__Value__List empty = TF__VALUE__LIST__INIT;
  const Tf__Value *value = tfcl_node_attr(node, name);
  return value && value->list ? value->list : &empty;
}

static bool is_connected(const tfcl_computation *c, tfcl_wire wire) {
  if (wire.step < -1 || wire.step >= c->steps.count || wire.output < 0) return false;
  return wire.output < (wire.step < 0 ? c->inputs.count : c->steps.at[wire.step].outputs);
}

static bool read_step(tfcl_arena *arena, const Tf__Node *node, tfcl_computation *c) {
  tfcl_interface ports = tfcl_interface_of(arena, node);
  if (!ports.def || ports.inputs.count != (int)node->n_inputs) return false;
  tfcl_step step = step_of(arena, node, &ports);
  for (size_t k = 0; k < node->n_inputs; k++) {
    char *colon;
    tfcl_wire wire = {(int)strtol(node->inputs[k], &colon, 10), -1};
    if (*colon) wire.output = (int)strtol(colon + 1, NULL, 10);
    if (!is_connected(c, wire)) return false;
    TFCL_PUSH(arena, step.inputs, wire);
  }
  TFCL_PUSH(arena, c->steps, step);
  return true;
}

// See outline.c for the format.
static bool read_cluster(tfcl_op_kernel *kernel, const Tf__Node *node) {
  static const char *const lists[] = {
      [TFCL_DEVICE_INPUT] = "Tdevice", [TFCL_HOST_INPUT] = "Thost", [TFCL_FIXED_INPUT] = "Tfixed"};
  tfcl_arena *arena = &kernel->arena;
  tfcl_computation *c = &kernel->function.computation;
  while (c->inputs.count < tfcl_node_attr(node, "N")->integer)
    TFCL_PUSH(arena, c->inputs, TFCL_VARIABLE_INPUT);
  for (tfcl_input_kind kind = TFCL_DEVICE_INPUT; kind <= TFCL_FIXED_INPUT; kind++)
    for (size_t k = list_attr(node, lists[kind])->n_types; k--;) TFCL_PUSH(arena, c->inputs, kind);

  ProtobufCBinaryData bytes = tfcl_node_attr(node, "fallbacks")->string;
  if (bytes.len) kernel->fallbacks = tfcl_format(arena, "%.*s", (int)bytes.len, (char *)bytes.data);
  bytes = tfcl_node_attr(node, "computation")->string;
  const Tf__Graph *body = tfcl_parse(arena, &tf__graph__descriptor, bytes.data, bytes.len);
  if (!body) return false;
  for (size_t i = 0; i < body->n_nodes; i++)
    if (!read_step(arena, body->nodes[i], c)) return false;

  const Tf__Value__List *results = list_attr(node, "results");
  size_t on_device = list_attr(node, "Tdevice_out")->n_types;
  if (results->n_integers != 2 * (on_device + list_attr(node, "Thost_out")->n_types)) return false;
  for (size_t i = 0; i < results->n_integers / 2; i++) {
    tfcl_wire wire = {(int)results->integers[2 * i], (int)results->integers[2 * i + 1]};
    if (!is_connected(c, wire)) return false;
    TFCL_PUSH(arena, c->outputs, (tfcl_output){wire, i >= on_device});
  }
  return true;
}

typedef struct {
  tfcl_op_kernel *kernel;
  TF_OpKernelConstruction *construction;
  TF_Status *status;
} creation;

static tfcl_status create(tfcl_arena *scratch, void *context) {
  const creation *c = context;
  tfcl_op_kernel *kernel = c->kernel;
  const Tf__Node *node =
      tfcl_parse_buffer(&kernel->arena, &tf__node__descriptor,
                        tf.OpKernelConstruction_GetNodeDef(c->construction, c->status));
  TFCL_PASS(tfcl_take_status(c->status));
  if (!node) return tfcl_error(TFCL_INTERNAL, "a node cannot be read");
  kernel->is_cluster = tfcl_equal(node->op, TFCL_CLUSTER_OP);
  kernel->function.name = node->name;
  if (!kernel->is_cluster)
    read_op(kernel, node);
  else if (!read_cluster(kernel, node))
    return tfcl_error(TFCL_INVALID_ARGUMENT, "the cluster %s is malformed", node->name);
  tfcl_seal_function(scratch, &kernel->function, kernel->is_cluster);
  return TFCL_OK;
}

void *tfcl_create_kernel(TF_OpKernelConstruction *construction) {
  creation c = {calloc(1, sizeof(tfcl_op_kernel)), construction, tf.NewStatus()};
  tfcl_status status = c.kernel ? tfcl_guard(create, &c) : tfcl_out_of_memory();
  if (status != TFCL_OK) {
    tfcl_give_status(status, c.status);
    tf.OpKernelConstruction_Failure(construction, c.status);
  }
  tf.DeleteStatus(c.status);
  return c.kernel;
}

void tfcl_delete_kernel(void *kernel) {
  if (kernel) tfcl_arena_release(&((tfcl_op_kernel *)kernel)->arena);
  free(kernel);
}
