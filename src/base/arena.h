// arena.h: memory that is freed all at once, and growable lists in it. Not thread-safe.
//
// Allocation never returns null: it unwinds to this thread's nearest TFCL_WITH_ARENA() instead. So
// hold no lock, and own nothing but arenas, across an allocation.
#pragma once

#include <setjmp.h>

#include "base/status.h"

typedef struct {
  struct tfcl_chunk *chunk;
} tfcl_arena;  // Start from {0}.

// Zeroed memory, aligned for any type.
__attribute__((returns_nonnull)) void *tfcl_arena_alloc(tfcl_arena *arena, size_t count,
                                                        size_t size);
void *tfcl_arena_copy(tfcl_arena *arena, const void *data, size_t size);
void tfcl_arena_release(tfcl_arena *arena);
size_t tfcl_arena_bytes(const tfcl_arena *arena);

// Calls `work(scratch, ...)` with a new arena, which is released afterwards, and gives its status.
// If an allocation in any arena fails meanwhile, `work` is abandoned with RESOURCE_EXHAUSTED. The
// volatile pointer prevents inlining, so what `work` has written to the caller's locals survives.
#define TFCL_WITH_ARENA(work, ...)                                                   \
  __extension__({                                                                    \
    __auto_type volatile work_ = (work);                                             \
    tfcl_arena_scope scope_;                                                         \
    tfcl_enter_scope(&scope_);                                                       \
    if (!setjmp(scope_.unwind)) scope_.status = work_(&scope_.arena, ##__VA_ARGS__); \
    tfcl_leave_scope(&scope_);                                                       \
  })

#ifndef __clang__  // GCC warns of variables that cannot change while `work` runs.
#pragma GCC diagnostic ignored "-Wclobbered"
#endif

typedef struct tfcl_arena_scope {
  tfcl_arena arena;
  tfcl_status status;
  jmp_buf unwind;
  struct tfcl_arena_scope *outer;
} tfcl_arena_scope;

void tfcl_enter_scope(tfcl_arena_scope *scope);
tfcl_status tfcl_leave_scope(tfcl_arena_scope *scope);

#define TFCL_NEW(arena, type, count) ((type *)tfcl_arena_alloc(arena, count, sizeof(type)))

#define TFCL_LIST(type)  \
  struct {               \
    type *at;            \
    int count, capacity; \
  }

// Appends to a TFCL_LIST, which may move its items, and gives the new index. The value expression
// must not append to the same list.
#define TFCL_PUSH(arena, list, ...)                                                          \
  ((list).at =                                                                               \
       tfcl_arena_grow(arena, (list).at, (list).count, &(list).capacity, sizeof *(list).at), \
   (list).at[(list).count] = (__VA_ARGS__), (list).count++)

void *tfcl_arena_grow(tfcl_arena *arena, void *items, int count, int *capacity, size_t size);

typedef TFCL_LIST(int) tfcl_ints;

// The position of `value` in the list, or -1.
int tfcl_ints_find(const tfcl_ints *list, int value);

// Appends `value` unless the list has it, and returns its position.
int tfcl_ints_add(tfcl_arena *arena, tfcl_ints *list, int value);
