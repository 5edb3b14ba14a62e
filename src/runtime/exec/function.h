// function.h: a computation, and its executable for each signature it is called with. Thread-safe.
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
  TFCL_KEY_CONST_ARGS,  // Last, since an executable may be valid for other values too.
  TFCL_KEY_PARTS,
};

typedef struct {
  const char *name;
  tfcl_computation computation;
  bool dynamic;     // Its shapes are known to change, so it never gets static shapes.
  bool persistent;  // Its executables stay cached after it is destroyed, as for an eager op.

  tfcl_fingerprint fingerprint;  // Of the computation, without its names.
  tfcl_cache_group *cache_group;
  tfcl_shape_history shape_history;
  atomic_uint variant_count;  // How many guarded executables have been created.
  tfcl_fingerprint last_miss[TFCL_KEY_PARTS];
} tfcl_function;

// Set the first four members before initializing. Destroy it even if it was never initialized.
void tfcl_init_function(tfcl_arena *scratch, tfcl_function *function);
void tfcl_destroy_function(tfcl_function *function);

// Everything that determines an executable: the computation, the device, the arguments' types and
// shapes, which variables alias, and the values of folded and compile-time constants.
typedef struct {
  tfcl_function *function;
  tfcl_device *device;
  const tfcl_tensor *arguments;
  int *aliases;
  tfcl_fingerprint parts[TFCL_KEY_PARTS];
  tfcl_fingerprint fingerprint;  // Of the parts; the same in every process.
} tfcl_signature;

// This function and those below read only the argument data that tfcl_lower() reads.
tfcl_signature tfcl_signature_of(tfcl_arena *scratch, tfcl_function *function, tfcl_device *device,
                                 const tfcl_tensor *arguments);

// Gives a new reference to a cached executable that is valid for the signature, or null. It may
// have been compiled for other compile-time constants, if its guard holds for these.
tfcl_status tfcl_find_executable(const tfcl_signature *signature, tfcl_executable **executable);

// A signature's graph, ready to compile.
typedef struct {
  tfcl_graph graph;
  tfcl_shape_mode shape_mode;
  tfcl_assertion_outputs assertions;
} tfcl_lowered;

tfcl_status tfcl_lower_signature(tfcl_arena *arena, const tfcl_signature *s, tfcl_lowered *out);

// Gives a new reference to the signature's executable, compiling and caching it if it is missing.
// `lowered` and `text` may be null. It fills `text` only if it compiles.
tfcl_status tfcl_specialize(const tfcl_signature *signature, const tfcl_lowered *lowered,
                            tfcl_listing_text *text, tfcl_executable **executable);
