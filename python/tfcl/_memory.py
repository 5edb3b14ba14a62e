"""Gives the right error when there is no room for a tensor that is copied to the device.

TensorFlow does not check that allocation, and then reports an internal error without any size.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfcl import _plugin


def _corrected(error: Any, value: Any = None) -> Any:
    if "Dst tensor is not initialized" not in error.message:
        return error
    what = f"an array of {value.nbytes} bytes" if hasattr(value, "nbytes") else "a tensor"
    message = (
        f"There is no room for {what} on the OpenCL device. {_plugin.describe_memory()} Keep large "
        f'data on the host, under tf.device("CPU") or in a tf.data pipeline. ({error.message})'
    )
    return tf.errors.ResourceExhaustedError(None, None, message)


def _convert(original: Callable[..., Any], value: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        return original(value, *args, **kwargs)
    except tf.errors.InternalError as error:
        raise _corrected(error, value) from None


WRAPPERS = {
    "tensorflow.python.framework.constant_op": {"convert_to_eager_tensor": _convert},
    "tensorflow.python.eager.core": {
        "_status_to_exception": lambda original, status: _corrected(original(status))
    },
}
