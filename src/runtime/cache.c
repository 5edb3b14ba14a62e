// cache.c: a set-associative table. A key has one small set of slots, kept in order of last use.
#include "runtime/cache.h"

#include <pthread.h>
#include <string.h>

enum { SETS = 256, WAYS = 16 };

typedef struct {
  tfcl_fingerprint key;
  tfcl_executable *executable;
} entry;

static entry table[SETS][WAYS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// Moves the entry for `key` to the front of its set; failing that, the one to be replaced.
static entry *bring_forward(tfcl_fingerprint key, bool even_if_absent) {
  entry *set = table[key.low % SETS];
  int way = 0;
  while (way < WAYS && !(set[way].executable && tfcl_same_fingerprint(set[way].key, key))) way++;
  if (way == WAYS && !even_if_absent) return NULL;
  if (way == WAYS) way--;
  entry moved = set[way];
  memmove(set + 1, set, way * sizeof *set);
  set[0] = moved;
  return set;
}

tfcl_executable *tfcl_cache_find(tfcl_fingerprint key) {
  pthread_mutex_lock(&lock);
  entry *found = bring_forward(key, false);
  tfcl_executable *executable = found ? tfcl_retain(found->executable) : NULL;
  pthread_mutex_unlock(&lock);
  return executable;
}

void tfcl_cache_add(tfcl_fingerprint key, tfcl_executable *executable) {
  pthread_mutex_lock(&lock);
  entry *slot = bring_forward(key, true);
  tfcl_executable *replaced = slot->executable;
  *slot = (entry){key, tfcl_retain(executable)};
  pthread_mutex_unlock(&lock);
  tfcl_release(replaced);
}
