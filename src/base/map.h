// map.h: fingerprints, and an arena-allocated hash map from byte strings to ints.
#pragma once

#include "base/arena.h"

// 128 bits of xxHash: equal fingerprints are taken to mean equal contents.
typedef struct {
  uint64_t low, high;
} tfcl_fingerprint;

tfcl_fingerprint tfcl_fingerprint_of(const void *bytes, size_t length);

static inline bool tfcl_same_fingerprint(tfcl_fingerprint a, tfcl_fingerprint b) {
  return a.low == b.low && a.high == b.high;
}

typedef struct {
  tfcl_arena *arena;
  struct tfcl_map_slot *slots;
  size_t count, capacity;
} tfcl_map;  // Start from {.arena = arena}.

// The key's value, or -1 if it is absent.
int tfcl_map_get(const tfcl_map *map, const void *key, size_t length);

// Inserts `value` (>= 0) unless the key is present. Returns the key's value either way.
int tfcl_map_add(tfcl_map *map, const void *key, size_t length, int value);
