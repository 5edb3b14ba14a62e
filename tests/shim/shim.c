// shim.c: stands in for libOpenCL.so.1 and passes each call on to the real one, or fails it.
//
//   SHIM_DEVICES=N  lists the first device N times
//   SHIM_LIMITS=1   makes it a small GPU, and holds kernels to that
//   SHIM_FAIL=N     is shim_fail(N, false) from the start
//   SHIM_RACE=1     fails each builder's first program, as a race for the driver's cache may
//   SHIM_CRASH=1    crashes when the platforms are listed
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { GROUP = 256, LOCAL = 16 << 10, ALLOCATION = 32 << 20, MEMORY = 128 << 20 };

static void *loader;
static atomic_long countdown;  // To the call that fails.
static atomic_bool fails_late, overdue;
static const char *_Atomic failed;

#define REAL(name) ((__typeof__(&(name)))dlsym(loader, #name))

static long setting(const char *name) { return getenv(name) ? strtol(getenv(name), NULL, 10) : 0; }

// With `late`, only launches count. That one is dropped in silence, and the next flush or wait
// reports it, once.
void shim_fail(long call, bool late) { countdown = call, fails_late = late, failed = NULL; }

// The name of the call that has failed, or null.
const char *shim_failed(void) { return failed; }

__attribute__((constructor)) static void start(void) {
  loader = dlopen(REAL_LOADER, RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
  if (!strstr(program_invocation_name, "tfcl-build")) shim_fail(setting("SHIM_FAIL"), false);
}

static bool fails(const char *name) {
  if ((fails_late && strcmp(name, "clEnqueueNDRangeKernel") != 0) || --countdown) return false;
  failed = name;
  return true;
}

// clang-format off
#define PASS(name, parameters, ...) \
  cl_int name parameters { return fails(#name) ? CL_OUT_OF_RESOURCES : REAL(name)(__VA_ARGS__); }
#define MAKE(type, name, parameters, ...)               \
  type name parameters {                                \
    if (!fails(#name)) return REAL(name)(__VA_ARGS__);  \
    if (code) *code = CL_OUT_OF_RESOURCES;              \
    return NULL;                                        \
  }
#define AWAIT(name, parameters, ...)                                                           \
  cl_int name parameters {                                                                     \
    return fails(#name) || atomic_exchange(&overdue, false) ? CL_OUT_OF_RESOURCES : REAL(name)(__VA_ARGS__); \
  }
#define INFO size_t room, void *to, size_t *needed
#define AFTER cl_uint count, const cl_event *after, cl_event *event

PASS(clGetPlatformInfo, (cl_platform_id p, cl_platform_info what, INFO), p, what, room, to, needed)
PASS(clGetProgramInfo, (cl_program p, cl_program_info what, INFO), p, what, room, to, needed)
PASS(clGetKernelInfo, (cl_kernel k, cl_kernel_info what, INFO), k, what, room, to, needed)
PASS(clGetEventProfilingInfo, (cl_event e, cl_profiling_info what, INFO), e, what, room, to, needed)
PASS(clGetProgramBuildInfo, (cl_program p, cl_device_id d, cl_uint what, INFO), p, d, what, room, to, needed)
PASS(clGetKernelWorkGroupInfo, (cl_kernel k, cl_device_id d, cl_uint what, INFO), k, d, what, room, to, needed)
PASS(clReleaseMemObject, (cl_mem m), m)
PASS(clReleaseProgram, (cl_program p), p)
PASS(clReleaseKernel, (cl_kernel k), k)
PASS(clReleaseEvent, (cl_event e), e)
PASS(clRetainEvent, (cl_event e), e)
PASS(clSetUserEventStatus, (cl_event e, cl_int status), e, status)
PASS(clSetKernelArg, (cl_kernel k, cl_uint i, size_t size, const void *value), k, i, size, value)
PASS(clSetEventCallback, (cl_event e, cl_int when, void (*f)(cl_event, cl_int, void *), void *data), e, when, f, data)
PASS(clSetMemObjectDestructorCallback, (cl_mem m, void (*f)(cl_mem, void *), void *data), m, f, data)
PASS(clEnqueueMarkerWithWaitList, (cl_command_queue q, AFTER), q, count, after, event)
PASS(clEnqueueReadBuffer, (cl_command_queue q, cl_mem m, cl_bool block, size_t at, size_t size, void *to, AFTER), q, m, block, at, size, to, count, after, event)
PASS(clEnqueueWriteBuffer, (cl_command_queue q, cl_mem m, cl_bool block, size_t at, size_t size, const void *from, AFTER), q, m, block, at, size, from, count, after, event)
PASS(clEnqueueCopyBuffer, (cl_command_queue q, cl_mem a, cl_mem b, size_t from, size_t to, size_t size, AFTER), q, a, b, from, to, size, count, after, event)
PASS(clEnqueueFillBuffer, (cl_command_queue q, cl_mem m, const void *pattern, size_t step, size_t at, size_t size, AFTER), q, m, pattern, step, at, size, count, after, event)
AWAIT(clFlush, (cl_command_queue q), q)
AWAIT(clFinish, (cl_command_queue q), q)
AWAIT(clWaitForEvents, (cl_uint count, const cl_event *events), count, events)
MAKE(cl_context, clCreateContext, (const cl_context_properties *p, cl_uint n, const cl_device_id *d, void (*f)(const char *, const void *, size_t, void *), void *data, cl_int *code), p, n, d, f, data, code)
MAKE(cl_command_queue, clCreateCommandQueue, (cl_context c, cl_device_id d, cl_command_queue_properties p, cl_int *code), c, d, p, code)
MAKE(cl_mem, clCreateBuffer, (cl_context c, cl_mem_flags flags, size_t size, void *host, cl_int *code), c, flags, size, host, code)
MAKE(cl_program, clCreateProgramWithBinary, (cl_context c, cl_uint n, const cl_device_id *d, const size_t *sizes, const unsigned char **bytes, cl_int *each, cl_int *code), c, n, d, sizes, bytes, each, code)
MAKE(cl_kernel, clCreateKernel, (cl_program p, const char *name, cl_int *code), p, name, code)
MAKE(cl_event, clCreateUserEvent, (cl_context c, cl_int *code), c, code)
// clang-format on

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *ids, cl_uint *count) {
  if (setting("SHIM_CRASH")) (void)raise(SIGSEGV);
  return fails(__func__) ? CL_OUT_OF_HOST_MEMORY : REAL(clGetPlatformIDs)(room, ids, count);
}

cl_int clGetDeviceIDs(cl_platform_id p, cl_device_type type, cl_uint room, cl_device_id *ids,
                      cl_uint *count) {
  cl_int code =
      fails(__func__) ? CL_OUT_OF_RESOURCES : REAL(clGetDeviceIDs)(p, type, room, ids, count);
  while (code == CL_SUCCESS && *count < room && *count < setting("SHIM_DEVICES"))
    ids[(*count)++] = ids[0];
  return code;
}

cl_int clGetDeviceInfo(cl_device_id d, cl_device_info what, size_t room, void *to, size_t *needed) {
  static const cl_ulong limits[][2] = {
      {CL_DEVICE_TYPE, CL_DEVICE_TYPE_GPU}, {CL_DEVICE_HOST_UNIFIED_MEMORY, 0},
      {CL_DEVICE_DOUBLE_FP_CONFIG, 0},      {CL_DEVICE_MAX_WORK_GROUP_SIZE, GROUP},
      {CL_DEVICE_LOCAL_MEM_SIZE, LOCAL},    {CL_DEVICE_MAX_MEM_ALLOC_SIZE, ALLOCATION},
      {CL_DEVICE_GLOBAL_MEM_SIZE, MEMORY}};
  cl_int code =
      fails(__func__) ? CL_OUT_OF_RESOURCES : REAL(clGetDeviceInfo)(d, what, room, to, needed);
  for (size_t i = 0; i < sizeof limits / sizeof *limits && setting("SHIM_LIMITS"); i++)
    if (what == limits[i][0]) memcpy(to, &limits[i][1], room);
  return code;
}

cl_program clCreateProgramWithSource(cl_context c, cl_uint count, const char **parts,
                                     const size_t *lengths, cl_int *code) {
  const char *limited[8] = {
      "#define double no_float64\n#define double2 no_float64\n#define double4 no_float64\n"};
  bool limits = setting("SHIM_LIMITS") && count < 8;
  if (limits) memcpy(limited + 1, parts, count * sizeof *parts);
  if (!fails(__func__))
    return REAL(clCreateProgramWithSource)(c, count + limits, limits ? limited : parts, lengths,
                                           code);
  *code = CL_OUT_OF_RESOURCES;
  return NULL;
}

cl_int clBuildProgram(cl_program p, cl_uint count, const cl_device_id *ids, const char *options,
                      void (*notify)(cl_program, void *), void *data) {
  static atomic_bool has_built;
  if (setting("SHIM_RACE") && strstr(program_invocation_name, "tfcl-build") &&
      !atomic_exchange(&has_built, true))
    return CL_BUILD_PROGRAM_FAILURE;
  return fails(__func__) ? CL_OUT_OF_RESOURCES
                         : REAL(clBuildProgram)(p, count, ids, options, notify, data);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue q, cl_kernel k, cl_uint rank, const size_t *offset,
                              const size_t *items, const size_t *group, AFTER) {
  cl_ulong local = 0;
  REAL(clGetKernelWorkGroupInfo)(k, NULL, CL_KERNEL_LOCAL_MEM_SIZE, sizeof local, &local, NULL);
  if (setting("SHIM_LIMITS") && group[0] * group[1] * group[2] > GROUP)
    return CL_INVALID_WORK_GROUP_SIZE;
  if (setting("SHIM_LIMITS") && local > LOCAL) return CL_OUT_OF_RESOURCES;
  if (!fails(__func__))
    return REAL(clEnqueueNDRangeKernel)(q, k, rank, offset, items, group, count, after, event);
  overdue = fails_late;
  return fails_late ? REAL(clEnqueueMarkerWithWaitList)(q, count, after, event)
                    : CL_OUT_OF_RESOURCES;
}
