"""Mends two faults of TensorFlow's that concern the device's memory."""

from typing import Any

import tensorflow as tf

from tfcl import _plugin
from tfcl._patches import Function, Group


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


def _convert(original: Function, value: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        return original(value, *args, **kwargs)
    except tf.errors.InternalError as error:
        raise _corrected(error, value) from None


def _reduce_alone(original: Function, *args: Any) -> Any:
    """One replica has nothing to reduce, though Keras's optimizers ask. TensorFlow's all_reduce
    registers a gradient function for good, and that keeps the graph and the model's variables."""
    return original(*args) if tf.distribute.has_strategy() else list(args[-1])


def _check_alone(original: Function, grads_and_vars: Any) -> Any:
    """The same for tf-keras, which also reports missing gradients in this call."""
    from tf_keras.src.optimizers.utils import filter_empty_gradients

    pairs = list(grads_and_vars)
    if tf.distribute.has_strategy():
        return original(pairs)
    filter_empty_gradients(pairs)
    return pairs


GROUPS: dict[str, Group] = {
    "out-of-memory": {
        "tensorflow.python.framework.constant_op": {"convert_to_eager_tensor": _convert},
        "tensorflow.python.eager.core": {
            "_status_to_exception": lambda original, status: _corrected(original(status))
        },
    },
    "keras-all-reduce": {
        "keras.src.backend.tensorflow.optimizer": {
            "TFOptimizer._all_reduce_sum_gradients": _reduce_alone
        }
    },
    "tf-keras-all-reduce": {
        "tf_keras.src.optimizers.utils": {"all_reduce_sum_gradients": _check_alone}
    },
}
