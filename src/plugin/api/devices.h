// devices.h: the OpenCL devices that are visible to TensorFlow.
#pragma once

#include "device/device.h"
#include "plugin/api/tf.h"

// Null if there is no such device, as before the plugin has loaded and while it is idle.
tfcl_device *tfcl_visible_device(int index);

void tfcl_set_visible_devices(tfcl_device *devices, int count);

// Leaves no device visible. This is possible only until TensorFlow has run its first op.
void tfcl_withdraw_devices(void);
bool tfcl_has_withdrawn(void);

// Whether the devices and the graph pass are hidden from the calling thread.
bool tfcl_is_hidden(void);

// The device that an op runs on.
tfcl_status tfcl_device_of(TF_OpKernelContext *context, tfcl_device **device);
