// failures.h: reports assertions that fail on a device, at the host's next read. Thread-safe.
//
// Each run with such assertions gets a flag in device memory. Until the host has fetched that flag,
// it tracks which memory is computed from the run, so that the error goes to the thread that reads
// the bad results. Those results fail every read, since NumPy and Keras ignore a first error.
// Variables fail only one read, and then keep their values.
#pragma once

#include "device/device.h"
#include "ir/assertions.h"

// A set of flags, a bit for each.
typedef uint64_t tfcl_flags;

// Assigns a flag to one run. It holds 0 unless an earlier run that shares it has failed.
tfcl_status tfcl_choose_flag(tfcl_device *device, tfcl_flags *flag, void **address);

// Call once that run has been enqueued.
tfcl_status tfcl_watch_flag(const tfcl_device *device, tfcl_flags flag,
                            const tfcl_assertions *assertions);

// Whether any flag is watched. While none is, no memory is tracked.
bool tfcl_is_tracking(void);

// The watched flags of the runs that this memory was computed from.
tfcl_flags tfcl_flags_of(const void *address, int64_t bytes);

// Whatever gives a tensor or a variable new contents must call one of these.
void tfcl_track(const void *address, int64_t bytes, tfcl_flags flags);
void tfcl_track_variable(const void *address, int64_t bytes, tfcl_flags flags);

// Waits for the watched flags, and saves their failures for tfcl_take_failure(). From now on the
// calling thread counts as one of the program's own, not as one of TensorFlow's workers.
tfcl_status tfcl_collect_failures(void);

// Waits likewise, and returns the error of one of `flags`. If the program reads only on its main
// thread, that thread also gets the error of any other flag, once.
tfcl_status tfcl_take_failure(tfcl_flags flags);
