// status.h: errors as values. Success is TFCL_OK, a null pointer. A failed status belongs to its
// receiver, who returns or frees it.
#pragma once

#include <stdarg.h>

#include "base/base.h"

// The numbers are TensorFlow's, so that an error becomes the Python class of the same name.
typedef enum {
  TFCL_CANCELLED = 1,
  TFCL_INVALID_ARGUMENT = 3,
  TFCL_NOT_FOUND = 5,
  TFCL_PERMISSION_DENIED = 7,
  TFCL_RESOURCE_EXHAUSTED = 8,
  TFCL_FAILED_PRECONDITION = 9,
  TFCL_OUT_OF_RANGE = 11,
  TFCL_UNIMPLEMENTED = 12,
  TFCL_INTERNAL = 13,
} tfcl_code;

typedef struct tfcl_failure {
  tfcl_code code;
  char *message;
} * tfcl_status;

#define TFCL_OK ((tfcl_status)NULL)

// For functions with cleanup: needs a variable `status` and a label `done`.
#define TFCL_TRY(call)                           \
  do {                                           \
    if ((status = (call)) != TFCL_OK) goto done; \
  } while (0)

// For functions with nothing to clean up.
#define TFCL_RETURN_IF_ERROR(call)          \
  do {                                      \
    tfcl_status status_ = (call);           \
    if (status_ != TFCL_OK) return status_; \
  } while (0)

__attribute__((returns_nonnull)) tfcl_status tfcl_error(tfcl_code code, const char *format, ...)
    TFCL_PRINTF(2, 3);

// The error for a failed host allocation. Allocates nothing itself.
__attribute__((returns_nonnull)) tfcl_status tfcl_out_of_memory(void);

// Puts "context: " before the message. TFCL_OK passes through.
tfcl_status tfcl_status_note(tfcl_status status, const char *format, ...) TFCL_PRINTF(2, 3);

void tfcl_status_free(tfcl_status status);
