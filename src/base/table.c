// table.c: separate chaining over a fixed number of buckets.
#include "base/table.h"

// The pointer to the link with this key, or the null pointer that ends the key's chain.
static tfcl_link **find_slot(tfcl_table *table, tfcl_fingerprint key) {
  tfcl_link **slot = &table->buckets[key.low % TFCL_COUNT(table->buckets)];
  while (*slot && !tfcl_same_fingerprint((*slot)->key, key)) slot = &(*slot)->next;
  return slot;
}

void *tfcl_table_find(tfcl_table *table, tfcl_fingerprint key) { return *find_slot(table, key); }

void tfcl_table_add(tfcl_table *table, tfcl_link *link) {
  link->next = NULL;
  *find_slot(table, link->key) = link;
}

void tfcl_table_remove(tfcl_table *table, const tfcl_link *link) {
  *find_slot(table, link->key) = link->next;
}
