"""tfcl.implement(), and the tracing that src/plugin/implemented.c asks for."""

import _thread
import ctypes
import graphlib
import itertools
import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import op_def_registry

from tfcl import _plugin
from tfcl._op.signature import parse_types, taking_attributes
from tfcl._plugin import calls, custom_node, graph_pass

_Tracer = ctypes.CFUNCTYPE(
    None,
    ctypes.c_void_p,
    ctypes.c_void_p,
    ctypes.c_size_t,
    ctypes.POINTER(calls.Described),
    ctypes.c_int,
)
_tracers: list[Any] = []  # The plugin keeps them for good.


class _Implementing(ctypes.Structure):
    _fields_ = (
        ("schema", ctypes.c_char_p),
        ("length", ctypes.c_size_t),
        ("types", ctypes.c_uint32),
        ("fixed", ctypes.c_uint32),
        ("identity", ctypes.c_char_p),
        ("trace", _Tracer),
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


def _trace(schema: Any, fn: Callable[..., Any], node: Any, specs: Sequence[Any]) -> Any:
    attributes = {
        a.name: _python_value(node.attr.get(a.name, a.default_value)) for a in schema.attr
    }

    def implementation(*flat: Any) -> Any:
        rest, inputs = iter(flat), []
        for arg in schema.input_arg:
            count = attributes.get(arg.number_attr, len(attributes.get(arg.type_list_attr, ())))
            is_list = arg.number_attr or arg.type_list_attr
            inputs.append(list(itertools.islice(rest, count)) if is_list else next(rest))
        return [tf.convert_to_tensor(y) for y in tf.nest.flatten(fn(inputs, attributes))]

    return tf.function(implementation).get_concrete_function(*specs)


def _as_cluster(traced: Any) -> Any:
    """In the format of src/plugin/outline.c. Nodes that no result is computed from are left out."""
    if any(x.dtype == tf.resource for x in traced.captured_inputs):
        raise ValueError("it uses a variable")
    graph = traced.graph.as_graph_def()
    if graph.library.function:
        graph = graph_pass.inline_calls(
            graph, [x.op.name for x in (*traced.inputs, *traced.outputs)]
        )
    nodes = {node.name: custom_node.carried_by(node) for node in graph.node}
    arguments = traced.inputs[: len(traced.inputs) - len(traced.captured_inputs)]
    for x, value in zip(traced.inputs[len(arguments) :], traced.captured_inputs, strict=True):
        nodes[x.op.name].op = "Const"
        nodes[x.op.name].attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value.numpy()))

    def operands(name: str) -> list[tuple[str, int]]:
        return [graph_pass.source_of(x) for x in nodes[name].input if not x.startswith("^")]

    edges: dict[str, list[str]] = {}
    pending = [y.op.name for y in traced.outputs]
    while pending:
        if (name := pending.pop()) not in edges:
            edges[name] = [source for source, _ in operands(name)]
            pending += edges[name]

    body = tf.compat.v1.GraphDef()
    starts = {x.op.name: (-1, k) for k, x in enumerate(arguments)}

    def wire(name: str, output: int) -> tuple[int, int]:
        return starts[name][0], starts[name][1] + output

    for name in graphlib.TopologicalSorter(edges).static_order():
        if name not in starts:
            starts[name] = len(body.node), 0
            wires = ["{}:{}".format(*wire(*operand)) for operand in operands(name)]
            body.node.add(name=name, op=nodes[name].op, input=wires, attr=nodes[name].attr)
    cluster = tf.compat.v1.NodeDef(op=graph_pass.CLUSTER_OP)
    cluster.attr["N"].i = 0
    cluster.attr["computation"].s = body.SerializeToString()
    cluster.attr["Tdevice"].list.type.extend(x.dtype.as_datatype_enum for x in arguments)
    for y in traced.outputs:
        cluster.attr["Tdevice_out"].list.type.append(y.dtype.as_datatype_enum)
        cluster.attr["results"].list.i.extend(wire(y.op.name, y.value_index))
    return cluster


def _tracer(schema: Any, fn: Callable[..., Any]) -> Any:
    def trace(answer: int, data: int, length: int, inputs: Any, count: int) -> None:
        try:
            node = tf.compat.v1.NodeDef.FromString(ctypes.string_at(data, length))
            traced = _trace(schema, fn, node, [inputs[k].spec for k in range(count)])
            failed, reply = False, _as_cluster(traced).SerializeToString()
        except KeyboardInterrupt:
            return _thread.interrupt_main()
        except Exception as error:
            failed, reply = True, f"{type(error).__name__}: {error}".encode(errors="replace")
        _plugin.loaded().tfcl_python_answer(ctypes.c_void_p(answer), failed, *calls.measured(reply))

    _tracers.append(_Tracer(trace))
    return _tracers[-1]


def _schema_of(op_name: str) -> Any:
    schema = op_def_registry.get(op_name)
    if schema is None:
        raise ValueError(f"TensorFlow has no op {op_name!r}; tf.load_op_library() must come first")
    if op_name in _plugin.ops() or op_name.startswith("Tfcl"):
        raise ValueError(f"tfcl has {op_name}; a library on TFCL_KERNEL_PATH may replace it")
    for arg in (*schema.input_arg, *schema.output_arg):
        if arg.is_ref or (arg.type and tf.as_dtype(arg.type) not in calls.DTYPES):
            raise TypeError(f"{op_name} cannot run on the device: its {arg.name} is no real tensor")
    if not schema.output_arg or not _plugin.is_math(op_name):
        raise ValueError(f"{op_name} computes no tensor")
    return schema


def implement(
    op_name: str, fn: Callable[..., Any], *, types: Any = None, constants: str | Iterable[str] = ()
) -> None:
    """Makes an op that TensorFlow knows run on the device, as `fn` of TensorFlow or custom ops.

    `fn` gets the op's inputs, and by name those attributes that it has a parameter for. `types`
    limits the op's main type; `constants` names the inputs whose values decide shapes.
    """
    schema, wrapped = _schema_of(op_name), taking_attributes(fn)
    allowed = parse_types(types)
    names = [arg.name for arg in schema.input_arg]
    fixed = {constants} if isinstance(constants, str) else set(constants)
    for unknown in fixed - set(names):
        raise ValueError(f"constants= names {unknown!r}, and {op_name} has {', '.join(names)}")
    if not _plugin.devices():
        return
    given = _Implementing(
        *calls.measured(schema.SerializeToString()),
        sum(1 << bit for bit, dtype in enumerate(calls.DTYPES) if dtype in allowed),
        sum(1 << names.index(name) for name in fixed),
        uuid.uuid4().hex.encode(),
        _tracer(schema, wrapped),
    )
    calls.ask("implement", ctypes.byref(given)).checked()
    context.context().clear_kernel_cache()  # It remembers where the op has run.
