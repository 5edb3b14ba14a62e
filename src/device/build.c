// build.c: programs from source or from a binary, and the kernels in them.
#include <stdlib.h>

#include "device/driver.h"

static tfcl_status explain_failure(const tfcl_device *device, cl_program program) {
  size_t length = 0;
  cl_device_id id = device->driver->id;
  tfcl_cl.clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, 0, NULL, &length);
  char *log = calloc(length + 1, 1);
  if (!log) return tfcl_out_of_memory();
  tfcl_cl.clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, length, log, NULL);
  tfcl_status status =
      tfcl_error(TFCL_INTERNAL, "%s could not build a kernel (TFCL_DEBUG=3 shows its source): %s",
                 device->name, log);
  free(log);
  return status;
}

// `code` is that of creating the program.
static tfcl_status finish(const tfcl_device *device, cl_program program, cl_int code,
                          tfcl_program *finished) {
  TFCL_PASS(tfcl_cl_status(code, "reading a program"));
  code =
      tfcl_cl.clBuildProgram(program, 1, &device->driver->id, device->compiler.options, NULL, NULL);
  tfcl_status status = code == CL_BUILD_PROGRAM_FAILURE
                           ? explain_failure(device, program)
                           : tfcl_cl_status(code, "building a program");
  if (status == TFCL_OK)
    *finished = (tfcl_program)program;
  else
    tfcl_cl.clReleaseProgram(program);
  return status;
}

tfcl_status tfcl_build_program(tfcl_device *device, const char *source, tfcl_program *program) {
  *program = NULL;
  TFCL_PASS(tfcl_open_device(device));
  cl_int code;
  const char *parts[] = {
      device->has_float64 ? "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" : "\n", source};
  cl_program made =
      tfcl_cl.clCreateProgramWithSource(device->driver->context, 2, parts, NULL, &code);
  return finish(device, made, code, program);
}

tfcl_status tfcl_load_program(tfcl_device *device, tfcl_blob binary, tfcl_program *program) {
  *program = NULL;
  TFCL_PASS(tfcl_open_device(device));
  cl_int code;
  const unsigned char *bytes = binary.bytes;
  cl_program made = tfcl_cl.clCreateProgramWithBinary(
      device->driver->context, 1, &device->driver->id, &binary.length, &bytes, NULL, &code);
  return finish(device, made, code, program);
}

tfcl_blob tfcl_binary_of(tfcl_arena *arena, tfcl_program program) {
  tfcl_blob binary = {0};
  if (tfcl_cl.clGetProgramInfo((cl_program)program, CL_PROGRAM_BINARY_SIZES, sizeof binary.length,
                               &binary.length, NULL) != CL_SUCCESS)
    return (tfcl_blob){0};
  binary.bytes = tfcl_arena_alloc(arena, binary.length, 1);
  cl_int code = tfcl_cl.clGetProgramInfo((cl_program)program, CL_PROGRAM_BINARIES,
                                         sizeof binary.bytes, &binary.bytes, NULL);
  return code == CL_SUCCESS ? binary : (tfcl_blob){0};
}

void tfcl_release_program(tfcl_program program) {
  if (program) tfcl_cl.clReleaseProgram((cl_program)program);
}

tfcl_status tfcl_make_kernel(tfcl_program program, const char *name, tfcl_kernel *kernel) {
  cl_int code;
  *kernel = (tfcl_kernel)tfcl_cl.clCreateKernel((cl_program)program, name, &code);
  return tfcl_cl_status(code, "making a kernel");
}

tfcl_program tfcl_program_of(tfcl_kernel kernel) {
  cl_program program = NULL;
  tfcl_cl.clGetKernelInfo((cl_kernel)kernel, CL_KERNEL_PROGRAM, sizeof(cl_program), &program, NULL);
  return (tfcl_program)program;
}

void tfcl_release_kernel(const tfcl_device *device, tfcl_kernel kernel) {
  tfcl_status forked = tfcl_check_process(device);
  if (kernel && forked == TFCL_OK) tfcl_cl.clReleaseKernel((cl_kernel)kernel);
  tfcl_status_free(forked);
}
