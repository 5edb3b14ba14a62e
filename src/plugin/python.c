// python.c: what the Python package calls through ctypes. It is no public interface.
#include <stdlib.h>

#include "base/log.h"
#include "plugin/plugin.h"
#include "runtime/trace.h"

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
    if (tfcl_is(dtype, tfcl_allowed_types(def, schema, attr)) && --index == 0)
      return tfcl_dtype_name(dtype);
  return NULL;
}

TFCL_EXPORT const char *tfcl_python_device(int index) {
  tfcl_device *devices;
  return index >= 0 && index < tfcl_offered_devices(&devices) ? devices[index].name : NULL;
}

TFCL_EXPORT bool tfcl_python_is_math(const char *op) { return tfcl_is_math(op); }

TFCL_EXPORT bool tfcl_python_start_trace(void) { return tfcl_start_trace(); }

// Passes the record to `receive`, unless there is none.
TFCL_EXPORT void tfcl_python_stop_trace(void (*receive)(const char *)) {
  char *record = tfcl_stop_trace();
  if (record) receive(record);
  free(record);
}
