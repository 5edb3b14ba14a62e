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
  atomic_uint variants;  // How many executables it has had for some fixed values.
} tfcl_function;

// Call once the computation is complete. Eager ops meet ever new sizes, so they never get literals.
void tfcl_seal_function(tfcl_arena *scratch, tfcl_function *function);

// All that decides an executable: the computation, the device, the arguments' types and shapes,
// the values of fixed ones, and which variables are one and the same.
typedef struct {
  tfcl_function *function;
  tfcl_device *device;
  const tfcl_tensor *arguments;
  int *aliases;
  tfcl_fingerprint key;
  tfcl_fingerprint loose_key;  // Of all but the fixed values.
} tfcl_signature;

tfcl_signature tfcl_signature_of(tfcl_arena *scratch, tfcl_function *function, tfcl_device *device,
                                 const tfcl_tensor *arguments);

// A new reference to a cached executable that is right for the signature, or null. It may have been
// made for other fixed values, if all that it assumed of them holds.
tfcl_status tfcl_find_executable(const tfcl_signature *signature, tfcl_executable **executable);

// Lowers and compiles for the signature, and adds the executable to the cache. Of the arguments'
// data it reads only that of the fixed ones. The caller gets a reference.
tfcl_status tfcl_specialize(const tfcl_signature *signature, tfcl_executable **executable);
