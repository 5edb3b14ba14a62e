// status.c: creating, annotating and freeing errors.
#include "base/status.h"

#include <stdio.h>
#include <stdlib.h>

static char out_of_memory_text[] = "the host is out of memory";
static struct tfcl_failure out_of_memory = {TFCL_RESOURCE_EXHAUSTED, out_of_memory_text};

tfcl_status tfcl_out_of_memory(void) { return &out_of_memory; }

TFCL_PRINTF(2, 0)
static tfcl_status make_error(tfcl_code code, const char *format, va_list args) {
  tfcl_status status = malloc(sizeof *status);
  if (!status || vasprintf(&status->message, format, args) < 0) {
    free(status);
    return &out_of_memory;
  }
  status->code = code;
  return status;
}

tfcl_status tfcl_error(tfcl_code code, const char *format, ...) {
  va_list args;
  va_start(args, format);
  tfcl_status status = make_error(code, format, args);
  va_end(args);
  return status;
}

tfcl_status tfcl_status_note(tfcl_status status, const char *format, ...) {
  if (status == TFCL_OK) return TFCL_OK;
  va_list args;
  va_start(args, format);
  tfcl_status context = make_error(status->code, format, args);
  va_end(args);
  tfcl_status annotated = tfcl_error(status->code, "%s: %s", context->message, status->message);
  tfcl_status_free(context);
  tfcl_status_free(status);
  return annotated;
}

void tfcl_status_free(tfcl_status status) {
  if (status == TFCL_OK || status == &out_of_memory) return;
  free(status->message);
  free(status);
}
