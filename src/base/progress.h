// progress.h: connects threads that wait for builds to the build monitor, a thread of the host
// program that shows progress and handles Ctrl-C. Without one, neither happens. Thread-safe.
#pragma once

#include "base/base.h"

// For threads that wait for a build.

// Reports kernels that were `added` to the work, and kernels that have `finished`. Call it a few
// times a second while waiting, with zeros if nothing has changed.
void tfcl_report_progress(int added, int finished);

// Adds to the number of threads that hold up the program. Builds are shown only while one does.
void tfcl_count_waiters(int change);

// Whether the user has asked to cancel the wait.
bool tfcl_is_interrupted(void);

// Call before slow work: the host program may have reinstalled its SIGINT handler meanwhile.
void tfcl_watch_for_interrupts(void);

// For the build monitor.

// The progress of a burst of builds, which ends after one second without any.
typedef struct {
  bool signalled;      // SIGINT arrived since the last report. The host's handler also ran.
  int kernels, built;  // If they are equal, no thread is waiting.
  double seconds;      // Time spent waiting for builds, or 0 if that is not to be shown.
} tfcl_build_progress;

// Call once, while the host program's own SIGINT handler is installed.
void tfcl_start_build_monitor(void);

// Blocks until progress is reported or SIGINT arrives.
void tfcl_await_build_progress(tfcl_build_progress *progress);
void tfcl_set_interrupted(bool interrupted);
