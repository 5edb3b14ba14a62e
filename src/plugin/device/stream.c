// stream.c: TensorFlow's stream executor, over each device's one queue.
//
// TensorFlow uses events to learn when host memory may be read or freed, and to order its streams.
// Copies here are done with host memory when they return, and one queue needs no ordering. So every
// event is complete at once, and no thread ever polls.
#include <stdlib.h>

#include "plugin/device/device.h"
#include "runtime/exec/failures.h"

enum {
  HOST_ALIGNMENT = 256,    // From 2.22, TensorFlow aborts on less.
  SMALLEST_REGION = 2304,  // Nine tenths of this round up to the same multiple of 256.
};

static tfcl_device *device_of(const SP_Device *device) { return device->device_handle; }

// TensorFlow's allocator asks for regions of doubling size, and for a tenth less when it is
// refused. At the smallest size it would ask for ever, so that is never refused.
static void allocate(const SP_Device *device, uint64_t size, int64_t space,
                     SP_DeviceMemoryBase *memory) {
  (void)space;
  memory->struct_size = SP_DEVICE_MEMORY_BASE_STRUCT_SIZE;
  tfcl_status_free(tfcl_alloc(device_of(device), (int64_t)size, &memory->opaque));
  if (!memory->opaque && size <= SMALLEST_REGION)
    memory->opaque = tfcl_alloc_lazily(device_of(device), (int64_t)size);
  memory->size = memory->opaque ? size : 0;
}

static void deallocate(const SP_Device *device, SP_DeviceMemoryBase *memory) {
  (void)device;
  tfcl_free(memory->opaque);
}

static void *allocate_host(const SP_Device *device, uint64_t size) {
  (void)device;
  return aligned_alloc(HOST_ALIGNMENT, tfcl_round_up((int64_t)size, HOST_ALIGNMENT));
}

static void deallocate_host(const SP_Device *device, void *memory) {
  (void)device;
  free(memory);
}

static TF_Bool memory_usage(const SP_Device *device, int64_t *available, int64_t *total) {
  *total = device_of(device)->memory;
  *available = *total - tfcl_allocated_bytes(device_of(device));
  return true;
}

static void create_stream(const SP_Device *device, SP_Stream *stream, TF_Status *status) {
  (void)status;
  *stream = (SP_Stream)device_of(device);
}

static void create_event(const SP_Device *device, SP_Event *event, TF_Status *status) {
  (void)status;
  *event = (SP_Event)device_of(device);
}

static void download(const SP_Device *device, void *destination, const SP_DeviceMemoryBase *source,
                     uint64_t size, TF_Status *status) {
  (void)device;
  tfcl_status failure = tfcl_take_failure(tfcl_flags_of(source->opaque, (int64_t)size));
  tfcl_give_status(failure ? failure : tfcl_download(destination, source->opaque, (int64_t)size),
                   status);
}

static void upload(const SP_Device *device, SP_DeviceMemoryBase *destination, const void *source,
                   uint64_t size, TF_Status *status) {
  (void)device;
  tfcl_track(destination->opaque, (int64_t)size, 0);
  tfcl_give_status(tfcl_upload(destination->opaque, source, (int64_t)size), status);
}

static void copy(const SP_Device *device, SP_DeviceMemoryBase *destination,
                 const SP_DeviceMemoryBase *source, uint64_t size, TF_Status *status) {
  (void)device;
  tfcl_track(destination->opaque, (int64_t)size, tfcl_flags_of(source->opaque, (int64_t)size));
  tfcl_give_status(tfcl_copy(destination->opaque, source->opaque, (int64_t)size), status);
}

static void finish(const SP_Device *device, TF_Status *status) {
  tfcl_give_status(tfcl_finish(device_of(device)), status);
}

// TensorFlow calls this before it reads a tensor for Python, and would drop an error's message. So
// failed assertions are left to that read.
static void synchronize(const SP_Device *device, TF_Status *status) {
  tfcl_status failure = tfcl_collect_failures();
  tfcl_give_status(failure ? failure : tfcl_finish(device_of(device)), status);
}

// The rest of the interface has many parameters that one queue has no use for.
// NOLINTBEGIN(misc-unused-parameters)
#pragma GCC diagnostic ignored "-Wunused-parameter"

static void queue_download(const SP_Device *device, SP_Stream stream, void *destination,
                           const SP_DeviceMemoryBase *source, uint64_t size, TF_Status *status) {
  download(device, destination, source, size, status);
}

static void queue_upload(const SP_Device *device, SP_Stream stream,
                         SP_DeviceMemoryBase *destination, const void *source, uint64_t size,
                         TF_Status *status) {
  upload(device, destination, source, size, status);
}

static void queue_copy(const SP_Device *device, SP_Stream stream, SP_DeviceMemoryBase *destination,
                       const SP_DeviceMemoryBase *source, uint64_t size, TF_Status *status) {
  copy(device, destination, source, size, status);
}

static void fill_bytes(const SP_Device *device, SP_Stream stream, SP_DeviceMemoryBase *memory,
                       uint8_t pattern, uint64_t size, TF_Status *status) {
  tfcl_track(memory->opaque, (int64_t)size, 0);
  tfcl_give_status(tfcl_fill(memory->opaque, &pattern, sizeof pattern, (int64_t)size), status);
}

static void fill_words(const SP_Device *device, SP_Stream stream, SP_DeviceMemoryBase *memory,
                       uint32_t pattern, uint64_t size, TF_Status *status) {
  tfcl_track(memory->opaque, (int64_t)size, 0);
  tfcl_give_status(tfcl_fill(memory->opaque, &pattern, sizeof pattern, (int64_t)size), status);
}

static void fill_zeros(const SP_Device *device, SP_Stream stream, SP_DeviceMemoryBase *memory,
                       uint64_t size, TF_Status *status) {
  fill_bytes(device, stream, memory, 0, size, status);
}

static void finish_stream(const SP_Device *device, SP_Stream stream, TF_Status *status) {
  finish(device, status);
}

static void finish_event(const SP_Device *device, SP_Event event, TF_Status *status) {
  finish(device, status);
}

static TF_Bool call_back(const SP_Device *device, SP_Stream stream, SE_StatusCallbackFn callback,
                         void *argument) {
  TF_Status *status = tf.NewStatus();
  finish(device, status);
  callback(argument, status);
  tf.DeleteStatus(status);
  return true;
}

static SE_EventStatus event_status(const SP_Device *device, SP_Event event) {
  return SE_EVENT_COMPLETE;
}

// TensorFlow's own allocator keeps the statistics.
static TF_Bool no_statistics(const SP_Device *device, SP_AllocatorStats *stats) { return false; }

static void no_timer(const SP_Device *device, SP_Timer *timer, TF_Status *status) {
  tf.SetStatus(status, TF_UNIMPLEMENTED, "OpenCL devices have no stream timers");
}

static uint64_t no_time(SP_Timer timer) { return 0; }
static void keep_stream(const SP_Device *device, SP_Stream stream) {}
static void keep_event(const SP_Device *device, SP_Event event) {}
static void keep_timer(const SP_Device *device, SP_Timer timer) {}
static void check_stream(const SP_Device *device, SP_Stream stream, TF_Status *status) {}
static void order_streams(const SP_Device *device, SP_Stream a, SP_Stream b, TF_Status *status) {}
static void order_event(const SP_Device *device, SP_Stream a, SP_Event b, TF_Status *status) {}
static void order_timer(const SP_Device *device, SP_Stream a, SP_Timer b, TF_Status *status) {}

static void create_executor(const SP_Platform *platform, SE_CreateStreamExecutorParams *params,
                            TF_Status *status) {
  // Member by member, and only up to host_callback: the struct grows between releases.
  SP_StreamExecutor *e = params->stream_executor;
  e->struct_size = TF_OFFSET_OF_END(SP_StreamExecutor, host_callback);
  e->allocate = allocate;
  e->deallocate = deallocate;
  e->host_memory_allocate = allocate_host;
  e->host_memory_deallocate = deallocate_host;
  e->get_allocator_stats = no_statistics;
  e->device_memory_usage = memory_usage;
  e->create_stream = create_stream;
  e->destroy_stream = keep_stream;
  e->create_stream_dependency = order_streams;
  e->get_stream_status = check_stream;
  e->create_event = create_event;
  e->destroy_event = keep_event;
  e->get_event_status = event_status;
  e->record_event = e->wait_for_event = order_event;
  e->create_timer = no_timer;
  e->destroy_timer = keep_timer;
  e->start_timer = e->stop_timer = order_timer;
  e->memcpy_dtoh = queue_download;
  e->memcpy_htod = queue_upload;
  e->memcpy_dtod = queue_copy;
  e->sync_memcpy_dtoh = download;
  e->sync_memcpy_htod = upload;
  e->sync_memcpy_dtod = copy;
  e->block_host_for_event = finish_event;
  e->block_host_until_done = finish_stream;
  e->synchronize_all_activity = synchronize;
  e->mem_zero = fill_zeros;
  e->memset = fill_bytes;
  e->memset32 = fill_words;
  e->host_callback = call_back;
}

static void count_devices(const SP_Platform *platform, int *count, TF_Status *status) {
  tfcl_device *devices;
  bool shown = tfcl_equal(platform->type, TFCL_DEVICE_TYPE) && !tfcl_is_hidden();
  *count = shown ? tfcl_offered_devices(&devices) : 0;
}

// An error here would fail every op, on the CPU too. The device is opened at its first use instead.
static void create_device(const SP_Platform *platform, SE_CreateDeviceParams *params,
                          TF_Status *status) {
  tfcl_device *devices;
  tfcl_offered_devices(&devices);
  SP_Device *device = params->device;
  device->struct_size = SP_DEVICE_STRUCT_SIZE;
  device->ordinal = params->ordinal;
  device->device_handle = &devices[params->ordinal];
  device->hardware_name = devices[params->ordinal].name;
  device->device_vendor = devices[params->ordinal].vendor;
}

static void create_device_functions(const SP_Platform *platform, SE_CreateDeviceFnsParams *params,
                                    TF_Status *status) {
  params->device_fns->struct_size = SP_DEVICE_FNS_STRUCT_SIZE;
}

static void create_timer_functions(const SP_Platform *platform, SP_TimerFns *functions,
                                   TF_Status *status) {
  functions->struct_size = SP_TIMER_FNS_STRUCT_SIZE;
  functions->nanoseconds = no_time;
}

static void keep_device(const SP_Platform *platform, SP_Device *device) {}
static void keep_device_functions(const SP_Platform *platform, SP_DeviceFns *functions) {}
static void keep_executor(const SP_Platform *platform, SP_StreamExecutor *executor) {}
static void keep_timer_functions(const SP_Platform *platform, SP_TimerFns *functions) {}
// NOLINTEND(misc-unused-parameters)

void tfcl_fill_platform(SP_PlatformFns *functions) {
  functions->struct_size = SP_PLATFORM_FNS_STRUCT_SIZE;
  functions->get_device_count = count_devices;
  functions->create_device = create_device;
  functions->destroy_device = keep_device;
  functions->create_device_fns = create_device_functions;
  functions->destroy_device_fns = keep_device_functions;
  functions->create_stream_executor = create_executor;
  functions->destroy_stream_executor = keep_executor;
  functions->create_timer_fns = create_timer_functions;
  functions->destroy_timer_fns = keep_timer_functions;
}
