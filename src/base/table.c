// table.c: a fixed number of buckets, each a chain.
#include "base/table.h"

// What points to the link with the key, or else the end of its chain.
static tfcl_link **place_of(tfcl_table *table, tfcl_fingerprint key) {
  tfcl_link **place = &table->buckets[key.low % TFCL_COUNT(table->buckets)];
  while (*place && !tfcl_same_fingerprint((*place)->key, key)) place = &(*place)->next;
  return place;
}

void *tfcl_table_find(tfcl_table *table, tfcl_fingerprint key) { return *place_of(table, key); }

void tfcl_table_add(tfcl_table *table, tfcl_link *link) {
  link->next = NULL;
  *place_of(table, link->key) = link;
}

void tfcl_table_remove(tfcl_table *table, const tfcl_link *link) {
  *place_of(table, link->key) = link->next;
}
