// shim.c: an OpenCL driver that forwards each call to PoCL, or injects a failure. It loads PoCL
// without RTLD_DEEPBIND, as real drivers load their compilers. A copy named after entries of
// cards.h, such as iris+rocm.so, gives PoCL's devices those cards' properties. Copies named
// crash.so and hang.so crash and hang when they are listed.
//
//   SHIM_DEVICES=N    lists the first device N times
//   SHIM_LIMITS=1     makes it a small GPU, and holds kernels to that
//   SHIM_GROUP=N      allows each kernel groups of only N work-items
//   SHIM_FAIL=N       is shim_fail(NULL, N, false) from the start
//   SHIM_RACE=1       fails each worker's first program, as a race for the driver's cache may
//   SHIM_SOURCE=TEXT  puts the text before each program
//   SHIM_OPEN=PATHS   opens these libraries, separated by spaces, for each build
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_icd.h>
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cards.h"

enum { GROUP = 256, LOCAL = 16 << 10, ALLOCATION = 32 << 20, MEMORY = 128 << 20 };

static cl_icd_dispatch real;
static const char *own_name;
static cl_device_id devices[4];
static atomic_long countdown;  // To the call that fails.
static atomic_bool fails_late, error_pending, is_full, is_hung;
static const char *_Atomic counted;  // The function whose calls count, or null for all.

static long setting(const char *name) { return getenv(name) ? strtol(getenv(name), NULL, 10) : 0; }
static bool in_worker(void) { return strstr(program_invocation_name, "tfcl-build"); }

// Makes the given call of a function fail, counting from now. With `late`, a failing launch is
// silently dropped, and the next flush or wait reports it, once.
void shim_fail(const char *function, long call, bool late) {
  counted = function;
  fails_late = late;
  countdown = call;
}

// Cancels shim_fail(), and returns whether its call was reached.
bool shim_stop_failing(void) { return atomic_exchange(&countdown, 0) <= 0; }

// Makes launches fail with one code for full memory and for a hang, as Intel's driver does. After a
// hang, waits fail too.
void shim_exhaust(bool full, bool hung) {
  is_full = full;
  is_hung = hung;
}

__attribute__((constructor)) static void start(void) {
  Dl_info self;
  own_name = dladdr(&real, &self) ? basename(self.dli_fname) : "";
  if (!in_worker()) shim_fail(NULL, setting("SHIM_FAIL"), false);
}

static bool fails(const char *name) {
  const char *function = counted;
  return (!function || strcmp(name, function) == 0) && --countdown == 0;
}

// clang-format off
#define FORWARD(name, parameters, ...) \
  static cl_int my_##name parameters { return fails(#name) ? CL_OUT_OF_RESOURCES : real.name(__VA_ARGS__); }
#define CREATE(type, name, parameters, ...)              \
  static type my_##name parameters {                   \
    if (!fails(#name)) return real.name(__VA_ARGS__);  \
    if (code) *code = CL_OUT_OF_RESOURCES;             \
    return NULL;                                       \
  }
#define AWAIT(name, parameters, ...)                                                           \
  static cl_int my_##name parameters {                                                         \
    return fails(#name) || is_hung || atomic_exchange(&error_pending, false) ? CL_OUT_OF_RESOURCES : real.name(__VA_ARGS__); \
  }
#define INFO size_t capacity, void *to, size_t *needed
#define WAIT_LIST cl_uint count, const cl_event *wait_list, cl_event *event

#define PLAIN_CALLS(FORWARD, AWAIT, CREATE) \
  FORWARD(clGetProgramInfo, (cl_program p, cl_program_info param, INFO), p, param, capacity, to, needed) \
  FORWARD(clGetKernelInfo, (cl_kernel k, cl_kernel_info param, INFO), k, param, capacity, to, needed) \
  FORWARD(clGetEventProfilingInfo, (cl_event e, cl_profiling_info param, INFO), e, param, capacity, to, needed) \
  FORWARD(clGetProgramBuildInfo, (cl_program p, cl_device_id d, cl_uint param, INFO), p, d, param, capacity, to, needed) \
  FORWARD(clReleaseMemObject, (cl_mem m), m) \
  FORWARD(clReleaseProgram, (cl_program p), p) \
  FORWARD(clReleaseKernel, (cl_kernel k), k) \
  FORWARD(clReleaseEvent, (cl_event e), e) \
  FORWARD(clRetainEvent, (cl_event e), e) \
  FORWARD(clSetUserEventStatus, (cl_event e, cl_int status), e, status) \
  FORWARD(clSetKernelArg, (cl_kernel k, cl_uint i, size_t size, const void *value), k, i, size, value) \
  FORWARD(clSetEventCallback, (cl_event e, cl_int when, void (*f)(cl_event, cl_int, void *), void *data), e, when, f, data) \
  FORWARD(clSetMemObjectDestructorCallback, (cl_mem m, void (*f)(cl_mem, void *), void *data), m, f, data) \
  FORWARD(clEnqueueMarkerWithWaitList, (cl_command_queue q, WAIT_LIST), q, count, wait_list, event) \
  FORWARD(clEnqueueReadBuffer, (cl_command_queue q, cl_mem m, cl_bool block, size_t at, size_t size, void *to, WAIT_LIST), q, m, block, at, size, to, count, wait_list, event) \
  FORWARD(clEnqueueWriteBuffer, (cl_command_queue q, cl_mem m, cl_bool block, size_t at, size_t size, const void *from, WAIT_LIST), q, m, block, at, size, from, count, wait_list, event) \
  FORWARD(clEnqueueCopyBuffer, (cl_command_queue q, cl_mem a, cl_mem b, size_t from, size_t to, size_t size, WAIT_LIST), q, a, b, from, to, size, count, wait_list, event) \
  FORWARD(clEnqueueFillBuffer, (cl_command_queue q, cl_mem m, const void *pattern, size_t step, size_t at, size_t size, WAIT_LIST), q, m, pattern, step, at, size, count, wait_list, event) \
  AWAIT(clFlush, (cl_command_queue q), q) \
  AWAIT(clFinish, (cl_command_queue q), q) \
  AWAIT(clWaitForEvents, (cl_uint count, const cl_event *events), count, events) \
  CREATE(cl_context, clCreateContext, (const cl_context_properties *p, cl_uint n, const cl_device_id *d, void (*f)(const char *, const void *, size_t, void *), void *data, cl_int *code), p, n, d, f, data, code) \
  CREATE(cl_command_queue, clCreateCommandQueue, (cl_context c, cl_device_id d, cl_command_queue_properties p, cl_int *code), c, d, p, code) \
  CREATE(cl_mem, clCreateBuffer, (cl_context c, cl_mem_flags flags, size_t size, void *host, cl_int *code), c, flags, size, host, code) \
  CREATE(cl_program, clCreateProgramWithBinary, (cl_context c, cl_uint n, const cl_device_id *d, const size_t *sizes, const unsigned char **bytes, cl_int *each, cl_int *code), c, n, d, sizes, bytes, each, code) \
  CREATE(cl_kernel, clCreateKernel, (cl_program p, const char *name, cl_int *code), p, name, code) \
  CREATE(cl_event, clCreateUserEvent, (cl_context c, cl_int *code), c, code)
PLAIN_CALLS(FORWARD, AWAIT, CREATE)
// clang-format on

static const card *card_of(cl_device_id id) {
  const char *name = own_name;
  for (size_t i = 0; i + 1 < sizeof devices / sizeof *devices && id != devices[i]; i++)
    name += strcspn(name, "+") + !!strchr(name, '+');
  return find_card(name, strcspn(name, "+."));
}

static cl_int my_clGetPlatformInfo(cl_platform_id p, cl_platform_info param, INFO) {
  const card *c = card_of(devices[0]);
  return c && describe_platform(c, param, capacity, to)
             ? CL_SUCCESS
             : real.clGetPlatformInfo(p, param, capacity, to, needed);
}

static cl_int my_clGetDeviceIDs(cl_platform_id p, cl_device_type type, cl_uint capacity,
                                cl_device_id *ids, cl_uint *count) {
  if (fails("clGetDeviceIDs")) return CL_OUT_OF_RESOURCES;
  cl_int code = real.clGetDeviceIDs(p, type, capacity, ids, count);
  if (code != CL_SUCCESS) return code;
  for (size_t i = 0; i < *count && i < sizeof devices / sizeof *devices; i++) devices[i] = ids[i];
  while (*count < capacity && *count < setting("SHIM_DEVICES")) ids[(*count)++] = ids[0];
  return code;
}

static cl_int my_clGetDeviceInfo(cl_device_id d, cl_device_info param, INFO) {
  static const cl_ulong limits[][2] = {
      {CL_DEVICE_TYPE, CL_DEVICE_TYPE_GPU}, {CL_DEVICE_HOST_UNIFIED_MEMORY, 0},
      {CL_DEVICE_DOUBLE_FP_CONFIG, 0},      {CL_DEVICE_MAX_WORK_GROUP_SIZE, GROUP},
      {CL_DEVICE_LOCAL_MEM_SIZE, LOCAL},    {CL_DEVICE_MAX_MEM_ALLOC_SIZE, ALLOCATION},
      {CL_DEVICE_GLOBAL_MEM_SIZE, MEMORY}};
  if (card_of(d) && describe_card(card_of(d), param, capacity, to)) return CL_SUCCESS;
  cl_int code = real.clGetDeviceInfo(d, param, capacity, to, needed);
  for (size_t i = 0; i < sizeof limits / sizeof *limits && setting("SHIM_LIMITS"); i++)
    if (param == limits[i][0]) memcpy(to, &limits[i][1], capacity);
  return code;
}

static cl_int my_clGetKernelWorkGroupInfo(cl_kernel k, cl_device_id d, cl_uint param, INFO) {
  if (fails("clGetKernelWorkGroupInfo")) return CL_OUT_OF_RESOURCES;
  cl_int code = real.clGetKernelWorkGroupInfo(k, d, param, capacity, to, needed);
  if (param == CL_KERNEL_WORK_GROUP_SIZE && setting("SHIM_GROUP"))
    *(size_t *)to = setting("SHIM_GROUP");
  return code;
}

static cl_program my_clCreateProgramWithSource(cl_context c, cl_uint count, const char **parts,
                                               const size_t *lengths, cl_int *code) {
  static const char no_float64[] =
      "#define double no_float64\n#define double2 no_float64\n#define double4 no_float64\n";
  const char *all[8] = {setting("SHIM_LIMITS") ? no_float64 : " ",
                        getenv("SHIM_SOURCE") ? getenv("SHIM_SOURCE") : " "};
  memcpy(all + 2, parts, count * sizeof *parts);
  if (!fails("clCreateProgramWithSource"))
    return real.clCreateProgramWithSource(c, count + 2, all, lengths, code);
  *code = CL_OUT_OF_RESOURCES;
  return NULL;
}

static bool open_compilers(void) {
  bool opened = true;
  char *paths = strdup(getenv("SHIM_OPEN") ? getenv("SHIM_OPEN") : ""), *rest;
  for (char *path = strtok_r(paths, " ", &rest); path; path = strtok_r(NULL, " ", &rest))
    opened = opened && dlopen(path, RTLD_LAZY);
  free(paths);
  return opened;
}

static cl_int my_clBuildProgram(cl_program p, cl_uint count, const cl_device_id *ids,
                                const char *options, void (*notify)(cl_program, void *),
                                void *data) {
  static atomic_bool has_built;
  if (!open_compilers()) return CL_COMPILER_NOT_AVAILABLE;
  if (setting("SHIM_RACE") && in_worker() && !atomic_exchange(&has_built, true))
    return CL_BUILD_PROGRAM_FAILURE;
  return fails("clBuildProgram") ? CL_OUT_OF_RESOURCES
                                 : real.clBuildProgram(p, count, ids, options, notify, data);
}

static cl_int my_clEnqueueNDRangeKernel(cl_command_queue q, cl_kernel k, cl_uint rank,
                                        const size_t *offset, const size_t *items,
                                        const size_t *group, WAIT_LIST) {
  cl_ulong local = 0;
  long size = (long)(group[0] * group[1] * group[2]);
  real.clGetKernelWorkGroupInfo(k, NULL, CL_KERNEL_LOCAL_MEM_SIZE, sizeof local, &local, NULL);
  if ((setting("SHIM_LIMITS") && size > GROUP) ||
      (setting("SHIM_GROUP") && size > setting("SHIM_GROUP")))
    return CL_INVALID_WORK_GROUP_SIZE;
  if (is_full || is_hung || (setting("SHIM_LIMITS") && local > LOCAL)) return CL_OUT_OF_RESOURCES;
  if (!fails("clEnqueueNDRangeKernel"))
    return real.clEnqueueNDRangeKernel(q, k, rank, offset, items, group, count, wait_list, event);
  error_pending = fails_late;
  return fails_late ? real.clEnqueueMarkerWithWaitList(q, count, wait_list, event)
                    : CL_OUT_OF_RESOURCES;
}

// All of PoCL's objects point to one dispatch table.
static void install_hooks(cl_icd_dispatch *table) {
  size_t into_page = (uintptr_t)table % getpagesize();
  mprotect((char *)table - into_page, into_page + sizeof *table, PROT_READ | PROT_WRITE);
  real = *table;
#define HOOK(name, ...) table->name = my_##name;
#define HOOK_CREATE(type, name, ...) HOOK(name)
  PLAIN_CALLS(HOOK, HOOK, HOOK_CREATE)
  // clang-format off
  HOOK(clGetPlatformInfo) HOOK(clGetDeviceIDs) HOOK(clGetDeviceInfo) HOOK(clGetKernelWorkGroupInfo)
  HOOK(clCreateProgramWithSource) HOOK(clBuildProgram) HOOK(clEnqueueNDRangeKernel)
  // clang-format on
}

static cl_int list_platforms(cl_uint capacity, cl_platform_id *ids, cl_uint *count) {
  if (!strcmp(own_name, "crash.so")) (void)raise(SIGSEGV);
  while (!strcmp(own_name, "hang.so")) pause();
  void *(*look_up)(const char *) =
      dlsym(dlopen(REAL_DRIVER, RTLD_NOW), "clGetExtensionFunctionAddress");
  __typeof__(&list_platforms) list = look_up("clIcdGetPlatformIDsKHR");
  cl_int code =
      fails("clIcdGetPlatformIDsKHR") ? CL_OUT_OF_HOST_MEMORY : list(capacity, ids, count);
  if (code == CL_SUCCESS && !real.clFinish) install_hooks(*(cl_icd_dispatch **)ids[0]);
  return code;
}

void *clGetExtensionFunctionAddress(const char *name) {
  return strcmp(name, "clIcdGetPlatformIDsKHR") == 0 ? list_platforms : NULL;
}
