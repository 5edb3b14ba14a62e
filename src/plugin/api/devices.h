// devices.h: the devices that TensorFlow is offered.
#pragma once

#include "device/device.h"
#include "plugin/api/tf.h"

// The devices that TensorFlow is offered: none until the plugin has loaded, or if it cannot work.
int tfcl_offered_devices(tfcl_device **devices);

void tfcl_offer_devices(tfcl_device *devices, int count);

// Takes the offer back, which is possible until TensorFlow has run an op.
void tfcl_withdraw(void);
bool tfcl_has_withdrawn(void);

// Whether this thread is to see neither the devices nor the graph pass.
bool tfcl_is_hidden(void);

// A stream is simply its device, which has one queue for all of them.
static inline tfcl_device *tfcl_device_of(SP_Stream stream) { return (tfcl_device *)stream; }
