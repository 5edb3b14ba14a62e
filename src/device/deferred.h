// deferred.h: work that waits on the host, in order, until its kernels are built. Thread-safe.
//
// Copies and fills join such work, so a program goes on while the driver compiles. Whatever needs
// the device itself, such as a download or a launch, first enqueues all of it. But if the host
// knows what that work will write, it can read those values early, as a processor forwards a store.
#pragma once

#include "device/device.h"

typedef struct {
  void *address;
  int64_t bytes;
  const void *data;  // What will be written, or null if the host does not know.
} tfcl_write;

typedef struct tfcl_deferred {
  // Enqueues the work, and may wait for a build. If that fails, it is tried again later;
  // but if the queue has taken a part of it, the device is lost.
  tfcl_status (*enqueue)(struct tfcl_deferred *work);
  bool (*would_wait)(const struct tfcl_deferred *work);  // Null if it never does.
  void (*destroy)(struct tfcl_deferred *work);
  int64_t bytes;                 // The host memory that it holds.
  TFCL_LIST(tfcl_write) writes;  // All but those to scratch memory.
  struct tfcl_deferred *previous, *next;
} tfcl_deferred;

// Deferred work holds at most about this much host memory.
enum { TFCL_MAX_DEFERRED_BYTES = 32 << 20 };

// Enqueues the deferred work that need not wait, and returns whether new work must follow the rest.
bool tfcl_must_defer(tfcl_device *device);

// Takes ownership of `work`, which will run even if this fails.
tfcl_status tfcl_defer(tfcl_device *device, tfcl_deferred *work);

tfcl_status tfcl_enqueue_deferred(tfcl_device *device);

// Finds the last deferred write to the memory. If its value is known, copies that to `destination`.
typedef enum { TFCL_NO_WRITE, TFCL_KNOWN_WRITE, TFCL_UNKNOWN_WRITE } tfcl_last_write;
tfcl_last_write tfcl_find_last_write(tfcl_device *device, void *destination, const void *address,
                                     int64_t bytes);
