// describe.c: queries a device's properties, and normalizes the differences between drivers.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"
#include "device/opencl.h"

// Extension queries, which older headers do not define.
enum {
  AMD_TOPOLOGY = 0x4037,
  AMD_BOARD_NAME = 0x4038,
  AMD_WAVEFRONT_WIDTH = 0x4043,
  NVIDIA_MAJOR = 0x4000,
  NVIDIA_MINOR = 0x4001,
  NVIDIA_BUS = 0x4008,
  NVIDIA_SLOT = 0x4009,
  SUBGROUP_SIZES = 0x4108,
  PCI_BUS_INFO = 0x410F,
  INTEL_UNITS_PER_CORE = 0x4254,
};

static bool get_info(cl_device_id id, cl_device_info param, size_t size, void *out) {
  return TFCL_CL(clGetDeviceInfo, id, param, size, out, NULL) == CL_SUCCESS;
}

// Queries an integer of at most 64 bits. Returns 0 if the query fails.
static int64_t get_int(cl_device_id id, cl_device_info param) {
  uint64_t value = 0;
  get_info(id, param, sizeof value, &value);
  return value > INT64_MAX ? INT64_MAX : (int64_t)value;
}

static void get_platform_info(cl_device_id id, cl_platform_info param, size_t size, char *out) {
  cl_platform_id platform = NULL;
  if (get_info(id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform) && platform)
    TFCL_CL(clGetPlatformInfo, platform, param, size, out, NULL);
}

static tfcl_device_kind kind_of(cl_device_id id) {
  enum { MICROSOFT = 0x1414 };  // Its Basic Render Driver is software, and may pose as a GPU.
  int64_t type = get_int(id, CL_DEVICE_TYPE);
  if (get_int(id, CL_DEVICE_VENDOR_ID) == MICROSOFT) return TFCL_OTHER_DEVICE;
  if (type & CL_DEVICE_TYPE_GPU)
    return get_int(id, CL_DEVICE_HOST_UNIFIED_MEMORY) ? TFCL_INTEGRATED_GPU : TFCL_DISCRETE_GPU;
  return type & CL_DEVICE_TYPE_CPU ? TFCL_CPU_DEVICE : TFCL_OTHER_DEVICE;
}

static int64_t pci_address(int64_t domain, int64_t bus, int64_t slot) {
  return INT64_C(1) << 56 | domain << 16 | bus << 8 | slot;
}

static int64_t pci_address_of(cl_device_id id, int64_t vendor_id) {
  cl_uint bus_info[4];
  cl_uchar topology[24];
  if (get_info(id, PCI_BUS_INFO, sizeof bus_info, bus_info))
    return pci_address(bus_info[0], bus_info[1], bus_info[2]);
  if (vendor_id == TFCL_AMD && get_info(id, AMD_TOPOLOGY, sizeof topology, topology))
    return pci_address(0, topology[21], topology[22]);
  if (vendor_id == TFCL_NVIDIA && get_info(id, NVIDIA_BUS, sizeof *bus_info, bus_info))
    return pci_address(0, bus_info[0], get_int(id, NVIDIA_SLOT) >> 3);
  return 0;
}

// Intel's driver counts the execution units within each core. From gfx10 on, where wavefronts are
// 32 wide, AMD's counts pairs of compute units.
static int compute_units_of(cl_device_id id, const tfcl_device *device) {
  int64_t units = get_int(id, CL_DEVICE_MAX_COMPUTE_UNITS);
  if (device->is_gpu && device->vendor_id == TFCL_INTEL)
    units /= tfcl_max_i64(get_int(id, INTEL_UNITS_PER_CORE), 1);
  if (device->is_gpu && device->vendor_id == TFCL_AMD && get_int(id, AMD_WAVEFRONT_WIDTH) == 32)
    units *= 2;
  return (int)tfcl_clamp(units, 1, INT16_MAX);
}

static bool has_extension(cl_device_id id, const char *name) {
  char names[1 << 14] = "";
  get_info(id, CL_DEVICE_EXTENSIONS, sizeof names - 1, names);
  return tfcl_is_one_of(name, names);
}

// Returns 0 if the driver does not say.
static int smallest_subgroup(cl_device_id id) {
  size_t sizes[16] = {0}, least = 0;
  get_info(id, SUBGROUP_SIZES, sizeof sizes, sizes);
  for (size_t i = 0; i < TFCL_COUNT(sizes) && sizes[i]; i++)
    if (!least || sizes[i] < least) least = sizes[i];
  return (int)least;
}

// Under AMD's own driver, a device is named after its chip. A matrix unit needs the usual width of
// wavefront, which the user can change.
static tfcl_architecture amd_architecture(const char *name, int64_t width) {
  static const struct {
    const char *prefix;
    int width;
    tfcl_architecture architecture;
  } chips[] = {{"gfx908", 64, TFCL_GFX908},
               {"gfx90a", 64, TFCL_GFX90A},
               {"gfx94", 64, TFCL_GFX942},
               {"gfx11", 32, TFCL_GFX11},
               {"gfx120", 32, TFCL_GFX12}};
  for (size_t i = 0; i < TFCL_COUNT(chips); i++)
    if (tfcl_starts_with(name, chips[i].prefix) && width == chips[i].width)
      return chips[i].architecture;
  return tfcl_starts_with(name, "gfx") ? TFCL_GCN : TFCL_PORTABLE;
}

static int64_t nvidia_version(cl_device_id id) {
  return 10 * get_int(id, NVIDIA_MAJOR) + get_int(id, NVIDIA_MINOR);
}

#ifdef __x86_64__
#define CPU_SUPPORTS(feature) (__builtin_cpu_supports(feature) != 0)
#else
#define CPU_SUPPORTS(feature) false
#endif

static tfcl_architecture architecture_of(cl_device_id id, const tfcl_device *device) {
  if (device->kind == TFCL_CPU_DEVICE && device->is_pocl && CPU_SUPPORTS("avx512vnni"))
    return TFCL_AVX512;
  if (!device->is_gpu) return TFCL_PORTABLE;
  if (device->is_mesa)
    return has_extension(id, "cl_khr_subgroup_shuffle") && smallest_subgroup(id)
               ? TFCL_KHR_SUBGROUPS
               : TFCL_PORTABLE;
  if (device->vendor_id == TFCL_AMD)
    return amd_architecture(device->name, get_int(id, AMD_WAVEFRONT_WIDTH));
  if (device->vendor_id == TFCL_NVIDIA) {
    int64_t version = nvidia_version(id);
    return version >= 80   ? TFCL_SM_80
           : version >= 75 ? TFCL_SM_75
           : version >= 50 ? TFCL_SM_50
                           : TFCL_PORTABLE;
  }
  if (device->vendor_id != TFCL_INTEL || !has_extension(id, "cl_intel_subgroups"))
    return TFCL_PORTABLE;
  if (!has_extension(id, "cl_intel_subgroup_matrix_multiply_accumulate")) return TFCL_INTEL_GEN;
  return smallest_subgroup(id) == 8 ? TFCL_XE_HPG : TFCL_XE2;
}

// Not every chip of an architecture has all of its instructions.
static uint32_t paths_of(cl_device_id id, const tfcl_device *device,
                         tfcl_architecture architecture) {
  static const char *const gcn_with_int8[] = {"gfx906", "gfx1011", "gfx1012", "gfx103"};
  const uint32_t int8 = 1U << TFCL_INT8_UNIT, all = (1U << TFCL_PATH_COUNT) - 1;
  switch (architecture) {
    case TFCL_PORTABLE: return 0;
    case TFCL_AVX512: return int8 | (uint32_t)CPU_SUPPORTS("avx512bf16") << TFCL_BF16_UNIT;
    case TFCL_SM_50: return nvidia_version(id) >= 61 ? all : all & ~int8;
    case TFCL_GCN:
      for (size_t i = 0; i < TFCL_COUNT(gcn_with_int8); i++)
        if (tfcl_starts_with(device->name, gcn_with_int8[i])) return all;
      return all & ~int8;
    default: return all;
  }
}

// Windows resets a GPU whose launch takes 2 seconds, and Linux after some more. This aims at a
// twentieth of a second at the peak, which leaves room for a kernel that is far from that.
static int64_t launch_cycles_of(cl_device_id id, const tfcl_device *device) {
  enum { LAUNCHES_PER_SECOND = 20, LOW_MHZ = 300 };
  int64_t lanes = device->vendor_id == TFCL_AMD || device->vendor_id == TFCL_NVIDIA ? 64 : 8;
  int64_t hertz = 1000000 * tfcl_max_i64(get_int(id, CL_DEVICE_MAX_CLOCK_FREQUENCY), LOW_MHZ);
  int64_t units = tfcl_max_i64(get_int(id, CL_DEVICE_MAX_COMPUTE_UNITS), 1);
  return device->is_gpu ? units * lanes * hertz / LAUNCHES_PER_SECOND : 0;
}

static tfcl_target target_of(cl_device_id id, const tfcl_device *device) {
  size_t item_sizes[16] = {0};
  get_info(id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof item_sizes, item_sizes);
  int64_t group_limit =
      tfcl_min_i64(get_int(id, CL_DEVICE_MAX_WORK_GROUP_SIZE), (int64_t)item_sizes[0]);
  int64_t width = get_int(id, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT);
  int64_t fp_config = get_int(id, CL_DEVICE_SINGLE_FP_CONFIG);
  // Mesa's llvmpipe is a CPU, but vectorizes across work-items, as a GPU does.
  bool gpu_like = device->kind != TFCL_CPU_DEVICE || device->is_mesa;
  tfcl_target target = {
      .schedule = gpu_like ? TFCL_SCHEDULE_GPU : TFCL_SCHEDULE_CPU,
      .compute_units = compute_units_of(id, device),
      .vector_width = width >= 16  ? 16
                      : width >= 8 ? 8
                                   : 4,
      .max_group_size = 256,
      .local_bytes =
          tfcl_max_i64(get_int(id, CL_DEVICE_LOCAL_MEM_SIZE), 1024),  // OpenCL's minimum.
      .max_allocation = get_int(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
      .inexact_division = !(fp_config & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT),
      // Mesa's mad() is one fused instruction wherever the hardware has a fast one.
      .slow_fma = device->is_mesa || (gpu_like && !(fp_config & CL_FP_FMA)),
  };
  while (target.max_group_size > tfcl_max_i64(group_limit, 1)) target.max_group_size /= 2;
  target.launch_cycles = launch_cycles_of(id, device);
  target.architecture = architecture_of(id, device);
  target.paths = paths_of(id, device, target.architecture);
  target.shuffle_width = target.architecture == TFCL_KHR_SUBGROUPS ? smallest_subgroup(id)
                         : tfcl_on_intel(&target)                  ? 16
                                                                   : 32;
  return target;
}

static tfcl_compiler compiler_of(cl_device_id id, const tfcl_device *device) {
  char platform_version[256] = "", driver[256] = "";
  get_platform_info(id, CL_PLATFORM_VERSION, sizeof platform_version - 2, platform_version);
  get_info(id, CL_DRIVER_VERSION, sizeof driver - 2, driver);
  tfcl_compiler c = {.tfcl = TFCL_VERSION};
  (void)snprintf(c.device, sizeof c.device, "%s %s", device->vendor, device->name);
  (void)snprintf(c.driver, sizeof c.driver, "%s %s", driver, platform_version);
  // Subnormal numbers are flushed on TensorFlow's CPU device too. -w silences drivers' warnings.
  (void)snprintf(c.options, sizeof c.options, "-w -cl-std=CL1.2 -cl-denorms-are-zero%s",
                 device->target.inexact_division ? "" : " -cl-fp32-correctly-rounded-divide-sqrt");
  c.fingerprint = tfcl_fingerprint_of(&c, offsetof(tfcl_compiler, fingerprint));
  return c;
}

// Parses "OpenCL C 1.2 <vendor text>" into 12.
static int opencl_c_version(cl_device_id id) {
  char text[256] = "", *end;
  get_info(id, CL_DEVICE_OPENCL_C_VERSION, sizeof text - 1, text);
  long major = strtol(text + strcspn(text, "0123456789"), &end, 10);
  return *end == '.' ? (int)(10 * major + strtol(end + 1, NULL, 10)) : 0;
}

bool tfcl_describe_device(cl_device_id id, const tfcl_device_origin *origin, tfcl_device *device) {
  char platform[128] = "", platform_vendor[120] = "";
  memset(device, 0, sizeof *device);
  device->number = -1;
  get_info(id, CL_DEVICE_NAME, sizeof device->name - 1, device->name);
  get_info(id, CL_DEVICE_VENDOR, sizeof device->vendor - 1, device->vendor);
  device->vendor_id = get_int(id, CL_DEVICE_VENDOR_ID);
  if (device->vendor_id == TFCL_AMD)
    get_info(id, AMD_BOARD_NAME, sizeof device->board - 1, device->board);
  get_platform_info(id, CL_PLATFORM_NAME, sizeof platform - 1, platform);
  get_platform_info(id, CL_PLATFORM_VENDOR, sizeof platform_vendor - 1, platform_vendor);
  (void)snprintf(device->platform, sizeof device->platform, "%s (%s)", platform, platform_vendor);
  device->is_mesa = tfcl_starts_with(platform_vendor, "Mesa");
  device->is_pocl = tfcl_equal(platform, "Portable Computing Language");
  device->is_direct3d = tfcl_equal(platform, "OpenCLOn12");
  device->kind = kind_of(id);
  device->is_gpu = device->kind <= TFCL_INTEGRATED_GPU;
  device->language = opencl_c_version(id);
  device->has_float64 = get_int(id, CL_DEVICE_DOUBLE_FP_CONFIG);
  device->memory = get_int(id, CL_DEVICE_GLOBAL_MEM_SIZE);
  device->target = target_of(id, device);
  device->compiler = compiler_of(id, device);
  device->origin = *origin;
  device->origin.is_direct = tfcl_direct_library;
  device->compiles_only =
      tfcl_direct_library && !(get_int(id, CL_DEVICE_EXECUTION_CAPABILITIES) & CL_EXEC_KERNEL);
  device->origin.address = device->is_gpu ? pci_address_of(id, device->vendor_id) : 0;
  return get_int(id, CL_DEVICE_AVAILABLE) && get_int(id, CL_DEVICE_COMPILER_AVAILABLE);
}
