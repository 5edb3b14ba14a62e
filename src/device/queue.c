// queue.c: copies and launches, on each device's one in-order queue.
//
// Waking a processor's worker threads costs the host more than a small kernel does. So small
// commands gather behind a gate, an event that is set once they are worth a waking or anything
// waits. For the same reason the host does a copy itself, if it can reach the memory.
#include <stdlib.h>
#include <string.h>

#include "base/counters.h"
#include "device/driver.h"

enum {
  // An upload up to this size is copied aside, so that the host need not wait for the queue.
  STAGING_LIMIT = 8 << 20,
  // Drivers hold memory for each pending command, so the host stays under twice this many ahead.
  // Staged bytes count as commands too.
  MAX_BACKLOG = 1024,
  BYTES_PER_COMMAND = 64 << 10,
  // Efforts: roughly nanoseconds on one core.
  COMMAND_EFFORT = 3000,
  WORTH_A_WAKING = 200000,
  WORTH_A_HEAD_START = 30000,
  BYTES_PER_EFFORT = 8,
};

// From begin() to end() a command has the queue to itself.
typedef struct {
  struct tfcl_driver *driver;
  cl_command_queue queue;
  tfcl_span span;
  cl_event event;
  cl_uint gates;  // 1 if it is the first behind the driver's gate.
} command;

static command begin(const tfcl_device *device, const char *name, int64_t bytes, int64_t effort) {
  struct tfcl_driver *driver = device->driver;
  pthread_mutex_lock(&driver->queue_lock);
  command c = {driver,
               driver->queue,
               {(char *)name, driver->recording ? tfcl_wall_nanoseconds() : 0, .bytes = bytes}};
  driver->gathered += COMMAND_EFFORT + effort + bytes / BYTES_PER_EFFORT;
  if (driver->is_cpu && !driver->recording && !driver->gate && driver->gathered < WORTH_A_WAKING) {
    driver->gate = TFCL_CL(clCreateUserEvent, driver->context, NULL);
    c.gates = driver->gate != NULL;
  }
  return c;
}

static const cl_event *gate_of(const command *c) { return c->gates ? &c->driver->gate : NULL; }

// Passes `code` on.
static cl_int lose_on_error(struct tfcl_driver *driver, cl_int code) {
  atomic_compare_exchange_strong(&driver->lost, &(cl_int){CL_SUCCESS}, code);
  return code;
}

cl_int tfcl_open_gate(struct tfcl_driver *driver) {
  driver->gathered = 0;
  if (!driver->gate) return CL_SUCCESS;
  // Once that has failed the gate stays shut, since the commands behind it have been given up.
  if (driver->lost ||
      lose_on_error(driver, TFCL_CL(clSetUserEventStatus, driver->gate, CL_COMPLETE)))
    return driver->lost;
  TFCL_CL(clReleaseEvent, driver->gate);
  driver->gate = NULL;
  return CL_SUCCESS;
}

// For a command that needs its event only to be recorded.
static cl_event *event_if_recorded(command *c) { return c->driver->recording ? &c->event : NULL; }

// Whether an error from queueing a command can only be about that command.
static bool is_refusal(cl_int code) {
  return code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY ||
         (code <= CL_INVALID_KERNEL_ARGS && code >= CL_INVALID_GLOBAL_OFFSET) ||
         code == CL_INVALID_GLOBAL_WORK_SIZE;
}

// Intel's and NVIDIA's drivers say CL_OUT_OF_RESOURCES both when memory is full and when a kernel
// has hung or faulted. After the latter the queue does no more work. The caller holds the lock.
static bool still_works(struct tfcl_driver *driver) {
  cl_uint draws;
  return tfcl_open_gate(driver) == CL_SUCCESS && TFCL_CL(clFinish, driver->queue) == CL_SUCCESS &&
         TFCL_CL(clEnqueueReadBuffer, driver->queue, driver->task_counter, CL_TRUE, 0, sizeof draws,
                 &draws, 0, NULL, NULL) == CL_SUCCESS;
}

// Passes `code` on. With `wait` it does that, and gives the command's own result.
static cl_int end(command *c, cl_int code, bool wait) {
  struct tfcl_driver *driver = c->driver;
  if (c->event && c->span.name && driver->recording)
    tfcl_record_command(&driver->record, c->span, c->event);
  if (code == CL_OUT_OF_RESOURCES && still_works(driver)) code = CL_MEM_OBJECT_ALLOCATION_FAILURE;
  if (code != CL_SUCCESS && !is_refusal(code)) lose_on_error(driver, code);
  if (wait || driver->gathered >= WORTH_A_WAKING) tfcl_open_gate(driver);
  bool started = !driver->gate;
  int64_t number = ++driver->begun;
  pthread_mutex_unlock(&driver->queue_lock);
  if (c->event && wait && started) {
    // Even after an error, the driver must be done with the host's memory.
    if (lose_on_error(driver, tfcl_cl(c->event)->clWaitForEvents(1, &c->event)))
      TFCL_CL(clFinish, c->queue);
    driver->ended = number;
  }
  if (c->event) TFCL_CL(clReleaseEvent, c->event);
  return code != CL_SUCCESS ? code : driver->lost;
}

static tfcl_status flush(tfcl_device *device, int64_t commands) {
  struct tfcl_driver *driver = device->driver;
  cl_event overdue = NULL;
  cl_int code = CL_SUCCESS;
  pthread_mutex_lock(&driver->queue_lock);
  driver->backlog += commands;
  if (driver->backlog >= MAX_BACKLOG) {
    overdue = driver->milestone;
    driver->milestone = NULL;
    driver->backlog = 0;
    code = tfcl_open_gate(driver);
    if (code == CL_SUCCESS)
      code = TFCL_CL(clEnqueueMarkerWithWaitList, driver->queue, 0, NULL, &driver->milestone);
  }
  pthread_mutex_unlock(&driver->queue_lock);
  if (code == CL_SUCCESS) code = TFCL_CL(clFlush, driver->queue);
  if (code == CL_SUCCESS && overdue) code = tfcl_cl(overdue)->clWaitForEvents(1, &overdue);
  if (overdue) TFCL_CL(clReleaseEvent, overdue);
  return tfcl_cl_status(lose_on_error(driver, code), "running queued work");
}

static bool is_idle(const tfcl_device *device) {
  return device->driver->ended == device->driver->begun;
}

// After many launches at once, the host has work of its own to do meanwhile, and then often waits.
tfcl_status tfcl_flush(tfcl_device *device, int launches) {
  struct tfcl_driver *driver = device->driver;
  TFCL_RETURN_IF_ERROR(tfcl_check_device(device));
  if (!driver->queue) return TFCL_OK;
  if (launches > 1) {
    pthread_mutex_lock(&driver->queue_lock);
    if (driver->gathered >= WORTH_A_HEAD_START) tfcl_open_gate(driver);
    pthread_mutex_unlock(&driver->queue_lock);
    TFCL_RETURN_IF_ERROR(tfcl_check_device(device));
  }
  return flush(device, 0);
}

tfcl_status tfcl_finish(tfcl_device *device) {
  TFCL_RETURN_IF_ERROR(tfcl_check_device(device));
  // TensorFlow asks before each copy to the host, and asking the driver costs as much as the copy.
  if (is_idle(device)) return TFCL_OK;
  // clFinish() might also wait for what another thread has since put behind a gate.
  command c = begin(device, NULL, 0, WORTH_A_WAKING);
  cl_int code = TFCL_CL(clEnqueueMarkerWithWaitList, c.queue, 0, NULL, &c.event);
  return tfcl_cl_status(end(&c, code, true), "running queued work");
}

static void CL_CALLBACK free_staging(cl_event event, cl_int status, void *staging) {
  (void)event, (void)status;
  free(staging);
}

tfcl_status tfcl_upload(void *address, const void *source, int64_t bytes) {
  tfcl_location to;
  if (!bytes) return TFCL_OK;
  TFCL_RETURN_IF_ERROR(tfcl_locate(address, bytes, &to));
  tfcl_count(TFCL_COPIES_TO_DEVICE, 1);
  tfcl_count(TFCL_BYTES_TO_DEVICE, bytes);
  if (to.on_host && source && is_idle(to.device)) {
    memcpy(to.on_host, source, bytes);
    return TFCL_OK;
  }
  void *staging = source && bytes <= STAGING_LIMIT ? malloc(bytes) : NULL;
  if (staging) source = memcpy(staging, source, bytes);
  command c = begin(to.device, "MemcpyH2D", bytes, 0);
  cl_int code = TFCL_CL(clEnqueueWriteBuffer, c.queue, to.buffer, CL_FALSE, to.offset, bytes,
                        source, c.gates, gate_of(&c), &c.event);
  bool handed_over =
      staging && c.event &&
      TFCL_CL(clSetEventCallback, c.event, CL_COMPLETE, free_staging, staging) == CL_SUCCESS;
  code = end(&c, code, !handed_over);
  if (!handed_over) free(staging);
  TFCL_RETURN_IF_ERROR(tfcl_cl_status(code, "copying to the device"));
  return flush(to.device, 1 + tfcl_min_i64(bytes, STAGING_LIMIT) / BYTES_PER_COMMAND);
}

tfcl_status tfcl_download(void *destination, const void *address, int64_t bytes) {
  tfcl_location from;
  if (!bytes) return TFCL_OK;
  TFCL_RETURN_IF_ERROR(tfcl_locate(address, bytes, &from));
  tfcl_count(TFCL_COPIES_TO_HOST, 1);
  tfcl_count(TFCL_BYTES_TO_HOST, bytes);
  if (from.on_host && destination) {
    TFCL_RETURN_IF_ERROR(tfcl_finish(from.device));
    memcpy(destination, from.on_host, bytes);
    return TFCL_OK;
  }
  command c = begin(from.device, "MemcpyD2H", bytes, WORTH_A_WAKING);
  cl_int code = TFCL_CL(clEnqueueReadBuffer, c.queue, from.buffer, CL_FALSE, from.offset, bytes,
                        destination, 0, NULL, &c.event);
  return tfcl_cl_status(end(&c, code, true), "copying to the host");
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
  command c = begin(to.device, "MemcpyD2D", bytes, 0);
  cl_int code = TFCL_CL(clEnqueueCopyBuffer, c.queue, from.buffer, to.buffer, from.offset,
                        to.offset, bytes, c.gates, gate_of(&c), event_if_recorded(&c));
  TFCL_RETURN_IF_ERROR(tfcl_cl_status(end(&c, code, false), "copying on the device"));
  return flush(to.device, 1);
}

tfcl_status tfcl_fill(void *address, const void *pattern, int pattern_bytes, int64_t bytes) {
  tfcl_location to;
  if (!bytes) return TFCL_OK;
  TFCL_RETURN_IF_ERROR(tfcl_locate(address, bytes, &to));
  command c = begin(to.device, "Memset", bytes, 0);
  cl_int code = TFCL_CL(clEnqueueFillBuffer, c.queue, to.buffer, pattern, pattern_bytes, to.offset,
                        bytes, c.gates, gate_of(&c), event_if_recorded(&c));
  TFCL_RETURN_IF_ERROR(tfcl_cl_status(end(&c, code, false), "filling memory"));
  return flush(to.device, 1);
}

tfcl_status tfcl_enqueue(tfcl_device *device, tfcl_kernel kernel, const tfcl_launch *launch,
                         void *const *operands) {
  struct tfcl_driver *driver = device->driver;
  int count = launch->operands.count;
  cl_mem buffers[TFCL_MAX_OPERANDS];
  uint64_t args[TFCL_ARGUMENT_BYTES / sizeof(uint64_t)];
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
    int step = (f->offset | f->bytes) % 4 ? 1 : 4;
    TFCL_RETURN_IF_ERROR(
        tfcl_fill((char *)operands[f->operand] + f->offset, &pattern, step, f->bytes));
  }
  size_t word_bytes = launch->words.count * sizeof(int32_t);
  if (word_bytes) memcpy(args + count, launch->words.at, word_bytes);
  size_t local[3], global[3];
  for (int d = 0; d < 3; d++) local[d] = launch->grid.group[d], global[d] = launch->grid.items[d];

  cl_kernel handle = (cl_kernel)kernel;
  command c = begin(device, launch->label, 0, launch->cost);
  c.span.grid = launch->grid;
  cl_int code = TFCL_CL(clSetKernelArg, handle, count, count * sizeof *args + word_bytes, args);
  for (int i = 0; i < count && code == CL_SUCCESS; i++)
    code = TFCL_CL(clSetKernelArg, handle, i, sizeof(cl_mem), &buffers[i]);
  if (code == CL_SUCCESS && launch->dynamic_scheduling)
    code = TFCL_CL(clSetKernelArg, handle, count + 1, sizeof(cl_mem), &driver->task_counter);
  if (code == CL_SUCCESS)
    code = TFCL_CL(clEnqueueNDRangeKernel, c.queue, handle, 3, NULL, global, local, c.gates,
                   gate_of(&c), event_if_recorded(&c));
  driver->backlog++;
  tfcl_count(TFCL_LAUNCHES, launch->fused_kernels);
  return tfcl_cl_status(end(&c, code, false), "launching a kernel");
}
