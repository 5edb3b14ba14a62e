// timeline.c: starts and stops a recording, and reads its events' times.
#include "device/timeline.h"

#include <stdlib.h>

#include "device/driver.h"

// The caller holds the queue's lock, so nothing is queued meanwhile and order is kept.
static cl_int switch_queues(struct tfcl_driver *driver, bool recording) {
  if (driver->recording == recording) return CL_SUCCESS;
  cl_command_queue former = driver->queue;
  cl_int code = tfcl_open_gate(driver);
  if (code == CL_SUCCESS) code = TFCL_CL(clFinish, former);
  driver->queue = driver->other_queue;
  driver->other_queue = former;
  driver->recording = recording;
  return code;
}

tfcl_status tfcl_start_timeline(tfcl_device *device) {
  struct tfcl_driver *driver = device->driver;
  TFCL_RETURN_IF_ERROR(tfcl_open_device(device));
  cl_int code = CL_SUCCESS;
  pthread_mutex_lock(&driver->queue_lock);
  if (!driver->other_queue)
    driver->other_queue = TFCL_CL(clCreateCommandQueue, driver->context, driver->id,
                                  CL_QUEUE_PROFILING_ENABLE, &code);
  if (driver->other_queue) code = switch_queues(driver, true);
  pthread_mutex_unlock(&driver->queue_lock);
  return tfcl_cl_status(code, "starting to profile");
}

static int64_t time_of(cl_event event, cl_profiling_info which) {
  cl_ulong time = 0;
  TFCL_CL(clGetEventProfilingInfo, event, which, sizeof time, &time, NULL);
  return (int64_t)time;
}

// Until now a span's start is the host's time just before it was queued. Each of those bounds the
// difference between the clocks from below.
static void read_times(const tfcl_record *r) {
  int64_t difference = INT64_MIN;
  for (int i = 0; i < r->count; i++) {
    int64_t queued = time_of(r->events[i], CL_PROFILING_COMMAND_QUEUED);
    if (queued) difference = tfcl_max_i64(difference, r->spans[i].start - queued);
  }
  for (int i = 0; i < r->count; i++) {
    int64_t start = time_of(r->events[i], CL_PROFILING_COMMAND_START);
    int64_t end = time_of(r->events[i], CL_PROFILING_COMMAND_END);
    bool timed = start && end >= start && difference != INT64_MIN;
    if (timed) r->spans[i].start = start + difference;
    r->spans[i].end = r->spans[i].start + (timed ? end - start : 0);
    TFCL_CL(clReleaseEvent, r->events[i]);
  }
}

tfcl_status tfcl_stop_timeline(tfcl_device *device, tfcl_span **spans, int *count) {
  struct tfcl_driver *driver = device->driver;
  *spans = NULL, *count = 0;
  TFCL_RETURN_IF_ERROR(tfcl_check_device(device));
  pthread_mutex_lock(&driver->queue_lock);
  cl_int code = switch_queues(driver, false);
  tfcl_record record = driver->record;
  driver->record = (tfcl_record){0};
  pthread_mutex_unlock(&driver->queue_lock);
  read_times(&record);
  free(record.events);
  *spans = record.spans, *count = record.count;
  return tfcl_cl_status(code, "running queued work");
}

void tfcl_free_spans(tfcl_span *spans, int count) {
  for (int i = 0; i < count; i++) free(spans[i].name);
  free(spans);
}
