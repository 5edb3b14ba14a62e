"""Lets a function with float8_e5m2 tensors reach the graph pass.

TensorFlow's TFG optimizer fails on that type, and then no later optimizer runs. So a thread that
makes such a function turns TFG off for its calls.
"""

from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context

from tfcl._patches import Function, Group

_E5M2 = tf.as_dtype("float8_e5m2")


def _from_func_graph(original: Function, name: str, graph: Any, *args: Any, **kwargs: Any) -> Any:
    if any(y.dtype is _E5M2 for op in graph.get_operations() for y in op.outputs):
        options = context.context().function_call_options
        config = tf.compat.v1.ConfigProto.FromString(options.config_proto_serialized)
        config.graph_options.rewrite_options.disable_tfg_optimizer = True
        options.config_proto_serialized = config
    return original(name, graph, *args, **kwargs)


GROUPS: dict[str, Group] = {
    "float8-functions": {
        "tensorflow.python.eager.polymorphic_function.atomic_function": {
            "from_func_graph": _from_func_graph
        }
    }
}
