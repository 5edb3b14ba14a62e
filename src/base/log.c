// log.c: writes lines to standard error.
#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

void tfcl_warn(const char *format, ...) {
  va_list args;
  va_start(args, format);
  flockfile(stderr);
  (void)fputs("tfcl: ", stderr);
  (void)vfprintf(stderr, format, args);
  (void)fputc('\n', stderr);
  funlockfile(stderr);
  va_end(args);
}
