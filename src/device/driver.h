// driver.h: a device's OpenCL objects and queue state. Private to this folder.
#pragma once

#include <stdatomic.h>

#include "base/system.h"
#include "base/threads.h"
#include "device/opencl.h"
#include "device/timeline.h"

typedef struct {
  tfcl_span *spans;

  int count, capacity;
} tfcl_command_log;

// See deferred.h.
typedef struct {
  tfcl_mutex enqueue_lock;  // Held by the one thread that enqueues from the list.
  tfcl_mutex lock;          // Guards the members below.
  struct tfcl_deferred *_Atomic first, *last;
  int64_t bytes;
} tfcl_deferred_list;

struct tfcl_driver {
  cl_device_id id;
  cl_context context;
  cl_mem task_counter;  // For dynamic scheduling; 0 between launches.
  _Atomic(cl_command_queue) queue;
  bool is_cpu;
  atomic_bool zero_copy_probed, zero_copy;  // Whether buffers use host pages in place.
  _Atomic int64_t allocated;
  _Atomic cl_int lost;       // The error after which no value on the device can be trusted, or 0.
  _Atomic int64_t accepted;  // How many commands the queue has taken.
  tfcl_deferred_list deferred;

  // Guards enqueueing, kernel arguments and the members below. It is held across a wait only by the
  // profiler, and after an error.
  tfcl_mutex queue_lock;
  int64_t backlog;  // Commands enqueued since `backlog_marker`.
  cl_event backlog_marker;
  int64_t unflushed_cycles;
  _Atomic int64_t enqueued, completed;  // Commands enqueued, and those known to have run.
  cl_event batch_event;          // If not null, a user event that holds back a batch of commands.
  int64_t batch_cost;            // The estimated cost of that batch.
  cl_command_queue other_queue;  // Swapped with `queue` while profiling.
  atomic_bool profiling;
  tfcl_command_log log;
};

// Lets the held batch of commands start. The caller holds `queue_lock`.
cl_int tfcl_start_batch(struct tfcl_driver *driver);

// tfcl_fill() for memory that no deferred work uses, which it therefore overtakes.
tfcl_status tfcl_fill_now(void *address, const void *pattern, int pattern_bytes, int64_t bytes);

// tfcl_alloc() without committing. `pages` is the host memory behind the buffer, or null.
tfcl_status tfcl_create_region(tfcl_device *device, int64_t bytes, void **address, char **pages);

// A device address, resolved to a buffer and an offset.
typedef struct {
  tfcl_device *device;
  cl_mem buffer;
  size_t offset;
  char *host_pointer;  // If not null, the same bytes, for the host to use while no command does.
} tfcl_location;

// Fails unless all `bytes` from the address lie in one allocation.
tfcl_status tfcl_locate(const void *address, int64_t bytes, tfcl_location *location);

// Fails in a forked child, where any call to the driver could hang, and once the device is lost.
tfcl_status tfcl_check_device(const tfcl_device *device);

// Marks the device as lost if `code` is an error. Returns `code`.
static inline cl_int tfcl_mark_lost_on_error(struct tfcl_driver *driver, cl_int code) {
  atomic_compare_exchange_strong(&driver->lost, &(cl_int){CL_SUCCESS}, code);
  return code;
}
