"""Makes `jit_compile=True` mean tfcl's compiler, since XLA knows no OpenCL device.

A function is traced, loaded and saved exactly as without tfcl. Only when it is called does a copy
that needs no XLA run in its place. In a Session and in tf.data, the graph pass repairs the calls.
"""

import threading
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context as eager_context

from tfcl import _xla_rewrite
from tfcl._patches import Function, Group
from tfcl._plugin import host_copy

# By the name of each function that has been called: its copies, of which the last is its own.
_copies: dict[bytes, list[bytes]] = {}
_copying = threading.RLock()


def _copy(context: Any, name: bytes) -> list[bytes]:
    with _copying:
        if name not in _copies:
            has_device = context.get_visible_devices("OCL")
            made = (
                _xla_rewrite.copies(name.decode(), context.get_function_def) if has_device else []
            )
            for function in made:
                context.add_function_def(function)
            _copies[name] = [function.signature.name.encode() for function in made]
        return _copies[name]


def _xla_can_serve(context: Any, inputs: list[Any]) -> bool:
    in_other_scope = context.device_spec.device_type not in (None, "OCL")
    return in_other_scope and not any(map(host_copy.is_device_variable, inputs))


def _call(original: Function, context: Any, name: bytes, inputs: list[Any], count: int) -> Any:
    copies = _copies[name] if name in _copies else _copy(context, name)
    if copies and not _xla_can_serve(context, inputs):
        name = copies[-1]
    return original(context, name, inputs, count)


def _remove(original: Function, context: Any, name: Any) -> Any:
    for copy in _copies.pop(name if isinstance(name, bytes) else name.encode(), ()):
        original(context, copy)
    return original(context, name)


def _get_compiler_ir(original: Function, context: Any, *, device_name: str, **given: Any) -> Any:
    """The IR is XLA's for the CPU, which may look at the arguments and variables."""
    if "device:OCL" in device_name:
        device_name = host_copy.name_for(device_name)
    for key in "flat_args", "captured_inputs":
        given[key] = list(map(host_copy.copy_of, given[key]))
    return original(context, device_name=device_name, **given)


def _start_session(
    original: Function, session: Any, target: Any = "", graph: Any = None, config: Any = None
) -> Any:
    """TensorFlow would keep a graph of under four nodes from the pass."""
    if config is None or isinstance(config, tf.compat.v1.ConfigProto):
        given, config = config or eager_context.context().config, tf.compat.v1.ConfigProto()
        config.CopyFrom(given)
        options = config.graph_options.rewrite_options
        options.min_graph_nodes = options.min_graph_nodes or -1
    return original(session, target, graph, config)


def _is_for_session() -> bool:
    """A Session gives tf.xla.experimental.compile's nodes to XLA before any plugin sees them."""
    in_function = tf.compat.v1.get_default_graph().building_function
    return not in_function and bool(tf.config.get_visible_devices("OCL"))


def _add_to_cluster(original: Function, cluster: Any, op: Any) -> None:
    original(cluster, op)
    if _is_for_session():
        op._clear_attr(_xla_rewrite.CLUSTER)


def _leave_cluster(original: Function, *args: Any, **kwargs: Any) -> Any:
    return (tf.identity if _is_for_session() else original)(*args, **kwargs)


def _choose_jit(original: Function, trainer: Any) -> Any:
    """Keras would ask for XLA because there is a device, and so get it under a CPU scope."""
    return original(trainer) and not tf.config.list_physical_devices("OCL")


GROUPS: dict[str, Group] = {
    "jit-compile": {
        "tensorflow.python.eager.context": {
            "Context.call_function": _call,
            "Context.remove_function": _remove,
        }
    },
    "jit-compile-in-sessions": {
        "tensorflow.python.client.session": {"BaseSession.__init__": _start_session},
        "tensorflow.python.compiler.xla.xla": {"XLACompileContext.AddOp": _add_to_cluster},
        "tensorflow.compiler.jit.ops.xla_ops": {"xla_cluster_output": _leave_cluster},
    },
    "compiler-ir": {
        "tensorflow.python.eager.context": {"Context.get_compiler_ir": _get_compiler_ir}
    },
    "keras-jit-compile": {
        # The class is Trainer up to Keras 3.15.
        "keras.src.trainers.trainer": {"BaseTrainer|Trainer._resolve_auto_jit_compile": _choose_jit}
    },
}
