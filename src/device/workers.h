// workers.h: builds programs in other processes. Any thread may call.
//
// Inside one process a driver builds one program at a time, holds up launches meanwhile, cannot be
// stopped, and may crash if the process exits. So builds go to `tfcl-build`, which is started on
// demand, once per core, and leaves when it has been idle for a while or its caller has gone.
#pragma once

#include "device/device.h"

typedef struct {
  const char *source;
  int kernels;  // How many it has, for the progress line.
  bool custom;  // It has a user's text, so that a failure is bad input and no fault of ours.
} tfcl_build_job;

// Gets a job's binary, which lasts for the call. It is empty if no builder could be started or
// could reach the device; then the program must be built in this process.
typedef tfcl_status tfcl_build_done(void *context, int job, tfcl_blob binary);

// Builds the jobs side by side, and calls `done` on this thread as each finishes. Stops at the
// first error, or with CANCELLED when the user interrupts.
tfcl_status tfcl_build_in_workers(tfcl_device *device, const tfcl_build_job *jobs, int count,
                                  tfcl_build_done *done, void *context);

// How many jobs can run at once.
int tfcl_worker_count(const tfcl_device *device);
