// win32.h: the Windows API, and conversions between tfcl's UTF-8 and its UTF-16.
#pragma once

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include "base/system.h"

// For tfcl's own threads: what a thread has on Linux.
enum { TFCL_STACK_BYTES = 8 << 20 };

// These return null on failure. The caller frees the result.
wchar_t *tfcl_to_wide(const char *text);
char *tfcl_from_wide(const wchar_t *text);

// An absolute path, which if it is long has the prefix that lifts the limit of MAX_PATH. On failure
// it is empty, which no function opens.
typedef struct {
  wchar_t text[TFCL_MAX_PATH];
} tfcl_wide_path;

tfcl_wide_path tfcl_widen_path(const char *path);
bool tfcl_narrow_path(const wchar_t *wide, char path[TFCL_MAX_PATH]);

// A status with the system's message for GetLastError().
tfcl_status tfcl_last_error(tfcl_code code);
