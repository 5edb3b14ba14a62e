// platform.h: the types and constants of Linux.
#pragma once

#include <pthread.h>

#define TFCL_PRINTF(format_at, args_at) __attribute__((format(printf, format_at, args_at)))
#define TFCL_EXPORT __attribute__((visibility("default")))
// For an object that a header defines in each of its includers.
#define TFCL_DEFINED_OFTEN __attribute__((weak))

// Their static initializers are all zeros.
typedef pthread_mutex_t tfcl_mutex;
typedef pthread_rwlock_t tfcl_rwlock;
typedef pthread_cond_t tfcl_cond;
typedef pthread_once_t tfcl_once;

#define TFCL_DIR_SEPARATOR "/"
#define TFCL_PATH_LIST_SEPARATOR ":"
#define TFCL_PROGRAM_SUFFIX ""
#define TFCL_CLBLAST_LIBRARY "libclblast.so.1"

// The first of these that is loaded has TensorFlow's C API, itself or in its dependencies.
#define TFCL_TENSORFLOW_LIBRARIES "libtensorflow_cc.so.2"
#define TFCL_TENSORFLOW_ADVICE "build tfcl against it, or use TensorFlow 2.22 or later"

// Whether all drivers are reached through the system's ICD loader: see device/opencl.h.
#define TFCL_USES_ICD_LOADER false

// Why a GPU's driver may have ended its work, and what to do.
#define TFCL_RESET_ADVICE                                                                       \
  "The driver resets a GPU after a stray access or a launch of many seconds, and `dmesg` says " \
  "which it was"
