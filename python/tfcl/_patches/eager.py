"""Makes operands, results and errors reach the code that they belong to."""

from typing import Any

import tensorflow as tf

from tfcl._patches import Function, Group


def _run_ops_directly(original: Function, options: Any, _as_functions: bool) -> None:
    """TensorFlow's Python wraps each eager op in a function. If an operand is on the host, such as
    a shape or an index, that function sends it through a rendezvous which all eager ops share,
    under a key that names only the op. So two threads can get each other's operands, and an error
    in one aborts both. An op that is run directly, as from the C API, uses no rendezvous."""
    original(options, False)


def _read_logs(original: Function, logs: Any) -> Any:
    """Keras ignores an error in reading a metric, which is where a step's bad label is reported."""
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
