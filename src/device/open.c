// open.c: opens a device at its first use, and checks that it is still usable.
#include "device/driver.h"

tfcl_status tfcl_check_device(const tfcl_device *device) {
  if (tfcl_is_forked())
    return tfcl_error(
        TFCL_FAILED_PRECONDITION,
        "OpenCL devices cannot be used after a fork from a process that has used them; "
        "start the child process with \"spawn\", or keep its tensors under "
        "tf.device(\"CPU\")");
  if (!device->driver->lost) return TFCL_OK;
  return tfcl_error(
      TFCL_INTERNAL,
      "%s is lost to this process, with all its tensors, since its driver reported error %d%s",
      device->name, device->driver->lost, device->is_gpu ? ". " TFCL_RESET_ADVICE : "");
}

// Finds the device's ID in this process. The driver's list may differ from the worker's.
static tfcl_status resolve_device_id(const tfcl_device *device) {
  static tfcl_mutex lock;
  cl_device_id ids[TFCL_MAX_DEVICES];
  int count;
  tfcl_lock(&lock);
  tfcl_status status = tfcl_open_driver(&device->origin, ids, &count);
  tfcl_unlock(&lock);
  TFCL_RETURN_IF_ERROR(status);
  for (int i = 0; i < count; i++) {
    cl_device_id id = ids[(device->origin.index + i) % count];
    tfcl_device candidate;
    tfcl_describe_device(id, &device->origin, &candidate);
    if (candidate.origin.address != device->origin.address ||
        !tfcl_same_fingerprint(candidate.compiler.fingerprint, device->compiler.fingerprint))
      continue;
    device->driver->id = id;
    return TFCL_OK;
  }
  return tfcl_error(TFCL_NOT_FOUND, "its driver no longer offers %s", device->name);
}

static tfcl_status create_queue(struct tfcl_driver *driver) {
  cl_int code = CL_SUCCESS;
  if (!driver->context)
    driver->context = tfcl_cl(driver->id)->clCreateContext(NULL, 1, &driver->id, NULL, NULL, &code);
  cl_uint zeros[TFCL_TASK_COUNTERS * TFCL_TASK_COUNTER_SPACING] = {0};
  if (driver->context && !driver->task_counter)
    driver->task_counter =
        TFCL_CL(clCreateBuffer, driver->context, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, &code);
  if (driver->context && driver->task_counter && !driver->queue)
    driver->queue = TFCL_CL(clCreateCommandQueue, driver->context, driver->id, 0, &code);
  return tfcl_cl_status(code, "opening the device");
}

tfcl_status tfcl_open_device(tfcl_device *device) {
  struct tfcl_driver *driver = device->driver;
  TFCL_RETURN_IF_ERROR(tfcl_check_device(device));
  tfcl_lock(&driver->queue_lock);
  tfcl_status status = driver->id ? TFCL_OK : resolve_device_id(device);
  if (status == TFCL_OK && driver->id) status = create_queue(driver);
  tfcl_unlock(&driver->queue_lock);
  return status;
}
