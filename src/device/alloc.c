// alloc.c: allocates device memory, and makes the driver commit it at once.
#include "device/driver.h"

// A driver may keep a copy of the pages that it is given. It does not if it sees what the host
// writes there, and the host sees what it writes.
static tfcl_status try_pages(tfcl_device *device, char *start, char *pages) {
  TFCL_RETURN_IF_ERROR(tfcl_fill(start, "", 1, 2));
  TFCL_RETURN_IF_ERROR(tfcl_finish(device));
  pages[0] = 1, pages[1] = 0;
  TFCL_RETURN_IF_ERROR(tfcl_copy(start + 1, start, 1));
  TFCL_RETURN_IF_ERROR(tfcl_finish(device));
  device->driver->uses_pages = pages[1];
  return TFCL_OK;
}

static tfcl_status use_first(tfcl_device *device, char *start, char *pages) {
  // Some drivers find out only at a buffer's first use that they have no room for it.
  if (!device->driver->is_cpu) return tfcl_fill(start, "", 1, 1);
  bool tries = pages && !atomic_exchange(&device->driver->has_tried_pages, true);
  return tries ? try_pages(device, start, pages) : TFCL_OK;
}

tfcl_status tfcl_alloc(tfcl_device *device, int64_t bytes, void **address) {
  char *pages;
  TFCL_RETURN_IF_ERROR(tfcl_create_region(device, bytes, address, &pages));
  tfcl_status status = use_first(device, *address, pages);
  if (status != TFCL_OK) tfcl_free(*address), *address = NULL;
  return status;
}
