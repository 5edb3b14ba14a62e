// function.h: a computation, and its executable for each signature that it is called with.
// Any thread may call.
#pragma once

#include "ops/lib/computation.h"
#include "runtime/exec/executable_cache.h"
#include "runtime/exec/shape_policy.h"

// The parts of a signature's key.
enum {
  TFCL_KEY_COMPUTATION,
  TFCL_KEY_DEVICE,  // With its driver, the options, and tfcl's version.
  TFCL_KEY_SHAPES,
  TFCL_KEY_ALIASES,
  TFCL_KEY_GUARANTEED,
  TFCL_KEY_CONST_ARGS,  // Last, since an executable may also suit other fixed values.
  TFCL_KEY_PARTS,
};

typedef struct {
  const char *name;
  tfcl_computation computation;
  bool dynamic;     // Its shapes are known to change, so it never gets literal sizes.
  bool persistent;  // Its executables outlast it, as an eager op's should.

  tfcl_fingerprint fingerprint;  // Of the computation, without its names.
  tfcl_cache_group *family;
  tfcl_shape_history sizes;
  atomic_uint variants;  // How many executables it has had for some fixed values.
  tfcl_fingerprint last_missed[TFCL_KEY_PARTS];
} tfcl_function;

// Call the first once the members above the gap are set, and the second in any case.
void tfcl_init_function(tfcl_arena *scratch, tfcl_function *function);
void tfcl_destroy_function(tfcl_function *function);

// All that decides an executable: the computation, the device, the arguments' types and shapes,
// which variables are one and the same, and the values of small constants and of fixed arguments.
typedef struct {
  tfcl_function *function;
  tfcl_device *device;
  const tfcl_tensor *arguments;
  int *aliases;
  tfcl_fingerprint parts[TFCL_KEY_PARTS];
  tfcl_fingerprint fingerprint;  // Of the parts. It is the same in every process.
} tfcl_signature;

// Of the arguments' data, this and all below read only what tfcl_lower() does.
tfcl_signature tfcl_signature_of(tfcl_arena *scratch, tfcl_function *function, tfcl_device *device,
                                 const tfcl_tensor *arguments);

// A new reference to a cached executable that is right for the signature, or null. It may have been
// made for other fixed values, if all that it assumed of them holds.
tfcl_status tfcl_find_executable(const tfcl_signature *signature, tfcl_executable **executable);

// Lowers and compiles for the signature, and adds the executable to the cache. The caller gets a
// reference.
tfcl_status tfcl_specialize(const tfcl_signature *signature, tfcl_executable **executable);

// The graph for the signature, how its sizes are to be written, and how it reports failures.
tfcl_status tfcl_lower_signature(tfcl_builder *b, const tfcl_signature *signature,
                                 tfcl_shape_mode *sizes, tfcl_assertion_outputs *reporting);
