// executable_cache.c: a hash table whose entries also form a circular LRU list.
#include "runtime/exec/executable_cache.h"

#include <stdlib.h>

#include "base/threads.h"

struct tfcl_cache_group {
  tfcl_link link;
  int members;
};

typedef struct entry {
  tfcl_link link;
  struct entry *older, *newer;
  const tfcl_cache_group *group;
  tfcl_executable *executable;
} entry;

static struct {
  tfcl_mutex lock;
  tfcl_cond unclaimed;
  tfcl_table groups, entries, claims;
  entry lru;  // The sentinel: its `newer` is the oldest entry, and its `older` the newest.
  size_t count, bytes;
} cache = {.lru = {.older = &cache.lru, .newer = &cache.lru}};

static void lru_remove(const entry *e) { e->older->newer = e->newer, e->newer->older = e->older; }

static void lru_append(entry *e) {
  e->older = cache.lru.older, e->newer = &cache.lru;
  e->older->newer = e->newer->older = e;
}

// Removes an entry from the cache, and adds it to the list `evicted`.
static void evict(entry *e, entry **evicted) {
  lru_remove(e);
  tfcl_table_remove(&cache.entries, &e->link);
  cache.count--;
  cache.bytes -= e->executable->bytes;
  e->older = *evicted;
  *evicted = e;
}

// Releasing calls the driver, so it must not happen under the lock.
static void unlock_and_release(entry *evicted) {
  tfcl_unlock(&cache.lock);
  for (entry *next; evicted; evicted = next) {
    next = evicted->older;
    tfcl_release(evicted->executable);
    free(evicted);
  }
}

tfcl_cache_group *tfcl_join_cache_group(tfcl_fingerprint computation) {
  tfcl_lock(&cache.lock);
  tfcl_cache_group *group = tfcl_table_find(&cache.groups, computation);
  if (!group && (group = calloc(1, sizeof *group))) {
    group->link.key = computation;
    tfcl_table_add(&cache.groups, &group->link);
  }
  if (group) group->members++;
  tfcl_unlock(&cache.lock);
  return group;
}

void tfcl_leave_cache_group(tfcl_cache_group *group) {
  entry *evicted = NULL;
  tfcl_lock(&cache.lock);
  if (group && --group->members == 0) {
    for (entry *e = cache.lru.newer; e != &cache.lru; e = e->newer)
      if (e->group == group) evict(e, &evicted);
    tfcl_table_remove(&cache.groups, &group->link);
    free(group);
  }
  unlock_and_release(evicted);
}

static tfcl_executable *find_and_touch(tfcl_fingerprint key) {
  entry *e = tfcl_table_find(&cache.entries, key);
  if (!e || e->executable->fault) return NULL;
  lru_remove(e);
  lru_append(e);
  return tfcl_retain(e->executable);
}

tfcl_executable *tfcl_cache_find(tfcl_fingerprint key) {
  tfcl_lock(&cache.lock);
  tfcl_executable *executable = find_and_touch(key);
  tfcl_unlock(&cache.lock);
  return executable;
}

void tfcl_cache_put(tfcl_cache_group *group, tfcl_fingerprint key, tfcl_executable *executable) {
  entry *e = malloc(sizeof *e), *evicted = NULL;
  if (!e) return;
  *e = (entry){{key}, .group = group, .executable = tfcl_retain(executable)};
  tfcl_lock(&cache.lock);
  entry *replaced = tfcl_table_find(&cache.entries, key);
  if (replaced) evict(replaced, &evicted);
  while (cache.count >= TFCL_CACHE_ENTRIES ||
         (cache.count && cache.bytes + executable->bytes > TFCL_CACHE_BYTES))
    evict(cache.lru.newer, &evicted);
  tfcl_table_add(&cache.entries, &e->link);
  lru_append(e);
  cache.count++;
  cache.bytes += executable->bytes;
  unlock_and_release(evicted);
}

tfcl_executable *tfcl_cache_find_or_claim(tfcl_link *claim) {
  tfcl_executable *found;
  tfcl_lock(&cache.lock);
  while (!(found = find_and_touch(claim->key)) && tfcl_table_find(&cache.claims, claim->key))
    tfcl_wait(&cache.unclaimed, &cache.lock);
  if (!found) tfcl_table_add(&cache.claims, claim);
  tfcl_unlock(&cache.lock);
  return found;
}

void tfcl_cache_unclaim(const tfcl_link *claim) {
  tfcl_lock(&cache.lock);
  tfcl_table_remove(&cache.claims, claim);
  tfcl_notify_all(&cache.unclaimed);
  tfcl_unlock(&cache.lock);
}
