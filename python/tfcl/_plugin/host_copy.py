"""Copies on the CPU device, for the parts of TensorFlow that cannot look into any other."""

import re
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context, record
from tensorflow.python.framework import ops


def name_for(device: str) -> str:
    """The CPU of the task that has this OpenCL device."""
    return re.sub(r"device:OCL:\d+", "device:CPU:0", device)


def _is_on_device(x: Any) -> bool:
    return isinstance(x, ops.EagerTensor) and "device:OCL" in x.device


def is_device_variable(x: Any) -> bool:
    """Whether this is the handle of a variable on an OpenCL device."""
    return _is_on_device(x) and x.dtype == tf.resource


def copy_of(x: Any) -> Any:
    """Copies an eager tensor on an OpenCL device. Anything else passes through.

    For a variable's handle, this gives that of a new variable with the same value.
    """
    if not _is_on_device(x):
        return x
    host = name_for(x.device)
    if x.dtype != tf.resource:
        return x._copy_nograd(device_name=host)
    held = x._handle_data.shape_and_type[0]
    with record.stop_recording():
        with tf.device(x.device):
            value = tf.raw_ops.ReadVariableOp(resource=x, dtype=held.dtype)
        with tf.device(host):
            shape, name = tf.TensorShape(held.shape), context.anonymous_name()
            handle = tf.raw_ops.VarHandleOp(dtype=held.dtype, shape=shape, shared_name=name)
            tf.raw_ops.AssignVariableOp(resource=handle, value=value)
    if tf.executing_eagerly():
        handle._handle_data = x._handle_data
    return handle
