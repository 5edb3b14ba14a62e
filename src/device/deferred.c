// deferred.c: each device's list of deferred work. An entry leaves it only after it is enqueued, so
// no other thread can overtake it.
#include "device/deferred.h"

#include <string.h>

#include "device/driver.h"

// While a thread is enqueueing, the commands that it issues are the list's own.
static bool has_deferred(const tfcl_device *device) {
  return device->driver->deferred.first && !tfcl_get_thread_local(TFCL_IS_ENQUEUEING).number &&
         !tfcl_is_forked();
}

// The caller holds `enqueue_lock`.
static tfcl_status enqueue(struct tfcl_driver *driver, bool may_wait) {
  tfcl_deferred_list *list = &driver->deferred;
  for (tfcl_deferred *work; (work = list->first);) {
    if (!may_wait && work->would_wait && work->would_wait(work)) break;
    int64_t accepted = driver->accepted;
    tfcl_set_thread_local(TFCL_IS_ENQUEUEING, (tfcl_word){.number = true});
    tfcl_status status = work->enqueue(work);
    tfcl_set_thread_local(TFCL_IS_ENQUEUEING, (tfcl_word){.number = false});
    // Work that stopped halfway may have overwritten its operands, and cannot be tried again.
    if (status && driver->accepted != accepted)
      tfcl_mark_lost_on_error(driver, CL_OUT_OF_RESOURCES);
    TFCL_RETURN_IF_ERROR(status);
    tfcl_lock(&list->lock);
    list->first = work->next;
    if (work->next) work->next->previous = NULL;
    list->bytes -= work->bytes;
    tfcl_unlock(&list->lock);
    work->destroy(work);
  }
  return TFCL_OK;
}

bool tfcl_must_defer(tfcl_device *device) {
  tfcl_deferred_list *list = &device->driver->deferred;
  if (has_deferred(device) && tfcl_try_lock(&list->enqueue_lock)) {
    tfcl_status_free(enqueue(device->driver, false));
    tfcl_unlock(&list->enqueue_lock);
  }
  return has_deferred(device);
}

tfcl_status tfcl_defer(tfcl_device *device, tfcl_deferred *work) {
  tfcl_deferred_list *list = &device->driver->deferred;
  tfcl_lock(&list->lock);
  if (list->first)
    list->last->next = work, work->previous = list->last;
  else
    list->first = work;
  list->last = work;
  bool full = (list->bytes += work->bytes) > TFCL_MAX_DEFERRED_BYTES;
  tfcl_unlock(&list->lock);
  return full ? tfcl_enqueue_deferred(device) : TFCL_OK;
}

tfcl_status tfcl_enqueue_deferred(tfcl_device *device) {
  tfcl_deferred_list *list = &device->driver->deferred;
  if (!has_deferred(device)) return TFCL_OK;
  tfcl_lock(&list->enqueue_lock);
  tfcl_status status = enqueue(device->driver, true);
  tfcl_unlock(&list->enqueue_lock);
  return status;
}

static const tfcl_write *find_overlap(const tfcl_deferred *work, uintptr_t start, int64_t bytes) {
  for (; work; work = work->previous)
    for (int i = 0; i < work->writes.count; i++) {
      const tfcl_write *w = &work->writes.at[i];
      if ((uintptr_t)w->address < start + bytes && start < (uintptr_t)w->address + w->bytes)
        return w;
    }
  return NULL;
}

tfcl_last_write tfcl_find_last_write(tfcl_device *device, void *destination, const void *address,
                                     int64_t bytes) {
  if (!has_deferred(device) || !bytes) return TFCL_NO_WRITE;
  tfcl_deferred_list *list = &device->driver->deferred;
  tfcl_lock(&list->lock);
  const tfcl_write *w = find_overlap(list->first ? list->last : NULL, (uintptr_t)address, bytes);
  int64_t offset = w ? (const char *)address - (const char *)w->address : 0;
  bool known = w && w->data && offset >= 0 && offset + bytes <= w->bytes;
  if (known) memcpy(destination, (const char *)w->data + offset, bytes);
  tfcl_unlock(&list->lock);
  return known ? TFCL_KNOWN_WRITE : w ? TFCL_UNKNOWN_WRITE : TFCL_NO_WRITE;
}
