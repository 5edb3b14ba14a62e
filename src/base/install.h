// install.h: finds the files that are installed with tfcl, or that it depends on.
#pragma once

#include <limits.h>

#include "base/base.h"

// The path of a file in the folder tfcl/, which lies beside the folder of this library or program.
// Returns false if that cannot be told.
bool tfcl_installed_path(const char *name, char path[PATH_MAX]);

// Whether a file that matches the pattern may not be both read and written; if so, sets `path`.
bool tfcl_find_forbidden(const char *pattern, char path[PATH_MAX]);
