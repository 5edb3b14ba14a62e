"""tfcl.implement(), and the callback through which the plugin traces an implementation."""

import _thread
import ctypes
import itertools
import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.python.eager import context
from tensorflow.python.framework import op_def_registry

from tfcl import _plugin
from tfcl._op.signature import parse_types, with_attributes
from tfcl._plugin import calls, custom_node, graph_pass

_TraceCallback = ctypes.CFUNCTYPE(
    None,
    ctypes.c_void_p,
    ctypes.c_void_p,
    ctypes.c_size_t,
    ctypes.POINTER(calls.TensorInfo),
    ctypes.c_int,
)
_callbacks: list[Any] = []  # Kept alive, since the plugin holds them until the process exits.


class _Implementation(ctypes.Structure):
    _fields_ = (
        ("op_def", ctypes.c_char_p),
        ("length", ctypes.c_size_t),
        ("types", ctypes.c_uint32),
        ("constant_inputs", ctypes.c_uint32),
        ("identity", ctypes.c_char_p),
        ("trace", _TraceCallback),
    )


def _python_value(attr: Any) -> Any:
    readers: dict[str, Callable[[Any], Any]] = {
        "s": lambda text: text.decode(errors="surrogateescape"),
        "type": tf.as_dtype,
        "shape": tf.TensorShape,
        "tensor": tf.make_ndarray,
    }
    kind = attr.WhichOneof("value")
    if kind != "list":
        return readers.get(kind, lambda x: x)(getattr(attr, kind))
    lists = attr.list.ListFields()
    return [readers.get(field.name, lambda x: x)(item) for field, items in lists for item in items]


def _trace(op_def: Any, fn: Callable[..., Any], node: Any, specs: Sequence[Any]) -> Any:
    attributes = {
        a.name: _python_value(node.attr.get(a.name, a.default_value)) for a in op_def.attr
    }

    def implementation(*flat: Any) -> Any:
        rest, inputs = iter(flat), []
        for arg in op_def.input_arg:
            count = attributes.get(arg.number_attr, len(attributes.get(arg.type_list_attr, ())))
            is_list = arg.number_attr or arg.type_list_attr
            inputs.append(list(itertools.islice(rest, count)) if is_list else next(rest))
        return [tf.convert_to_tensor(y) for y in tf.nest.flatten(fn(inputs, attributes))]

    return tf.function(implementation).get_concrete_function(*specs)


def _as_graph_def(traced: Any) -> Any:
    """Returns a trace's nodes, with calls inlined, captures as constants, _Args and _Retvals."""
    if any(x.dtype == tf.resource for x in traced.captured_inputs):
        raise ValueError("it uses a variable")
    graph = traced.graph.as_graph_def()
    if graph.library.function:
        graph = graph_pass.inline_calls(
            graph, [x.op.name for x in (*traced.inputs, *traced.outputs)]
        )
    nodes = {node.name: custom_node.unwrap(node) for node in graph.node}
    count = len(traced.inputs) - len(traced.captured_inputs)
    for k, x in enumerate(traced.inputs[:count]):
        nodes[x.op.name].op, nodes[x.op.name].attr["index"].i = "_Arg", k
    for x, value in zip(traced.inputs[count:], traced.captured_inputs, strict=True):
        nodes[x.op.name].op = "Const"
        nodes[x.op.name].attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value.numpy()))
    result = GraphDef(node=nodes.values())
    for k, y in enumerate(traced.outputs):
        result.node.add(name=f"tfcl_result/{k}", op="_Retval", input=[y.name])
    return result


def _make_trace_callback(op_def: Any, fn: Callable[..., Any]) -> Any:
    def trace(out: int, data: int, length: int, inputs: Any, count: int) -> None:
        try:
            node = NodeDef.FromString(ctypes.string_at(data, length))
            traced = _trace(op_def, fn, node, [inputs[k].spec for k in range(count)])
            failed, reply = False, _as_graph_def(traced).SerializeToString()
        except KeyboardInterrupt:
            return _thread.interrupt_main()
        except Exception as error:
            failed, reply = True, f"{type(error).__name__}: {error}".encode(errors="replace")
        _plugin.library().tfcl_python_trace_done(
            ctypes.c_void_p(out), failed, *calls.with_length(reply)
        )

    _callbacks.append(_TraceCallback(trace))
    return _callbacks[-1]


def _validated_op_def(op_name: str) -> Any:
    op_def = op_def_registry.get(op_name)
    if op_def is None:
        raise ValueError(f"TensorFlow has no op {op_name!r}; tf.load_op_library() must come first")
    if op_name.startswith("Tfcl"):
        raise ValueError(f"{op_name} is tfcl's own")
    for arg in (*op_def.input_arg, *op_def.output_arg):
        if arg.is_ref or (arg.type and tf.as_dtype(arg.type) not in calls.DTYPES):
            raise TypeError(f"{op_name} cannot run on the device: {arg.name} is not real-valued")
    if not op_def.output_arg or not _plugin.is_math(op_name):
        raise ValueError(f"{op_name} computes no tensor")
    return op_def


def implement(
    op_name: str, fn: Callable[..., Any], *, types: Any = None, constants: str | Iterable[str] = ()
) -> None:
    """Runs a registered TensorFlow op on the device as `fn`, made of TensorFlow or custom ops.

    `fn` gets the op's inputs, and by name those attributes that it has a parameter for. `types`
    limits the op's main type; `constants` names the inputs whose values determine shapes.
    """
    op_def, allowed = _validated_op_def(op_name), parse_types(types)
    names = [arg.name for arg in op_def.input_arg]
    wrapped = with_attributes(fn, f"the implementation of {op_name}", names)
    constant_inputs = {constants} if isinstance(constants, str) else set(constants)
    for unknown in constant_inputs - set(names):
        raise ValueError(f"constants= names {unknown!r}, and {op_name} has {', '.join(names)}")
    if not _plugin.devices():
        return
    implementation = _Implementation(
        *calls.with_length(op_def.SerializeToString()),
        sum(1 << bit for bit, dtype in enumerate(calls.DTYPES) if dtype in allowed),
        sum(1 << names.index(name) for name in constant_inputs),
        uuid.uuid4().hex.encode(),
        _make_trace_callback(op_def, wrapped),
    )
    calls.call("implement", ctypes.byref(implementation)).checked()
    context.context().clear_kernel_cache()  # The cache would keep the op on the CPU.
