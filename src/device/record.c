// record.c: keeps the event of each command while profiling.
#include <stdlib.h>
#include <string.h>

#include "device/driver.h"

static bool reserve(tfcl_command_log *r) {
  if (r->count < r->capacity) return true;
  int capacity = r->capacity ? 2 * r->capacity : 1024;
  if (capacity > TFCL_MAX_SPANS) return false;
  tfcl_span *spans = realloc(r->spans, capacity * sizeof *spans);
  if (spans) r->spans = spans;
  cl_event *events = realloc(r->events, capacity * sizeof(cl_event));
  if (events) r->events = events;
  if (spans && events) r->capacity = capacity;
  return spans && events;
}

void tfcl_record_command(tfcl_command_log *log, tfcl_span span, cl_event event) {
  if (!reserve(log) || !(span.name = strdup(span.name))) return;
  TFCL_CL(clRetainEvent, event);
  log->events[log->count] = event;
  log->spans[log->count++] = span;
}
