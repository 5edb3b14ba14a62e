// executable_cache.h: the process's LRU cache of executables, by fingerprint. Thread-safe.
#pragma once

#include "runtime/exec/executable.h"

enum { TFCL_CACHE_ENTRIES = 4096, TFCL_CACHE_BYTES = 64 << 20 };

// The functions that share one computation. Their entries are evicted when the last one leaves.
typedef struct tfcl_cache_group tfcl_cache_group;

// Returns null if out of memory. Entries of a null group are evicted only by the cache's limits.
tfcl_cache_group *tfcl_join_cache_group(tfcl_fingerprint computation);
void tfcl_leave_cache_group(tfcl_cache_group *group);

// A new reference, or null.
tfcl_executable *tfcl_cache_find(tfcl_fingerprint key);

// Gives a new reference to the key's executable. On a miss, one thread runs `create`, which must
// set
// `*executable`, under tfcl_with_arena() with no lock held. The others that want the key wait.
tfcl_status tfcl_cache_get_or_create(tfcl_cache_group *group, tfcl_fingerprint key,
                                     tfcl_status (*create)(tfcl_arena *, void *), void *context,
                                     tfcl_executable **executable);

// Sets or replaces the key's executable. The cache takes a reference of its own.
void tfcl_cache_put(tfcl_cache_group *group, tfcl_fingerprint key, tfcl_executable *executable);
