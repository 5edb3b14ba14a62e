// op_kernel.h: TensorFlow's op kernels for the device: their registration, state and calls.
#pragma once

#include <pthread.h>

#include "plugin/api/devices.h"
#include "plugin/lowering/steps.h"
#include "runtime/exec/function.h"

// registry.c. The first defines tfcl's two ops. The second gives the custom op its CPU kernel and,
// if there is a device, registers a kernel for both and for each op of the table in each type.
tfcl_status tfcl_define_ops(void);
tfcl_status tfcl_register_kernels(tfcl_arena *scratch, void *unused);

// The kernels of one op. For a node that several kernels match, the highest priority counts.
tfcl_status tfcl_register_op(tfcl_arena *scratch, const tfcl_op_def *def, const Tf__Op *schema,
                             int priority);

// kernel.c: what every kernel is made into.
typedef struct {
  const Tf__Node *node;
  tfcl_function function;
  tfcl_function shape_fn;   // If it has a step, it runs first and gives the function's last input.
  bool forwards_reference;  // The node's output is the reference that is its first input.
  const char *fallbacks;    // For the trace: the host math in this cluster's graph.
  tfcl_states states;       // The function's state inputs.
  pthread_mutex_t states_lock;
  struct tfcl_pack *packs;  // Newest first.
  pthread_mutex_t packs_lock;
  tfcl_arena arena;
} tfcl_op_kernel;

void *tfcl_create_kernel(TF_OpKernelConstruction *construction);
void tfcl_delete_kernel(void *kernel);

// Makes one from a serialized node. Whether or not this fails, delete it.
tfcl_status tfcl_read_kernel(const void *node, size_t length, tfcl_op_kernel **kernel);

// constants.c.
void tfcl_discard_packs(tfcl_op_kernel *kernel);

// The ways to call one.
typedef void tfcl_call_fn(void *kernel, TF_OpKernelContext *context);
tfcl_call_fn tfcl_call_function;     // call.c: the ops of the table, and clusters.
tfcl_call_fn tfcl_call_on_host;      // detour.c: the ops on variables that have no formula.
tfcl_call_fn tfcl_call_library;      // library_cpu.c: custom ops on the CPU device.
tfcl_call_fn tfcl_assign_reference;  // variables.c.
tfcl_call_fn tfcl_add_variants, tfcl_zero_variant;  // variants.c.

// detour.c: the call itself, for any kernel whose variables are resources.
tfcl_status tfcl_run_on_host(const tfcl_op_kernel *kernel, TF_OpKernelContext *context);

// variables.c: locks the inputs that are variables, resource or reference. Whether or not it
// fails, call tfcl_unlock_variables() afterwards.
typedef struct {
  TF_OpKernelContext *context;
  TF_Status *status;
  tfcl_ints inputs;
  TF_VariableInputLockHolder *holder;
} tfcl_variables;

tfcl_status tfcl_lock_variables(tfcl_variables *variables);
void tfcl_unlock_variables(tfcl_variables *variables);

// A locked variable's tensor, for the caller to delete. No earlier read shares its buffer, so it
// may be written to, and two inputs at one address are one variable.
tfcl_status tfcl_open_variable(const tfcl_variables *variables, int input, TF_Tensor **value);
