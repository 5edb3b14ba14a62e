// build.c: each device's kernels, known by name. Missing ones are built together, because a
// program costs a driver far more than one more kernel in it.
#include <string.h>

#include "base/log.h"
#include "device/driver.h"

typedef struct {
  tfcl_device *device;
  const tfcl_launch *launches;
  int count;
  tfcl_kernel *kernels;
  int built;
  cl_program program;
} request;

static int find(const struct tfcl_driver *driver, const char *name) {
  return tfcl_map_get(&driver->known, name, strlen(name));
}

static tfcl_status build_program(tfcl_arena *scratch, request *r, const char *source) {
  struct tfcl_driver *driver = r->device->driver;
  cl_int code;
  r->program = tfcl_cl.clCreateProgramWithSource(driver->context, 1, &source, NULL, &code);
  TFCL_PASS(tfcl_cl_status(code, "reading a program"));
  // Subnormal numbers are flushed on TensorFlow's CPU device too. Without -w, drivers print.
  const char *options =
      tfcl_format(scratch, "-w -cl-std=CL1.2 -cl-denorms-are-zero%s",
                  driver->exact_division ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
  code = tfcl_cl.clBuildProgram(r->program, 1, &driver->id, options, NULL, NULL);
  if (code != CL_BUILD_PROGRAM_FAILURE) return tfcl_cl_status(code, "building a program");
  size_t length = 0;
  tfcl_cl.clGetProgramBuildInfo(r->program, driver->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &length);
  char *log = tfcl_arena_alloc(scratch, length + 1, 1);
  tfcl_cl.clGetProgramBuildInfo(r->program, driver->id, CL_PROGRAM_BUILD_LOG, length, log, NULL);
  return tfcl_error(TFCL_INTERNAL,
                    "%s could not build a kernel (TFCL_DEBUG=3 shows its source): %s",
                    r->device->name, log);
}

static tfcl_status build_missing(tfcl_arena *scratch, request *r) {
  tfcl_text source = {.arena = scratch};
  tfcl_map listed = {.arena = scratch};
  if (r->device->has_float64)
    tfcl_print(&source, "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n");
  for (int i = 0; i < r->count; i++) {
    const tfcl_launch *launch = &r->launches[i];
    if (find(r->device->driver, launch->name) >= 0 ||
        tfcl_map_add(&listed, launch->name, strlen(launch->name), i) != i)
      continue;
    tfcl_log(TFCL_LOG_SOURCE, "the kernel for %s:\n%s", launch->label, launch->source);
    tfcl_append(&source, launch->source, strlen(launch->source));
  }
  if (!listed.count) return TFCL_OK;
  TFCL_PASS(build_program(scratch, r, source.data));
  r->built = (int)listed.count;
  tfcl_count(TFCL_COMPILES, 1);
  tfcl_count(TFCL_KERNELS_BUILT, r->built);
  return TFCL_OK;
}

static tfcl_status build(tfcl_arena *scratch, void *context) {
  request *r = context;
  struct tfcl_driver *driver = r->device->driver;
  TFCL_PASS(build_missing(scratch, r));
  for (int i = 0; i < r->count; i++) {
    const char *name = r->launches[i].name;
    int at = find(driver, name);
    if (at < 0) {
      cl_int code;
      at = TFCL_PUSH(&driver->arena, driver->kernels, NULL);
      driver->kernels.at[at] = tfcl_cl.clCreateKernel(r->program, name, &code);
      TFCL_PASS(tfcl_cl_status(code, "making a kernel"));
      tfcl_map_add(&driver->known, name, strlen(name), at);
    }
    r->kernels[i] = (tfcl_kernel)driver->kernels.at[at];
  }
  return TFCL_OK;
}

tfcl_status tfcl_build(tfcl_device *device, const tfcl_launch *launches, int count,
                       tfcl_kernel *kernels, int *built) {
  request r = {device, launches, count, kernels};
  *built = 0;
  if (!count) return TFCL_OK;
  TFCL_PASS(tfcl_open_device(device));
  pthread_mutex_lock(&device->driver->build_lock);
  tfcl_status status = tfcl_guard(build, &r);
  pthread_mutex_unlock(&device->driver->build_lock);
  if (r.program) tfcl_cl.clReleaseProgram(r.program);  // Its kernels keep it alive.
  *built = r.built;
  return status;
}
