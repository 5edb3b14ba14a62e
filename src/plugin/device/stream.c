// stream.c: TensorFlow's StreamExecutor interface, on top of each device's one in-order queue.
//
// TensorFlow uses events to learn when host memory may be read or freed, and to order its streams.
// Here a copy has finished with host memory when it returns, and one queue needs no ordering. So
// every event is complete at once, and no thread ever polls.
#include <stdlib.h>

#include "base/system.h"
#include "plugin/device/device.h"
#include "runtime/exec/failures.h"

enum {
  HOST_ALIGNMENT = 256,  // From 2.22, TensorFlow aborts on a smaller alignment.
  MIN_REGION = 2304,     // 90% of this size, rounded up to a multiple of 256, is this size.
};

static tfcl_device *device_of(const SP_Device *device) { return device->device_handle; }

// The interface has many parameters that one queue has no use for.
// NOLINTBEGIN(misc-unused-parameters)
#pragma GCC diagnostic ignored "-Wunused-parameter"

// TensorFlow's BFC allocator asks for regions of doubling size, and retries with 90% of the size
// after a failure. At MIN_REGION it would retry for ever, so that size never fails.
static void allocate(const SP_Device *device, uint64_t size, int64_t space,
                     SP_DeviceMemoryBase *memory) {
  memory->struct_size = SP_DEVICE_MEMORY_BASE_STRUCT_SIZE;
  tfcl_status_free(tfcl_alloc(device_of(device), (int64_t)size, &memory->opaque));
  if (!memory->opaque && size <= MIN_REGION)
    memory->opaque = tfcl_alloc_lazily(device_of(device), (int64_t)size);
  memory->size = memory->opaque ? size : 0;
}

static void deallocate(const SP_Device *device, SP_DeviceMemoryBase *memory) {
  tfcl_free(memory->opaque);
}

static void *host_memory_allocate(const SP_Device *device, uint64_t size) {
  return tfcl_alloc_aligned(size, HOST_ALIGNMENT);
}

static void host_memory_deallocate(const SP_Device *device, void *memory) {
  tfcl_free_aligned(memory);
}

static TF_Bool device_memory_usage(const SP_Device *device, int64_t *available, int64_t *total) {
  *total = device_of(device)->memory;
  *available = *total - tfcl_allocated_bytes(device_of(device));
  return true;
}

static void create_stream(const SP_Device *device, SP_Stream *stream, TF_Status *status) {
  *stream = (SP_Stream)device_of(device);
}

static void create_event(const SP_Device *device, SP_Event *event, TF_Status *status) {
  *event = (SP_Event)device_of(device);
}

static void sync_memcpy_dtoh(const SP_Device *device, void *dst, const SP_DeviceMemoryBase *src,
                             uint64_t size, TF_Status *status) {
  tfcl_status failure = tfcl_take_failure(tfcl_flags_of(src->opaque, (int64_t)size));
  tfcl_status_to_tf(failure ? failure : tfcl_download(dst, src->opaque, (int64_t)size), status);
}

static void sync_memcpy_htod(const SP_Device *device, SP_DeviceMemoryBase *dst, const void *src,
                             uint64_t size, TF_Status *status) {
  tfcl_track(dst->opaque, (int64_t)size, 0);
  tfcl_status_to_tf(tfcl_upload(dst->opaque, src, (int64_t)size), status);
}

static void sync_memcpy_dtod(const SP_Device *device, SP_DeviceMemoryBase *dst,
                             const SP_DeviceMemoryBase *src, uint64_t size, TF_Status *status) {
  tfcl_track(dst->opaque, (int64_t)size, tfcl_flags_of(src->opaque, (int64_t)size));
  tfcl_status_to_tf(tfcl_copy(dst->opaque, src->opaque, (int64_t)size), status);
}

static tfcl_status ignoring(tfcl_code code, tfcl_status status) {
  if (!status || status->code != code) return status;
  tfcl_status_free(status);
  return TFCL_OK;
}

// While memory is full, deferred work stays deferred, and the next read reports that.
static tfcl_status finish_what_fits(const SP_Device *device) {
  return ignoring(TFCL_RESOURCE_EXHAUSTED, tfcl_finish(device_of(device)));
}

// It also stays after Ctrl-C. An error here would disable TensorFlow's stream for good, and that
// work uses none of the caller's host memory.
static void finish(const SP_Device *device, TF_Status *status) {
  tfcl_status_to_tf(ignoring(TFCL_CANCELLED, finish_what_fits(device)), status);
}

// TensorFlow calls this before it reads a tensor for Python, and would drop an error's message. So
// failed assertions are reported by that read instead.
static void synchronize_all_activity(const SP_Device *device, TF_Status *status) {
  tfcl_status failure = tfcl_collect_failures();
  tfcl_status_to_tf(failure ? failure : finish_what_fits(device), status);
}

static void memcpy_dtoh(const SP_Device *device, SP_Stream stream, void *dst,
                        const SP_DeviceMemoryBase *src, uint64_t size, TF_Status *status) {
  sync_memcpy_dtoh(device, dst, src, size, status);
}

static void memcpy_htod(const SP_Device *device, SP_Stream stream, SP_DeviceMemoryBase *dst,
                        const void *src, uint64_t size, TF_Status *status) {
  sync_memcpy_htod(device, dst, src, size, status);
}

static void memcpy_dtod(const SP_Device *device, SP_Stream stream, SP_DeviceMemoryBase *dst,
                        const SP_DeviceMemoryBase *src, uint64_t size, TF_Status *status) {
  sync_memcpy_dtod(device, dst, src, size, status);
}

static void memset8(const SP_Device *device, SP_Stream stream, SP_DeviceMemoryBase *memory,
                    uint8_t pattern, uint64_t size, TF_Status *status) {
  tfcl_track(memory->opaque, (int64_t)size, 0);
  tfcl_status_to_tf(tfcl_fill(memory->opaque, &pattern, sizeof pattern, (int64_t)size), status);
}

static void memset32(const SP_Device *device, SP_Stream stream, SP_DeviceMemoryBase *memory,
                     uint32_t pattern, uint64_t size, TF_Status *status) {
  tfcl_track(memory->opaque, (int64_t)size, 0);
  tfcl_status_to_tf(tfcl_fill(memory->opaque, &pattern, sizeof pattern, (int64_t)size), status);
}

static void mem_zero(const SP_Device *device, SP_Stream stream, SP_DeviceMemoryBase *memory,
                     uint64_t size, TF_Status *status) {
  memset8(device, stream, memory, 0, size, status);
}

static void block_host_until_done(const SP_Device *device, SP_Stream stream, TF_Status *status) {
  finish(device, status);
}

static void block_host_for_event(const SP_Device *device, SP_Event event, TF_Status *status) {
  finish(device, status);
}

static TF_Bool host_callback(const SP_Device *device, SP_Stream stream,
                             SE_StatusCallbackFn callback, void *argument) {
  TF_Status *status = tf.NewStatus();
  finish(device, status);
  callback(argument, status);
  tf.DeleteStatus(status);
  return true;
}

static SE_EventStatus get_event_status(const SP_Device *device, SP_Event event) {
  return SE_EVENT_COMPLETE;
}

// The BFC allocator keeps the statistics.
static TF_Bool get_allocator_stats(const SP_Device *device, SP_AllocatorStats *stats) {
  return false;
}

static void create_timer(const SP_Device *device, SP_Timer *timer, TF_Status *status) {
  tf.SetStatus(status, TF_UNIMPLEMENTED, "OpenCL devices have no stream timers");
}

static uint64_t timer_nanoseconds(SP_Timer timer) { return 0; }
static void destroy_stream(const SP_Device *device, SP_Stream stream) {}
static void destroy_event(const SP_Device *device, SP_Event event) {}
static void destroy_timer(const SP_Device *device, SP_Timer timer) {}
static void get_stream_status(const SP_Device *device, SP_Stream stream, TF_Status *status) {}
static void wait_for_stream(const SP_Device *device, SP_Stream a, SP_Stream b, TF_Status *status) {}
static void record_event(const SP_Device *device, SP_Stream a, SP_Event b, TF_Status *status) {}
static void record_timer(const SP_Device *device, SP_Stream a, SP_Timer b, TF_Status *status) {}

static void create_stream_executor(const SP_Platform *platform,
                                   SE_CreateStreamExecutorParams *params, TF_Status *status) {
  // Member by member, and only up to host_callback: the struct grows between releases.
  SP_StreamExecutor *e = params->stream_executor;
  e->struct_size = TF_OFFSET_OF_END(SP_StreamExecutor, host_callback);
  e->allocate = allocate;
  e->deallocate = deallocate;
  e->host_memory_allocate = host_memory_allocate;
  e->host_memory_deallocate = host_memory_deallocate;
  e->get_allocator_stats = get_allocator_stats;
  e->device_memory_usage = device_memory_usage;
  e->create_stream = create_stream;
  e->destroy_stream = destroy_stream;
  e->create_stream_dependency = wait_for_stream;
  e->get_stream_status = get_stream_status;
  e->create_event = create_event;
  e->destroy_event = destroy_event;
  e->get_event_status = get_event_status;
  e->record_event = e->wait_for_event = record_event;
  e->create_timer = create_timer;
  e->destroy_timer = destroy_timer;
  e->start_timer = e->stop_timer = record_timer;
  e->memcpy_dtoh = memcpy_dtoh;
  e->memcpy_htod = memcpy_htod;
  e->memcpy_dtod = memcpy_dtod;
  e->sync_memcpy_dtoh = sync_memcpy_dtoh;
  e->sync_memcpy_htod = sync_memcpy_htod;
  e->sync_memcpy_dtod = sync_memcpy_dtod;
  e->block_host_for_event = block_host_for_event;
  e->block_host_until_done = block_host_until_done;
  e->synchronize_all_activity = synchronize_all_activity;
  e->mem_zero = mem_zero;
  e->memset = memset8;
  e->memset32 = memset32;
  e->host_callback = host_callback;
}

static void get_device_count(const SP_Platform *platform, int *count, TF_Status *status) {
  bool visible = tfcl_equal(platform->type, TFCL_DEVICE_TYPE) && !tfcl_is_hidden();
  for (*count = 0; visible && tfcl_visible_device(*count);) ++*count;
}

// An error here would fail every op, on the CPU too, so the device is opened at first use instead.
static void create_device(const SP_Platform *platform, SE_CreateDeviceParams *params,
                          TF_Status *status) {
  tfcl_device *opencl = tfcl_visible_device(params->ordinal);
  SP_Device *device = params->device;
  device->struct_size = SP_DEVICE_STRUCT_SIZE;
  device->ordinal = params->ordinal;
  device->device_handle = opencl;
  device->hardware_name = opencl->name;
  device->device_vendor = opencl->vendor;
}

static void create_device_fns(const SP_Platform *platform, SE_CreateDeviceFnsParams *params,
                              TF_Status *status) {
  params->device_fns->struct_size = SP_DEVICE_FNS_STRUCT_SIZE;
}

static void create_timer_fns(const SP_Platform *platform, SP_TimerFns *fns, TF_Status *status) {
  fns->struct_size = SP_TIMER_FNS_STRUCT_SIZE;
  fns->nanoseconds = timer_nanoseconds;
}

static void destroy_device(const SP_Platform *platform, SP_Device *device) {}
static void destroy_device_fns(const SP_Platform *platform, SP_DeviceFns *fns) {}
static void destroy_stream_executor(const SP_Platform *platform, SP_StreamExecutor *executor) {}
static void destroy_timer_fns(const SP_Platform *platform, SP_TimerFns *fns) {}
// NOLINTEND(misc-unused-parameters)

void tfcl_init_platform_fns(SP_PlatformFns *fns) {
  fns->struct_size = SP_PLATFORM_FNS_STRUCT_SIZE;
  fns->get_device_count = get_device_count;
  fns->create_device = create_device;
  fns->destroy_device = destroy_device;
  fns->create_device_fns = create_device_fns;
  fns->destroy_device_fns = destroy_device_fns;
  fns->create_stream_executor = create_stream_executor;
  fns->destroy_stream_executor = destroy_stream_executor;
  fns->create_timer_fns = create_timer_fns;
  fns->destroy_timer_fns = destroy_timer_fns;
}
