// python.c: Python's access to counters, devices, traces, the cache and tuning, through ctypes.
#include <stdlib.h>

#include "base/counters.h"
#include "base/progress.h"
#include "base/settings.h"
#include "compiler/kernel/instructions.h"
#include "device/deferred.h"
#include "device/listing.h"
#include "plugin/grappler/graph.h"
#include "plugin/python/python.h"
#include "runtime/autotune/autotune.h"
#include "runtime/autotune/tunings.h"
#include "runtime/cache/database.h"
#include "runtime/conformance/conformance.h"
#include "runtime/exec/background.h"
#include "runtime/exec/trace.h"

int tfcl_report(tfcl_status status, tfcl_callback *callback) {
  int code = status ? (int)status->code : 0;
  if (status) callback("error", status->message, NULL);
  tfcl_status_free(status);
  return code;
}

// Makes the counters include all work that has been submitted.
TFCL_EXPORT void tfcl_python_enqueue_deferred(void) {
  for (int i = 0; tfcl_visible_device(i); i++)
    tfcl_status_free(tfcl_enqueue_deferred(tfcl_visible_device(i)));
}

// Returns whether they were allowed.
TFCL_EXPORT int tfcl_python_allow_background_builds(bool allowed) {
  bool before = tfcl_builds_in_background();
  tfcl_allow_background_builds(allowed);
  return before;
}

// Python calls each of the next four functions with increasing indices until it returns null.

TFCL_EXPORT const char *tfcl_python_counter(int index, int64_t *value) {
  if (index < 0 || index >= TFCL_COUNTER_COUNT) return NULL;
  *value = tfcl_counter_value(index);
  return tfcl_counter_name(index);
}

TFCL_EXPORT const char *tfcl_python_op(int index) {
  const tfcl_op_def *def = tfcl_op_at(index);
  return def ? def->name : NULL;
}

// Index 0 is the name of the op's main type attribute; the others are its allowed types, or with
// `on_host` those of them that are in `host_types`. Without such an attribute, the name is "" if
// the op is left to the host, or with `on_host` if it may be.
TFCL_EXPORT const char *tfcl_python_type(int index, const char *op, bool on_host) {
  const tfcl_op_def *def = tfcl_find_op(op);
  const Tf__OpDef *tf_op = def && tfcl_visible_device(0) ? tfcl_find_tf_op(op) : NULL;
  if (!tf_op) return NULL;
  const Tf__AttrDef *attr = tfcl_main_type_attr(tf_op);
  if (!attr) return !index && (on_host ? def->host_types : tfcl_leaves_to_host(def)) ? "" : NULL;
  if (!index) return attr->name;
  uint32_t types = tfcl_allowed_types(def, tf_op, attr) & (on_host ? def->host_types : UINT32_MAX);
  for (tfcl_op_type type = 0; type < TFCL_OP_TYPE_COUNT; type++)
    if (tfcl_type_in(type, types) && --index == 0) return tfcl_op_type_name(type);
  return NULL;
}

TFCL_EXPORT const char *tfcl_python_device(int index) {
  return tfcl_visible_device(index) ? tfcl_visible_device(index)->name : NULL;
}

// Gets the bytes allocated, the memory limit, and the largest size of one allocation.
TFCL_EXPORT int tfcl_python_memory(int index, int64_t sizes[3]) {
  tfcl_device *device = tfcl_visible_device(index);
  if (!device) return false;
  sizes[0] = tfcl_allocated_bytes(device), sizes[1] = device->memory;
  sizes[2] = device->target.max_allocation;
  return true;
}

// Whether the op has a user's formula: it is TfclCustom, or was passed to tfcl.implement().
TFCL_EXPORT bool tfcl_python_is_user_op(const char *op) {
  return tfcl_equal(op, TFCL_CUSTOM_OP) || tfcl_find_implemented_op(op);
}

TFCL_EXPORT bool tfcl_python_is_math(const char *op) { return tfcl_is_math(op); }

TFCL_EXPORT bool tfcl_python_start_trace(void) { return tfcl_start_trace(); }

// Sends the trace as "record", if there is one.
TFCL_EXPORT int tfcl_python_stop_trace(tfcl_callback *callback) {
  char *record = tfcl_stop_trace();
  if (record) callback("record", record, NULL);
  free(record);
  return 0;
}

static tfcl_status describe_cache(tfcl_arena *scratch, tfcl_callback *callback) {
  tfcl_strbuf text = {.arena = scratch};
  TFCL_RETURN_IF_ERROR(tfcl_disk_describe(&text));
  callback("description", text.data, NULL);
  return TFCL_OK;
}

// Clears the disk cache, or sends its "description". Works without TensorFlow.
TFCL_EXPORT int tfcl_python_cache(bool clear, tfcl_callback *callback) {
  return tfcl_report(clear ? tfcl_remove_database() : TFCL_WITH_ARENA(describe_cache, callback),
                     callback);
}

static void send_device(tfcl_arena *arena, const tfcl_device *d, tfcl_device *chosen,
                        tfcl_callback *callback) {
  const tfcl_target *t = &d->target;
  callback(d->is_gpu ? "gpu" : "processor", d->name, NULL);
  tfcl_strbuf paths = {.arena = arena};
  for (tfcl_vendor_path path = 0; path < TFCL_PATH_COUNT && chosen && chosen->path_fault; path++) {
    if (!tfcl_has_path(t, path)) continue;
    const char *fault = chosen->path_fault(chosen, path);
    tfcl_appendf(&paths, "\n%s: %s%.200s", tfcl_path_name(path),
                 fault ? "not used, since " : "used", fault ? fault : "");
  }
  callback(
      "details",
      tfcl_format(
          arena,
          "%s%s%s, driver %s, OpenCL C %d.%d\n"
          "%d units, groups of %d, %d KiB of local memory, %d MiB of memory, %d MiB at once\n"
          "the %s schedule%s%s%s%s",
          d->board, *d->board ? ", " : "", d->platform, d->compiler.driver, d->language / 10,
          d->language % 10, t->compute_units, t->max_group_size, (int)(t->local_bytes >> 10),
          (int)(d->memory >> 20), (int)(t->max_allocation >> 20),
          t->schedule == TFCL_SCHEDULE_CPU ? "cpu" : "gpu", d->has_float64 ? "" : ", no float64",
          t->inexact_division ? ", corrected division" : "", t->slow_fma ? ", mad for fma" : "",
          tfcl_string(&paths)),
      NULL);
  callback("state", d->rejected ? d->rejected->message : chosen ? "chosen" : "", NULL);
}

static tfcl_status check_devices(tfcl_arena *scratch, tfcl_callback *callback) {
  tfcl_device *devices;
  int count;
  const char *problem = tfcl_list_devices(tfcl_check_afresh, &devices, &count);
  const tfcl_installed_driver *driver;
  for (int i = 0; (driver = tfcl_found_driver(i)); i++) {
    callback("driver", driver->source, NULL);
    callback("listing",
             *driver->problem ? driver->problem : tfcl_format(scratch, "%d", driver->devices),
             NULL);
  }
  const tfcl_device *device;
  for (int i = 0; (device = tfcl_found_device(i)); i++)
    send_device(scratch, device, count && device->number >= 0 ? &devices[device->number] : NULL,
                callback);
  return problem ? tfcl_error(TFCL_NOT_FOUND, "%s", problem) : TFCL_OK;
}

// Runs the conformance checks again. For each "driver" it sends a "listing": its device count, or
// an error. For each "gpu" or "processor" it sends "details" and a "state": "chosen", empty, or why
// the device was rejected. Works without TensorFlow.
TFCL_EXPORT int tfcl_python_probe_devices(tfcl_callback *callback) {
  return tfcl_report(TFCL_WITH_ARENA(check_devices, callback), callback);
}

// Makes the next tfcl_python_tune() with `recorded` tune the dots that are compiled until then.
TFCL_EXPORT void tfcl_python_record_shapes(void) {
  tfcl_device *devices;
  int count;
  tfcl_list_tuned_devices(&devices, &count);
  for (int i = 0; i < count; i++) tfcl_record_shapes(&devices[i]);
}

// Autotunes each device that has the gpu schedule. Works without TensorFlow.
TFCL_EXPORT int tfcl_python_tune(double seconds, bool recorded, void (*show)(const char *, bool),
                                 tfcl_callback *callback) {
  tfcl_device *devices;
  int count;
  const char *problem = tfcl_list_tuned_devices(&devices, &count);
  tfcl_status status = problem ? tfcl_error(TFCL_NOT_FOUND, "%s", problem) : TFCL_OK;
  for (int i = 0; i < count && status == TFCL_OK; i++) {
    show(devices[i].name, false);
    if (devices[i].target.schedule == TFCL_SCHEDULE_GPU)
      status = (recorded ? tfcl_tune_shapes : tfcl_tune_kinds)(
          &devices[i], &(tfcl_autotune_options){seconds / count, show});
    else
      show("has the cpu schedule, which needs no tuning", false);
  }
  return tfcl_report(status, callback);
}

// Withdraws the devices because TensorFlow has its own GPU, unless the user has selected devices.
TFCL_EXPORT bool tfcl_python_withdraw(void) {
  if (!*tfcl_get_settings()->devices) tfcl_withdraw_devices();
  return tfcl_has_withdrawn();
}

TFCL_EXPORT bool tfcl_python_has_withdrawn(void) { return tfcl_has_withdrawn(); }

// Whether "GPU" is an alias for the devices. `taken` says that TensorFlow has a real GPU.
TFCL_EXPORT bool tfcl_python_is_gpu(bool taken) {
  tfcl_naming naming = tfcl_get_settings()->naming;
  if (naming != TFCL_NAMED_BY_KIND) return naming == TFCL_NAMED_GPU;
  return !taken && tfcl_visible_device(0) && tfcl_visible_device(0)->is_gpu;
}

TFCL_EXPORT void tfcl_python_limit_memory(int index, int64_t bytes) {
  tfcl_device *device = tfcl_visible_device(index);
  if (device) device->memory = tfcl_clamp(bytes, 0, device->memory);
}

// The rest is for Python's build monitor thread.
TFCL_EXPORT void tfcl_python_start_build_monitor(void) { tfcl_start_build_monitor(); }

TFCL_EXPORT bool tfcl_python_await_build_progress(int *built, int *kernels, double *seconds) {
  tfcl_build_progress progress;
  tfcl_await_build_progress(&progress);
  *built = progress.built, *kernels = progress.kernels, *seconds = progress.seconds;
  return progress.signalled;
}

TFCL_EXPORT void tfcl_python_set_interrupted(bool interrupted) {
  tfcl_set_interrupted(interrupted);
}
