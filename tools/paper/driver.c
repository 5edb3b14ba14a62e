// driver.c: a libOpenCL.so.1 that poses as the card named by PAPER_CARD, and runs nothing. With its
// folder on LD_LIBRARY_PATH, any program compiles its kernels for that card. Every read gives
// zeros.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters, readability-inconsistent-declaration-parameter-name)

enum { AMD = 0x1002, INTEL = 0x8086, NVIDIA = 0x10de };

#define SUBGROUPS "cl_intel_subgroups"
#define DPAS SUBGROUPS " cl_intel_subgroup_matrix_multiply_accumulate"

// Each is keyed by the name that its offline compiler knows. `units` is as its driver counts them.
static const struct card {
  const char *key, *product, *extensions;
  cl_ulong vendor, units, local_kib, memory_gib, width, version;
  bool is_integrated;
} cards[] = {
    {"gfx1100", "Radeon RX 7900 XTX", "", AMD, 48, 64, 24, 32},
    {"gfx1201", "Radeon RX 9070 XT", "", AMD, 32, 64, 16, 32},
    {"gfx90a", "Instinct MI210", "", AMD, 104, 64, 64, 64},
    {"gfx942", "Instinct MI300X", "", AMD, 304, 64, 192, 64},
    {"dg2", "Arc A770", DPAS, INTEL, 512, 64, 16, 8},
    {"tgllp", "Iris Xe", SUBGROUPS, INTEL, 96, 64, 16, 8, .is_integrated = true},
    {"sm_75", "GeForce RTX 2080 Ti", "", NVIDIA, 68, 48, 11, 32, 75},
    {"sm_80", "GeForce RTX 3090", "", NVIDIA, 82, 48, 24, 32, 86},
};

static const struct card *chosen_card(void) {
  const char *key = getenv("PAPER_CARD");
  for (size_t i = 0; key && i < sizeof cards / sizeof *cards; i++)
    if (!strcmp(key, cards[i].key)) return &cards[i];
  return NULL;
}

static char object;  // Every handle points here.

#define QUERY size_t capacity, void *value, size_t *size
#define EVENTS cl_uint waits, const cl_event *wait_list, cl_event *event

static cl_int answer(const void *bytes, size_t length, QUERY) {
  if (value) memcpy(value, bytes, length < capacity ? length : capacity);
  if (size) *size = length;
  return CL_SUCCESS;
}

#define ANSWER(type, ...) answer(&(type){__VA_ARGS__}, sizeof(type), capacity, value, size)
#define ANSWER_TEXT(text) answer(text, strlen(text) + 1, capacity, value, size)

static cl_ulong device_number(const struct card *c, cl_device_info name) {
  switch (name) {
    case CL_DEVICE_TYPE: return CL_DEVICE_TYPE_GPU;
    case CL_DEVICE_VENDOR_ID: return c->vendor;
    case CL_DEVICE_HOST_UNIFIED_MEMORY: return c->is_integrated;
    case CL_DEVICE_MAX_COMPUTE_UNITS: return c->units;
    case CL_DEVICE_MAX_WORK_GROUP_SIZE:
    case CL_DEVICE_MAX_WORK_ITEM_SIZES: return c->vendor == AMD ? 256 : 1024;
    case CL_DEVICE_LOCAL_MEM_SIZE: return c->local_kib << 10;
    case CL_DEVICE_GLOBAL_MEM_SIZE: return c->memory_gib << 30;
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE: return c->memory_gib << 28;
    case CL_DEVICE_SINGLE_FP_CONFIG:
      return CL_FP_FMA | (c->vendor == INTEL ? 0 : CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT);
    case CL_DEVICE_DOUBLE_FP_CONFIG: return c->vendor == INTEL ? 0 : CL_FP_FMA;
    case CL_DEVICE_AVAILABLE:
    case CL_DEVICE_COMPILER_AVAILABLE: return CL_TRUE;
    case 0x4000: return c->version / 10;  // NVIDIA's compute capability.
    case 0x4001: return c->version % 10;
    case 0x4043:  // AMD's wavefront width, and Intel's narrowest subgroup.
    case 0x4108: return c->width;
    case 0x4254: return 16;  // Intel's execution units per core.
    default: return 0;       // Among them CL_DEVICE_EXECUTION_CAPABILITIES.
  }
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, QUERY) {
  const struct card *c = chosen_card();
  switch (name) {
    case CL_DEVICE_NAME: return ANSWER_TEXT(c->vendor == AMD ? c->key : c->product);
    case 0x4038: return ANSWER_TEXT(c->product);  // AMD's board name.
    case CL_DEVICE_VENDOR:
    case CL_DRIVER_VERSION: return ANSWER_TEXT("paper");
    case CL_DEVICE_OPENCL_C_VERSION: return ANSWER_TEXT("OpenCL C 1.2");
    case CL_DEVICE_EXTENSIONS: return ANSWER_TEXT(c->extensions);
    case CL_DEVICE_PLATFORM: return ANSWER(void *, &object);
    default: return ANSWER(cl_ulong, device_number(c, name));
  }
}

static cl_int list_one(void **handles, cl_uint *count) {
  if (handles) *handles = &object;
  if (count) *count = chosen_card() != NULL;
  return CL_SUCCESS;
}

static void *create(cl_int *error) {
  if (error) *error = CL_SUCCESS;
  return &object;
}

static cl_int enqueue(cl_event *event) { return list_one((void **)event, NULL); }

// Every program's binary is one byte.
cl_int clGetProgramInfo(cl_program program, cl_program_info name, QUERY) {
  if (name != CL_PROGRAM_BINARIES) return ANSWER(size_t, 1);
  **(unsigned char **)value = 0;
  return CL_SUCCESS;
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset,
                           size_t bytes, void *to, EVENTS) {
  memset(to, 0, bytes);
  return enqueue(event);
}

cl_int clSetEventCallback(cl_event event, cl_int status, void (*notify)(cl_event, cl_int, void *),
                          void *context) {
  notify(event, status, context);
  return CL_SUCCESS;
}

// clang-format off
cl_int clGetPlatformIDs(cl_uint capacity, cl_platform_id *ids, cl_uint *count) { return list_one((void **)ids, count); }
cl_int clGetDeviceIDs(cl_platform_id p, cl_device_type type, cl_uint capacity, cl_device_id *ids, cl_uint *count) { return list_one((void **)ids, count); }
cl_int clGetPlatformInfo(cl_platform_id p, cl_platform_info name, QUERY) { return ANSWER_TEXT("tfcl's paper driver"); }
cl_int clGetProgramBuildInfo(cl_program p, cl_device_id d, cl_program_build_info name, QUERY) { return ANSWER_TEXT(""); }
cl_int clGetKernelInfo(cl_kernel k, cl_kernel_info name, QUERY) { return ANSWER(void *, &object); }
cl_int clGetKernelWorkGroupInfo(cl_kernel k, cl_device_id d, cl_kernel_work_group_info name, QUERY) { return ANSWER(size_t, 256); }
cl_int clGetEventProfilingInfo(cl_event e, cl_profiling_info name, QUERY) { return ANSWER(cl_ulong, 0); }

cl_context clCreateContext(const cl_context_properties *p, cl_uint count, const cl_device_id *ids, void (*notify)(const char *, const void *, size_t, void *), void *context, cl_int *error) { return create(error); }
cl_command_queue clCreateCommandQueue(cl_context c, cl_device_id d, cl_command_queue_properties p, cl_int *error) { return create(error); }
cl_mem clCreateBuffer(cl_context c, cl_mem_flags flags, size_t bytes, void *host, cl_int *error) { return create(error); }
cl_program clCreateProgramWithSource(cl_context c, cl_uint count, const char **texts, const size_t *lengths, cl_int *error) { return create(error); }
cl_program clCreateProgramWithBinary(cl_context c, cl_uint count, const cl_device_id *ids, const size_t *lengths, const unsigned char **binaries, cl_int *errors, cl_int *error) { return create(error); }
cl_kernel clCreateKernel(cl_program p, const char *name, cl_int *error) { return create(error); }
cl_event clCreateUserEvent(cl_context c, cl_int *error) { return create(error); }

cl_int clEnqueueNDRangeKernel(cl_command_queue q, cl_kernel k, cl_uint rank, const size_t *offset, const size_t *items, const size_t *group, EVENTS) { return enqueue(event); }
cl_int clEnqueueWriteBuffer(cl_command_queue q, cl_mem m, cl_bool blocks, size_t offset, size_t bytes, const void *from, EVENTS) { return enqueue(event); }
cl_int clEnqueueCopyBuffer(cl_command_queue q, cl_mem from, cl_mem to, size_t from_offset, size_t to_offset, size_t bytes, EVENTS) { return enqueue(event); }
cl_int clEnqueueFillBuffer(cl_command_queue q, cl_mem m, const void *pattern, size_t length, size_t offset, size_t bytes, EVENTS) { return enqueue(event); }
cl_int clEnqueueMarkerWithWaitList(cl_command_queue q, EVENTS) { return enqueue(event); }

#define DOES_NOTHING(function, ...) cl_int function(__VA_ARGS__) { return CL_SUCCESS; }
DOES_NOTHING(clBuildProgram, cl_program p, cl_uint count, const cl_device_id *ids, const char *options, void (*notify)(cl_program, void *), void *context)
DOES_NOTHING(clSetKernelArg, cl_kernel k, cl_uint index, size_t bytes, const void *value)
DOES_NOTHING(clSetMemObjectDestructorCallback, cl_mem m, void (*notify)(cl_mem, void *), void *context)
DOES_NOTHING(clSetUserEventStatus, cl_event e, cl_int status)
DOES_NOTHING(clWaitForEvents, cl_uint count, const cl_event *events)
DOES_NOTHING(clFlush, cl_command_queue q)
DOES_NOTHING(clFinish, cl_command_queue q)
DOES_NOTHING(clRetainEvent, cl_event e)
DOES_NOTHING(clReleaseEvent, cl_event e)
DOES_NOTHING(clReleaseKernel, cl_kernel k)
DOES_NOTHING(clReleaseProgram, cl_program p)
DOES_NOTHING(clReleaseMemObject, cl_mem m)
// clang-format on
// NOLINTEND(misc-unused-parameters, readability-inconsistent-declaration-parameter-name)
