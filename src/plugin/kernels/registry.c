// registry.c: registers OpDefs and OpKernels, with their type constraints and host memory.
#include "plugin/kernels/op_kernel.h"
#include "runtime/exec/failures.h"

typedef struct {
  tfcl_arena *arena;
  const tfcl_op_def *def;
  const Tf__OpDef *tf_op;
  int priority;
  int *types;  // Per attribute of `tf_op`: a TF_DataType, or 0 if it is not a type.
} registration;

static tfcl_node_arg node_arg(const registration *r, const Tf__ArgDef *arg, bool is_const) {
  for (size_t i = 0; arg->type_attr && i < r->tf_op->n_attr; i++)
    if (tfcl_equal(r->tf_op->attr[i]->name, arg->type_attr))
      return (tfcl_node_arg){r->types[i], is_const};
  return (tfcl_node_arg){arg->type, is_const};
}

// TensorFlow cannot move these ops to the CPU, since the variable is on the device. Without a
// kernel they would fail in placement, or get a default one that misreads device memory.
static bool is_variable_op(const Tf__OpDef *tf_op) {
  static const char *const prefixes[] = {"ResourceApply",   "ResourceSparseApply",
                                         "ResourceGather",  "ResourceScatter",
                                         "ResourceStrided", "ResourceCountUp",
                                         "AssignAdd",       "AssignSub",
                                         "Stateful",        "Rng"};
  if (!tf_op->n_input_arg || tf_op->input_arg[0]->type != TF_RESOURCE) return false;
  for (size_t i = 0; i < TFCL_COUNT(prefixes); i++)
    if (tfcl_starts_with(tf_op->name, prefixes[i])) return true;
  return false;
}

static tfcl_status register_kernel(const registration *r) {
  const Tf__OpDef *tf_op = r->tf_op;
  tfcl_node_args inputs = {0};
  for (size_t i = 0; i < tf_op->n_input_arg; i++)
    TFCL_PUSH(r->arena, inputs,
              node_arg(r, tf_op->input_arg[i], tfcl_has_bit(r->def->const_args, (int)i)));
  tfcl_kernel_def kernel = {tf_op->name, r->def->lower ? tfcl_compute : tfcl_compute_assign_ref,
                            .priority = r->priority};
  for (size_t i = 0; i < tf_op->n_attr; i++)
    if (r->types[i]) tfcl_constrain(r->arena, &kernel, tf_op->attr[i]->name, r->types[i]);
  for (size_t i = 0; i < tf_op->n_input_arg; i++)
    if (tfcl_input_on_host(inputs.at[i]))
      TFCL_PUSH(r->arena, kernel.host_memory, tf_op->input_arg[i]->name);
  for (size_t i = 0; i < tf_op->n_output_arg; i++)
    if (tfcl_output_on_host(&inputs, node_arg(r, tf_op->output_arg[i], false)))
      TFCL_PUSH(r->arena, kernel.host_memory, tf_op->output_arg[i]->name);
  return tfcl_add_kernel(r->arena, &kernel);
}

// A kernel has one type per attribute, so this enumerates the types of the attributes from `next`.
static tfcl_status register_types(const registration *r, size_t next) {
  if (next == r->tf_op->n_attr) return register_kernel(r);
  const Tf__AttrDef *attr = r->tf_op->attr[next];
  if (!tfcl_equal(attr->type, "type")) return register_types(r, next + 1);
  uint32_t allowed = tfcl_allowed_types(r->def, r->tf_op, attr);
  for (tfcl_op_type type = 0; type < TFCL_OP_TYPE_COUNT; type++) {
    r->types[next] = tfcl_tf_type(type);
    if (tfcl_type_in(type, allowed)) TFCL_RETURN_IF_ERROR(register_types(r, next + 1));
  }
  return TFCL_OK;
}

tfcl_status tfcl_register_op(tfcl_arena *scratch, const tfcl_op_def *def, const Tf__OpDef *tf_op,
                             int priority) {
  int *types = TFCL_NEW(scratch, int, tf_op->n_attr);
  return register_types(&(registration){scratch, def, tf_op, priority, types}, 0);
}

// If `attr` is null, the kernel has no type constraint.
static tfcl_status register_fallback(tfcl_arena *scratch, const Tf__OpDef *tf_op,
                                     const Tf__AttrDef *attr, TF_DataType type) {
  if (attr && attr->allowed_values && !tfcl_list_has_type(attr->allowed_values, type))
    return TFCL_OK;
  tfcl_kernel_def kernel = {tf_op->name, tfcl_compute_on_host};
  if (attr) tfcl_constrain(scratch, &kernel, attr->name, type);
  for (size_t i = 0; i < tf_op->n_input_arg; i++)
    TFCL_PUSH(scratch, kernel.host_memory, tf_op->input_arg[i]->name);
  for (size_t i = 0; i < tf_op->n_output_arg; i++)
    TFCL_PUSH(scratch, kernel.host_memory, tf_op->output_arg[i]->name);
  return tfcl_add_kernel(scratch, &kernel);
}

// Variables that hold variants are left to TensorFlow's own kernels.
static tfcl_status register_fallbacks(tfcl_arena *scratch, const Tf__OpDef *tf_op) {
  const Tf__AttrDef *attr = tfcl_main_type_attr(tf_op);
  if (!attr) return register_fallback(scratch, tf_op, NULL, 0);
  for (tfcl_op_type type = 0; type < TFCL_OP_TYPE_COUNT; type++)
    TFCL_RETURN_IF_ERROR(register_fallback(scratch, tf_op, attr, tfcl_tf_type(type)));
  return TFCL_OK;
}

// Each list ends with null.
typedef struct {
  const char *name, *inputs[5], *outputs[3], *attrs[16], *host_memory[5];
  bool stateful;
} op_spec;

// grappler/outline.c and docs/formats.md describe the arguments and attributes.
static const op_spec plugin_ops[] = {
    {TFCL_CLUSTER_OP,
     {"variables: N * resource", "device: Tdevice", "host: Thost", "constants: Tconst"},
     {"device_out: Tdevice_out", "host_out: Thost_out"},
     {"computation: string", "results: list(int)", "fallbacks: string", "loops: string",
      "N: int >= 0", "Tdevice: list(type) >= 0", "Thost: list(type) >= 0",
      "Tconst: list(type) >= 0", "Tdevice_out: list(type) >= 0", "Thost_out: list(type) >= 0",
      "dynamic: bool = false"},
     {"variables", "host", "constants", "host_out"},
     .stateful = true},
    {TFCL_CUSTOM_OP,
     {"operands: Tin", "sizes: int32"},
     {"results: Tout"},
     {"format: int", "op: string", "Tin: list(type) >= 0", "Tout: list(type)",
      "inputs: string = ''", "outputs: string = ''", "scratch: string = ''", "zeroed: string = ''",
      "attributes: string = ''", "header: string = ''", "elementwise: string = ''",
      "kernel: string = ''", "module: string = ''", "programs: string = ''",
      "guarded: bool = false"},
     {"sizes"}},
};

tfcl_status tfcl_define_ops(void) {
  TF_Status *tf_status = tf.NewStatus();
  for (const op_spec *op = plugin_ops; op < plugin_ops + TFCL_COUNT(plugin_ops); op++) {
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
  return tfcl_consume_status(tf_status);
}

// For tf.test.experimental.sync_devices(). TensorFlow's default kernel does nothing.
static void compute_sync_device(void *unused, TF_OpKernelContext *context) {
  (void)unused;
  tfcl_device *device;
  tfcl_status status = tfcl_device_of(context, &device);
  if (status == TFCL_OK) status = tfcl_finish(device);
  tfcl_set_op_status(context, status ? status : tfcl_take_failure(0));
}

// TensorFlow's default kernel lacks float8, and each result of a tf.function passes through one.
static void compute_identity(void *unused, TF_OpKernelContext *context) {
  (void)unused;
  TF_Status *status = tf.NewStatus();
  TF_Tensor *input = NULL;
  tf.GetInput(context, 0, &input, status);
  if (input) tf.SetOutput(context, 0, input, status);
  tf.DeleteTensor(input);
  tfcl_set_op_status(context, tfcl_consume_status(status));
}

// Kernels that have no formula.
static const struct {
  const char *op;
  tfcl_compute_fn *compute;
  TF_DataType type;  // The attribute `T`, or 0.
} plain_kernels[] = {
    {"SyncDevice", compute_sync_device},
    {"AddN", tfcl_compute_variant, TF_VARIANT},
    {"ZerosLike", tfcl_compute_variant, TF_VARIANT},
    {"Identity", compute_identity, TF_FLOAT8_E4M3FN},
    {"Identity", compute_identity, TF_FLOAT8_E5M2},
};

static tfcl_status register_tf_op(tfcl_arena *scratch, const Tf__OpDef *tf_op) {
  const tfcl_op_def *def = tfcl_find_op(tf_op->name);
  bool has_fallback = is_variable_op(tf_op);  // A formula gets a higher priority.
  if (def && !(def->flags & TFCL_CLUSTER_ONLY) && !tfcl_leaves_to_host(def))
    TFCL_RETURN_IF_ERROR(tfcl_register_op(scratch, def, tf_op, has_fallback));
  return has_fallback ? register_fallbacks(scratch, tf_op) : TFCL_OK;
}

static tfcl_status register_for_device(tfcl_arena *scratch) {
  for (const op_spec *op = plugin_ops; op < plugin_ops + TFCL_COUNT(plugin_ops); op++) {
    tfcl_kernel_def kernel = {op->name, tfcl_compute};
    for (int i = 0; op->host_memory[i]; i++)
      TFCL_PUSH(scratch, kernel.host_memory, op->host_memory[i]);
    TFCL_RETURN_IF_ERROR(tfcl_add_kernel(scratch, &kernel));
  }
  for (size_t i = 0; i < TFCL_COUNT(plain_kernels); i++) {
    tfcl_kernel_def kernel = {plain_kernels[i].op, plain_kernels[i].compute};
    if (plain_kernels[i].type) tfcl_constrain(scratch, &kernel, "T", plain_kernels[i].type);
    TFCL_RETURN_IF_ERROR(tfcl_add_kernel(scratch, &kernel));
  }
  for (size_t i = 0; i < tfcl_all_tf_ops()->n_op; i++)
    TFCL_RETURN_IF_ERROR(TFCL_WITH_ARENA(register_tf_op, tfcl_all_tf_ops()->op[i]));
  return tfcl_register_array_kernels(scratch);
}

tfcl_status tfcl_register_kernels(tfcl_arena *scratch) {
  tfcl_kernel_def on_cpu = {TFCL_CUSTOM_OP, tfcl_compute_library_cpu, .on_cpu = true};
  TFCL_RETURN_IF_ERROR(tfcl_add_kernel(scratch, &on_cpu));
  return tfcl_visible_device(0) ? register_for_device(scratch) : TFCL_OK;
}
