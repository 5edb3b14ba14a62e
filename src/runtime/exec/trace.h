// trace.h: a record of what ran, for tfcl.explain() and TFCL_DEBUG=2. While it is on, every kernel
// is timed in isolation, which makes the host wait for each. Thread-safe.
#pragma once

#include "base/base.h"

bool tfcl_tracing(void);

// Marks the start of a function call on this thread. The kernels that follow there belong to it.
// `fallbacks` may be null.
void tfcl_trace_call(const char *name, int ops, const char *fallbacks);
void tfcl_trace_kernel(const char *label, double seconds);

// Returns false if a trace is already running, or cannot be started.
bool tfcl_start_trace(void);

// Stops, and returns lines of tab-separated fields, for the caller to free(), or null:
//   call, its number, how many ops it has, its name
//   kernel, the number of its call, nanoseconds, its label
//   host, the number of its call, 0, the ops that did tensor math on the host
char *tfcl_stop_trace(void);
