// kernels.c: the table of shared kernels. A thread claims the missing ones, loads or builds them
// with no lock held, and only then waits for those that other threads have claimed.
#include "runtime/cache/kernels.h"

#include <stdlib.h>
#include <string.h>

#include "base/progress.h"
#include "base/table.h"
#include "base/threads.h"
#include "runtime/cache/load_or_build.h"

struct tfcl_shared_kernel {
  tfcl_link link;
  int references;
  bool claimed;
  _Atomic tfcl_kernel per_device[];
};

static tfcl_table table;
static tfcl_mutex lock;
static tfcl_cond claims_released;

// Finds or adds a kernel, and takes a reference. Null if out of memory. The caller holds the lock.
static tfcl_shared_kernel *ref_kernel(const tfcl_device *device, const char *name) {
  tfcl_fingerprint parts[] = {device->compiler.fingerprint,
                              tfcl_fingerprint_of(name, strlen(name))};
  tfcl_fingerprint key = tfcl_fingerprint_of(parts, sizeof parts);
  tfcl_shared_kernel *kernel = tfcl_table_find(&table, key);
  if (!kernel && (kernel = calloc(1, sizeof *kernel + tfcl_device_count() * sizeof(tfcl_kernel)))) {
    kernel->link.key = key;
    tfcl_table_add(&table, &kernel->link);
  }
  if (kernel) kernel->references++;
  return kernel;
}

typedef struct {
  tfcl_device *device;
  const tfcl_kernel_source *sources;
  int count;
  tfcl_shared_kernel **kernels;
  tfcl_kernel_origins *origins;
} batch;

// Returns the number of kernels claimed, or 0 once all are ready. The caller holds the lock.
static int claim_missing(const batch *r, tfcl_kernel_request *requests,
                         tfcl_shared_kernel **claimed) {
  for (;;) {
    int count = 0;
    bool ready = true;
    for (int i = 0; i < r->count; i++) {
      tfcl_shared_kernel *kernel = r->kernels[i];
      if (kernel->per_device[r->device->number]) continue;
      ready = false;
      if (kernel->claimed) continue;
      kernel->claimed = true;
      claimed[count] = kernel;
      requests[count] = (tfcl_kernel_request){r->sources[i]};
      for (int d = tfcl_device_count(); d--;)
        if (kernel->per_device[d]) requests[count].peer = kernel->per_device[d];
      count++;
    }
    if (count || ready) return count;
    tfcl_wait(&claims_released, &lock);
  }
}

static tfcl_status make_ready(tfcl_arena *scratch, const batch *r) {
  tfcl_kernel_request *requests = TFCL_NEW(scratch, tfcl_kernel_request, r->count);
  tfcl_shared_kernel **claimed = TFCL_NEW(scratch, tfcl_shared_kernel *, r->count);
  tfcl_status status = TFCL_OK;
  tfcl_lock(&lock);
  for (int count; status == TFCL_OK && (count = claim_missing(r, requests, claimed));) {
    tfcl_unlock(&lock);
    status = TFCL_WITH_ARENA(tfcl_load_or_build, r->device, requests, count, r->origins);
    tfcl_lock(&lock);
    for (int i = 0; i < count; i++) {
      claimed[i]->per_device[r->device->number] = requests[i].kernel;
      claimed[i]->claimed = false;
    }
    tfcl_notify_all(&claims_released);
  }
  tfcl_unlock(&lock);
  return status;
}

tfcl_status tfcl_ref_kernels(const tfcl_device *device, const tfcl_kernel_source *sources,
                             int count, tfcl_shared_kernel **kernels) {
  int done = 0;
  tfcl_lock(&lock);
  while (done < count && (kernels[done] = ref_kernel(device, sources[done].name))) done++;
  tfcl_unlock(&lock);
  return done < count ? tfcl_out_of_memory() : TFCL_OK;
}

tfcl_status tfcl_make_ready(tfcl_device *device, const tfcl_kernel_source *sources, int count,
                            tfcl_shared_kernel **kernels, tfcl_kernel_origins *origins) {
  if (!count) return TFCL_OK;
  TFCL_RETURN_IF_ERROR(tfcl_open_device(device));
  return TFCL_WITH_ARENA(make_ready, &(batch){device, sources, count, kernels, origins});
}

tfcl_status tfcl_get_kernels(tfcl_device *device, const tfcl_kernel_source *sources, int count,
                             tfcl_shared_kernel **kernels, tfcl_kernel_origins *origins) {
  TFCL_RETURN_IF_ERROR(tfcl_ref_kernels(device, sources, count, kernels));
  tfcl_count_waiters(1);
  tfcl_status status = tfcl_make_ready(device, sources, count, kernels, origins);
  tfcl_count_waiters(-1);
  return status;
}

tfcl_kernel tfcl_kernel_on(const tfcl_shared_kernel *kernel, const tfcl_device *device) {
  return kernel->per_device[device->number];
}

void tfcl_unref_kernel(tfcl_shared_kernel *kernel) {
  if (!kernel) return;
  tfcl_lock(&lock);
  bool last = --kernel->references == 0;
  if (last) tfcl_table_remove(&table, &kernel->link);
  tfcl_unlock(&lock);
  if (!last) return;
  for (int d = tfcl_device_count(); d--;) tfcl_release_kernel(kernel->per_device[d]);
  free(kernel);
}
