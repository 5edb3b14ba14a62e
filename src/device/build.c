// build.c: programs from source or from a binary, and the kernels in them.
#include <inttypes.h>
#include <string.h>

#include "device/driver.h"

extern const char tfcl_builtins_cl[];

// Each piece of a user's source follows this: see compiler/print/custom.c.
static const char directive[] = "#line 1 \"";

// Quotes each line of user source that the build log mentions.
static void quote_lines(tfcl_strbuf *out, const char *source, const char *log) {
  const char *name = NULL;
  int line = 0;
  for (size_t length; *source; source += length + (source[length] == '\n'), line++) {
    length = strcspn(source, "\n");
    if (tfcl_starts_with(source, directive)) name = source + strlen(directive), line = 0;
    if (!name || !line) continue;
    const char *prefix = tfcl_format(out->arena, "%.*s:%d:", (int)strcspn(name, "\""), name, line);
    if (strstr(log, prefix)) tfcl_appendf(out, "\n%s %.*s", prefix, (int)length, source);
  }
}

static tfcl_status explain_failure(tfcl_arena *scratch, const tfcl_device *device,
                                   cl_program program, const char *source) {
  size_t length = 0;
  cl_device_id id = device->driver->id;
  TFCL_CL(clGetProgramBuildInfo, program, id, CL_PROGRAM_BUILD_LOG, 0, NULL, &length);
  char *log = TFCL_NEW(scratch, char, length + 1);
  TFCL_CL(clGetProgramBuildInfo, program, id, CL_PROGRAM_BUILD_LOG, length, log, NULL);
  tfcl_strbuf quotes = {.arena = scratch};
  quote_lines(&quotes, source, log);
  return tfcl_error(TFCL_INTERNAL,
                    "%s could not build a kernel (TFCL_DEBUG=3 shows its source):\n%s%s",
                    device->name, log, tfcl_string(&quotes));
}

// Builds a newly created program, or releases it on failure. `code` is the result of creating it.
static tfcl_status build(const tfcl_device *device, cl_program program, cl_int code,
                         const char *source, const char *options, tfcl_program *built) {
  TFCL_RETURN_IF_ERROR(tfcl_cl_status(code, "creating a program"));
  code = TFCL_CL(clBuildProgram, program, 1, &device->driver->id, options, NULL, NULL);
  tfcl_status status = code == CL_BUILD_PROGRAM_FAILURE
                           ? TFCL_WITH_ARENA(explain_failure, device, program, source)
                           : tfcl_cl_status(code, "building a program");
  if (status == TFCL_OK)
    *built = (tfcl_program)program;
  else
    TFCL_CL(clReleaseProgram, program);
  return status;
}

// LLVM 22's libclc calls this from fma(), sin(), cos() and tan(), but does not define it for Mesa.
static const char mesa_prelude[] =
    "float __attribute__((overloadable)) __clc_flush_denormal_if_not_supported(float x) { "
    "return as_uint(x) & 0x7F800000U ? x : as_float(as_uint(x) & 0x80000000U); }\n";

static tfcl_status build_source(const tfcl_device *device, const char *prelude, const char *source,
                                const char *options, tfcl_program *program) {
  cl_int code;
  const char *parts[] = {
      device->has_float64 ? "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" : "\n", prelude,
      source};
  cl_program created = TFCL_CL(clCreateProgramWithSource, device->driver->context,
                               TFCL_COUNT(parts), parts, NULL, &code);
  return build(device, created, code, source, options, program);
}

// PoCL spends most of a small program's build on <opencl-c.h>, whose guard this defines.
static tfcl_status build_without_header(tfcl_arena *scratch, const tfcl_device *device,
                                        const char *source, tfcl_program *program) {
  const char *options = tfcl_format(scratch, "%s -D_OPENCL_H_=1%s", device->compiler.options,
                                    device->has_float64 ? " -DHAS_FLOAT64" : "");
  return build_source(device, tfcl_builtins_cl, source, options, program);
}

tfcl_status tfcl_build_program(tfcl_device *device, const char *source, tfcl_program *program) {
  *program = NULL;
  TFCL_RETURN_IF_ERROR(tfcl_open_device(device));
  if (device->is_pocl && device->kind == TFCL_CPU_DEVICE && !strstr(source, directive))
    tfcl_status_free(TFCL_WITH_ARENA(build_without_header, device, source, program));
  if (*program) return TFCL_OK;
  return build_source(device, device->is_mesa ? mesa_prelude : " ", source,
                      device->compiler.options, program);
}

tfcl_status tfcl_load_program(tfcl_device *device, tfcl_blob binary, tfcl_program *program) {
  *program = NULL;
  TFCL_RETURN_IF_ERROR(tfcl_open_device(device));
  cl_int code;
  const unsigned char *bytes = binary.bytes;
  cl_program created = TFCL_CL(clCreateProgramWithBinary, device->driver->context, 1,
                               &device->driver->id, &binary.length, &bytes, NULL, &code);
  return build(device, created, code, "", device->compiler.options, program);
}

tfcl_blob tfcl_binary_of(tfcl_arena *arena, tfcl_program program) {
  tfcl_blob binary = {0};
  if (TFCL_CL(clGetProgramInfo, (cl_program)program, CL_PROGRAM_BINARY_SIZES, sizeof binary.length,
              &binary.length, NULL) != CL_SUCCESS)
    return (tfcl_blob){0};
  binary.bytes = tfcl_arena_alloc(arena, binary.length, 1);
  cl_int code = TFCL_CL(clGetProgramInfo, (cl_program)program, CL_PROGRAM_BINARIES,
                        sizeof binary.bytes, &binary.bytes, NULL);
  return code == CL_SUCCESS ? binary : (tfcl_blob){0};
}

void tfcl_release_program(tfcl_program program) {
  if (program) TFCL_CL(clReleaseProgram, (cl_program)program);
}

tfcl_status tfcl_make_kernel(tfcl_program program, const char *name, tfcl_kernel *kernel) {
  cl_int code;
  *kernel = (tfcl_kernel)TFCL_CL(clCreateKernel, (cl_program)program, name, &code);
  return tfcl_cl_status(code, "creating a kernel");
}

tfcl_status tfcl_make_dispatcher(const tfcl_device *device, tfcl_program program,
                                 tfcl_kernel *kernel) {
  TFCL_RETURN_IF_ERROR(tfcl_make_kernel(program, TFCL_DISPATCHER, kernel));
  cl_kernel handle = (cl_kernel)*kernel;
  cl_uint count = 0;
  cl_int code = TFCL_CL(clGetKernelInfo, handle, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL);
  for (cl_uint i = 1; i < count && code == CL_SUCCESS; i++)
    code = TFCL_CL(clSetKernelArg, handle, i, sizeof(cl_mem),
                   i == 1 ? &device->driver->task_counter : &(cl_mem){NULL});
  if (code != CL_SUCCESS) tfcl_release_kernel(*kernel), *kernel = NULL;
  return tfcl_cl_status(code, "creating a kernel");
}

int64_t tfcl_kernel_max_group_size(const tfcl_device *device, tfcl_kernel kernel) {
  size_t max_items = INT32_MAX;
  TFCL_CL(clGetKernelWorkGroupInfo, (cl_kernel)kernel, device->driver->id,
          CL_KERNEL_WORK_GROUP_SIZE, sizeof max_items, &max_items, NULL);
  return (int64_t)max_items;
}

tfcl_status tfcl_check_launch(const tfcl_device *device, tfcl_kernel kernel,
                              const tfcl_launch *launch) {
  cl_device_id id = device->driver->id;
  size_t max_items = tfcl_kernel_max_group_size(device, kernel);
  size_t max_sizes[16] = {SIZE_MAX, SIZE_MAX, SIZE_MAX};
  cl_ulong local = 0, max_local = UINT64_MAX;
  TFCL_CL(clGetKernelWorkGroupInfo, (cl_kernel)kernel, id, CL_KERNEL_LOCAL_MEM_SIZE, sizeof local,
          &local, NULL);
  TFCL_CL(clGetDeviceInfo, id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof max_sizes, max_sizes, NULL);
  TFCL_CL(clGetDeviceInfo, id, CL_DEVICE_LOCAL_MEM_SIZE, sizeof max_local, &max_local, NULL);
  const int64_t *group = launch->grid.group;
  bool fits = (size_t)tfcl_elements(&TFCL_SHAPE(group[0], group[1], group[2])) <= max_items;
  for (int d = 0; d < 3; d++) fits = fits && (size_t)group[d] <= max_sizes[d];
  if (!fits)
    return tfcl_error(TFCL_INVALID_ARGUMENT,
                      "%s has groups of %" PRId64 " x %" PRId64 " x %" PRId64
                      " work-items, and %s allows it %zu, within %zu x %zu x %zu",
                      launch->label, group[0], group[1], group[2], device->name, max_items,
                      max_sizes[0], max_sizes[1], max_sizes[2]);
  if (local > max_local)
    return tfcl_error(TFCL_RESOURCE_EXHAUSTED,
                      "%s needs %" PRIu64 " bytes of local memory, and %s has %" PRIu64,
                      launch->label, local, device->name, max_local);
  return TFCL_OK;
}

tfcl_program tfcl_program_of(tfcl_kernel kernel) {
  cl_program program = NULL;
  TFCL_CL(clGetKernelInfo, (cl_kernel)kernel, CL_KERNEL_PROGRAM, sizeof(cl_program), &program,
          NULL);
  return (tfcl_program)program;
}

void tfcl_release_kernel(tfcl_kernel kernel) {
  if (kernel && !tfcl_is_forked()) TFCL_CL(clReleaseKernel, (cl_kernel)kernel);
}
