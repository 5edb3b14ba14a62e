// executable_cache.c: a table of entries, which also form a ring in the order of their last use.
#include "runtime/exec/executable_cache.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/table.h"

struct tfcl_cache_group {
  tfcl_link link;
  int members;
};

typedef struct entry {
  tfcl_link link;
  struct entry *older, *newer;
  const tfcl_cache_group *family;
  tfcl_executable *executable;
} entry;

static struct {
  pthread_mutex_t lock;
  pthread_cond_t made;
  tfcl_table families, entries, being_made;
  entry ring;  // No entry itself: the oldest is its `newer`, and the newest its `older`.
  size_t count, bytes;
} cache = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
           .ring = {.older = &cache.ring, .newer = &cache.ring}};

static void leave_ring(const entry *e) { e->older->newer = e->newer, e->newer->older = e->older; }

static void become_newest(entry *e) {
  e->older = cache.ring.older, e->newer = &cache.ring;
  e->older->newer = e->newer->older = e;
}

// Moves an entry to the chain `evicted`.
static void evict(entry *e, entry **evicted) {
  leave_ring(e);
  tfcl_table_remove(&cache.entries, &e->link);
  cache.count--;
  cache.bytes -= e->executable->bytes;
  e->older = *evicted;
  *evicted = e;
}

// Releasing calls the driver, which is not done under the lock.
static void unlock_and_release(entry *evicted) {
  pthread_mutex_unlock(&cache.lock);
  for (entry *next; evicted; evicted = next) {
    next = evicted->older;
    tfcl_release(evicted->executable);
    free(evicted);
  }
}

tfcl_cache_group *tfcl_join_cache_group(tfcl_fingerprint computation) {
  pthread_mutex_lock(&cache.lock);
  tfcl_cache_group *family = tfcl_table_find(&cache.families, computation);
  if (!family && (family = calloc(1, sizeof *family))) {
    family->link.key = computation;
    tfcl_table_add(&cache.families, &family->link);
  }
  if (family) family->members++;
  pthread_mutex_unlock(&cache.lock);
  return family;
}

void tfcl_leave_cache_group(tfcl_cache_group *family) {
  entry *evicted = NULL;
  pthread_mutex_lock(&cache.lock);
  if (family && --family->members == 0) {
    for (entry *e = cache.ring.newer; e != &cache.ring; e = e->newer)
      if (e->family == family) evict(e, &evicted);
    tfcl_table_remove(&cache.families, &family->link);
    free(family);
  }
  unlock_and_release(evicted);
}

static tfcl_executable *use(tfcl_fingerprint key) {
  entry *e = tfcl_table_find(&cache.entries, key);
  if (!e) return NULL;
  leave_ring(e);
  become_newest(e);
  return tfcl_retain(e->executable);
}

tfcl_executable *tfcl_cache_find(tfcl_fingerprint key) {
  pthread_mutex_lock(&cache.lock);
  tfcl_executable *executable = use(key);
  pthread_mutex_unlock(&cache.lock);
  return executable;
}

void tfcl_cache_put(tfcl_cache_group *family, tfcl_fingerprint key, tfcl_executable *executable) {
  entry *e = malloc(sizeof *e), *evicted = NULL;
  if (!e) return;
  *e = (entry){{key}, .family = family, .executable = tfcl_retain(executable)};
  pthread_mutex_lock(&cache.lock);
  entry *replaced = tfcl_table_find(&cache.entries, key);
  if (replaced) evict(replaced, &evicted);
  while (cache.count >= TFCL_CACHE_ENTRIES ||
         (cache.count && cache.bytes + executable->bytes > TFCL_CACHE_BYTES))
    evict(cache.ring.newer, &evicted);
  tfcl_table_add(&cache.entries, &e->link);
  become_newest(e);
  cache.count++;
  cache.bytes += executable->bytes;
  unlock_and_release(evicted);
}

// If making fails, the next thread tries for itself, and so gets an error of its own.
tfcl_status tfcl_cache_get_or_create(tfcl_cache_group *family, tfcl_fingerprint key,
                                     tfcl_executable_factory *make, void *context,
                                     tfcl_executable **executable) {
  tfcl_link claim = {key};
  pthread_mutex_lock(&cache.lock);
  while (!(*executable = use(key)) && tfcl_table_find(&cache.being_made, key))
    pthread_cond_wait(&cache.made, &cache.lock);
  if (!*executable) tfcl_table_add(&cache.being_made, &claim);
  pthread_mutex_unlock(&cache.lock);
  if (*executable) return TFCL_OK;

  tfcl_status status = make(context, executable);
  if (status == TFCL_OK) tfcl_cache_put(family, key, *executable);
  pthread_mutex_lock(&cache.lock);
  tfcl_table_remove(&cache.being_made, &claim);
  pthread_cond_broadcast(&cache.made);
  pthread_mutex_unlock(&cache.lock);
  return status;
}
