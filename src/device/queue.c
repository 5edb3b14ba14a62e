// queue.c: copies and launches, on each device's one in-order queue.
//
// Waking a CPU device's threads costs the host more than a small kernel does. So small commands are
// batched behind a user event, which is completed once the batch is worth the wakeup or anything
// waits for it. For the same reason the host does a copy itself, if it can reach the memory.
#include <stdlib.h>
#include <string.h>

#include "base/counters.h"
#include "base/system.h"
#include "device/deferred.h"
#include "device/driver.h"

enum {
  // An upload up to this size goes through a staging buffer, so the host need not wait for it.
  STAGING_LIMIT = 8 << 20,
  // Drivers hold memory for each pending command, so the host stays under twice this many ahead.
  // Staged bytes count as commands too.
  MAX_BACKLOG = 1024,
  BYTES_PER_COMMAND = 64 << 10,
  // Costs are roughly nanoseconds on one core.
  COMMAND_COST = 3000,
  WAKEUP_COST = 200000,
  EARLY_START_COST = 30000,
  BYTES_PER_COST = 8,
};

// A command being enqueued. It holds `queue_lock` from begin_command() to end_command().
typedef struct {
  struct tfcl_driver *driver;
  cl_command_queue queue;
  tfcl_span span;
  cl_event event;
  cl_uint wait_count;  // The length of its wait list: 1 if it is the first of a batch.
} command;

static command begin_command(const tfcl_device *device, const char *name, int64_t bytes,
                             int64_t cost) {
  struct tfcl_driver *driver = device->driver;
  tfcl_lock(&driver->queue_lock);
  command c = {driver,
               driver->queue,
               {(char *)name, driver->profiling ? tfcl_wall_nanoseconds() : 0, .bytes = bytes}};
  driver->batch_cost += COMMAND_COST + cost + bytes / BYTES_PER_COST;
  if (driver->is_cpu && !driver->profiling && !driver->batch_event &&
      driver->batch_cost < WAKEUP_COST) {
    driver->batch_event = TFCL_CL(clCreateUserEvent, driver->context, NULL);
    c.wait_count = driver->batch_event != NULL;
  }
  return c;
}

static const cl_event *wait_list(const command *c) {
  return c->wait_count ? &c->driver->batch_event : NULL;
}

cl_int tfcl_start_batch(struct tfcl_driver *driver) {
  driver->batch_cost = 0;
  if (!driver->batch_event) return CL_SUCCESS;
  // If this fails, the batch is never started, since its commands have been abandoned.
  if (driver->lost || tfcl_mark_lost_on_error(
                          driver, TFCL_CL(clSetUserEventStatus, driver->batch_event, CL_COMPLETE)))
    return driver->lost;
  TFCL_CL(clReleaseEvent, driver->batch_event);
  driver->batch_event = NULL;
  return CL_SUCCESS;
}

// For a command that needs an event only while profiling.
static cl_event *event_if_profiling(command *c) { return c->driver->profiling ? &c->event : NULL; }

// Whether an enqueue error can only concern that command, and so leaves the device usable.
static bool is_recoverable(cl_int code) {
  return code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY ||
         (code <= CL_INVALID_KERNEL_ARGS && code >= CL_INVALID_GLOBAL_OFFSET) ||
         code == CL_INVALID_GLOBAL_WORK_SIZE;
}

// Intel's and NVIDIA's drivers return CL_OUT_OF_RESOURCES both for full memory and for a hung or
// faulted kernel, after which the queue is dead. The caller holds the lock.
static bool queue_is_alive(struct tfcl_driver *driver) {
  cl_uint counter;
  return tfcl_start_batch(driver) == CL_SUCCESS && TFCL_CL(clFinish, driver->queue) == CL_SUCCESS &&
         TFCL_CL(clEnqueueReadBuffer, driver->queue, driver->task_counter, CL_TRUE, 0,
                 sizeof counter, &counter, 0, NULL, NULL) == CL_SUCCESS;
}

// Copies the span's name and retains its event. Drops the command if the log cannot grow.
static void log_command(tfcl_command_log *log, tfcl_span span, cl_event event) {
  if (log->count == log->capacity) {
    int capacity = log->capacity ? 2 * log->capacity : 1024;
    tfcl_span *spans =
        capacity > TFCL_MAX_SPANS ? NULL : realloc(log->spans, capacity * sizeof span);
    if (!spans) return;
    log->spans = spans, log->capacity = capacity;
  }
  if (!(span.name = strdup(span.name))) return;
  TFCL_CL(clRetainEvent, event);
  span.event = event, log->spans[log->count++] = span;
}

// Unlocks the queue, and returns `code`. With `wait`, waits for the command and returns its result.
static cl_int end_command(command *c, cl_int code, bool wait) {
  struct tfcl_driver *driver = c->driver;
  if (c->event && c->span.name && driver->profiling) log_command(&driver->log, c->span, c->event);
  if (code == CL_OUT_OF_RESOURCES && queue_is_alive(driver))
    code = CL_MEM_OBJECT_ALLOCATION_FAILURE;
  if (code != CL_SUCCESS && !is_recoverable(code)) tfcl_mark_lost_on_error(driver, code);
  driver->accepted += code == CL_SUCCESS;
  if (wait || driver->batch_cost >= WAKEUP_COST) tfcl_start_batch(driver);
  bool started = !driver->batch_event;
  int64_t sequence = ++driver->enqueued;
  tfcl_unlock(&driver->queue_lock);
  if (c->event && wait && started) {
    // Even after an error, the driver must be done with the host's memory.
    if (tfcl_mark_lost_on_error(driver, tfcl_cl(c->event)->clWaitForEvents(1, &c->event)))
      TFCL_CL(clFinish, c->queue);
    driver->completed = sequence;
  }
  if (c->event) TFCL_CL(clReleaseEvent, c->event);
  return code != CL_SUCCESS ? code : driver->lost;
}

static tfcl_status flush_and_throttle(tfcl_device *device, int64_t commands) {
  struct tfcl_driver *driver = device->driver;
  cl_event previous = NULL;
  cl_int code = CL_SUCCESS;
  tfcl_lock(&driver->queue_lock);
  driver->backlog += commands;
  if (driver->backlog >= MAX_BACKLOG) {
    previous = driver->backlog_marker;
    driver->backlog_marker = NULL;
    driver->backlog = 0;
    code = tfcl_start_batch(driver);
    if (code == CL_SUCCESS)
      code = TFCL_CL(clEnqueueMarkerWithWaitList, driver->queue, 0, NULL, &driver->backlog_marker);
  }
  tfcl_unlock(&driver->queue_lock);
  if (code == CL_SUCCESS) code = TFCL_CL(clFlush, driver->queue);
  if (code == CL_SUCCESS && previous) code = tfcl_cl(previous)->clWaitForEvents(1, &previous);
  if (previous) TFCL_CL(clReleaseEvent, previous);
  return tfcl_cl_status(tfcl_mark_lost_on_error(driver, code), "running queued work");
}

static bool is_idle(const tfcl_device *device) {
  return device->driver->completed == device->driver->enqueued;
}

// A run of several launches starts early: the host has other work meanwhile, and then often waits.
tfcl_status tfcl_flush(tfcl_device *device, int launches) {
  struct tfcl_driver *driver = device->driver;
  TFCL_RETURN_IF_ERROR(tfcl_check_device(device));
  if (!driver->queue) return TFCL_OK;
  if (launches > 1) {
    tfcl_lock(&driver->queue_lock);
    if (driver->batch_cost >= EARLY_START_COST) tfcl_start_batch(driver);
    tfcl_unlock(&driver->queue_lock);
    TFCL_RETURN_IF_ERROR(tfcl_check_device(device));
  }
  return flush_and_throttle(device, 0);
}

static tfcl_status finish_enqueued(tfcl_device *device) {
  // TensorFlow calls this before each download, and a driver call costs as much as the copy.
  if (is_idle(device)) return TFCL_OK;
  // A marker, since clFinish() might also wait for a batch that another thread holds back.
  command c = begin_command(device, NULL, 0, WAKEUP_COST);
  cl_int code = TFCL_CL(clEnqueueMarkerWithWaitList, c.queue, 0, NULL, &c.event);
  return tfcl_cl_status(end_command(&c, code, true), "running queued work");
}

tfcl_status tfcl_finish(tfcl_device *device) {
  TFCL_RETURN_IF_ERROR(tfcl_check_device(device));
  TFCL_RETURN_IF_ERROR(tfcl_enqueue_deferred(device));
  return finish_enqueued(device);
}

// A copy from `source`, a fill with the `pattern_bytes` of `data`, or else an upload of `data`.
typedef struct {
  tfcl_deferred work;
  void *destination;
  const void *source;
  int64_t bytes;
  int pattern_bytes;
  tfcl_write write;
  char data[];
} transfer;

static tfcl_status enqueue_transfer(tfcl_deferred *work) {
  const transfer *t = (transfer *)work;
  if (t->source) return tfcl_copy(t->destination, t->source, t->bytes);
  if (t->pattern_bytes) return tfcl_fill(t->destination, t->data, t->pattern_bytes, t->bytes);
  return tfcl_upload(t->destination, t->data, t->bytes);
}

static void free_transfer(tfcl_deferred *work) { free(work); }

static tfcl_status defer_transfer(tfcl_device *device, transfer given, const void *data,
                                  int64_t data_bytes) {
  transfer *t = malloc(sizeof given + data_bytes);
  if (!t) return tfcl_out_of_memory();
  *t = given;
  t->write = (tfcl_write){t->destination, t->bytes, t->source || t->pattern_bytes ? NULL : t->data};
  t->work = (tfcl_deferred){enqueue_transfer, NULL, free_transfer, (int64_t)sizeof *t + data_bytes,
                            .writes = {.at = &t->write, .count = 1}};
  if (data_bytes) memcpy(t->data, data, data_bytes);
  return tfcl_defer(device, &t->work);
}

static void CL_CALLBACK free_staging(cl_event event, cl_int status, void *staging) {
  (void)event, (void)status;
  free(staging);
}

tfcl_status tfcl_upload(void *address, const void *source, int64_t bytes) {
  tfcl_location to;
  if (!bytes) return TFCL_OK;
  TFCL_RETURN_IF_ERROR(tfcl_locate(address, bytes, &to));
  tfcl_note_write(address, bytes);
  if (source && bytes <= TFCL_MAX_DEFERRED_BYTES && tfcl_must_defer(to.device))
    return defer_transfer(to.device, (transfer){.destination = address, .bytes = bytes}, source,
                          bytes);
  TFCL_RETURN_IF_ERROR(tfcl_enqueue_deferred(to.device));
  tfcl_count(TFCL_COPIES_TO_DEVICE, 1);
  tfcl_count(TFCL_BYTES_TO_DEVICE, bytes);
  if (to.host_pointer && source && is_idle(to.device)) {
    memcpy(to.host_pointer, source, bytes);
    return TFCL_OK;
  }
  void *staging = source && bytes <= STAGING_LIMIT ? malloc(bytes) : NULL;
  if (staging) source = memcpy(staging, source, bytes);
  command c = begin_command(to.device, "MemcpyH2D", bytes, 0);
  cl_int code = TFCL_CL(clEnqueueWriteBuffer, c.queue, to.buffer, CL_FALSE, to.offset, bytes,
                        source, c.wait_count, wait_list(&c), &c.event);
  bool callback_frees_staging =
      staging && c.event &&
      TFCL_CL(clSetEventCallback, c.event, CL_COMPLETE, free_staging, staging) == CL_SUCCESS;
  code = end_command(&c, code, !callback_frees_staging);
  if (!callback_frees_staging) free(staging);
  TFCL_RETURN_IF_ERROR(tfcl_cl_status(code, "copying to the device"));
  return flush_and_throttle(to.device, 1 + tfcl_min_i64(bytes, STAGING_LIMIT) / BYTES_PER_COMMAND);
}

static tfcl_status read_location(void *destination, tfcl_location from, int64_t bytes) {
  if (from.host_pointer && destination) {
    TFCL_RETURN_IF_ERROR(finish_enqueued(from.device));
    memcpy(destination, from.host_pointer, bytes);
    return TFCL_OK;
  }
  command c = begin_command(from.device, "MemcpyD2H", bytes, WAKEUP_COST);
  cl_int code = TFCL_CL(clEnqueueReadBuffer, c.queue, from.buffer, CL_FALSE, from.offset, bytes,
                        destination, 0, NULL, &c.event);
  return tfcl_cl_status(end_command(&c, code, true), "copying to the host");
}

tfcl_status tfcl_download(void *destination, const void *address, int64_t bytes) {
  tfcl_location from;
  if (!bytes) return TFCL_OK;
  TFCL_RETURN_IF_ERROR(tfcl_locate(address, bytes, &from));
  TFCL_RETURN_IF_ERROR(tfcl_enqueue_deferred(from.device));
  tfcl_count(TFCL_COPIES_TO_HOST, 1);
  tfcl_count(TFCL_BYTES_TO_HOST, bytes);
  tfcl_prefer_huge_pages(destination, bytes);
  return read_location(destination, from, bytes);
}

tfcl_status tfcl_download_now(void *destination, const void *address, int64_t bytes) {
  tfcl_location from;
  if (!bytes) return TFCL_OK;
  TFCL_RETURN_IF_ERROR(tfcl_locate(address, bytes, &from));
  return read_location(destination, from, bytes);
}

static tfcl_status copy_through_host(void *destination, const void *source, int64_t bytes) {
  void *staging = malloc(bytes);
  tfcl_status status = staging ? tfcl_download(staging, source, bytes) : tfcl_out_of_memory();
  if (status == TFCL_OK) status = tfcl_upload(destination, staging, bytes);
  free(staging);
  return status;
}

tfcl_status tfcl_copy(void *destination, const void *source, int64_t bytes) {
  tfcl_location from, to;
  if (!bytes || destination == source) return TFCL_OK;
  TFCL_RETURN_IF_ERROR(tfcl_locate(source, bytes, &from));
  TFCL_RETURN_IF_ERROR(tfcl_locate(destination, bytes, &to));
  if (from.device->driver != to.device->driver)
    return copy_through_host(destination, source, bytes);
  tfcl_note_write(destination, bytes);
  if (tfcl_must_defer(to.device))
    return defer_transfer(to.device, (transfer){.destination = destination, source, bytes}, NULL,
                          0);
  tfcl_count(TFCL_COPIES_ON_DEVICE, 1);
  tfcl_count(TFCL_BYTES_ON_DEVICE, bytes);
  command c = begin_command(to.device, "MemcpyD2D", bytes, 0);
  cl_int code = TFCL_CL(clEnqueueCopyBuffer, c.queue, from.buffer, to.buffer, from.offset,
                        to.offset, bytes, c.wait_count, wait_list(&c), event_if_profiling(&c));
  TFCL_RETURN_IF_ERROR(tfcl_cl_status(end_command(&c, code, false), "copying on the device"));
  return flush_and_throttle(to.device, 1);
}

tfcl_status tfcl_fill(void *address, const void *pattern, int pattern_bytes, int64_t bytes) {
  tfcl_location to;
  if (!bytes) return TFCL_OK;
  TFCL_RETURN_IF_ERROR(tfcl_locate(address, bytes, &to));
  tfcl_note_write(address, bytes);
  if (!tfcl_must_defer(to.device)) return tfcl_fill_now(address, pattern, pattern_bytes, bytes);
  return defer_transfer(to.device, (transfer){.destination = address, NULL, bytes, pattern_bytes},
                        pattern, pattern_bytes);
}

tfcl_status tfcl_fill_now(void *address, const void *pattern, int pattern_bytes, int64_t bytes) {
  tfcl_location to;
  TFCL_RETURN_IF_ERROR(tfcl_locate(address, bytes, &to));
  command c = begin_command(to.device, "Memset", bytes, 0);
  cl_int code = TFCL_CL(clEnqueueFillBuffer, c.queue, to.buffer, pattern, pattern_bytes, to.offset,
                        bytes, c.wait_count, wait_list(&c), event_if_profiling(&c));
  TFCL_RETURN_IF_ERROR(tfcl_cl_status(end_command(&c, code, false), "filling memory"));
  return flush_and_throttle(to.device, 1);
}

tfcl_status tfcl_enqueue(tfcl_device *device, tfcl_kernel kernel, const tfcl_launch *launch,
                         void *const *operands, int64_t counter) {
  struct tfcl_driver *driver = device->driver;
  int count = launch->operands.count;
  cl_mem buffers[TFCL_MAX_OPERANDS];
  uint64_t block[1 + TFCL_ARGUMENT_BYTES / sizeof(uint64_t)] = {launch->selector};
  uint64_t *args = block + 1;
  for (int i = 0; i < count; i++) {
    tfcl_location at;
    TFCL_RETURN_IF_ERROR(tfcl_locate(operands[i], 1, &at));
    if (at.device->driver != driver)
      return tfcl_error(TFCL_INVALID_ARGUMENT, "an operand is on another device");
    buffers[i] = at.buffer;
    args[i] = at.offset;
  }
  for (int i = 0; i < launch->fills.count; i++) {
    const tfcl_operand_fill *f = &launch->fills.at[i];
    uint32_t pattern = f->byte * 0x01010101U;
    int pattern_bytes = (f->offset | f->bytes) % 4 ? 1 : 4;
    TFCL_RETURN_IF_ERROR(
        tfcl_fill((char *)operands[f->operand] + f->offset, &pattern, pattern_bytes, f->bytes));
  }
  TFCL_RETURN_IF_ERROR(tfcl_enqueue_deferred(device));
  size_t word_bytes = launch->words.count * sizeof(int32_t);
  int longs = count;
  if (launch->takes_counter) args[longs++] = counter;
  if (launch->iterations) args[longs++] = launch->iterations;
  if (word_bytes) memcpy(args + longs, launch->words.at, word_bytes);
  size_t local[3], global[3];
  for (int d = 0; d < 3; d++) local[d] = launch->grid.group[d], global[d] = launch->grid.items[d];

  cl_kernel handle = (cl_kernel)kernel;
  command c = begin_command(device, launch->label, 0, launch->cost);
  c.span.grid = launch->grid;
  // Windows times all the launches that a driver submits together.
  if ((driver->unflushed_cycles += launch->cycles) > device->target.launch_cycles)
    driver->unflushed_cycles = launch->cycles, TFCL_CL(clFlush, c.queue);
  cl_int code = launch->selector ? TFCL_CL(clSetKernelArg, handle, 0, sizeof block, block)
                                 : TFCL_CL(clSetKernelArg, handle, count,
                                           longs * sizeof *args + word_bytes, args);
  for (int i = 0, first = launch->selector ? 2 : 0; i < count && code == CL_SUCCESS; i++)
    code = TFCL_CL(clSetKernelArg, handle, first + i, sizeof(cl_mem), &buffers[i]);
  if (code == CL_SUCCESS)
    code = TFCL_CL(clEnqueueNDRangeKernel, c.queue, handle, 3, NULL, global, local, c.wait_count,
                   wait_list(&c), event_if_profiling(&c));
  driver->backlog += tfcl_max_i64(1, launch->iterations);
  tfcl_count(TFCL_LAUNCHES, launch->fused_kernels);
  tfcl_count(TFCL_ENQUEUES, 1);
  return tfcl_cl_status(end_command(&c, code, false), "launching a kernel");
}
