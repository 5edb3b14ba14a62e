// arena.h: memory that is freed all at once, and growing lists inside it. One thread at a time.
//
// Allocation never returns null. When the host has no memory left it unwinds to the nearest
// tfcl_with_arena() on this thread, so hold no lock and own nothing but arenas across an
// allocation.
#pragma once

#include "base/status.h"

typedef struct {
  struct tfcl_chunk *chunk;
} tfcl_arena;  // Start from {0}.

// Zeroed memory, aligned for any type.
__attribute__((returns_nonnull)) void *tfcl_arena_alloc(tfcl_arena *arena, size_t count,
                                                        size_t size);
void *tfcl_arena_copy(tfcl_arena *arena, const void *data, size_t size);
void tfcl_arena_release(tfcl_arena *arena);

// How much of the host's memory it holds.
size_t tfcl_arena_bytes(const tfcl_arena *arena);

// Runs `work(scratch, context)` with a fresh arena, and releases that afterwards. An allocation
// that fails in any arena meanwhile ends the work with RESOURCE_EXHAUSTED.
tfcl_status tfcl_with_arena(tfcl_status (*work)(tfcl_arena *scratch, void *context), void *context);

#define TFCL_NEW(arena, type, count) ((type *)tfcl_arena_alloc(arena, count, sizeof(type)))

#define TFCL_LIST(type) \
  struct {              \
    type *at;           \
    int count, room;    \
  }

// Appends to a TFCL_LIST, which may move its items. The value must not itself append to the list.
#define TFCL_PUSH(arena, list, ...)                                                              \
  ((list).at = tfcl_arena_grow(arena, (list).at, (list).count, &(list).room, sizeof *(list).at), \
   (list).at[(list).count] = (__VA_ARGS__), (list).count++)

void *tfcl_arena_grow(tfcl_arena *arena, void *items, int count, int *room, size_t size);

typedef TFCL_LIST(int) tfcl_ints;

// The position of `value` in the list, or -1.
int tfcl_ints_find(const tfcl_ints *list, int value);

// Appends `value` unless the list has it, and returns its position.
int tfcl_ints_add(tfcl_arena *arena, tfcl_ints *list, int value);
