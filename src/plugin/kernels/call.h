// call.h: one call of a kernel, as call.c and constants.c share it.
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
  TFCL_LIST(TF_Tensor *) borrowed;  // Given back when the call ends,
  tfcl_variables variables;         // as are these locks.
  bool holds_states, holds_packs;
  tfcl_tensor forwarded;  // If it has data: the input that is also the first output.
} tfcl_call;

// temporaries.c.

// Device memory, for the caller to delete.
tfcl_status tfcl_allocate(const tfcl_call *c, int64_t bytes, TF_Tensor **tensor);

// Device memory that lasts until the call ends.
tfcl_status tfcl_allocate_temporary(tfcl_call *c, int64_t bytes, void **address);

// Fills in the blocks that the executable needs, and queues its work.
tfcl_status tfcl_run_with_scratch(tfcl_call *c, tfcl_executable *executable,
                                  tfcl_bindings *bindings);

// constants.c.

// Gives each argument that is to be folded its elements on the host.
tfcl_status tfcl_fetch_folded_constants(tfcl_call *c);

// Sets `packed` to the results of the executable's packing, which it runs if they are not at hand.
// They last until tfcl_unlock_packs(), which is to be called whether or not this fails.
tfcl_status tfcl_pack_constants(tfcl_call *c, void **packed);
void tfcl_unlock_packs(tfcl_call *c);
