// alloc.c: allocates device memory, and makes the driver commit it at once.
#include "device/driver.h"

// Tests whether the driver uses host pages in place, since it may keep a copy instead: each side
// must see what the other writes.
static tfcl_status probe_zero_copy(tfcl_device *device, char *start, char *pages) {
  TFCL_RETURN_IF_ERROR(tfcl_fill(start, "", 1, 2));
  TFCL_RETURN_IF_ERROR(tfcl_finish(device));
  pages[0] = 1, pages[1] = 0;
  TFCL_RETURN_IF_ERROR(tfcl_copy(start + 1, start, 1));
  TFCL_RETURN_IF_ERROR(tfcl_finish(device));
  device->driver->zero_copy = pages[1];
  return TFCL_OK;
}

static tfcl_status commit(tfcl_device *device, char *start, char *pages) {
  // Some drivers report that they are out of memory only at a buffer's first use.
  if (!device->driver->is_cpu) return tfcl_fill_now(start, "", 1, 1);
  bool probe = pages && !atomic_exchange(&device->driver->zero_copy_probed, true);
  return probe ? probe_zero_copy(device, start, pages) : TFCL_OK;
}

tfcl_status tfcl_alloc(tfcl_device *device, int64_t bytes, void **address) {
  char *pages;
  TFCL_RETURN_IF_ERROR(tfcl_create_region(device, bytes, address, &pages));
  tfcl_status status = commit(device, *address, pages);
  if (status != TFCL_OK) tfcl_free(*address), *address = NULL;
  return status;
}
