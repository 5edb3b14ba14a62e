// op_kernel.h: the plugin's OpKernels: their registration, state and Compute functions.
#pragma once

#include "base/threads.h"
#include "plugin/api/devices.h"
#include "plugin/lowering/steps.h"
#include "runtime/exec/function.h"

// registry.c: the first registers the OpDefs of TfclCluster and TfclCustom. The second registers
// TfclCustom's CPU kernel and, if there is a device, kernels for both ops and for the op table.
tfcl_status tfcl_define_ops(void);
tfcl_status tfcl_register_kernels(tfcl_arena *scratch);

// Registers an op's kernel for each type. If several match a node, the highest priority wins.
tfcl_status tfcl_register_op(tfcl_arena *scratch, const tfcl_op_def *def, const Tf__OpDef *tf_op,
                             int priority);

// array_kernels.c: registers the kernels of TensorFlow 1's TensorArray.
tfcl_status tfcl_register_array_kernels(tfcl_arena *scratch);

// op_kernel.c: the state of an OpKernel.
typedef struct {
  const Tf__NodeDef *node;
  tfcl_function function;
  tfcl_function shape_fn;  // If not empty, it runs first and computes `function`'s last input.
  bool forwards_ref;       // The node's output is its first input, a reference.
  bool raises_at_once;     // Some step has that flag.
  const char *host_ops;    // For the trace: the ops of this cluster's graph that run on the host.
  const char *host_loops;  // Likewise, a line for each loop that TensorFlow runs.
  tfcl_rng_states states;  // The function's state inputs.
  tfcl_mutex states_lock;
  struct tfcl_constant_entry *constants;  // A cache, most recently used first.
  tfcl_mutex constants_lock;
  tfcl_arena arena;
} tfcl_op_kernel;

void *tfcl_create_op_kernel(TF_OpKernelConstruction *construction);
void tfcl_delete_kernel(void *kernel);

// Creates one from a serialized NodeDef. The caller deletes it even if this fails.
tfcl_status tfcl_read_kernel(const void *node, size_t length, tfcl_op_kernel **kernel);

// constants.c.
void tfcl_clear_constants(tfcl_op_kernel *kernel);

// The Compute functions. TensorFlow may call one kernel's from several threads at once.
typedef void tfcl_compute_fn(void *kernel, TF_OpKernelContext *context);
tfcl_compute_fn tfcl_compute;              // call.c: the ops of the table, and clusters.
tfcl_compute_fn tfcl_compute_on_host;      // host_fallback.c: variable ops that have no formula.
tfcl_compute_fn tfcl_compute_library_cpu;  // library_cpu.c: custom ops on the CPU device.
tfcl_compute_fn tfcl_compute_assign_ref;   // variables.c.
tfcl_compute_fn tfcl_compute_variant;      // variants.c.

// kernel_def.c: a kernel to register. Only `op` and `compute` are required.
typedef struct {
  const char *op;
  tfcl_compute_fn *compute;
  bool on_cpu;
  int priority;
  TFCL_LIST(Tf__NamedAttr *) constraints;
  TFCL_LIST(const char *) host_memory;  // The names of arguments.
} tfcl_kernel_def;

// Restricts the kernel to the nodes whose attribute `attr` has this type.
void tfcl_constrain(tfcl_arena *arena, tfcl_kernel_def *kernel, const char *attr, TF_DataType type);
tfcl_status tfcl_add_kernel(tfcl_arena *scratch, const tfcl_kernel_def *kernel);

// host_fallback.c: runs a call on TensorFlow's CPU kernels. Any variables must be resources.
// `reason` is for the trace, and may be null.
tfcl_status tfcl_run_host_fallback(const tfcl_op_kernel *kernel, TF_OpKernelContext *context,
                                   const char *reason);

// variables.c: locks the inputs that are resource or reference variables. Call
// tfcl_unlock_variables() afterwards, even if locking fails.
typedef struct {
  TF_OpKernelContext *context;
  TF_Status *status;
  tfcl_ints inputs;
  TF_VariableInputLockHolder *holder;
} tfcl_variable_locks;

tfcl_status tfcl_lock_variables(tfcl_variable_locks *variables);
void tfcl_unlock_variables(tfcl_variable_locks *variables);

// Gets a locked variable's tensor, which the caller deletes. No earlier read shares its buffer, so
// it may be written in place, and two inputs with one address are the same variable.
tfcl_status tfcl_variable_tensor(const tfcl_variable_locks *variables, int input,
                                 TF_Tensor **value);
