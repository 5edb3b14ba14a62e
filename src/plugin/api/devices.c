// devices.c: the list of visible devices, which can be withdrawn or hidden from one thread.
#include "plugin/api/devices.h"

#include "base/log.h"
#include "base/threads.h"

static struct {
  tfcl_device *devices;
  int count;
  bool withdrawn;
} visible;

void tfcl_set_visible_devices(tfcl_device *devices, int count) {
  visible.devices = devices, visible.count = count;
}

// An SP_Stream is a pointer to its device, whose one queue serves all of its streams.
tfcl_status tfcl_device_of(TF_OpKernelContext *context, tfcl_device **device) {
  TF_Status *tf_status = tf.NewStatus();
  *device = (tfcl_device *)tf.GetStream(context, tf_status);
  return tfcl_consume_status(tf_status);
}

tfcl_device *tfcl_visible_device(int index) {
  return index >= 0 && index < visible.count ? &visible.devices[index] : NULL;
}

bool tfcl_has_withdrawn(void) { return visible.withdrawn; }

void tfcl_withdraw_devices(void) {
  tfcl_log(TFCL_LOG_COMPILES, "offering no device, since TensorFlow has a GPU of its own");
  visible.withdrawn = true, visible.count = 0;
}

// TensorFlow's converters open their own Sessions, read variables as host memory, and save the
// optimized graph. So Python hides tfcl from a thread while it runs a converter.
bool tfcl_is_hidden(void) { return tfcl_get_thread_local(TFCL_HIDE_DEPTH).number > 0; }

// Calls may nest.
TFCL_EXPORT void tfcl_python_hide_devices(bool hidden) {
  int64_t depth = tfcl_get_thread_local(TFCL_HIDE_DEPTH).number + (hidden ? 1 : -1);
  tfcl_set_thread_local(TFCL_HIDE_DEPTH, (tfcl_word){.number = depth});
}
