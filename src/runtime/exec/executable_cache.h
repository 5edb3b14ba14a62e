// executable_cache.h: the process's LRU cache of executables, by fingerprint. Thread-safe.
#pragma once

#include "base/table.h"
#include "runtime/exec/executable.h"

enum { TFCL_CACHE_ENTRIES = 4096, TFCL_CACHE_BYTES = 64 << 20 };

// The functions that share one computation. Their entries are evicted when the last one leaves.
typedef struct tfcl_cache_group tfcl_cache_group;

// Returns null if out of memory. Entries of a null group are evicted only by the cache's limits.
tfcl_cache_group *tfcl_join_cache_group(tfcl_fingerprint computation);
void tfcl_leave_cache_group(tfcl_cache_group *group);

// A new reference, or null.
tfcl_executable *tfcl_cache_find(tfcl_fingerprint key);

// The same, but waits while another thread has claimed the key. On a miss the caller has claimed
// it, and must unclaim it after putting an executable or failing to make one.
tfcl_executable *tfcl_cache_find_or_claim(tfcl_link *claim);
void tfcl_cache_unclaim(const tfcl_link *claim);

// Sets or replaces the key's executable. The cache takes a reference of its own.
void tfcl_cache_put(tfcl_cache_group *group, tfcl_fingerprint key, tfcl_executable *executable);
