// describe.c: asks a driver about a device, and evens out how drivers differ in their answers.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/opencl.h"

// Queries of extensions, which older headers lack.
enum {
  AMD_TOPOLOGY = 0x4037,
  AMD_BOARD_NAME = 0x4038,
  AMD_WAVEFRONT_WIDTH = 0x4043,
  NVIDIA_BUS = 0x4008,
  NVIDIA_SLOT = 0x4009,
  PCI_BUS_INFO = 0x410F,
  INTEL_UNITS_PER_CORE = 0x4254,
};

static bool ask(cl_device_id id, cl_device_info what, size_t room, void *answer) {
  return TFCL_CL(clGetDeviceInfo, id, what, room, answer, NULL) == CL_SUCCESS;
}

// A number of at most 64 bits; 0 if the driver does not say.
static int64_t query(cl_device_id id, cl_device_info what) {
  uint64_t value = 0;
  ask(id, what, sizeof value, &value);
  return value > INT64_MAX ? INT64_MAX : (int64_t)value;
}

static void ask_platform(cl_device_id id, cl_platform_info what, size_t room, char *answer) {
  cl_platform_id platform = NULL;
  if (ask(id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform) && platform)
    TFCL_CL(clGetPlatformInfo, platform, what, room, answer, NULL);
}

static tfcl_device_kind kind_of(cl_device_id id) {
  int64_t type = query(id, CL_DEVICE_TYPE);
  if (type & CL_DEVICE_TYPE_GPU)
    return query(id, CL_DEVICE_HOST_UNIFIED_MEMORY) ? TFCL_INTEGRATED_GPU : TFCL_DISCRETE_GPU;
  return type & CL_DEVICE_TYPE_CPU ? TFCL_CPU_DEVICE : TFCL_OTHER_DEVICE;
}

static int64_t pci_address(int64_t domain, int64_t bus, int64_t slot) {
  return INT64_C(1) << 56 | domain << 16 | bus << 8 | slot;
}

static int64_t address_of(cl_device_id id, int64_t vendor_id) {
  cl_uint standard[4];
  cl_uchar topology[24];
  if (ask(id, PCI_BUS_INFO, sizeof standard, standard))
    return pci_address(standard[0], standard[1], standard[2]);
  if (vendor_id == TFCL_AMD && ask(id, AMD_TOPOLOGY, sizeof topology, topology))
    return pci_address(0, topology[21], topology[22]);
  if (vendor_id == TFCL_NVIDIA && ask(id, NVIDIA_BUS, sizeof *standard, standard))
    return pci_address(0, standard[0], query(id, NVIDIA_SLOT) >> 3);
  return 0;
}

// Intel's driver counts the execution units within each core. From gfx10 on, where wavefronts are
// 32 wide, AMD's counts pairs of compute units.
static int units_of(cl_device_id id, const tfcl_device *device) {
  int64_t units = query(id, CL_DEVICE_MAX_COMPUTE_UNITS);
  if (device->is_gpu && device->vendor_id == TFCL_INTEL)
    units /= tfcl_max_i64(query(id, INTEL_UNITS_PER_CORE), 1);
  if (device->is_gpu && device->vendor_id == TFCL_AMD && query(id, AMD_WAVEFRONT_WIDTH) == 32)
    units *= 2;
  return (int)tfcl_clamp(units, 1, INT16_MAX);
}

static tfcl_target target_of(cl_device_id id, const tfcl_device *device) {
  size_t item_sizes[16] = {0};
  ask(id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof item_sizes, item_sizes);
  int64_t group_limit =
      tfcl_min_i64(query(id, CL_DEVICE_MAX_WORK_GROUP_SIZE), (int64_t)item_sizes[0]);
  int64_t width = query(id, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT);
  int64_t floats = query(id, CL_DEVICE_SINGLE_FP_CONFIG);
  // Mesa's llvmpipe is a processor, but fills its vectors with work-items, as a GPU does.
  bool like_a_gpu = device->kind != TFCL_CPU_DEVICE || device->is_mesa;
  tfcl_target target = {
      .schedule = like_a_gpu ? TFCL_SCHEDULE_GPU : TFCL_SCHEDULE_CPU,
      .compute_units = units_of(id, device),
      .vector_width = width >= 16  ? 16
                      : width >= 8 ? 8
                                   : 4,
      .max_group_size = 256,
      .local_bytes =
          tfcl_max_i64(query(id, CL_DEVICE_LOCAL_MEM_SIZE), 1024),  // Every device has that.
      .max_allocation = query(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
      .inexact_division = !(floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT),
      // Mesa's mad() is one fused instruction wherever the hardware has a fast one.
      .slow_fma = device->is_mesa || (like_a_gpu && !(floats & CL_FP_FMA)),
  };
  while (target.max_group_size > tfcl_max_i64(group_limit, 1)) target.max_group_size /= 2;
  return target;
}

static tfcl_compiler compiler_of(cl_device_id id, const tfcl_device *device) {
  char release[256] = "", driver[256] = "";
  ask_platform(id, CL_PLATFORM_VERSION, sizeof release - 2, release);
  ask(id, CL_DRIVER_VERSION, sizeof driver - 2, driver);
  tfcl_compiler c = {.tfcl = TFCL_VERSION};
  (void)snprintf(c.device, sizeof c.device, "%s %s", device->vendor, device->name);
  (void)snprintf(c.driver, sizeof c.driver, "%s %s", driver, release);
  // Subnormal numbers are flushed on TensorFlow's CPU device too. Without -w, drivers print.
  (void)snprintf(c.options, sizeof c.options, "-w -cl-std=CL1.2 -cl-denorms-are-zero%s",
                 device->target.inexact_division ? "" : " -cl-fp32-correctly-rounded-divide-sqrt");
  c.fingerprint = tfcl_fingerprint_of(&c, offsetof(tfcl_compiler, fingerprint));
  return c;
}

// The answer is "OpenCL C 1.2", and then the vendor's own words.
static int language_of(cl_device_id id) {
  char text[256] = "", *end;
  ask(id, CL_DEVICE_OPENCL_C_VERSION, sizeof text - 1, text);
  long major = strtol(text + strcspn(text, "0123456789"), &end, 10);
  return *end == '.' ? (int)(10 * major + strtol(end + 1, NULL, 10)) : 0;
}

bool tfcl_describe_device(cl_device_id id, const tfcl_device_origin *from, tfcl_device *device) {
  char platform[128] = "", maker[120] = "";
  memset(device, 0, sizeof *device);
  device->number = -1;
  ask(id, CL_DEVICE_NAME, sizeof device->name - 1, device->name);
  ask(id, CL_DEVICE_VENDOR, sizeof device->vendor - 1, device->vendor);
  device->vendor_id = query(id, CL_DEVICE_VENDOR_ID);
  if (device->vendor_id == TFCL_AMD)
    ask(id, AMD_BOARD_NAME, sizeof device->board - 1, device->board);
  ask_platform(id, CL_PLATFORM_NAME, sizeof platform - 1, platform);
  ask_platform(id, CL_PLATFORM_VENDOR, sizeof maker - 1, maker);
  (void)snprintf(device->platform, sizeof device->platform, "%s (%s)", platform, maker);
  device->is_mesa = tfcl_starts_with(maker, "Mesa");
  device->kind = kind_of(id);
  device->is_gpu = device->kind <= TFCL_INTEGRATED_GPU;
  device->language = language_of(id);
  device->has_float64 = query(id, CL_DEVICE_DOUBLE_FP_CONFIG);
  device->memory = query(id, CL_DEVICE_GLOBAL_MEM_SIZE);
  device->target = target_of(id, device);
  device->compiler = compiler_of(id, device);
  device->origin = *from;
  device->origin.address = device->is_gpu ? address_of(id, device->vendor_id) : 0;
  return query(id, CL_DEVICE_AVAILABLE) && query(id, CL_DEVICE_COMPILER_AVAILABLE);
}
