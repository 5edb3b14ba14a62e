"""Makes `jit_compile=True` use tfcl's compiler, since XLA does not support OpenCL devices.

A function is traced, loaded and saved exactly as without tfcl. When it is called, a rewritten copy
that needs no XLA runs instead. In a Session and in tf.data, the graph pass repairs the calls.
"""

import threading
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf.config_pb2 import ConfigProto
from tensorflow.python.eager import context as eager_context
from tensorflow.python.framework.ops import get_default_graph

from tfcl import _xla_rewrite
from tfcl._patches import Function, Group
from tfcl._plugin import host_copy

# For each function called so far, the names of its rewritten callees and, last, of its own rewrite.
_rewrites: dict[bytes, list[bytes]] = {}
_rewrite_lock = threading.RLock()


def _rewrite_once(context: Any, name: bytes) -> list[bytes]:
    with _rewrite_lock:
        if name not in _rewrites:
            functions = []
            if context.get_visible_devices("OCL"):
                functions = _xla_rewrite.rewrite_functions(name.decode(), context.get_function_def)
            for function in functions:
                context.add_function_def(function)
            _rewrites[name] = [function.signature.name.encode() for function in functions]
        return _rewrites[name]


def _xla_can_run(context: Any, inputs: list[Any]) -> bool:
    in_other_scope = context.device_spec.device_type not in (None, "OCL")
    return in_other_scope and not any(map(host_copy.is_device_variable, inputs))


def _call(original: Function, context: Any, name: bytes, inputs: list[Any], count: int) -> Any:
    rewrites = _rewrites[name] if name in _rewrites else _rewrite_once(context, name)
    if rewrites and not _xla_can_run(context, inputs):
        name = rewrites[-1]
    return original(context, name, inputs, count)


def _remove(original: Function, context: Any, name: Any) -> Any:
    for rewrite in _rewrites.pop(name if isinstance(name, bytes) else name.encode(), ()):
        original(context, rewrite)
    return original(context, name)


def _get_compiler_ir(original: Function, context: Any, *, device_name: str, **kwargs: Any) -> Any:
    """Returns XLA's IR for the CPU. XLA may read arguments and variables, so they are copied."""
    if "device:OCL" in device_name:
        device_name = host_copy.host_device_name(device_name)
    for key in "flat_args", "captured_inputs":
        kwargs[key] = list(map(host_copy.to_host, kwargs[key]))
    return original(context, device_name=device_name, **kwargs)


def _init_session(
    original: Function, session: Any, target: Any = "", graph: Any = None, config: Any = None
) -> Any:
    """Lowers `min_graph_nodes`, or Grappler would skip the pass for graphs of under four nodes."""
    if config is None or isinstance(config, ConfigProto):
        base, config = config or eager_context.context().config, ConfigProto()
        config.CopyFrom(base)
        options = config.graph_options.rewrite_options
        options.min_graph_nodes = options.min_graph_nodes or -1
    return original(session, target, graph, config)


def _is_building_session_graph() -> bool:
    """A Session hands tf.xla.experimental.compile's nodes to XLA before any plugin sees them."""
    in_function = get_default_graph().building_function
    return not in_function and bool(tf.config.get_visible_devices("OCL"))


def _add_to_cluster(original: Function, cluster: Any, op: Any) -> None:
    original(cluster, op)
    if _is_building_session_graph():
        op._clear_attr(_xla_rewrite.XLA_CLUSTER_ATTR)


def _cluster_output(original: Function, *args: Any, **kwargs: Any) -> Any:
    return (tf.identity if _is_building_session_graph() else original)(*args, **kwargs)


def _auto_jit(original: Function, trainer: Any) -> Any:
    """Turns "auto" off. Keras would enable it for any device, and get XLA under a CPU scope."""
    return original(trainer) and not tf.config.list_physical_devices("OCL")


GROUPS: dict[str, Group] = {
    "jit-compile": {
        "tensorflow.python.eager.context": {
            "Context.call_function": _call,
            "Context.remove_function": _remove,
        }
    },
    "jit-compile-in-sessions": {
        "tensorflow.python.client.session": {"BaseSession.__init__": _init_session},
        "tensorflow.python.compiler.xla.xla": {"XLACompileContext.AddOp": _add_to_cluster},
        "tensorflow.compiler.jit.ops.xla_ops": {"xla_cluster_output": _cluster_output},
    },
    "compiler-ir": {
        "tensorflow.python.eager.context": {"Context.get_compiler_ir": _get_compiler_ir}
    },
    "keras-jit-compile": {
        # The class is Trainer up to Keras 3.15.
        "keras.src.trainers.trainer": {"BaseTrainer|Trainer._resolve_auto_jit_compile": _auto_jit}
    },
}
