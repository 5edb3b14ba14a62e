// driver.h: a device's OpenCL objects. Private to this folder.
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "device/device.h"
#include "device/opencl.h"

struct tfcl_driver {
  cl_device_id id;
  cl_context context;
  cl_command_queue queue;
  pid_t process;  // Drivers do not survive a fork.
  bool is_processor;
  _Atomic int64_t allocated;

  pthread_mutex_t queue_lock;  // Covers kernel arguments and these two; never held while waiting.
  int64_t backlog;             // Commands queued since `milestone`.
  cl_event milestone;
};

// Where an address points.
typedef struct {
  tfcl_device *device;
  cl_mem buffer;
  size_t offset;
} tfcl_location;

// Fails unless all `bytes` from the address lie in one allocation.
tfcl_status tfcl_locate(const void *address, int64_t bytes, tfcl_location *location);

// Fails in a forked child, where any call to the driver could hang.
tfcl_status tfcl_check_process(const tfcl_device *device);
