// registry.c: tells TensorFlow which ops run on the device, and which arguments stay on the host.
#include "plugin/kernels/op_kernel.h"
#include "runtime/exec/failures.h"

typedef struct {
  tfcl_arena *arena;
  TF_Status *status;
  const tfcl_op_def *def;
  const Tf__Op *schema;
  int priority;
  int *chosen;  // Per attribute of the schema: the TF_DataType, for those that are types.
} registration;

static TF_KernelBuilder *new_kernel(const char *op, tfcl_call_fn *call) {
  return tf.NewKernelBuilder(op, TFCL_DEVICE_TYPE, tfcl_create_kernel, call, tfcl_delete_kernel);
}

static tfcl_status add_kernel(const char *op, TF_KernelBuilder *builder, TF_Status *status) {
  tf.RegisterKernelBuilder(op, builder, status);
  return tfcl_status_note(tfcl_take_status(status), "registering %s", op);
}

static tfcl_port port_of(const registration *r, const Tf__Op__Arg *arg, bool fixed) {
  for (size_t i = 0; arg->type_attr && i < r->schema->n_attrs; i++)
    if (tfcl_equal(r->schema->attrs[i]->name, arg->type_attr))
      return (tfcl_port){r->chosen[i], fixed};
  return (tfcl_port){arg->type, fixed};
}

// Ops on variables cannot fall back: the variable is on the device. Without a kernel they would
// fail in placement, or reach a default kernel that reads device memory on the host.
static bool works_on_variables(const Tf__Op *schema) {
  static const char *const prefixes[] = {"ResourceApply",   "ResourceSparseApply",
                                         "ResourceGather",  "ResourceScatter",
                                         "ResourceStrided", "ResourceCountUp",
                                         "AssignAdd",       "AssignSub",
                                         "Stateful",        "Rng"};
  if (!schema->n_inputs || schema->inputs[0]->type != TF_RESOURCE) return false;
  for (size_t i = 0; i < TFCL_COUNT(prefixes); i++)
    if (tfcl_starts_with(schema->name, prefixes[i])) return true;
  return false;
}

static tfcl_status register_chosen(const registration *r) {
  const Tf__Op *schema = r->schema;
  tfcl_ports inputs = {0};
  for (size_t i = 0; i < schema->n_inputs; i++)
    TFCL_PUSH(r->arena, inputs,
              port_of(r, schema->inputs[i], tfcl_has_bit(r->def->const_args, (int)i)));
  TF_KernelBuilder *builder =
      new_kernel(schema->name, r->def->lower ? tfcl_call_function : tfcl_assign_reference);
  for (size_t i = 0; i < schema->n_attrs; i++)
    if (r->chosen[i])
      tf.KernelBuilder_TypeConstraint(builder, schema->attrs[i]->name, r->chosen[i], r->status);
  for (size_t i = 0; i < schema->n_inputs; i++)
    if (tfcl_input_on_host(inputs.at[i]))
      tf.KernelBuilder_HostMemory(builder, schema->inputs[i]->name);
  for (size_t i = 0; i < schema->n_outputs; i++)
    if (tfcl_output_on_host(&inputs, port_of(r, schema->outputs[i], false)))
      tf.KernelBuilder_HostMemory(builder, schema->outputs[i]->name);
  if (r->priority) tf.KernelBuilder_Priority(builder, r->priority);
  return add_kernel(schema->name, builder, r->status);
}

// A kernel has one type per attribute, so this tries every type for the attributes from `next` on.
static tfcl_status register_types(const registration *r, size_t next) {
  if (next == r->schema->n_attrs) return register_chosen(r);
  const Tf__Op__Attr *attr = r->schema->attrs[next];
  if (!tfcl_equal(attr->kind, "type")) return register_types(r, next + 1);
  uint32_t allowed = tfcl_allowed_types(r->def, r->schema, attr);
  for (tfcl_dtype dtype = 0; dtype < TFCL_DTYPE_COUNT; dtype++) {
    r->chosen[next] = tfcl_tf_type(dtype);
    if (tfcl_dtype_in(dtype, allowed)) TFCL_RETURN_IF_ERROR(register_types(r, next + 1));
  }
  return TFCL_OK;
}

tfcl_status tfcl_register_op(tfcl_arena *scratch, const tfcl_op_def *def, const Tf__Op *schema,
                             int priority) {
  int *chosen = TFCL_NEW(scratch, int, schema->n_attrs);
  registration r = {scratch, tf.NewStatus(), def, schema, priority, chosen};
  tfcl_status status = register_types(&r, 0);
  tf.DeleteStatus(r.status);
  return status;
}

// With `attr` null, the kernel is for every type.
static tfcl_status register_detour(const Tf__Op *schema, const Tf__Op__Attr *attr, TF_DataType type,
                                   TF_Status *status) {
  if (attr && attr->allowed && !tfcl_lists_type(attr->allowed, type)) return TFCL_OK;
  TF_KernelBuilder *builder = new_kernel(schema->name, tfcl_call_on_host);
  if (attr) tf.KernelBuilder_TypeConstraint(builder, attr->name, type, status);
  for (size_t i = 0; i < schema->n_inputs; i++)
    tf.KernelBuilder_HostMemory(builder, schema->inputs[i]->name);
  for (size_t i = 0; i < schema->n_outputs; i++)
    tf.KernelBuilder_HostMemory(builder, schema->outputs[i]->name);
  return add_kernel(schema->name, builder, status);
}

// Variables that hold variants are left to TensorFlow's own kernels.
static tfcl_status register_detours(const Tf__Op *schema, TF_Status *status) {
  const Tf__Op__Attr *attr = tfcl_main_type_attr(schema);
  if (!attr) return register_detour(schema, NULL, 0, status);
  for (tfcl_dtype dtype = 0; dtype < TFCL_DTYPE_COUNT; dtype++)
    TFCL_RETURN_IF_ERROR(register_detour(schema, attr, tfcl_tf_type(dtype), status));
  TFCL_RETURN_IF_ERROR(register_detour(schema, attr, TF_COMPLEX64, status));
  return register_detour(schema, attr, TF_COMPLEX128, status);
}

static tfcl_status register_for_variants(const char *op, tfcl_call_fn *call, TF_Status *status) {
  TF_KernelBuilder *builder = new_kernel(op, call);
  tf.KernelBuilder_TypeConstraint(builder, "T", TF_VARIANT, status);
  return add_kernel(op, builder, status);
}

// Each list ends with null.
typedef struct {
  const char *name, *inputs[5], *outputs[3], *attrs[15], *on_host[5];
  bool stateful;
} own_op;

// See outline.c and custom.c for what the arguments and attributes hold.
static const own_op own_ops[] = {
    {TFCL_CLUSTER_OP,
     {"variables: N * resource", "device: Tdevice", "host: Thost", "fixed: Tfixed"},
     {"device_out: Tdevice_out", "host_out: Thost_out"},
     {"computation: string", "results: list(int)", "fallbacks: string", "N: int >= 0",
      "Tdevice: list(type) >= 0", "Thost: list(type) >= 0", "Tfixed: list(type) >= 0",
      "Tdevice_out: list(type) >= 0", "Thost_out: list(type) >= 0", "dynamic: bool = false"},
     {"variables", "host", "fixed", "host_out"},
     .stateful = true},
    {TFCL_CUSTOM_OP,
     {"operands: Tin", "sizes: int32"},
     {"results: Tout"},
     {"format: int", "op: string", "Tin: list(type) >= 0", "Tout: list(type)",
      "inputs: string = ''", "outputs: string = ''", "scratch: string = ''", "zeroed: string = ''",
      "attributes: string = ''", "header: string = ''", "elementwise: string = ''",
      "kernel: string = ''", "module: string = ''", "guarded: bool = false"},
     {"sizes"}},
};

tfcl_status tfcl_define_ops(void) {
  TF_Status *tf_status = tf.NewStatus();
  for (const own_op *op = own_ops; op < own_ops + TFCL_COUNT(own_ops); op++) {
    TF_OpDefinitionBuilder *builder = tf.NewOpDefinitionBuilder(op->name);
    for (int i = 0; op->attrs[i]; i++) tf.OpDefinitionBuilderAddAttr(builder, op->attrs[i]);
    for (int i = 0; op->inputs[i]; i++) tf.OpDefinitionBuilderAddInput(builder, op->inputs[i]);
    for (int i = 0; op->outputs[i]; i++) tf.OpDefinitionBuilderAddOutput(builder, op->outputs[i]);
    tf.OpDefinitionBuilderSetIsStateful(builder, op->stateful);
    tf.OpDefinitionBuilderSetShapeInferenceFunction(builder,
                                                    tf.ShapeInferenceContextSetUnknownShape);
    tf.RegisterOpDefinition(builder, tf_status);
    if (tf.GetCode(tf_status) != TF_OK) break;
  }
  tfcl_status status = tfcl_take_status(tf_status);
  tf.DeleteStatus(tf_status);
  return status;
}

// For tf.test.experimental.sync_devices(). TensorFlow's default kernel does nothing.
static void wait_for_device(void *unused, TF_OpKernelContext *context) {
  (void)unused;
  TF_Status *tf_status = tf.NewStatus();
  tfcl_device *device = tfcl_device_of(tf.GetStream(context, tf_status));
  tfcl_status status = tfcl_take_status(tf_status);
  tf.DeleteStatus(tf_status);
  if (status == TFCL_OK) status = tfcl_finish(device);
  tfcl_fail_call(context, status ? status : tfcl_take_failure(0));
}

static tfcl_status register_for_device(tfcl_arena *scratch, TF_Status *status) {
  for (const own_op *op = own_ops; op < own_ops + TFCL_COUNT(own_ops); op++) {
    TF_KernelBuilder *builder = new_kernel(op->name, tfcl_call_function);
    for (int i = 0; op->on_host[i]; i++) tf.KernelBuilder_HostMemory(builder, op->on_host[i]);
    TFCL_RETURN_IF_ERROR(add_kernel(op->name, builder, status));
  }
  TFCL_RETURN_IF_ERROR(add_kernel(
      "SyncDevice",
      tf.NewKernelBuilder("SyncDevice", TFCL_DEVICE_TYPE, NULL, wait_for_device, NULL), status));
  TFCL_RETURN_IF_ERROR(register_for_variants("AddN", tfcl_add_variants, status));
  TFCL_RETURN_IF_ERROR(register_for_variants("ZerosLike", tfcl_zero_variant, status));
  for (size_t i = 0; i < tfcl_all_schemas()->n_ops; i++) {
    const Tf__Op *schema = tfcl_all_schemas()->ops[i];
    const tfcl_op_def *def = tfcl_find_op(schema->name);
    bool has_detour = works_on_variables(schema);  // A formula ranks above that.
    if (def && !(def->flags & TFCL_CLUSTER_ONLY))
      TFCL_RETURN_IF_ERROR(tfcl_register_op(scratch, def, schema, has_detour));
    if (has_detour) TFCL_RETURN_IF_ERROR(register_detours(schema, status));
  }
  return TFCL_OK;
}

tfcl_status tfcl_register_kernels(tfcl_arena *scratch, void *unused) {
  (void)unused;
  tfcl_device *devices;
  TF_Status *tf_status = tf.NewStatus();
  TF_KernelBuilder *on_cpu = tf.NewKernelBuilder(TFCL_CUSTOM_OP, "CPU", tfcl_create_kernel,
                                                 tfcl_call_library, tfcl_delete_kernel);
  tfcl_status status = add_kernel(TFCL_CUSTOM_OP, on_cpu, tf_status);
  if (status == TFCL_OK && tfcl_offered_devices(&devices))
    status = register_for_device(scratch, tf_status);
  tf.DeleteStatus(tf_status);
  return status;
}
