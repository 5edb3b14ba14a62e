// log.c: writes lines to standard error.
#include "base/log.h"

#include <stdarg.h>

#include "base/system.h"
#include "base/text.h"

static tfcl_status write_line(tfcl_arena *scratch, const char *format, va_list args) {
  tfcl_strbuf line = {.arena = scratch};
  tfcl_vappendf(&line, format, args);
  tfcl_write_error(tfcl_format(scratch, "tfcl: %s\n", tfcl_string(&line)));
  return TFCL_OK;
}

void tfcl_warn(const char *format, ...) {
  va_list args;
  va_start(args, format);
  tfcl_status_free(TFCL_WITH_ARENA(write_line, format, args));
  va_end(args);
}
