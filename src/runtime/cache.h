// cache.h: the process's executables, by fingerprint. It is bounded; what was used least recently
// goes first. Any thread may call.
#pragma once

#include "base/map.h"
#include "runtime/executable.h"

// A new reference, or null.
tfcl_executable *tfcl_cache_find(tfcl_fingerprint key);

// The cache takes a reference of its own.
void tfcl_cache_add(tfcl_fingerprint key, tfcl_executable *executable);
