// workers.h: builds programs in worker processes. Thread-safe.
//
// Inside one process a driver builds one program at a time, blocks launches meanwhile, cannot be
// cancelled, and may crash if the process exits. So builds go to `tfcl-build` workers, which start
// on demand, up to one per core, and exit after an idle timeout or with their caller.
#pragma once

#include "device/device.h"

typedef struct {
  const char *source;
  int kernels;  // The number of kernels, for progress reports.
  bool custom;  // It contains user source, so a failure is INVALID_ARGUMENT, not INTERNAL.
} tfcl_build_job;

// Receives a job's binary, which is valid during the call. It is empty if no worker could be
// started or could open the device; the program must then be built in this process.
typedef tfcl_status tfcl_build_done(void *context, int job, tfcl_blob binary);

// Builds the jobs in parallel, and calls `done` on this thread as each finishes. Stops at the
// first error, or with CANCELLED when the user interrupts.
tfcl_status tfcl_build_in_workers(tfcl_device *device, const tfcl_build_job *jobs, int count,
                                  tfcl_build_done *done, void *context);

// Takes over an idle worker, or ends it if the pool is full. A driver's first build in a process is
// much the slowest, so a worker that has built is worth keeping.
void tfcl_adopt_worker(const tfcl_device *device, int socket);

// How many jobs can run at once.
int tfcl_worker_count(const tfcl_device *device);
