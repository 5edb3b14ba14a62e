// record.c: keeps the event of each command while a profile is recorded.
#include <stdlib.h>
#include <string.h>

#include "device/driver.h"

static bool make_room(tfcl_record *r) {
  if (r->count < r->capacity) return true;
  int room = r->capacity ? 2 * r->capacity : 1024;
  if (room > TFCL_MAX_SPANS) return false;
  tfcl_span *spans = realloc(r->spans, room * sizeof *spans);
  if (spans) r->spans = spans;
  cl_event *events = realloc(r->events, room * sizeof(cl_event));
  if (events) r->events = events;
  if (spans && events) r->capacity = room;
  return spans && events;
}

void tfcl_record_command(tfcl_record *record, tfcl_span span, cl_event event) {
  if (!make_room(record) || !(span.name = strdup(span.name))) return;
  TFCL_CL(clRetainEvent, event);
  record->events[record->count] = event;
  record->spans[record->count++] = span;
}
