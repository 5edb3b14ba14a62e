// timeline.h: profiles when each command runs, by the device's clock. While profiling is off,
// commands go to a queue without timestamps. Thread-safe.
#pragma once

#include "device/device.h"

typedef struct {
  char *name;
  int64_t start, end;  // On the clock of tfcl_wall_nanoseconds().
  int64_t bytes;       // Of a copy or fill; 0 for a kernel.
  tfcl_grid grid;      // Of a kernel.
  void *event;         // Until the times have been read.
} tfcl_span;

// Commands beyond this many are not recorded.
enum { TFCL_MAX_SPANS = 1 << 19 };

tfcl_status tfcl_start_timeline(tfcl_device *device);

// Waits for the commands. The caller gives the spans to tfcl_free_spans(), even after a failure.
tfcl_status tfcl_stop_timeline(tfcl_device *device, tfcl_span **spans, int *count);
void tfcl_free_spans(tfcl_span *spans, int count);
