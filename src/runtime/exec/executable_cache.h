// executable_cache.h: the process's executables, by fingerprint. It is bounded; what was used least
// recently goes first. Any thread may call.
#pragma once

#include "runtime/exec/executable.h"

enum { TFCL_CACHE_ENTRIES = 4096, TFCL_CACHE_BYTES = 64 << 20 };

// The functions that have one computation. When the last of them leaves, their entries go.
typedef struct tfcl_cache_group tfcl_cache_group;

// Null if there is no memory. Entries of a null family go only to make room.
tfcl_cache_group *tfcl_join_cache_group(tfcl_fingerprint computation);
void tfcl_leave_cache_group(tfcl_cache_group *family);

// A new reference, or null.
tfcl_executable *tfcl_cache_find(tfcl_fingerprint key);

typedef tfcl_status tfcl_executable_factory(void *context, tfcl_executable **made);

// A new reference to the key's executable. If there is none, one of the threads that ask makes it,
// with no lock held, and the others wait.
tfcl_status tfcl_cache_get_or_create(tfcl_cache_group *family, tfcl_fingerprint key,
                                     tfcl_executable_factory *make, void *context,
                                     tfcl_executable **executable);

// Sets or replaces the key's executable. The cache takes a reference of its own.
void tfcl_cache_put(tfcl_cache_group *family, tfcl_fingerprint key, tfcl_executable *executable);
