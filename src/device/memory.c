// memory.c: each allocation is an OpenCL buffer, identified by a reserved, unreadable range of the
// host's address space. That holds on CPU devices too, so a stray host access fails as on a GPU.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "device/deferred.h"
#include "device/driver.h"

enum { GUARD_BYTES = 4096 };  // Keeps one range's end from being the next one's start.

typedef struct {
  char *start;
  int64_t bytes;
  tfcl_device *device;
  cl_mem buffer;  // Null until the first use, if it was allocated lazily.
  char *pages;    // The host memory behind the buffer, or null.
} region;

static struct {
  tfcl_rwlock lock;
  region *at;  // Sorted by address.
  size_t count;
} regions;

// How many regions start at or before the address.
static size_t upper_bound(const void *address) {
  size_t low = 0, high = regions.count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if ((uintptr_t)regions.at[middle].start <= (uintptr_t)address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

static bool insert_region(region added) {
  tfcl_lock_exclusive(&regions.lock);
  region *grown = realloc(regions.at, (regions.count + 1) * sizeof *grown);
  if (grown) {
    regions.at = grown;
    size_t at = upper_bound(added.start);
    memmove(grown + at + 1, grown + at, (regions.count++ - at) * sizeof *grown);
    grown[at] = added;
  }
  tfcl_unlock_exclusive(&regions.lock);
  return grown;
}

static void release_region(region r) {
  if (r.start) tfcl_release_addresses(r.start, r.bytes + GUARD_BYTES);
  if (r.buffer) TFCL_CL(clReleaseMemObject, r.buffer);
  r.device->driver->allocated -= r.bytes;
}

static void CL_CALLBACK free_pages(cl_mem buffer, void *pages) {
  (void)buffer;
  tfcl_free_aligned(pages);
}

// On a CPU, large buffers get huge pages, which speed up kernels with strided accesses.
static tfcl_status create_buffer(region *r) {
  const struct tfcl_driver *driver = r->device->driver;
  void *pages =
      driver->is_cpu && r->bytes >= TFCL_HUGE_PAGE ? tfcl_alloc_huge_pages(r->bytes) : NULL;
  cl_mem_flags flags = CL_MEM_READ_WRITE | (pages ? CL_MEM_USE_HOST_PTR : 0);
  cl_int code;
  r->buffer = TFCL_CL(clCreateBuffer, driver->context, flags, r->bytes, pages, &code);
  if (r->buffer && pages)
    code = TFCL_CL(clSetMemObjectDestructorCallback, r->buffer, free_pages, pages);
  if (code == CL_SUCCESS)
    r->pages = pages;
  else
    tfcl_free_aligned(pages);
  return tfcl_cl_status(code, "allocating memory");
}

tfcl_status tfcl_create_region(tfcl_device *device, int64_t bytes, void **address, char **pages) {
  *address = NULL;
  TFCL_RETURN_IF_ERROR(tfcl_open_device(device));
  region r = {NULL, tfcl_max_i64(bytes, 1), device, NULL};
  int64_t available = device->memory - atomic_fetch_add(&device->driver->allocated, r.bytes);
  tfcl_status status = TFCL_OK;
  if (r.bytes > tfcl_min_i64(available, device->target.max_allocation))
    TFCL_TRY(tfcl_error(TFCL_RESOURCE_EXHAUSTED,
                        "cannot allocate %" PRId64 " bytes on %s: %" PRId64 " are free, and one "
                        "allocation may take %" PRId64,
                        bytes, device->name, available, device->target.max_allocation));
  TFCL_TRY(create_buffer(&r));
  r.start = tfcl_reserve_addresses(r.bytes + GUARD_BYTES);
  if (!r.start || !insert_region(r)) TFCL_TRY(tfcl_out_of_memory());
  *address = r.start, *pages = r.pages;
done:
  if (status != TFCL_OK) release_region(r);
  return status;
}

void *tfcl_alloc_lazily(tfcl_device *device, int64_t bytes) {
  region r = {tfcl_reserve_addresses(bytes + GUARD_BYTES), bytes, device, NULL};
  device->driver->allocated += bytes;
  if (r.start && insert_region(r)) return r.start;
  release_region(r);
  return NULL;
}

static tfcl_status commit_lazy_region(region *r) {
  TFCL_RETURN_IF_ERROR(tfcl_open_device(r->device));
  tfcl_lock_exclusive(&regions.lock);
  region *entry = &regions.at[upper_bound(r->start) - 1];
  tfcl_status status = entry->buffer ? TFCL_OK : create_buffer(entry);
  *r = *entry;
  tfcl_unlock_exclusive(&regions.lock);
  return status;
}

// The last region that starts at or below the address, or an empty one.
static region region_below(const void *address) {
  tfcl_lock_shared(&regions.lock);
  size_t after = upper_bound(address);
  region r = after ? regions.at[after - 1] : (region){0};
  tfcl_unlock_shared(&regions.lock);
  return r;
}

void tfcl_free(void *address) {
  if (tfcl_is_forked()) return;  // A thread that is gone may hold the locks.
  region r = region_below(address);
  tfcl_status unfinished = r.device ? tfcl_enqueue_deferred(r.device) : TFCL_OK;
  tfcl_status_free(unfinished);
  if (unfinished) return;  // Deferred work may still need it.
  r = (region){0};
  tfcl_lock_exclusive(&regions.lock);
  size_t after = upper_bound(address);
  if (after && regions.at[after - 1].start == address) {
    r = regions.at[after - 1];
    memmove(regions.at + after - 1, regions.at + after, (regions.count-- - after) * sizeof r);
  }
  tfcl_unlock_exclusive(&regions.lock);
  if (r.device) release_region(r);
}

int64_t tfcl_allocated_bytes(const tfcl_device *device) { return device->driver->allocated; }

tfcl_status tfcl_locate(const void *address, int64_t bytes, tfcl_location *location) {
  region r = region_below(address);
  *location = (tfcl_location){r.device, r.buffer, (uintptr_t)address - (uintptr_t)r.start};
  if (!r.device || location->offset + bytes > (size_t)r.bytes)
    return tfcl_error(TFCL_INTERNAL, "%" PRId64 " bytes at %p are not device memory", bytes,
                      address);
  if (!r.buffer) TFCL_RETURN_IF_ERROR(commit_lazy_region(&r));
  location->buffer = r.buffer;
  // While profiling, copies must be queue commands in order to appear in the profile.
  if (r.pages && r.device->driver->zero_copy && !r.device->driver->profiling)
    location->host_pointer = r.pages + location->offset;
  return tfcl_check_device(r.device);
}
