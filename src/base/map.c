// map.c: a hash map with linear probing, which stores only the keys' fingerprints.
#include "base/map.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

struct tfcl_map_slot {
  tfcl_fingerprint key;
  int value;
  bool used;
};

tfcl_fingerprint tfcl_fingerprint_of(const void *bytes, size_t length) {
  XXH128_hash_t hash = XXH3_128bits(bytes, length);
  return (tfcl_fingerprint){hash.low64, hash.high64};
}

static struct tfcl_map_slot *find_slot(const tfcl_map *map, tfcl_fingerprint key) {
  for (size_t i = key.low;; i++) {
    struct tfcl_map_slot *slot = &map->slots[i & (map->capacity - 1)];
    if (!slot->used || tfcl_same_fingerprint(slot->key, key)) return slot;
  }
}

static void grow(tfcl_map *map) {
  tfcl_map grown = {map->arena, NULL, map->count, map->capacity ? 2 * map->capacity : 64};
  grown.slots = TFCL_NEW(map->arena, struct tfcl_map_slot, grown.capacity);
  for (size_t i = 0; i < map->capacity; i++)
    if (map->slots[i].used) *find_slot(&grown, map->slots[i].key) = map->slots[i];
  *map = grown;
}

int tfcl_map_get(const tfcl_map *map, const void *key, size_t length) {
  if (!map->count) return -1;
  const struct tfcl_map_slot *slot = find_slot(map, tfcl_fingerprint_of(key, length));
  return slot->used ? slot->value : -1;
}

int tfcl_map_add(tfcl_map *map, const void *key, size_t length, int value) {
  if (2 * map->count >= map->capacity) grow(map);
  tfcl_fingerprint fingerprint = tfcl_fingerprint_of(key, length);
  struct tfcl_map_slot *slot = find_slot(map, fingerprint);
  if (!slot->used) {
    *slot = (struct tfcl_map_slot){fingerprint, value, true};
    map->count++;
  }
  return slot->value;
}
