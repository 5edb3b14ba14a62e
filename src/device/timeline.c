// timeline.c: starts and stops profiling, and reads the recorded events' timestamps.
#include "device/timeline.h"

#include <stdlib.h>

#include "device/deferred.h"
#include "device/driver.h"

// The caller holds the queue's lock, so nothing is queued meanwhile and order is kept.
static cl_int switch_queues(struct tfcl_driver *driver, bool profiling) {
  if (driver->profiling == profiling) return CL_SUCCESS;
  cl_command_queue previous = driver->queue;
  cl_int code = tfcl_start_batch(driver);
  if (code == CL_SUCCESS) code = TFCL_CL(clFinish, previous);
  driver->queue = driver->other_queue;
  driver->other_queue = previous;
  driver->profiling = profiling;
  return code;
}

tfcl_status tfcl_start_timeline(tfcl_device *device) {
  struct tfcl_driver *driver = device->driver;
  TFCL_RETURN_IF_ERROR(tfcl_open_device(device));
  TFCL_RETURN_IF_ERROR(tfcl_enqueue_deferred(device));
  cl_int code = CL_SUCCESS;
  tfcl_lock(&driver->queue_lock);
  if (!driver->other_queue)
    driver->other_queue = TFCL_CL(clCreateCommandQueue, driver->context, driver->id,
                                  CL_QUEUE_PROFILING_ENABLE, &code);
  if (driver->other_queue) code = switch_queues(driver, true);
  tfcl_unlock(&driver->queue_lock);
  return tfcl_cl_status(code, "starting to profile");
}

static int64_t timestamp(cl_event event, cl_profiling_info which) {
  cl_ulong time = 0;
  TFCL_CL(clGetEventProfilingInfo, event, which, sizeof time, &time, NULL);
  return (int64_t)time;
}

// On entry, a span's start is the host time just before it was enqueued. Each of those gives a
// lower bound on the offset between the host's and the device's clocks.
static void read_times(const tfcl_command_log *r) {
  int64_t clock_offset = INT64_MIN;
  for (int i = 0; i < r->count; i++) {
    int64_t queued = timestamp(r->spans[i].event, CL_PROFILING_COMMAND_QUEUED);
    if (queued) clock_offset = tfcl_max_i64(clock_offset, r->spans[i].start - queued);
  }
  for (int i = 0; i < r->count; i++) {
    int64_t start = timestamp(r->spans[i].event, CL_PROFILING_COMMAND_START);
    int64_t end = timestamp(r->spans[i].event, CL_PROFILING_COMMAND_END);
    bool timed = start && end >= start && clock_offset != INT64_MIN;
    if (timed) r->spans[i].start = start + clock_offset;
    r->spans[i].end = r->spans[i].start + (timed ? end - start : 0);
    TFCL_CL(clReleaseEvent, r->spans[i].event);
  }
}

tfcl_status tfcl_stop_timeline(tfcl_device *device, tfcl_span **spans, int *count) {
  struct tfcl_driver *driver = device->driver;
  *spans = NULL, *count = 0;
  TFCL_RETURN_IF_ERROR(tfcl_check_device(device));
  tfcl_status_free(tfcl_enqueue_deferred(device));  // Profiling stops in any case.
  tfcl_lock(&driver->queue_lock);
  cl_int code = switch_queues(driver, false);
  tfcl_command_log log = driver->log;
  driver->log = (tfcl_command_log){0};
  tfcl_unlock(&driver->queue_lock);
  read_times(&log);

  *spans = log.spans, *count = log.count;
  return tfcl_cl_status(code, "running queued work");
}

void tfcl_free_spans(tfcl_span *spans, int count) {
  for (int i = 0; i < count; i++) free(spans[i].name);
  free(spans);
}
