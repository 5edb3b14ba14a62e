"""Copies device tensors to the CPU, for the parts of TensorFlow that read only host memory."""

import re
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context, record
from tensorflow.python.framework import ops


def host_device_name(device: str) -> str:
    """Returns the name of the CPU device in the same task as this OpenCL device."""
    return re.sub(r"device:OCL:\d+", "device:CPU:0", device)


def _is_on_device(x: Any) -> bool:
    return isinstance(x, ops.EagerTensor) and "device:OCL" in x.device


def is_device_variable(x: Any) -> bool:
    """Whether this is the handle of a variable on an OpenCL device."""
    return _is_on_device(x) and x.dtype == tf.resource


def to_host(x: Any) -> Any:
    """Copies an eager tensor from an OpenCL device to the CPU. Returns anything else unchanged.

    Given a variable's handle, returns the handle of a new CPU variable with the same value.
    """
    if not _is_on_device(x):
        return x
    host = host_device_name(x.device)
    if x.dtype != tf.resource:
        return x._copy_nograd(device_name=host)
    spec = x._handle_data.shape_and_type[0]
    with record.stop_recording():
        with tf.device(x.device):
            value = tf.raw_ops.ReadVariableOp(resource=x, dtype=spec.dtype)
        with tf.device(host):
            shape, name = tf.TensorShape(spec.shape), context.anonymous_name()
            handle = tf.raw_ops.VarHandleOp(dtype=spec.dtype, shape=shape, shared_name=name)
            tf.raw_ops.AssignVariableOp(resource=handle, value=value)
    if tf.executing_eagerly():
        handle._handle_data = x._handle_data
    return handle
