"""Mends two faults of TensorFlow's that concern the device's memory."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfcl import _plugin


def _corrected(error: Any, value: Any = None) -> Any:
    """A copy to the device that finds no room is reported as an internal error, with no size."""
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


def _reduce_alone(
    original: Callable[..., Any], context: Any, reduce_op: Any, value: Any, options: Any = None
) -> Any:
    """One replica has nothing to reduce, though Keras's optimizers ask. The original registers a
    gradient function for good, and that keeps the graph and all of the model's variables."""
    dense = all(isinstance(x, tf.Tensor) for x in tf.nest.flatten(value))
    if dense and isinstance(reduce_op, tf.distribute.ReduceOp) and not tf.distribute.has_strategy():
        return tf.nest.map_structure(tf.identity, value)
    return original(context, reduce_op, value, options)


WRAPPERS: dict[str, dict[str, Any]] = {
    "tensorflow.python.distribute.distribute_lib": {"ReplicaContextBase.all_reduce": _reduce_alone},
    "tensorflow.python.framework.constant_op": {"convert_to_eager_tensor": _convert},
    "tensorflow.python.eager.core": {
        "_status_to_exception": lambda original, status: _corrected(original(status))
    },
}
