// map.h: fingerprints, and a table from byte strings to numbers that lives in an arena.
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

// The number stored under the key, or -1.
int tfcl_map_get(const tfcl_map *map, const void *key, size_t length);

// Stores `value`, which is not negative, unless the key has one. Returns the number now stored.
int tfcl_map_add(tfcl_map *map, const void *key, size_t length, int value);
