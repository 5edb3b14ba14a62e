"""Lets a function with float8_e5m2 tensors reach the graph pass.

TensorFlow's TFG optimizer fails on that type, and then no later optimizer runs. So TFG is off while
such a function is called.
"""

from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf.config_pb2 import ConfigProto

from tfcl._patches import Function, Group

_E5M2 = tf.as_dtype("float8_e5m2")
_names: set[str] = set()  # Of the functions that have that type, or call one that does.


def _from_func_graph(original: Function, name: str, graph: Any, *args: Any, **kwargs: Any) -> Any:
    function = original(name, graph, *args, **kwargs)
    if not _names.isdisjoint(graph._functions) or any(
        y.dtype is _E5M2 for op in graph.get_operations() for y in op.outputs
    ):
        _names.add(tf.compat.as_str(function.name))
    return function


def _call(original: Function, context: Any, name: bytes, *args: Any) -> Any:
    if not _names or tf.compat.as_str(name) not in _names:
        return original(context, name, *args)
    options = context.function_call_options
    before = options.config_proto_serialized
    config = ConfigProto.FromString(before)
    config.graph_options.rewrite_options.disable_tfg_optimizer = True
    options.config_proto_serialized = config
    try:
        return original(context, name, *args)
    finally:
        options.config_proto_serialized = ConfigProto.FromString(before)


GROUPS: dict[str, Group] = {
    "float8-functions": {
        "tensorflow.python.eager.polymorphic_function.atomic_function": {
            "from_func_graph": _from_func_graph
        },
        "tensorflow.python.eager.context": {"Context.call_function": _call},
    }
}
