"""Isolates each thread's eager operands and errors, and lets errors propagate out of Keras."""

from typing import Any

import tensorflow as tf

from tfcl._patches import Function, Group


def _run_ops_directly(original: Function, options: Any, _as_functions: bool) -> None:
    """Stops TensorFlow from wrapping each eager op in a function. That function sends host
    operands, such as shapes and indices, through a rendezvous that all eager ops share, under a key
    that names only the op. So two threads can get each other's operands, and an error in one aborts
    both. An op that runs directly, as from the C API, uses no rendezvous."""
    original(options, False)


def _read_logs(original: Function, logs: Any) -> Any:
    """Reads each metric to raise deferred errors, such as a bad label, which Keras ignores."""
    values = original(logs)
    for value in values.values():
        if isinstance(value, tf.__internal__.EagerTensor):
            value.numpy()
    return values


GROUPS: dict[str, Group] = {
    "eager-threads": {
        "tensorflow.python.pywrap_tfe": {
            "TFE_ContextOptionsSetRunEagerOpAsFunction": _run_ops_directly
        }
    },
    "keras-errors": {"keras.src.utils.python_utils": {"pythonify_logs": _read_logs}},
}
