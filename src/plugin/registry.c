// registry.c: tells TensorFlow which ops run on the device, and which arguments stay on the host.
#include "plugin/plugin.h"

typedef struct {
  tfcl_arena *arena;
  TF_Status *status;
  const tfcl_op_def *def;
  const Tf__Op *schema;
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
    TFCL_PUSH(r->arena, inputs, port_of(r, schema->inputs[i], tfcl_has_bit(r->def->fixed, (int)i)));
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
  if (works_on_variables(schema)) tf.KernelBuilder_Priority(builder, 1);  // Above the detour.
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
    if (tfcl_is(dtype, allowed)) TFCL_PASS(register_types(r, next + 1));
  }
  return TFCL_OK;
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
    TFCL_PASS(register_detour(schema, attr, tfcl_tf_type(dtype), status));
  TFCL_PASS(register_detour(schema, attr, TF_COMPLEX64, status));
  return register_detour(schema, attr, TF_COMPLEX128, status);
}

static tfcl_status register_for_variants(const char *op, tfcl_call_fn *call, TF_Status *status) {
  TF_KernelBuilder *builder = new_kernel(op, call);
  tf.KernelBuilder_TypeConstraint(builder, "T", TF_VARIANT, status);
  return add_kernel(op, builder, status);
}

// See outline.c for what the arguments and attributes hold.
static tfcl_status register_cluster_op(TF_Status *status) {
  static const char *const attrs[] = {"computation: string",        "results: list(int)",
                                      "fallbacks: string",          "N: int >= 0",
                                      "Tdevice: list(type) >= 0",   "Thost: list(type) >= 0",
                                      "Tfixed: list(type) >= 0",    "Tdevice_out: list(type) >= 0",
                                      "Thost_out: list(type) >= 0", "dynamic: bool = false"};
  static const char *const inputs[] = {"variables: N * resource", "device: Tdevice", "host: Thost",
                                       "fixed: Tfixed"};
  static const char *const on_host[] = {"variables", "host", "fixed", "host_out"};
  TF_OpDefinitionBuilder *op = tf.NewOpDefinitionBuilder(TFCL_CLUSTER_OP);
  for (size_t i = 0; i < TFCL_COUNT(attrs); i++) tf.OpDefinitionBuilderAddAttr(op, attrs[i]);
  for (size_t i = 0; i < TFCL_COUNT(inputs); i++) tf.OpDefinitionBuilderAddInput(op, inputs[i]);
  tf.OpDefinitionBuilderAddOutput(op, "device_out: Tdevice_out");
  tf.OpDefinitionBuilderAddOutput(op, "host_out: Thost_out");
  tf.OpDefinitionBuilderSetIsStateful(op, true);
  tf.OpDefinitionBuilderSetShapeInferenceFunction(op, tf.ShapeInferenceContextSetUnknownShape);
  tf.RegisterOpDefinition(op, status);
  TFCL_PASS(tfcl_take_status(status));
  TF_KernelBuilder *builder = new_kernel(TFCL_CLUSTER_OP, tfcl_call_function);
  for (size_t i = 0; i < TFCL_COUNT(on_host); i++) tf.KernelBuilder_HostMemory(builder, on_host[i]);
  return add_kernel(TFCL_CLUSTER_OP, builder, status);
}

tfcl_status tfcl_register_kernels(tfcl_arena *scratch, void *unused) {
  (void)unused;
  tfcl_status status = TFCL_OK;
  TF_Status *tf_status = tf.NewStatus();
  TFCL_TRY(register_cluster_op(tf_status));
  TFCL_TRY(register_for_variants("AddN", tfcl_add_variants, tf_status));
  TFCL_TRY(register_for_variants("ZerosLike", tfcl_zero_variant, tf_status));
  for (size_t i = 0; i < tfcl_all_schemas()->n_ops; i++) {
    const Tf__Op *schema = tfcl_all_schemas()->ops[i];
    const tfcl_op_def *def = tfcl_find_op(schema->name);
    bool built = def && !(def->flags & TFCL_BUILT_IN);
    registration r = {scratch, tf_status, def, schema, TFCL_NEW(scratch, int, schema->n_attrs)};
    if (built) TFCL_TRY(register_types(&r, 0));
    if (works_on_variables(schema)) TFCL_TRY(register_detours(schema, tf_status));
  }
done:
  tf.DeleteStatus(tf_status);
  return status;
}
