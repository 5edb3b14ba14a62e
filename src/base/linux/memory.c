// memory.c: reserved addresses, and aligned and huge pages.
#include <stdlib.h>
#include <sys/mman.h>

#include "base/system.h"

void *tfcl_reserve_addresses(size_t bytes) {
  void *start = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return start == MAP_FAILED ? NULL : start;
}

void tfcl_release_addresses(void *start, size_t bytes) { munmap(start, bytes); }

void *tfcl_alloc_aligned(size_t bytes, size_t alignment) {
  return aligned_alloc(alignment, tfcl_round_up((int64_t)bytes, (int64_t)alignment));
}

void tfcl_free_aligned(void *memory) { free(memory); }

void tfcl_prefer_huge_pages(void *start, size_t bytes) {
  size_t skipped = -(uintptr_t)start % TFCL_HUGE_PAGE;
  if (start && bytes >= skipped + TFCL_HUGE_PAGE)
    madvise((char *)start + skipped, (bytes - skipped) / TFCL_HUGE_PAGE * TFCL_HUGE_PAGE,
            MADV_HUGEPAGE);
}

void *tfcl_alloc_huge_pages(size_t bytes) {
  bytes = tfcl_round_up((int64_t)bytes, TFCL_HUGE_PAGE);
  void *pages = tfcl_alloc_aligned(bytes, TFCL_HUGE_PAGE);
  tfcl_prefer_huge_pages(pages, bytes);
  return pages;
}
