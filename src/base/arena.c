// arena.c: a bump allocator over a list of chunks, and the unwinding when memory runs out.
#include "base/arena.h"

#include <assert.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "base/threads.h"

// Each op call uses a few of the smallest chunks. From 1 KiB on, glibc's malloc is much slower.
enum { MIN_CHUNK_BYTES = 960, MAX_CHUNK_BYTES = 1 << 20 };

struct tfcl_chunk {
  struct tfcl_chunk *next;
  size_t used, size;
  size_t total;  // The size of this chunk and of all earlier ones.
  alignas(max_align_t) unsigned char data[];
};

static _Noreturn void unwind(void) {
  tfcl_arena_scope *innermost = tfcl_get_thread_local(TFCL_ARENA_SCOPE).pointer;
  assert(innermost && "arenas are used under TFCL_WITH_ARENA");
  innermost->status = tfcl_out_of_memory();
  longjmp(innermost->unwind, 1);
}

static void add_chunk(tfcl_arena *arena, size_t bytes) {
  size_t total = tfcl_arena_bytes(arena), size = total / 2;
  if (size < MIN_CHUNK_BYTES) size = MIN_CHUNK_BYTES;
  if (size > MAX_CHUNK_BYTES) size = MAX_CHUNK_BYTES;
#ifdef __SANITIZE_ADDRESS__
  size = 0;  // A chunk per allocation lets the sanitizer see overruns.
#endif
  if (size < bytes) size = bytes;
  struct tfcl_chunk *chunk = malloc(sizeof *chunk + size);
  if (!chunk) unwind();
  *chunk = (struct tfcl_chunk){.next = arena->chunk, .size = size, .total = total + size};
  arena->chunk = chunk;
}

void *tfcl_arena_alloc(tfcl_arena *arena, size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2) unwind();
  bytes = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
  if (!arena->chunk || arena->chunk->size - arena->chunk->used < bytes) add_chunk(arena, bytes);
  void *memory = arena->chunk->data + arena->chunk->used;
  arena->chunk->used += bytes;
  return memset(memory, 0, bytes);
}

void *tfcl_arena_copy(tfcl_arena *arena, const void *data, size_t size) {
  void *copy = tfcl_arena_alloc(arena, size, 1);
  return size ? memcpy(copy, data, size) : copy;
}

void tfcl_arena_release(tfcl_arena *arena) {
  for (struct tfcl_chunk *chunk = arena->chunk, *next; chunk; chunk = next) {
    next = chunk->next;
    free(chunk);
  }
  arena->chunk = NULL;
}

size_t tfcl_arena_bytes(const tfcl_arena *arena) { return arena->chunk ? arena->chunk->total : 0; }

void tfcl_enter_scope(tfcl_arena_scope *scope) {
  scope->arena = (tfcl_arena){0}, scope->outer = tfcl_get_thread_local(TFCL_ARENA_SCOPE).pointer;
  tfcl_set_thread_local(TFCL_ARENA_SCOPE, (tfcl_word){scope});
}

tfcl_status tfcl_leave_scope(tfcl_arena_scope *scope) {
  tfcl_set_thread_local(TFCL_ARENA_SCOPE, (tfcl_word){scope->outer});
  tfcl_arena_release(&scope->arena);
  return scope->status;
}

void *tfcl_arena_grow(tfcl_arena *arena, void *items, int count, int *capacity, size_t size) {
  if (count < *capacity) return items;
  if (count > INT32_MAX / 2) unwind();
  int new_capacity = count ? 2 * count : 4;
  void *grown = tfcl_arena_alloc(arena, new_capacity, size);
  *capacity = new_capacity;
  return count ? memcpy(grown, items, count * size) : grown;
}

int tfcl_ints_find(const tfcl_ints *list, int value) {
  for (int i = 0; i < list->count; i++)
    if (list->at[i] == value) return i;
  return -1;
}

int tfcl_ints_add(tfcl_arena *arena, tfcl_ints *list, int value) {
  int position = tfcl_ints_find(list, value);
  return position >= 0 ? position : TFCL_PUSH(arena, *list, value);
}
