// log.h: lines on standard error. Any thread may call.
#pragma once

#include "base/base.h"

// The levels of TFCL_DEBUG. Each includes those before it.
typedef enum { TFCL_LOG_COMPILES = 1, TFCL_LOG_TIMINGS, TFCL_LOG_SOURCE } tfcl_log_level;

// For what a user must know: no device, or a setting that is ignored.
void tfcl_warn(const char *format, ...) TFCL_PRINTF(1, 2);

// Whether TFCL_DEBUG asks for that level. settings.c defines it.
bool tfcl_logging(tfcl_log_level level);
#define tfcl_log(level, ...) (tfcl_logging(level) ? tfcl_warn(__VA_ARGS__) : (void)0)
