// discover.c: lists the OpenCL devices, chooses among them, and opens them.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/driver.h"

enum { MAX_PLATFORMS = 16, MAX_DEVICES = 64 };

// In the order of preference.
typedef enum { DISCRETE_GPU, INTEGRATED_GPU, PROCESSOR, OTHER_KIND, KIND_COUNT } kind;

static struct {
  tfcl_device all[MAX_DEVICES], chosen[MAX_DEVICES];
  struct tfcl_driver drivers[MAX_DEVICES];
  kind kinds[MAX_DEVICES];
  int count, chosen_count;
  tfcl_status failure;
} found;

// A number of at most 64 bits; 0 if the driver does not say.
static int64_t query(cl_device_id id, cl_device_info what) {
  uint64_t value = 0;
  tfcl_cl.clGetDeviceInfo(id, what, sizeof value, &value, NULL);
  return value > INT64_MAX ? INT64_MAX : (int64_t)value;
}

static kind kind_of(cl_device_id id) {
  int64_t type = query(id, CL_DEVICE_TYPE);
  if (type & CL_DEVICE_TYPE_GPU)
    return query(id, CL_DEVICE_HOST_UNIFIED_MEMORY) ? INTEGRATED_GPU : DISCRETE_GPU;
  return type & CL_DEVICE_TYPE_CPU ? PROCESSOR : OTHER_KIND;
}

static tfcl_target target_of(cl_device_id id) {
  size_t item_sizes[16] = {0};
  tfcl_cl.clGetDeviceInfo(id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof item_sizes, item_sizes, NULL);
  int64_t group_limit =
      tfcl_least(query(id, CL_DEVICE_MAX_WORK_GROUP_SIZE), (int64_t)item_sizes[0]);
  int64_t width = query(id, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT);
  tfcl_target target = {
      .schedule = tfcl_get_settings()->schedule,
      .units = (int)tfcl_most(query(id, CL_DEVICE_MAX_COMPUTE_UNITS), 1),
      .vector_width = width >= 16  ? 16
                      : width >= 8 ? 8
                                   : 4,
      .group_size = 256,
      .local_bytes =
          tfcl_most(query(id, CL_DEVICE_LOCAL_MEM_SIZE), 1024),  // Every device has that.
      .max_allocation = query(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
      .winograd = tfcl_get_settings()->winograd,
  };
  while (target.group_size > tfcl_most(group_limit, 1)) target.group_size /= 2;
  if (target.schedule == TFCL_SCHEDULE_AUTO)
    target.schedule = kind_of(id) == PROCESSOR ? TFCL_SCHEDULE_CPU : TFCL_SCHEDULE_GPU;
  return target;
}

static tfcl_compiler compiler_of(const tfcl_device *device, cl_device_id id) {
  cl_platform_id platform = NULL;
  char release[256] = "", driver[256] = "";
  tfcl_cl.clGetDeviceInfo(id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL);
  tfcl_cl.clGetPlatformInfo(platform, CL_PLATFORM_VERSION, sizeof release - 2, release, NULL);
  tfcl_cl.clGetDeviceInfo(id, CL_DRIVER_VERSION, sizeof driver - 2, driver, NULL);
  bool divides = query(id, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
  tfcl_compiler c = {.tfcl = TFCL_VERSION};
  (void)snprintf(c.device, sizeof c.device, "%s %s", device->vendor, device->name);
  (void)snprintf(c.driver, sizeof c.driver, "%s %s", driver, release);
  // Subnormal numbers are flushed on TensorFlow's CPU device too. Without -w, drivers print.
  (void)snprintf(c.options, sizeof c.options, "-w -cl-std=CL1.2 -cl-denorms-are-zero%s",
                 divides ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
  c.fingerprint = tfcl_fingerprint_of(&c, offsetof(tfcl_compiler, fingerprint));
  return c;
}

static void add_device(cl_device_id id) {
  tfcl_device *device = &found.all[found.count];
  struct tfcl_driver *driver = device->driver = &found.drivers[found.count];
  found.kinds[found.count++] = kind_of(id);
  tfcl_cl.clGetDeviceInfo(id, CL_DEVICE_NAME, sizeof device->name - 1, device->name, NULL);
  tfcl_cl.clGetDeviceInfo(id, CL_DEVICE_VENDOR, sizeof device->vendor - 1, device->vendor, NULL);
  device->number = -1;
  device->is_gpu = kind_of(id) <= INTEGRATED_GPU;
  device->has_float64 = query(id, CL_DEVICE_DOUBLE_FP_CONFIG);
  device->target = target_of(id);
  device->compiler = compiler_of(device, id);
  // Memory that is shared must leave room for the host.
  int64_t total = query(id, CL_DEVICE_GLOBAL_MEM_SIZE), limit = tfcl_get_settings()->memory_limit;
  device->memory = kind_of(id) == DISCRETE_GPU ? total : total / 4 * 3;
  if (limit) device->memory = tfcl_least(limit, total);

  driver->id = id;
  driver->is_processor = kind_of(id) == PROCESSOR;
  driver->fork_generation = tfcl_fork_generation();
  pthread_mutex_init(&driver->queue_lock, NULL);
}

static tfcl_status find_all(void) {
  TFCL_PASS(tfcl_load_opencl());
  cl_platform_id platforms[MAX_PLATFORMS];
  cl_device_id ids[MAX_DEVICES];
  cl_uint platform_count = 0;
  int count = 0;
  if (tfcl_cl.clGetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count) || !platform_count)
    return tfcl_error(TFCL_NOT_FOUND, "no OpenCL driver is installed");
  for (int p = 0; p < tfcl_least(platform_count, MAX_PLATFORMS) && count < MAX_DEVICES; p++) {
    cl_uint more = 0;
    if (tfcl_cl.clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, MAX_DEVICES - count, ids + count,
                               &more) == CL_SUCCESS)
      count = (int)tfcl_least(count + more, MAX_DEVICES);
  }
  for (kind k = 0; k < KIND_COUNT; k++)
    for (int i = 0; i < count; i++)
      if (kind_of(ids[i]) == k && query(ids[i], CL_DEVICE_AVAILABLE) &&
          query(ids[i], CL_DEVICE_COMPILER_AVAILABLE))
        add_device(ids[i]);
  return found.count ? TFCL_OK : tfcl_error(TFCL_NOT_FOUND, "no OpenCL driver offers a device");
}

static void choose(int index) {
  for (int i = 0; i < found.chosen_count; i++)
    if (found.chosen[i].driver == found.all[index].driver) return;
  found.all[index].number = found.chosen_count;
  found.chosen[found.chosen_count++] = found.all[index];
}

static bool matches(int index, const char *wanted) {
  char *end;
  long number = strtol(wanted, &end, 10);
  if (!*end && number < found.count) return number == index;  // A larger one is a model's number.
  if (!*end && end - wanted < 3) return false;
  return strcasestr(found.all[index].name, wanted) || strcasestr(found.all[index].vendor, wanted);
}

static tfcl_status no_match(tfcl_arena *scratch, void *wanted) {
  tfcl_text list = {.arena = scratch};
  for (int i = 0; i < found.count; i++)
    tfcl_print(&list, "%s%d: %s", i ? ", " : "", i, found.all[i].name);
  return tfcl_error(TFCL_NOT_FOUND,
                    "\"%s\" in TFCL_DEVICES matches none of the OpenCL devices (%s)",
                    (const char *)wanted, list.data);
}

static tfcl_status choose_devices(void) {
  const char *listed = tfcl_get_settings()->devices;
  for (size_t length; *listed; listed += length + (listed[length] == ',')) {
    char wanted[sizeof found.all->name];
    length = strcspn(listed, ",");
    tfcl_trim_setting(listed, length, wanted, sizeof wanted);
    bool matched = !*wanted;
    for (int i = 0; i < found.count && *wanted; i++)
      if (matches(i, wanted)) choose(i), matched = true;
    if (!matched) return tfcl_guard(no_match, wanted);
  }
  if (found.chosen_count) return TFCL_OK;
  for (int i = 0; i < found.count; i++)
    if (found.kinds[i] <= tfcl_most(found.kinds[0], INTEGRATED_GPU)) choose(i);
  return TFCL_OK;
}

// PoCL starts its workers here. They should not hold up the thread that is still queueing for them.
static tfcl_status start_drivers(void) { return tfcl_start_threads_patient(find_all); }

static void discover(void) {
  // A driver's LLVM puts its own handlers over the host's for signals that are none of its
  // business.
  tfcl_status status = tfcl_keep_signal_handlers(start_drivers);
  if (status == TFCL_OK) {
    found.failure = choose_devices();
    return;
  }
  char node[PATH_MAX];
  found.failure =
      tfcl_find_forbidden("/dev/dri/renderD*", node)
          ? tfcl_error(
                status->code,
                "%s, and this user may not open %s; join that file's group, and log in again",
                status->message, node)
          : tfcl_error(status->code, "%s; install your GPU's OpenCL driver, or pocl-opencl-icd",
                       status->message);
  tfcl_status_free(status);
}

const char *tfcl_list_devices(tfcl_device **devices, int *count) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, discover);
  *devices = found.chosen;
  *count = found.failure ? 0 : found.chosen_count;
  return found.failure ? found.failure->message : NULL;
}

const tfcl_device *tfcl_any_device(int index) {
  return index < found.count ? &found.all[index] : NULL;
}

bool tfcl_is_forked(const tfcl_device *device) {
  return device->driver->fork_generation != tfcl_fork_generation();
}

tfcl_status tfcl_check_device(const tfcl_device *device) {
  if (tfcl_is_forked(device))
    return tfcl_error(TFCL_FAILED_PRECONDITION,
                      "OpenCL devices cannot be used after a fork; start the child process with "
                      "\"spawn\", or keep its work under tf.device(\"CPU\")");
  if (!device->driver->lost) return TFCL_OK;
  return tfcl_error(
      TFCL_INTERNAL,
      "%s is lost to this process, with all its tensors, since its driver reported error %d",
      device->name, device->driver->lost);
}

tfcl_status tfcl_open_device(tfcl_device *device) {
  struct tfcl_driver *driver = device->driver;
  cl_int code = CL_SUCCESS;
  TFCL_PASS(tfcl_check_device(device));
  pthread_mutex_lock(&driver->queue_lock);
  if (!driver->context)
    driver->context = tfcl_cl.clCreateContext(NULL, 1, &driver->id, NULL, NULL, &code);
  if (driver->context && !driver->draws)
    driver->draws = tfcl_cl.clCreateBuffer(driver->context, CL_MEM_COPY_HOST_PTR, sizeof(cl_uint),
                                           &(cl_uint){0}, &code);
  if (driver->draws && !driver->queue)
    driver->queue = tfcl_cl.clCreateCommandQueue(driver->context, driver->id, 0, &code);
  pthread_mutex_unlock(&driver->queue_lock);
  return tfcl_cl_status(code, "opening the device");
}
