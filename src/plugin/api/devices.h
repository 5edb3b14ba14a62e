// devices.h: the OpenCL devices that are visible to TensorFlow.
#pragma once

#include "device/device.h"
#include "plugin/api/tf.h"

// Returns the device count, which is 0 before the plugin has loaded and while it is idle.
int tfcl_offered_devices(tfcl_device **devices);
tfcl_device *tfcl_visible_device(int index);  // Null if there is no such device.

void tfcl_set_visible_devices(tfcl_device *devices, int count);

// Leaves no device visible. This is possible only until TensorFlow has run its first op.
void tfcl_withdraw_devices(void);
bool tfcl_has_withdrawn(void);

// Whether the devices and the graph pass are hidden from the calling thread.
bool tfcl_is_hidden(void);

// An SP_Stream is a pointer to its device, whose one queue serves all of its streams.
static inline tfcl_device *tfcl_stream_device(SP_Stream stream) { return (tfcl_device *)stream; }
