"""Ahead-of-time compilation: propagates shapes through a clustered graph, compiling each node."""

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
from tfcl._plugin.graph_pass import CLUSTER_OP, ClusteredGraph, parse_input

_FORWARDING_OPS = ("Identity", "IdentityN", "NoOp")


def digest(*parts: object) -> str:
    each = (hashlib.blake2b(p if isinstance(p, bytes) else repr(p).encode()) for p in parts)
    return hashlib.blake2b(b"".join(h.digest() for h in each), digest_size=16).hexdigest()


class NeedsValuesError(Exception):
    """Shapes depend on run-time values, and compiling with guessed values failed."""


@dataclass(frozen=True)
class Value:
    """An abstract value: what is known of a tensor or variable at compile time."""

    dtype: Any
    shape: tuple[int, ...]
    data: bytes | None = None
    variable: int = 0
    """For a variable, an id that is unique in the graph. Otherwise 0."""
    fingerprint: str = ""
    """A hash of the computation that produces the value."""

    @staticmethod
    def from_tensor(tensor: Any) -> "Value":
        known = math.prod(tensor.shape) <= _plugin.HOST_LIMIT and tensor.dtype.is_numpy_compatible
        data = np.asarray(tensor).tobytes() if known else None
        return Value(tensor.dtype, tuple(tensor.shape), data)

    def to_c(self) -> calls.TensorInfo:
        data = ctypes.cast(ctypes.c_char_p(self.data), ctypes.c_void_p)
        return calls.tensor_info(self.dtype, self.shape, self.variable or data)


@dataclass
class DeviceClusters:
    """The compiled clusters of one device."""

    fingerprints: list[str] = field(default_factory=list)
    irs: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)


@dataclass
class Compiled:
    outputs: list[Value] = field(default_factory=list)
    per_device: dict[str, DeviceClusters] = field(default_factory=dict)
    guessed: bool = False
    """Whether some shape may depend on a value that had to be guessed."""


class Compiler:
    """Compiles a clustered graph. Its executables stay in the memory cache while it is alive."""

    def __init__(self, graph: ClusteredGraph) -> None:
        self._graph = graph
        self._nodes = {node.name: node for node in graph.nodes}
        self._library = _plugin.library()
        self._library.tfcl_python_create_kernel.restype = ctypes.c_void_p
        self._kernels: dict[str, ctypes.c_void_p] = {}
        for node in graph.nodes:
            if node.op == CLUSTER_OP and (loops := node.attr["loops"].s.decode()):
                message = f"control flow cannot be compiled in {loops.splitlines()[0]}"
                raise tf.errors.UnimplementedError(None, None, message)
        for node in graph.nodes:
            if node.name not in graph.inputs and node.op not in ("Const", *_FORWARDING_OPS):
                self._kernels[node.name] = self._create_kernel(node)

    def _create_kernel(self, node: Any) -> ctypes.c_void_p:
        serialized = calls.with_length(node.SerializeToString())
        kernel = ctypes.c_void_p(self._library.tfcl_python_create_kernel(*serialized))
        weakref.finalize(self, self._library.tfcl_python_delete_kernel, kernel).atexit = False
        if kernel and "OCL" in node.device:
            return kernel
        if kernel or ("OCL" not in node.device and node.op in _plugin.ops()):
            reason = "it is placed on the CPU, or has an unsupported type"
        elif node.op in _plugin.ops():
            reason = "its type is unsupported, or it makes the host wait for the device"
        else:
            reason = "tfcl has no formula for it"
        message = f"{node.op} at node {node.name} cannot be compiled: {reason}"
        raise tf.errors.UnimplementedError(None, None, message)

    def _captured_value(self, position: int, tensor: Any) -> Value:
        variable = self._graph.variables.get(id(tensor))
        if variable is None:
            return Value(tensor.dtype, tuple(tensor.shape))
        shape = variable.shape if variable.shape.is_fully_defined() else variable.value().shape
        return Value(variable.dtype, tuple(shape), variable=position + 1)

    def compile(self, arguments: Sequence[Value]) -> Compiled:
        args = [*arguments, *map(self._captured_value, itertools.count(), self._graph.captured)]
        values = {
            name: [replace(value, fingerprint=f"input {i}")]
            for i, (name, value) in enumerate(zip(self._graph.inputs, args, strict=True))
        }

        def value_of(tensor: str) -> Value:
            node, output = parse_input(tensor)
            return values[node][output]

        compiled = Compiled()
        edges = {
            name: [parse_input(x)[0] for x in node.input] for name, node in self._nodes.items()
        }
        for name in graphlib.TopologicalSorter(edges).static_order():
            node = self._nodes[name]
            inputs = [value_of(tensor) for tensor in node.input if not tensor.startswith("^")]
            if name in self._kernels:
                values[name] = self._compile_node(node, inputs, compiled)
            elif node.op == "Const":
                array = tf.make_ndarray(node.attr["value"].tensor)
                dtype, data = tf.as_dtype(node.attr["dtype"].type), array.tobytes()
                fingerprint = digest(dtype, array.shape, data)
                values[name] = [Value(dtype, array.shape, data, fingerprint=fingerprint)]
            else:
                values.setdefault(name, inputs)
        compiled.outputs = [value_of(tensor) for tensor in self._graph.outputs]
        return compiled

    def _compile_node(self, node: Any, inputs: list[Value], compiled: Compiled) -> list[Value]:
        index = tf.DeviceSpec.from_string(node.device).device_index
        arguments = calls.with_count([value.to_c() for value in inputs])
        reply = calls.call("compile", self._kernels[node.name], index, *arguments)
        compiled.guessed |= "guessed" in reply.texts
        if reply.code == tf.errors.INVALID_ARGUMENT and compiled.guessed:
            raise NeedsValuesError(*reply.texts["error"])
        texts = reply.checked().texts
        fingerprint = digest(*texts["fingerprint"], *(value.fingerprint for value in inputs))
        if node.op == CLUSTER_OP:
            clusters = compiled.per_device.setdefault(f"OCL:{index}", DeviceClusters())
            clusters.fingerprints.append(fingerprint)
            clusters.irs += texts["ir"]
            clusters.sources += texts["source"]
        return [
            Value(spec.dtype, tuple(spec.shape), data, fingerprint=f"{fingerprint}:{i}")
            for i, (spec, data) in enumerate(reply.tensors)
        ]
