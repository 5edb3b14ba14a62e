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

from tfcl import _plugin
from tfcl._plugin import calls
from tfcl._plugin.graph_pass import CLUSTER_OP, ClusteredGraph, source_of

_PASSING_ON = ("Identity", "IdentityN", "NoOp")


def digest(*parts: object) -> str:
    each = (hashlib.blake2b(p if isinstance(p, bytes) else repr(p).encode()) for p in parts)
    return hashlib.blake2b(b"".join(h.digest() for h in each), digest_size=16).hexdigest()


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

    def as_c(self) -> calls.Described:
        elements = ctypes.cast(ctypes.c_char_p(self.elements), ctypes.c_void_p)
        return calls.describe(self.dtype, self.shape, self.variable or elements)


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
        text = calls.measured(node.SerializeToString())
        kernel = ctypes.c_void_p(self._library.tfcl_python_open(*text))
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
            node, output = source_of(tensor)
            return values[node][output]

        compiled = Compiled()
        edges = {name: [source_of(x)[0] for x in node.input] for name, node in self._nodes.items()}
        for name in graphlib.TopologicalSorter(edges).static_order():
            node = self._nodes[name]
            inputs = [value_of(tensor) for tensor in node.input if not tensor.startswith("^")]
            if name in self._kernels:
                values[name] = self._compile_node(node, inputs, compiled)
            elif node.op == "Const":
                array = tf.make_ndarray(node.attr["value"].tensor)
                dtype, elements = tf.as_dtype(node.attr["dtype"].type), array.tobytes()
                origin = digest(dtype, array.shape, elements)
                values[name] = [Value(dtype, array.shape, elements, origin=origin)]
            else:
                values.setdefault(name, inputs)
        compiled.outputs = [value_of(tensor) for tensor in self._graph.outputs]
        return compiled

    def _compile_node(self, node: Any, inputs: list[Value], compiled: Compiled) -> list[Value]:
        index = tf.DeviceSpec.from_string(node.device).device_index
        arguments = calls.counted([value.as_c() for value in inputs])
        answer = calls.ask("compile", self._kernels[node.name], index, *arguments)
        compiled.guessed |= "guessed" in answer.texts
        if answer.code == tf.errors.INVALID_ARGUMENT and compiled.guessed:
            raise NeedsValuesError(*answer.texts["error"])
        texts = answer.checked().texts
        origin = digest(*texts["fingerprint"], *(value.origin for value in inputs))
        if node.op == CLUSTER_OP:
            part = compiled.parts.setdefault(f"OCL:{index}", Part())
            part.fingerprints.append(origin)
            part.irs += texts["ir"]
            part.sources += texts["source"]
        return [
            Value(spec.dtype, tuple(spec.shape), elements, origin=f"{origin}:{i}")
            for i, (spec, elements) in enumerate(answer.tensors)
        ]
