// python.c: what the Python package calls through ctypes. It is no public interface.
#include <stdlib.h>

#include "base/counters.h"
#include "base/progress.h"
#include "base/settings.h"
#include "device/listing.h"
#include "plugin/grappler/pass.h"
#include "plugin/python/python.h"
#include "runtime/autotune/autotune.h"
#include "runtime/cache/database.h"
#include "runtime/conformance/conformance.h"
#include "runtime/exec/trace.h"

int tfcl_report(tfcl_status status, tfcl_callback *receive) {
  int code = status ? (int)status->code : 0;
  if (status) receive("error", status->message, NULL);
  tfcl_status_free(status);
  return code;
}

// Each of these four is asked with rising indices until it gives null.

TFCL_EXPORT const char *tfcl_python_counter(int index, int64_t *value) {
  if (index < 0 || index >= TFCL_COUNTER_COUNT) return NULL;
  *value = tfcl_counter_value(index);
  return tfcl_counter_name(index);
}

TFCL_EXPORT const char *tfcl_python_op(int index) {
  const tfcl_op_def *def = tfcl_op_at(index);
  return def ? def->name : NULL;
}

// The op's main type attribute, and then each type that this may be.
TFCL_EXPORT const char *tfcl_python_type(int index, const char *op) {
  tfcl_device *devices;
  const tfcl_op_def *def = tfcl_find_op(op);
  const Tf__Op *schema = def && tfcl_offered_devices(&devices) ? tfcl_schema_of(op) : NULL;
  const Tf__Op__Attr *attr = schema ? tfcl_main_type_attr(schema) : NULL;
  if (!attr || !index) return attr ? attr->name : NULL;
  for (tfcl_dtype dtype = 0; dtype < TFCL_DTYPE_COUNT; dtype++)
    if (tfcl_dtype_in(dtype, tfcl_allowed_types(def, schema, attr)) && --index == 0)
      return tfcl_dtype_name(dtype);
  return NULL;
}

TFCL_EXPORT const char *tfcl_python_device(int index) {
  tfcl_device *devices;
  return index >= 0 && index < tfcl_offered_devices(&devices) ? devices[index].name : NULL;
}

// Sets the bytes that are allocated, the limit, and the limit for one allocation.
TFCL_EXPORT int tfcl_python_memory(int index, int64_t sizes[3]) {
  tfcl_device *devices;
  if (index < 0 || index >= tfcl_offered_devices(&devices)) return false;
  sizes[0] = tfcl_allocated_bytes(&devices[index]), sizes[1] = devices[index].memory;
  sizes[2] = devices[index].target.max_allocation;
  return true;
}

// Whether the op has a formula that the table does not list.
TFCL_EXPORT bool tfcl_python_is_added(const char *op) {
  return tfcl_equal(op, TFCL_CUSTOM_OP) || tfcl_implemented_schema(op);
}

TFCL_EXPORT bool tfcl_python_is_math(const char *op) { return tfcl_is_math(op); }

TFCL_EXPORT bool tfcl_python_start_trace(void) { return tfcl_start_trace(); }

// Sends the "record", unless there is none.
TFCL_EXPORT int tfcl_python_stop_trace(tfcl_callback *receive) {
  char *record = tfcl_stop_trace();
  if (record) receive("record", record, NULL);
  free(record);
  return 0;
}

static tfcl_status describe_cache(tfcl_arena *scratch, void *context) {
  tfcl_callback **receive = context;
  tfcl_strbuf text = {.arena = scratch};
  TFCL_RETURN_IF_ERROR(tfcl_disk_describe(&text));
  (*receive)("description", text.data, NULL);
  return TFCL_OK;
}

// With no need for TensorFlow: clears the disk cache, or sends its "description".
TFCL_EXPORT int tfcl_python_cache(bool clear, tfcl_callback *receive) {
  return tfcl_report(clear ? tfcl_remove_database() : tfcl_with_arena(describe_cache, &receive),
                     receive);
}

static void send_device(tfcl_arena *arena, const tfcl_device *d, bool chosen,
                        tfcl_callback *receive) {
  const tfcl_target *t = &d->target;
  receive(d->is_gpu ? "gpu" : "processor", d->name, NULL);
  receive(
      "details",
      tfcl_format(
          arena,
          "%s%s%s, driver %s, OpenCL C %d.%d\n"
          "%d units, groups of %d, %d KiB of local memory, %d MiB of memory, %d MiB at once\n"
          "the %s schedule%s%s%s",
          d->board, *d->board ? ", " : "", d->platform, d->compiler.driver, d->language / 10,
          d->language % 10, t->compute_units, t->max_group_size, (int)(t->local_bytes >> 10),
          (int)(d->memory >> 20), (int)(t->max_allocation >> 20),
          t->schedule == TFCL_SCHEDULE_CPU ? "cpu" : "gpu", d->has_float64 ? "" : ", no float64",
          t->inexact_division ? ", corrected division" : "", t->slow_fma ? ", mad for fma" : ""),
      NULL);
  receive("state", d->rejected ? d->rejected->message : chosen ? "chosen" : "", NULL);
}

static tfcl_status survey(tfcl_arena *scratch, void *context) {
  tfcl_callback *receive = *(tfcl_callback **)context;
  tfcl_device *devices;
  int count;
  const char *problem = tfcl_list_checked_devices(tfcl_check_afresh, &devices, &count);
  const tfcl_installed_driver *driver;
  for (int i = 0; (driver = tfcl_found_driver(i)); i++) {
    receive("driver", driver->source, NULL);
    receive("listing",
            *driver->problem ? driver->problem : tfcl_format(scratch, "%d", driver->devices), NULL);
  }
  const tfcl_device *device;
  for (int i = 0; (device = tfcl_found_device(i)); i++)
    send_device(scratch, device, count && device->number >= 0, receive);
  return problem ? tfcl_error(TFCL_NOT_FOUND, "%s", problem) : TFCL_OK;
}

// With no need for TensorFlow: checks the devices afresh. For each "driver" it sends a "listing",
// which is a number of devices or a problem. For each "gpu" or "processor" it sends "details", and
// a "state": "chosen", empty, or why it is declined.
TFCL_EXPORT int tfcl_python_survey(tfcl_callback *receive) {
  return tfcl_report(tfcl_with_arena(survey, &receive), receive);
}

// Tunes each device that has the gpu schedule, with no need for TensorFlow. Returns an error code.
TFCL_EXPORT int tfcl_python_tune(double seconds, void (*show)(const char *, bool),
                                 tfcl_callback *receive) {
  tfcl_device *devices;
  int count;
  const char *problem = tfcl_list_tuned_devices(&devices, &count);
  tfcl_status status = problem ? tfcl_error(TFCL_NOT_FOUND, "%s", problem) : TFCL_OK;
  for (int i = 0; i < count && status == TFCL_OK; i++) {
    show(devices[i].name, false);
    if (devices[i].target.schedule == TFCL_SCHEDULE_GPU)
      status = tfcl_autotune(&devices[i], &(tfcl_autotune_options){seconds / count, show});
    else
      show("has the cpu schedule, which needs no tuning", false);
  }
  return tfcl_report(status, receive);
}

// For a TensorFlow that has a GPU of its own. Returns false if the user has asked for a device.
TFCL_EXPORT bool tfcl_python_withdraw(void) {
  if (!*tfcl_get_settings()->devices) tfcl_withdraw();
  return tfcl_has_withdrawn();
}

TFCL_EXPORT bool tfcl_python_has_withdrawn(void) { return tfcl_has_withdrawn(); }

// Whether the devices answer to the name "GPU", which may be `taken`.
TFCL_EXPORT bool tfcl_python_is_gpu(bool taken) {
  tfcl_device *devices;
  tfcl_naming naming = tfcl_get_settings()->naming;
  if (naming != TFCL_NAMED_BY_KIND) return naming == TFCL_NAMED_GPU;
  return !taken && tfcl_offered_devices(&devices) && devices[0].is_gpu;
}

TFCL_EXPORT void tfcl_python_limit_memory(int index, int64_t bytes) {
  tfcl_device *devices;
  if (index < tfcl_offered_devices(&devices))
    devices[index].memory = tfcl_clamp(bytes, 0, devices[index].memory);
}

// For python/tfcl/_attendant.py.

TFCL_EXPORT void tfcl_python_attend(void) { tfcl_start_build_monitor(); }

TFCL_EXPORT bool tfcl_python_await_news(int *built, int *kernels, double *seconds) {
  tfcl_build_progress news;
  tfcl_await_build_progress(&news);
  *built = news.built, *kernels = news.kernels, *seconds = news.seconds;
  return news.signalled;
}

TFCL_EXPORT void tfcl_python_set_interrupted(bool interrupted) {
  tfcl_set_interrupted(interrupted);
}
