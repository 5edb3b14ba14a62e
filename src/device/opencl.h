// opencl.h: the OpenCL functions, looked up in the system's ICD loader. Private to this folder.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "base/status.h"

// clang-format off
#define TFCL_OPENCL_FUNCTIONS(X)                                                                 \
  X(clGetPlatformIDs) X(clGetPlatformInfo) X(clGetDeviceIDs) X(clGetDeviceInfo)                  \
  X(clCreateContext) X(clCreateCommandQueue) X(clCreateBuffer) X(clReleaseMemObject)             \
  X(clCreateProgramWithSource) X(clCreateProgramWithBinary) X(clBuildProgram)                    \
  X(clGetProgramInfo) X(clGetProgramBuildInfo) X(clReleaseProgram) X(clCreateKernel)             \
  X(clGetKernelInfo) X(clReleaseKernel) X(clSetKernelArg) X(clEnqueueNDRangeKernel)              \
  X(clEnqueueReadBuffer) X(clEnqueueWriteBuffer) X(clEnqueueCopyBuffer) X(clEnqueueFillBuffer)   \
  X(clEnqueueMarkerWithWaitList) X(clSetEventCallback) X(clWaitForEvents) X(clReleaseEvent)      \
  X(clSetMemObjectDestructorCallback) X(clFlush) X(clCreateUserEvent) X(clSetUserEventStatus) X(clFinish) X(clGetKernelWorkGroupInfo)       \
  X(clGetEventProfilingInfo) X(clRetainEvent)
// clang-format on

typedef struct {
#define TFCL_MEMBER(name) __typeof__(name) *(name);
  TFCL_OPENCL_FUNCTIONS(TFCL_MEMBER)
#undef TFCL_MEMBER
} tfcl_opencl;

extern tfcl_opencl tfcl_cl;

// Fills tfcl_cl. Call it once, before anything else here.
tfcl_status tfcl_load_opencl(void);

// TFCL_OK for CL_SUCCESS, or an error that says what was being done.
tfcl_status tfcl_cl_status(cl_int code, const char *doing);
