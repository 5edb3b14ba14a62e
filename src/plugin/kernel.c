// kernel.c: turns a node into a function: one step for an ordinary op, or those of a cluster.
#include <stdlib.h>
#include <sys/random.h>

#include "base/log.h"
#include "plugin/plugin.h"

// Philox's counter and key, as TensorFlow makes them from a node's seeds. Two zeros mean any seeds.
static tfcl_tensor first_state(tfcl_arena *arena, const Tf__Node *node) {
  int64_t *state = TFCL_NEW(arena, int64_t, 3);
  state[1] = tfcl_node_attr(node, "seed2")->integer;
  state[2] = tfcl_node_attr(node, "seed")->integer;
  if (!state[1] && !state[2] && getentropy(&state[1], 2 * sizeof *state) != 0)
    state[1] = (intptr_t)state, state[2] = (int64_t)(1e9 * tfcl_now());
  return (tfcl_tensor){TFCL_I64, TFCL_SHAPE(3), state};
}

// `step` has the wires for the node's own inputs.
static void add_step(tfcl_op_kernel *kernel, tfcl_computation *c, const Tf__Node *node,
                     const tfcl_interface *ports, tfcl_step step) {
  tfcl_arena *arena = &kernel->arena;
  step.def = ports->def, step.name = node->name, step.attrs = tfcl_attrs_of(arena, node);
  if (step.measures) TFCL_PUSH(arena, step.outputs, TFCL_I64);
  for (int k = 0; k < ports->outputs.count && !step.measures; k++) {
    tfcl_dtype dtype;
    tfcl_dtype_from(ports->outputs.at[k].type, &dtype);
    if (!ports->outputs.at[k].is_reference) TFCL_PUSH(arena, step.outputs, dtype);
  }
  bool seeded = step.def->flags & TFCL_SEEDED;
  if (seeded) TFCL_PUSH(arena, kernel->states, first_state(arena, node));
  // The seeds are in the state now, so other seeds can share the executable.
  for (int i = 0; seeded && i < step.attrs.count; i++)
    if (tfcl_starts_with(step.attrs.at[i].name, "seed")) step.attrs.at[i].integer = 0;
  if (seeded || (step.def->measure && !step.measures)) {
    int extra = TFCL_PUSH(arena, c->inputs, seeded ? TFCL_STATE_INPUT : TFCL_FIXED_INPUT);
    TFCL_PUSH(arena, step.inputs, (tfcl_wire){-1, extra});
  }
  TFCL_PUSH(arena, c->steps, step);
}

static void read_op(tfcl_op_kernel *kernel, const tfcl_interface *ports, bool measures) {
  tfcl_arena *arena = &kernel->arena;
  tfcl_computation *c = &(measures ? &kernel->measure : &kernel->function)->computation;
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
  add_step(kernel, c, kernel->node, ports, step);
  for (int k = 0; k < c->steps.at[0].outputs.count; k++)
    TFCL_PUSH(arena, c->outputs,
              (tfcl_output){{0, k},
                            measures || tfcl_output_on_host(&ports->inputs, ports->outputs.at[k])});
  kernel->forwards_reference = ports->outputs.count && ports->outputs.at[0].is_reference;
}

static const Tf__Value__List *list_attr(const Tf__Node *node, const char *name) {
  static const Tf__Value__List empty = TF__VALUE__LIST__INIT;
  const Tf__Value *value = tfcl_node_attr(node, name);
  return value && value->list ? value->list : &empty;
}

static bool is_connected(const tfcl_computation *c, tfcl_wire wire) {
  if (wire.step < -1 || wire.step >= c->steps.count || wire.output < 0) return false;
  return wire.output < (wire.step < 0 ? c->inputs.count : c->steps.at[wire.step].outputs.count);
}

static bool read_step(tfcl_op_kernel *kernel, const Tf__Node *node) {
  tfcl_arena *arena = &kernel->arena;
  tfcl_computation *c = &kernel->function.computation;
  tfcl_interface ports = tfcl_interface_of(arena, node);
  if (!ports.def || !ports.def->lower || ports.def->measure ||
      ports.inputs.count != (int)node->n_inputs)
    return false;
  tfcl_step step = {0};
  for (size_t k = 0; k < node->n_inputs; k++) {
    char *colon;
    tfcl_wire wire = {(int)strtol(node->inputs[k], &colon, 10), -1};
    if (*colon) wire.output = (int)strtol(colon + 1, NULL, 10);
    if (!is_connected(c, wire)) return false;
    TFCL_PUSH(arena, step.inputs, wire);
  }
  add_step(kernel, c, node, &ports, step);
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
    if (!read_step(kernel, body->nodes[i])) return false;
  tfcl_find_constants(arena, c);
  kernel->function.dynamic = tfcl_node_attr(node, "dynamic")->flag;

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
  const void *node;
  size_t length;
} creation;

static tfcl_status create(tfcl_arena *scratch, void *context) {
  const creation *c = context;
  tfcl_op_kernel *kernel = c->kernel;
  const Tf__Node *node = tfcl_parse(&kernel->arena, &tf__node__descriptor, c->node, c->length);
  if (!node) return tfcl_error(TFCL_INTERNAL, "a node cannot be read");
  kernel->node = node;
  kernel->function.name = kernel->measure.name = node->name;
  // An eager op is named after its type. TensorFlow deletes such kernels whenever a seed is set.
  kernel->function.lasting = kernel->measure.lasting = tfcl_equal(node->name, node->op);
  kernel->function.computation.is_cluster = tfcl_equal(node->op, TFCL_CLUSTER_OP);
  if (kernel->function.computation.is_cluster && !read_cluster(kernel, node))
    return tfcl_error(TFCL_INVALID_ARGUMENT, "the cluster %s is malformed", node->name);
  tfcl_interface ports = tfcl_interface_of(&kernel->arena, node);
  if (ports.def) read_op(kernel, &ports, false);
  if (ports.def && ports.def->measure) {
    read_op(kernel, &ports, true);
    tfcl_seal_function(scratch, &kernel->measure);
  }
  tfcl_seal_function(scratch, &kernel->function);
  return TFCL_OK;
}

tfcl_status tfcl_read_kernel(const void *node, size_t length, tfcl_op_kernel **kernel) {
  *kernel = calloc(1, sizeof **kernel);
  if (!*kernel) return tfcl_out_of_memory();
  (*kernel)->states_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  (*kernel)->packs_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  return tfcl_guard(create, &(creation){*kernel, node, length});
}

void *tfcl_create_kernel(TF_OpKernelConstruction *construction) {
  tfcl_op_kernel *kernel = NULL;
  TF_Status *status = tf.NewStatus();
  TF_Buffer *node = tf.OpKernelConstruction_GetNodeDef(construction, status);
  if (tf.GetCode(status) == TF_OK)
    tfcl_give_status(tfcl_read_kernel(node->data, node->length, &kernel), status);
  if (tf.GetCode(status) != TF_OK) tf.OpKernelConstruction_Failure(construction, status);
  tf.DeleteBuffer(node);
  tf.DeleteStatus(status);
  return kernel;
}

void tfcl_delete_kernel(void *kernel) {
  tfcl_op_kernel *self = kernel;
  if (!self) return;
  tfcl_discard_packs(self);
  tfcl_retire_function(&self->function);
  tfcl_retire_function(&self->measure);
  tfcl_arena_release(&self->arena);
  free(self);
}
