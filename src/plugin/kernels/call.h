// call.h: the state of one call of an OpKernel, shared by call.c, temporaries.c and constants.c.
#pragma once

#include "plugin/kernels/op_kernel.h"

typedef struct {
  tfcl_op_kernel *kernel;
  TF_OpKernelContext *context;
  TF_Status *status;
  tfcl_arena *arena;
  tfcl_device *device;
  tfcl_tensor *arguments;
  tfcl_executable *executable;
  TFCL_LIST(TF_Tensor *) temporaries;  // Deleted when the call ends.
  tfcl_variable_locks variables;       // Unlocked when the call ends.
  bool states_locked, constants_locked;
  tfcl_tensor forwarded;  // If `data` is set: the input that is also the first output.
} tfcl_call;

// temporaries.c: allocates device memory, as a tensor that the caller deletes.
tfcl_status tfcl_allocate_tensor(const tfcl_call *c, int64_t bytes, TF_Tensor **tensor);

// Allocates device memory that is freed when the call ends.
tfcl_status tfcl_allocate_temporary(tfcl_call *c, int64_t bytes, void **address);

// Allocates the executable's scratch blocks, and enqueues its work.
tfcl_status tfcl_run_with_scratch(tfcl_call *c, tfcl_executable *executable,
                                  tfcl_bindings *bindings);

// constants.c: points each argument that is to be constant-folded to a host copy of its elements.
tfcl_status tfcl_fetch_folded_constants(tfcl_call *c);

// Sets `packed` to the results of the executable's packing, which runs only on a cache miss. They
// are valid until tfcl_unlock_constants(), which must be called even if this fails.
tfcl_status tfcl_pack_constants(tfcl_call *c, void **packed);
void tfcl_unlock_constants(tfcl_call *c);
