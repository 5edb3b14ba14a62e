// log.h: warnings and debug logging to standard error. Thread-safe.
#pragma once

#include "base/base.h"

// The levels of TFCL_DEBUG. Each includes those before it.
typedef enum { TFCL_LOG_COMPILES = 1, TFCL_LOG_TIMINGS, TFCL_LOG_SOURCE } tfcl_log_level;

// Always prints. For what users must know, such as a missing device or an ignored setting.
void tfcl_warn(const char *format, ...) TFCL_PRINTF(1, 2);

// Whether TFCL_DEBUG enables the level. Defined in settings.c.
bool tfcl_logging(tfcl_log_level level);
#define tfcl_log(level, ...) (tfcl_logging(level) ? tfcl_warn(__VA_ARGS__) : (void)0)
