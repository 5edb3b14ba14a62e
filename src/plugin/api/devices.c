// devices.c: offers the devices, withdraws them, and hides them from a thread.
#include "plugin/api/devices.h"

#include "base/log.h"

static struct {
  tfcl_device *devices;
  int count;
  bool withdrawn;
} offer;

void tfcl_offer_devices(tfcl_device *devices, int count) {
  offer.devices = devices, offer.count = count;
}

int tfcl_offered_devices(tfcl_device **devices) {
  *devices = offer.devices;
  return offer.count;
}

bool tfcl_has_withdrawn(void) { return offer.withdrawn; }

void tfcl_withdraw(void) {
  tfcl_log(TFCL_LOG_COMPILES, "offering no device, since TensorFlow has a GPU of its own");
  offer.withdrawn = true, offer.count = 0;
}

// TensorFlow's converters open sessions of their own, read those sessions' variables as
// host memory, and keep what the optimizers give them. Python hides tfcl from a thread while it
// runs one.
static _Thread_local int depth;

bool tfcl_is_hidden(void) { return depth > 0; }

// Calls nest.
TFCL_EXPORT void tfcl_python_hide(bool hidden) { depth += hidden ? 1 : -1; }
