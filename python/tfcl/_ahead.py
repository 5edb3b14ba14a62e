"""Compiles a clustered graph for given shapes, node by node, through src/plugin/ahead.c."""

import ctypes
import graphlib
import hashlib
import itertools
import math
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.errors_impl import exception_type_from_error_code

from tfcl import _plugin
from tfcl._graph import CLUSTER_OP, ClusteredGraph

_MAX_RANK = 16
_PASSING_ON = ("Identity", "IdentityN", "NoOp")


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("dtype", ctypes.c_int),
        ("rank", ctypes.c_int64),
        ("dims", ctypes.c_int64 * _MAX_RANK),
        ("data", ctypes.c_void_p),
    )


_Receiver = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.POINTER(_Tensor))


class NeedsValuesError(Exception):
    """Shapes depend on values that are not known yet, and guessing them did not work."""


@dataclass(frozen=True)
class Value:
    """What is known of a tensor or variable before anything runs."""

    dtype: Any
    shape: tuple[int, ...]
    elements: bytes | None = None
    variable: int = 0
    """If not 0, tells this variable from the others."""
    origin: str = ""
    """A fingerprint of how it is computed."""

    @staticmethod
    def of(tensor: Any) -> "Value":
        known = math.prod(tensor.shape) <= _plugin.SMALL and tensor.dtype.is_numpy_compatible
        elements = np.asarray(tensor).tobytes() if known else None
        return Value(tensor.dtype, tuple(tensor.shape), elements)

    def as_c(self) -> _Tensor:
        if len(self.shape) > _MAX_RANK:
            raise tf.errors.UnimplementedError(None, None, f"tfcl takes at most {_MAX_RANK} axes")
        data = self.variable or ctypes.cast(self.elements or 0, ctypes.c_void_p)
        return _Tensor(self.dtype.as_datatype_enum, len(self.shape), self.shape, data)

    @staticmethod
    def from_c(tensor: _Tensor) -> "Value":
        dtype, shape = tf.as_dtype(tensor.dtype), tuple(tensor.dims[: tensor.rank])
        length = dtype.size * math.prod(shape)
        return Value(dtype, shape, ctypes.string_at(tensor.data, length) if tensor.data else None)


@dataclass
class Part:
    """The clusters of one device."""

    fingerprints: list[str] = field(default_factory=list)
    irs: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)


@dataclass
class Compiled:
    outputs: list[Value] = field(default_factory=list)
    parts: dict[str, Part] = field(default_factory=dict)
    guessed: bool = False
    """Whether some shape may depend on a value that had to be guessed."""


def _source_of(tensor: str) -> tuple[str, int]:
    node, _, output = tensor.lstrip("^").partition(":")
    return node, int(output or 0)


def _digest(*parts: str | bytes) -> str:
    digests = (hashlib.blake2b(p.encode() if isinstance(p, str) else p).digest() for p in parts)
    return hashlib.blake2b(b"".join(digests), digest_size=16).hexdigest()


class Compiler:
    """What it compiles stays in the memory cache for as long as it lives."""

    def __init__(self, graph: ClusteredGraph) -> None:
        self._graph = graph
        self._nodes = {node.name: node for node in graph.nodes}
        self._library = _plugin.loaded()
        self._library.tfcl_python_open.restype = ctypes.c_void_p
        self._kernels: dict[str, ctypes.c_void_p] = {}
        for node in graph.nodes:
            if node.name not in graph.inputs and node.op not in ("Const", *_PASSING_ON):
                self._kernels[node.name] = self._open(node)

    def _open(self, node: Any) -> ctypes.c_void_p:
        text = node.SerializeToString()
        kernel = ctypes.c_void_p(self._library.tfcl_python_open(text, ctypes.c_size_t(len(text))))
        weakref.finalize(self, self._library.tfcl_python_close, kernel).atexit = False
        if kernel and "OCL" in node.device:
            return kernel
        if kernel or ("OCL" not in node.device and node.op in _plugin.ops()):
            reason = "it is placed on the CPU, or has a type that tfcl lacks"
        elif node.op in _plugin.ops():
            reason = "its type is one that tfcl lacks, or it makes the host wait for the device"
        else:
            reason = "tfcl has no formula for it"
        message = f"{node.op} at node {node.name} cannot be compiled: {reason}"
        raise tf.errors.UnimplementedError(None, None, message)

    def _captured(self, position: int, tensor: Any) -> Value:
        variable = self._graph.variables.get(id(tensor))
        if variable is None:
            return Value(tensor.dtype, tuple(tensor.shape))
        shape = variable.shape if variable.shape.is_fully_defined() else variable.value().shape
        return Value(variable.dtype, tuple(shape), variable=position + 1)

    def compile(self, arguments: Sequence[Value]) -> Compiled:
        given = [*arguments, *map(self._captured, itertools.count(), self._graph.captured)]
        values = {
            name: [replace(value, origin=f"input {i}")]
            for i, (name, value) in enumerate(zip(self._graph.inputs, given, strict=True))
        }

        def value_of(tensor: str) -> Value:
            node, output = _source_of(tensor)
            return values[node][output]

        compiled = Compiled()
        edges = {name: [_source_of(x)[0] for x in node.input] for name, node in self._nodes.items()}
        for name in graphlib.TopologicalSorter(edges).static_order():
            node = self._nodes[name]
            inputs = [value_of(tensor) for tensor in node.input if not tensor.startswith("^")]
            if name in self._kernels:
                values[name] = self._compile_node(node, inputs, compiled)
            elif node.op == "Const":
                array = tf.make_ndarray(node.attr["value"].tensor)
                dtype, elements = tf.as_dtype(node.attr["dtype"].type), array.tobytes()
                origin = _digest(repr((dtype, array.shape)), elements)
                values[name] = [Value(dtype, array.shape, elements, origin=origin)]
            else:
                values.setdefault(name, inputs)
        compiled.outputs = [value_of(tensor) for tensor in self._graph.outputs]
        return compiled

    def _compile_node(self, node: Any, inputs: list[Value], compiled: Compiled) -> list[Value]:
        outputs: list[Value] = []
        texts: dict[bytes, list[str]] = {b"ir": [], b"source": []}

        def receive(what: bytes, text: bytes, tensor: Any) -> None:
            texts.setdefault(what, []).append(text.decode(errors="replace"))
            if tensor:
                outputs.append(Value.from_c(tensor.contents))

        index = tf.DeviceSpec.from_string(node.device).device_index
        arguments = (_Tensor * len(inputs))(*(value.as_c() for value in inputs))
        code = self._library.tfcl_python_compile(
            self._kernels[node.name], index, arguments, len(inputs), _Receiver(receive)
        )
        compiled.guessed |= b"guessed" in texts
        if code == tf.errors.INVALID_ARGUMENT and compiled.guessed:
            raise NeedsValuesError(*texts[b"error"])
        if code:
            raise exception_type_from_error_code(code)(None, None, *texts[b"error"])
        origin = _digest(*texts[b"fingerprint"], *(value.origin for value in inputs))
        if node.op == CLUSTER_OP:
            part = compiled.parts.setdefault(f"OCL:{index}", Part())
            part.fingerprints.append(origin)
            part.irs += texts[b"ir"]
            part.sources += texts[b"source"]
        return [replace(value, origin=f"{origin}:{i}") for i, value in enumerate(outputs)]
