// trace.h: a record of what ran, for tfcl.explain() and TFCL_DEBUG=2. While it is on, every kernel
// is timed in isolation, which makes the host wait for each. Thread-safe.
#pragma once

#include "plan/plan.h"

bool tfcl_tracing(void);

// Marks the start of a function call on this thread. The kernels that follow there belong to it.
void tfcl_trace_call(const char *name, int ops);

// Adds a record of this kind to that call, for each line of `lines`, which may be null.
void tfcl_trace_notes(const char *kind, const char *lines);
void tfcl_trace_kernel(const tfcl_launch *launch, int device, double seconds);

// Returns false if a trace is already running, or cannot be started.
bool tfcl_start_trace(void);

// Stops, and returns lines of tab-separated fields, for the caller to free(), or null:
//   call, its number, how many ops it has, its name
//   kernel, the number of its call, nanoseconds, bytes, floating-point operations, the device's
//     `found_index`, its label
//   host, the number of its call, the ops that did tensor math on the host
//   loop, the number of its call, the name of a loop that TensorFlow runs, and why
char *tfcl_stop_trace(void);
