// opencl.c: opens a driver, and shields it from TensorFlow's LLVM.
//
// TensorFlow puts its own LLVM in the global symbol scope. A library built on another LLVM then
// binds to a mixture of both, and crashes. RTLD_DEEPBIND makes a library prefer its own, but is not
// passed on to those that it opens in turn, as AMD's and Intel's drivers open their compilers. So a
// helper, which has no LLVM to avoid, notes what the driver opens there, and here those are opened
// first. The driver later gets these copies.
#include "device/opencl.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"

enum { MAX_PLATFORMS = 16, NEVER = -1 };

static atomic_int opening_generation = NEVER;
static int opened_with_driver;  // In a helper: the driver, and what its constructors have opened.

// RTLD_DEEPBIND also bypasses a replaced malloc, so it is used only if there is an LLVM to avoid.
// Some releases of TensorFlow expose only its command-line options.
static bool needs_shield(void) {
  return tfcl_find_symbol(NULL, "_ZN4llvm11LLVMContextC1Ev") ||
         tfcl_find_symbol(NULL, "_ZN4llvm2cl6Option11addArgumentEv");
}

// One that does not load is the driver's to miss.
static void shield_libraries(const char *paths) {
  for (size_t length; *paths; paths += length + (paths[length] == '\n')) {
    char path[PATH_MAX];
    length = strcspn(paths, "\n");
    if (snprintf(path, sizeof path, "%.*s", (int)length, paths) > 0)
      tfcl_open_library(path, TFCL_OPEN_DEEPBIND);
  }
}

static void append_line(char *lines, size_t room, const char *line) {
  size_t used = strlen(lines);
  if (used + strlen(line) + 1 < room) (void)snprintf(lines + used, room - used, "%s\n", line);
}

void tfcl_note_opened_libraries(tfcl_device_origin *origin) {
  memset(origin->libraries, 0, sizeof origin->libraries);
  for (int i = 1; i <= opened_with_driver || tfcl_opened_library(i - 1); i++) {
    // The driver was the first to be mapped, but must follow what its constructors open.
    const char *path =
        tfcl_opened_library(i == opened_with_driver ? 0 : i - (i > opened_with_driver));
    const char *name = path ? strrchr(path, '/') : NULL;
    // PoCL also opens each kernel as a library.
    if (name && (i == opened_with_driver || tfcl_starts_with(name, "/lib")))
      append_line(origin->libraries, sizeof origin->libraries, path);
  }
}

typedef cl_int list_platforms(cl_uint room, cl_platform_id *ids, cl_uint *count);

static list_platforms *entry_of(void *library) {
  void *(*look_up)(const char *name);
  list_platforms *entry = NULL;
  *(void **)&look_up = tfcl_find_symbol(library, "clGetExtensionFunctionAddress");
  if (look_up) *(void **)&entry = look_up("clIcdGetPlatformIDsKHR");
  if (!entry) *(void **)&entry = tfcl_find_symbol(library, "clGetPlatformIDs");  // A loader's.
  return entry;
}

typedef struct {
  const tfcl_device_origin *origin;
  cl_device_id *ids;
  int *count;
} opening;

static tfcl_status open_and_list(void *context) {
  const opening *o = context;
  bool shields = needs_shield();
  if (shields) shield_libraries(o->origin->libraries);
  void *library =
      tfcl_open_library(o->origin->driver, shields ? TFCL_OPEN_DEEPBIND : TFCL_OPEN_PLAIN);
  if (!library) return tfcl_error(TFCL_NOT_FOUND, "%s", tfcl_library_error());
  while (tfcl_is_worker() && tfcl_opened_library(opened_with_driver)) opened_with_driver++;
  list_platforms *entry = entry_of(library);
  if (!entry) return tfcl_error(TFCL_NOT_FOUND, "%s is no OpenCL driver", o->origin->driver);
  cl_platform_id platforms[MAX_PLATFORMS];
  cl_uint platform_count = 0;
  if (entry(MAX_PLATFORMS, platforms, &platform_count) != CL_SUCCESS) return TFCL_OK;
  for (int p = 0; p < tfcl_min_i64(platform_count, MAX_PLATFORMS); p++) {
    cl_uint more = 0, room = TFCL_MAX_DEVICES - *o->count;
    if (room && TFCL_CL(clGetDeviceIDs, platforms[p], CL_DEVICE_TYPE_ALL, room, o->ids + *o->count,
                        &more) == CL_SUCCESS)
      *o->count += (int)tfcl_min_i64(more, room);
  }
  return TFCL_OK;
}

// PoCL starts its workers here. They should not hold up the thread that is still queueing for them.
static tfcl_status start_driver(void *context) {
  return tfcl_with_batch_scheduling(open_and_list, context);
}

// Scripts set these after importing TensorFlow, when the devices have been offered already. So a
// driver is opened with the values that it was listed with.
static struct {
  const char *name;
  char *value;
} selectors[] = {{"CUDA_VISIBLE_DEVICES"}, {"CUDA_DEVICE_ORDER"},  {"ROCR_VISIBLE_DEVICES"},
                 {"HIP_VISIBLE_DEVICES"},  {"GPU_DEVICE_ORDINAL"}, {"ZE_AFFINITY_MASK"},
                 {"RUSTICL_ENABLE"},       {"POCL_DEVICES"}};
static bool has_selectors;

void tfcl_keep_selectors(void) {
  for (size_t i = 0; i < TFCL_COUNT(selectors); i++) {
    const char *value = getenv(selectors[i].name);
    selectors[i].value = value ? strdup(value) : NULL;
  }
  has_selectors = true;
}

static void swap_selectors(void) {
  for (size_t i = 0; i < TFCL_COUNT(selectors) && has_selectors; i++)
    tfcl_swap_variable(selectors[i].name, &selectors[i].value);
}

tfcl_status tfcl_open_driver(const tfcl_device_origin *origin, cl_device_id ids[TFCL_MAX_DEVICES],
                             int *count) {
  *count = 0;
  opening_generation = tfcl_fork_generation();
  swap_selectors();
  // A driver's LLVM puts its own handlers over the host's for signals that are none of its
  // business.
  tfcl_status status = tfcl_keep_signal_handlers(start_driver, &(opening){origin, ids, count});
  swap_selectors();
  return status;
}

bool tfcl_is_forked(void) {
  return opening_generation != NEVER && opening_generation != tfcl_fork_generation();
}

tfcl_status tfcl_cl_status(cl_int code, const char *doing) {
  if (code == CL_SUCCESS) return TFCL_OK;
  bool exhausted = code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY;
  return tfcl_error(exhausted ? TFCL_RESOURCE_EXHAUSTED : TFCL_INTERNAL,
                    "the OpenCL driver reported error %d while %s", code, doing);
}
