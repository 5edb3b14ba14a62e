// memory.c: reserved addresses and aligned memory. Huge pages would need a privilege.
#include <malloc.h>

#include "base/windows/win32.h"

void *tfcl_reserve_addresses(size_t bytes) {
  return VirtualAlloc(NULL, bytes, MEM_RESERVE, PAGE_NOACCESS);
}

void tfcl_release_addresses(void *start, size_t bytes) {
  (void)bytes;
  VirtualFree(start, 0, MEM_RELEASE);
}

void *tfcl_alloc_aligned(size_t bytes, size_t alignment) {
  return _aligned_malloc(bytes ? bytes : 1, alignment);
}

void tfcl_free_aligned(void *memory) { _aligned_free(memory); }

void *tfcl_alloc_huge_pages(size_t bytes) { return (void)bytes, NULL; }
void tfcl_prefer_huge_pages(void *start, size_t bytes) { (void)start, (void)bytes; }
