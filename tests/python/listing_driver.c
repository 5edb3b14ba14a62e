// listing_driver.c: an OpenCL driver whose devices can only be listed, for test_alias.py.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_icd.h>
#include <string.h>

static cl_icd_dispatch dispatch;

static struct listed {
  cl_icd_dispatch *dispatch;
  const char *name;
  cl_ulong type, shares_memory;
} platform = {&dispatch}, devices[] = {{&dispatch, "Processor", CL_DEVICE_TYPE_CPU, 1},
                                       {&dispatch, "Iris", CL_DEVICE_TYPE_GPU, 1},
                                       {&dispatch, "Radeon B", CL_DEVICE_TYPE_GPU, 0},
                                       {&dispatch, "Radeon A", CL_DEVICE_TYPE_GPU, 0}};

static cl_int answer(const void *from, size_t length, size_t room, void *to, size_t *needed) {
  if (to) memcpy(to, from, length < room ? length : room);
  if (needed) *needed = length;
  return CL_SUCCESS;
}

cl_int clGetPlatformInfo(cl_platform_id id, cl_platform_info what, size_t room, void *to,
                         size_t *needed) {
  return answer("cl_khr_icd", sizeof "cl_khr_icd", room, to, needed);
}

static cl_int describe(cl_device_id id, cl_device_info what, size_t room, void *to,
                       size_t *needed) {
  const struct listed *device = (const struct listed *)id;
  if (what == CL_DEVICE_NAME)
    return answer(device->name, strlen(device->name) + 1, room, to, needed);
  cl_ulong number = what == CL_DEVICE_TYPE                  ? device->type
                    : what == CL_DEVICE_HOST_UNIFIED_MEMORY ? device->shares_memory
                    : what == CL_DEVICE_PLATFORM            ? (cl_ulong)&platform
                                                            : 1;
  return answer(&number, sizeof number, room, to, needed);
}

static cl_int list_devices(cl_platform_id id, cl_device_type type, cl_uint room, cl_device_id *ids,
                           cl_uint *count) {
  for (cl_uint i = 0; ids && i < room && i < 4; i++) ids[i] = (cl_device_id)&devices[i];
  if (count) *count = 4;
  return CL_SUCCESS;
}

static cl_int list_platforms(cl_uint room, cl_platform_id *ids, cl_uint *count) {
  dispatch.clGetPlatformInfo = clGetPlatformInfo;
  dispatch.clGetDeviceIDs = list_devices;
  dispatch.clGetDeviceInfo = describe;
  if (ids) *ids = (cl_platform_id)&platform;
  if (count) *count = 1;
  return CL_SUCCESS;
}

void *clGetExtensionFunctionAddress(const char *name) {
  if (strcmp(name, "clGetPlatformInfo") == 0) return clGetPlatformInfo;
  return strcmp(name, "clIcdGetPlatformIDsKHR") == 0 ? list_platforms : NULL;
}
