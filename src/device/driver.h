// driver.h: a device's OpenCL objects. Private to this folder.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/system.h"
#include "device/opencl.h"
#include "device/timeline.h"

typedef struct {
  tfcl_span *spans;
  cl_event *events;
  int count, capacity;
} tfcl_record;

// Keeps a copy of the span's name and a reference to the event, if there is room.
void tfcl_record_command(tfcl_record *record, tfcl_span span, cl_event event);

struct tfcl_driver {
  cl_device_id id;
  cl_context context;
  cl_mem task_counter;  // The counter of tasks, which is 0 between launches.
  _Atomic(cl_command_queue) queue;
  bool is_cpu;
  atomic_bool has_tried_pages, uses_pages;  // Whether it works in the host's pages, with no copy.
  _Atomic int64_t allocated;
  _Atomic cl_int lost;  // The error after which no value on the device can be trusted, or 0.

  // Covers queueing, kernel arguments and the rest. It is held while waiting only by a profiler,
  // and after an error.
  pthread_mutex_t queue_lock;
  int64_t backlog;  // Commands queued since `milestone`.
  cl_event milestone;
  _Atomic int64_t begun, ended;  // How many commands were queued, and are known to have run.
  cl_event gate;                 // If not null, queued commands wait for it,
  int64_t gathered;              // and this is their effort.
  cl_command_queue other_queue;  // It changes places with `queue` for a recording.
  atomic_bool recording;
  tfcl_record record;
};

// Lets the commands behind the gate start. The caller holds `queue_lock`.
cl_int tfcl_open_gate(struct tfcl_driver *driver);

// tfcl_alloc() without the first use. `pages` is the host memory behind the buffer, or null.
tfcl_status tfcl_create_region(tfcl_device *device, int64_t bytes, void **address, char **pages);

// Where an address points.
typedef struct {
  tfcl_device *device;
  cl_mem buffer;
  size_t offset;
  char *on_host;  // If not null, the same bytes, which the host may touch while no command does.
} tfcl_location;

// Fails unless all `bytes` from the address lie in one allocation.
tfcl_status tfcl_locate(const void *address, int64_t bytes, tfcl_location *location);

// Fails in a forked child, where any call to the driver could hang, and once the device is lost.
tfcl_status tfcl_check_device(const tfcl_device *device);
