// table.h: an intrusive hash table keyed by fingerprints. It never allocates, so it may be used
// under a lock. Not thread-safe.
#pragma once

#include "base/map.h"

// Must be the first member of each object, so that a pointer to one is a pointer to the other.
typedef struct tfcl_link {
  tfcl_fingerprint key;
  struct tfcl_link *next;
} tfcl_link;

typedef struct {
  tfcl_link *buckets[4096];
} tfcl_table;  // Start from {0}.

// The object with the key, or null.
void *tfcl_table_find(tfcl_table *table, tfcl_fingerprint key);

// No other object in the table may have its key.
void tfcl_table_add(tfcl_table *table, tfcl_link *link);
void tfcl_table_remove(tfcl_table *table, const tfcl_link *link);
