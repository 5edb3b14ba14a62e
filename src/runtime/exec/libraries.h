// libraries.h: the kernel libraries that have been loaded, in order. Any thread may call.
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

// Loads those of TFCL_KERNEL_PATH. One that cannot be loaded costs a warning.
void tfcl_load_kernel_path(void);

// Loading a library again gives the same one.
tfcl_status tfcl_load_library(const char *path, const tfcl_loaded_library **library);

// Null if there is none.
const tfcl_loaded_library *tfcl_first_library(void);

typedef enum { TFCL_FOR_DEVICE, TFCL_FOR_CPU, TFCL_FOR_SHAPES } tfcl_library_purpose;

// The first entry that has the name, has this type of first input, and serves the purpose; or null.
// `library` may be null, or is set to where it is from.
const tfcl_op *tfcl_find_library_op(const char *name, tfcl_dtype dtype,
                                    tfcl_library_purpose purpose,
                                    const tfcl_loaded_library **library);
