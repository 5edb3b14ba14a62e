// function.h: a computation, and its executable for each signature that it is called with.
// Any thread may call.
#pragma once

#include "ops/computation.h"
#include "runtime/executable.h"

typedef struct {
  const char *name;
  tfcl_computation computation;
  tfcl_fingerprint fingerprint;  // Of the computation, without its names.
  // How many more signatures get kernels with literal sizes.
  atomic_int literal_signatures;
} tfcl_function;

// Call once the computation is complete. Eager ops meet ever new sizes, so they never get literals.
void tfcl_seal_function(tfcl_arena *scratch, tfcl_function *function, bool is_cluster);

// All that decides an executable: the computation, the device, the arguments' types and shapes,
// the values of fixed ones, and which variables are one and the same.
typedef struct {
  tfcl_function *function;
  tfcl_device *device;
  const tfcl_tensor *arguments;
  int *aliases;
  tfcl_fingerprint key;
} tfcl_signature;

tfcl_signature tfcl_signature_of(tfcl_arena *scratch, tfcl_function *function, tfcl_device *device,
                                 const tfcl_tensor *arguments);

// Lowers and compiles for the signature, and adds the executable to the cache. Of the arguments'
// data it reads only that of the fixed ones. The caller gets a reference.
tfcl_status tfcl_specialize(const tfcl_signature *signature, tfcl_executable **executable);
