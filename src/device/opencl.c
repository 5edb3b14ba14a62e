// opencl.c: loads a driver, and isolates it from TensorFlow's LLVM.
//
// TensorFlow puts its own LLVM in the global symbol scope. A library built on another LLVM then
// binds to a mixture of both, and crashes. RTLD_DEEPBIND makes a library prefer its own, but does
// not extend to the libraries that it loads in turn, as AMD's and Intel's drivers load their
// compilers. So a worker, which has no LLVM to avoid, records what the driver loads, and this
// process preloads those libraries with RTLD_DEEPBIND. The driver then gets these copies.
#include "device/opencl.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"

enum { MAX_PLATFORMS = 16, MAX_LIBRARIES = 256, NEVER = -1 };

static atomic_int load_generation = NEVER;
static int loaded_with_driver;  // In a worker: the driver, and what its constructors loaded.

// RTLD_DEEPBIND also bypasses a replaced malloc, so it is used only if there is an LLVM to avoid.
// Some releases of TensorFlow expose only its command-line options.
static bool needs_deepbind(void) {
  return tfcl_find_symbol(NULL, "_ZN4llvm11LLVMContextC1Ev") ||
         tfcl_find_symbol(NULL, "_ZN4llvm2cl6Option11addArgumentEv");
}

// Failures are ignored: the driver reports a library that it needs and cannot load.
static void preload_libraries(const char *paths) {
  for (char path[TFCL_MAX_PATH]; tfcl_next_field(&paths, "\n", path, sizeof path);)
    tfcl_open_library(path, TFCL_OPEN_DEEPBIND);
}

static void append_library(tfcl_device_origin *origin, const char *path) {
  size_t used = strlen(origin->libraries), left = sizeof origin->libraries - used;
  if (strlen(path) + 1 < left) (void)snprintf(origin->libraries + used, left, "%s\n", path);
}

void tfcl_record_loaded_libraries(tfcl_device_origin *origin) {
  const char *paths[MAX_LIBRARIES];
  memset(origin->libraries, 0, sizeof origin->libraries);
  for (int i = 0, count = tfcl_opened_libraries(paths, MAX_LIBRARIES); i < count; i++) {
    // The prefix excludes kernels, which PoCL also opens as libraries.
    if (i && tfcl_starts_with(strrchr(paths[i], '/'), "/lib")) append_library(origin, paths[i]);
    // The driver is mapped first, but must be preloaded after what its constructors load.
    if (i + 1 == loaded_with_driver) append_library(origin, paths[0]);
  }
}

typedef cl_int get_platforms_fn(cl_uint capacity, cl_platform_id *ids, cl_uint *count);

const cl_icd_dispatch *tfcl_direct_library;

// clang-format off
#define CALLED(X) X(clBuildProgram) X(clCreateBuffer) X(clCreateCommandQueue) X(clCreateContext) \
  X(clCreateKernel) X(clCreateProgramWithBinary) X(clCreateProgramWithSource) X(clCreateUserEvent) \
  X(clEnqueueCopyBuffer) X(clEnqueueFillBuffer) X(clEnqueueMarkerWithWaitList) X(clFinish) X(clFlush) \
  X(clEnqueueNDRangeKernel) X(clEnqueueReadBuffer) X(clEnqueueWriteBuffer) X(clGetDeviceIDs) \
  X(clGetDeviceInfo) X(clGetEventProfilingInfo) X(clGetKernelInfo) X(clGetKernelWorkGroupInfo) \
  X(clGetPlatformIDs) X(clGetPlatformInfo) X(clGetProgramBuildInfo) X(clGetProgramInfo) \
  X(clReleaseEvent) X(clReleaseKernel) X(clReleaseMemObject) X(clReleaseProgram) X(clRetainEvent) \
  X(clSetEventCallback) X(clSetKernelArg) X(clSetMemObjectDestructorCallback) \
  X(clSetUserEventStatus) X(clWaitForEvents)
// clang-format on

static get_platforms_fn *call_directly(void *library) {
  static cl_icd_dispatch table;
  int missing = 0;
#define FIND(name) missing += !(*(void **)&table.name = tfcl_find_symbol(library, #name));
  CALLED(FIND)
  if (missing) return NULL;
  tfcl_direct_library = &table;
  return table.clGetPlatformIDs;
}

static cl_int list_nothing(cl_uint capacity, cl_platform_id *ids, cl_uint *count) {
  (void)capacity, (void)ids;
  *count = 0;
  return CL_SUCCESS;
}

// A loader that was found by its path would only repeat the drivers of the vendor files.
static get_platforms_fn *find_entry_point(void *library, const char *path) {
  void *(*look_up)(const char *name);
  get_platforms_fn *entry = NULL;
  *(void **)&look_up = tfcl_find_symbol(library, "clGetExtensionFunctionAddress");
  if (!look_up || TFCL_USES_ICD_LOADER) return call_directly(library);
  if (strstr(path, "/libOpenCL.so.1")) return list_nothing;
  *(void **)&entry = look_up("clIcdGetPlatformIDsKHR");
  if (!entry) *(void **)&entry = tfcl_find_symbol(library, "clGetPlatformIDs");  // An ICD loader.
  return entry;
}

typedef struct {
  const tfcl_device_origin *origin;
  cl_device_id *ids;
  int *count;
} open_request;

static tfcl_status open_and_list(void *context) {
  const open_request *o = context;
  bool deepbind = needs_deepbind();
  if (deepbind) preload_libraries(o->origin->libraries);
  void *library =
      tfcl_open_library(o->origin->driver, deepbind ? TFCL_OPEN_DEEPBIND : TFCL_OPEN_PLAIN);
  if (!library) return tfcl_library_error(TFCL_NOT_FOUND);
  const char *paths[MAX_LIBRARIES];
  if (tfcl_is_worker()) loaded_with_driver = tfcl_opened_libraries(paths, MAX_LIBRARIES);
  get_platforms_fn *entry = find_entry_point(library, o->origin->driver);
  if (!entry) return tfcl_error(TFCL_NOT_FOUND, "%s is not an OpenCL driver", o->origin->driver);
  cl_platform_id platforms[MAX_PLATFORMS];
  cl_uint platform_count = 0;
  if (entry(MAX_PLATFORMS, platforms, &platform_count) != CL_SUCCESS) return TFCL_OK;
  for (int p = 0; p < tfcl_min_i64(platform_count, MAX_PLATFORMS); p++) {
    cl_uint added = 0, capacity = TFCL_MAX_DEVICES - *o->count;
    if (capacity && TFCL_CL(clGetDeviceIDs, platforms[p], CL_DEVICE_TYPE_ALL, capacity,
                            o->ids + *o->count, &added) == CL_SUCCESS)
      *o->count += (int)tfcl_min_i64(added, capacity);
  }
  return TFCL_OK;
}

// The variables that select a driver's devices. Scripts set them after importing TensorFlow, when
// the devices are already registered, so a driver is loaded with the values it was listed with.
static struct {
  const char *name;
  char *value;
} selector_vars[] = {{"CUDA_VISIBLE_DEVICES"}, {"CUDA_DEVICE_ORDER"},  {"ROCR_VISIBLE_DEVICES"},
                     {"HIP_VISIBLE_DEVICES"},  {"GPU_DEVICE_ORDINAL"}, {"ZE_AFFINITY_MASK"},
                     {"RUSTICL_ENABLE"},       {"POCL_DEVICES"}};
static bool selectors_saved;

void tfcl_save_selector_vars(void) {
  for (size_t i = 0; i < TFCL_COUNT(selector_vars); i++)
    selector_vars[i].value = tfcl_get_env(selector_vars[i].name);
  selectors_saved = true;
}

// Other threads may be reading the environment, so it is not touched where nothing changes.
static void swap_selectors(void) {
  for (size_t i = 0; i < TFCL_COUNT(selector_vars) && selectors_saved; i++) {
    char *saved = selector_vars[i].value, *now = tfcl_get_env(selector_vars[i].name);
    if (now && saved ? !tfcl_equal(now, saved) : now != saved)
      tfcl_set_env(selector_vars[i].name, saved);
    free(saved);
    selector_vars[i].value = now;
  }
}

tfcl_status tfcl_open_driver(const tfcl_device_origin *origin, cl_device_id ids[TFCL_MAX_DEVICES],
                             int *count) {
  *count = 0;
  load_generation = tfcl_fork_generation();
  swap_selectors();
  tfcl_status status = tfcl_contain_driver(open_and_list, &(open_request){origin, ids, count});
  swap_selectors();
  return status;
}

bool tfcl_is_forked(void) {
  return load_generation != NEVER && load_generation != tfcl_fork_generation();
}

tfcl_status tfcl_cl_status(cl_int code, const char *action) {
  if (code == CL_SUCCESS) return TFCL_OK;
  bool exhausted = code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY;
  // What drivers report after a reset. The last is NVIDIA's own.
  bool was_reset = code == CL_OUT_OF_RESOURCES || code == CL_INVALID_COMMAND_QUEUE ||
                   code == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST || code == -9999;
  return tfcl_error(exhausted ? TFCL_RESOURCE_EXHAUSTED : TFCL_INTERNAL,
                    "the OpenCL driver reported error %d while %s%s", code, action,
                    was_reset ? ". " TFCL_RESET_ADVICE : "");
}
