// libraries.h: the kernel libraries that have been loaded, in order. Thread-safe.
#pragma once

#include "base/map.h"
#include "tfcl/library.h"

typedef struct tfcl_loaded_library {
  const char *path;
  const tfcl_op *ops;
  int count;
  bool on_path;          // It is from TFCL_KERNEL_PATH.
  const char *identity;  // A hash of the file.
  void *handle;
  struct tfcl_loaded_library *_Atomic next;
  tfcl_arena arena;
} tfcl_loaded_library;

// Loads the libraries in TFCL_KERNEL_PATH. One that cannot be loaded gives a warning.
void tfcl_load_kernel_path(void);

// Loading a library again gives the same one.
tfcl_status tfcl_load_library(const char *path, const tfcl_loaded_library **library);

// The head of the list, or null.
const tfcl_loaded_library *tfcl_first_library(void);

typedef enum { TFCL_FOR_DEVICE, TFCL_FOR_CPU, TFCL_FOR_SHAPES } tfcl_library_purpose;

// The first op with this name that accepts `dtype` as its first input and serves the purpose; or
// null. If `library` is not null, it is set to the op's library.
const tfcl_op *tfcl_find_library_op(const char *name, tfcl_dtype dtype,
                                    tfcl_library_purpose purpose,
                                    const tfcl_loaded_library **library);
