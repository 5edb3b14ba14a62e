"""Works around two TensorFlow faults: a misreported out-of-memory error, and a memory leak."""

from typing import Any

import tensorflow as tf

from tfcl import _plugin
from tfcl._patches import Function, Group


def _as_out_of_memory(error: Any, value: Any = None) -> Any:
    """TensorFlow reports a failed allocation for an upload as an internal error, with no size."""
    if "Dst tensor is not initialized" not in error.message:
        return error
    what = f"an array of {value.nbytes} bytes" if hasattr(value, "nbytes") else "a tensor"
    message = (
        f"Cannot allocate {what} on the OpenCL device. {_plugin.describe_memory()} Keep large "
        f'data on the host, under tf.device("CPU") or in a tf.data pipeline. ({error.message})'
    )
    return tf.errors.ResourceExhaustedError(None, None, message)


def _convert(original: Function, value: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        return original(value, *args, **kwargs)
    except tf.errors.InternalError as error:
        raise _as_out_of_memory(error, value) from None


def _skip_all_reduce(original: Function, *args: Any) -> Any:
    """Skips Keras's all_reduce for a single replica. TensorFlow's all_reduce permanently registers
    a gradient function, which keeps the graph and the model's variables alive."""
    return original(*args) if tf.distribute.has_strategy() else list(args[-1])


def _skip_tf_keras_all_reduce(original: Function, grads_and_vars: Any) -> Any:
    """Like _skip_all_reduce, but keeps tf-keras's check for missing gradients."""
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
            "_status_to_exception": lambda original, status: _as_out_of_memory(original(status))
        },
    },
    "keras-all-reduce": {
        "keras.src.backend.tensorflow.optimizer": {
            "TFOptimizer._all_reduce_sum_gradients": _skip_all_reduce
        }
    },
    "tf-keras-all-reduce": {
        "tf_keras.src.optimizers.utils": {"all_reduce_sum_gradients": _skip_tf_keras_all_reduce}
    },
}
