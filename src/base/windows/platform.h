// platform.h: the types and constants of Windows. linux/platform.h explains the constants.
#pragma once

#include <stdio.h>

#define TFCL_PRINTF(format_at, args_at) \
  __attribute__((format(__MINGW_PRINTF_FORMAT, format_at, args_at)))
#define TFCL_EXPORT __declspec(dllexport)
#define TFCL_DEFINED_OFTEN __attribute__((selectany))

// SRWLOCK, CONDITION_VARIABLE and INIT_ONCE, without the macros of <windows.h>.
typedef struct {
  void *state;
} tfcl_mutex, tfcl_rwlock, tfcl_cond, tfcl_once;

#define TFCL_DIR_SEPARATOR "\\"
#define TFCL_PATH_LIST_SEPARATOR ";"
#define TFCL_PROGRAM_SUFFIX ".exe"
#define TFCL_CLBLAST_LIBRARY "clblast.dll"

#define TFCL_TENSORFLOW_LIBRARIES "_pywrap_tensorflow_common.dll", "_pywrap_tensorflow_internal.pyd"
#define TFCL_TENSORFLOW_ADVICE "install TensorFlow 2.22 or later, or 2.19"

#define TFCL_USES_ICD_LOADER true

#define TFCL_RESET_ADVICE                                                                        \
  "Windows resets a GPU after a stray access or a launch of 2 seconds, and logs that in the "    \
  "Event Viewer; use smaller tensors, and do not retry in a loop, since six resets in a minute " \
  "crash the system"
