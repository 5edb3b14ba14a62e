"""One TfclCustom node: runs it eagerly, or adds it to a graph. See docs/formats.md."""

import functools
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, fields
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.python.eager import context, execute
from tensorflow.python.framework import op_def_library

from tfcl._plugin import calls

OP = "TfclCustom"
NODE_ATTR = "_tfcl"
"""The attribute of a fallback's call that holds the serialized TfclCustom node."""


@dataclass(frozen=True)
class Node:
    """The node's attributes. Saved models store these names."""

    op: str
    Tin: tuple[Any, ...]
    Tout: tuple[Any, ...]
    attributes: str
    inputs: str = ""
    outputs: str = ""
    scratch: str = ""
    zeroed: str = ""
    header: str = ""
    elementwise: str = ""
    kernel: str = ""
    module: str = ""
    guarded: bool = False
    programs: bytes = b""


@functools.lru_cache(1024)
def _attrs(node: Node) -> dict[str, Any]:
    attrs = {f.name: getattr(node, f.name) for f in fields(node)}
    attrs["format"] = 2 if node.programs else 1
    return attrs | {
        key: [t.as_datatype_enum for t in getattr(node, key)] for key in ("Tin", "Tout")
    }


@functools.lru_cache(1024)
def serialize(node: Node) -> bytes:
    message = NodeDef(op=OP)
    for key, value in _attrs(node).items():
        if key == "programs" and not value:
            continue  # Readers of format 1 do not know it.
        if isinstance(value, list):
            message.attr[key].list.type.extend(value)
        elif isinstance(value, str | bytes):
            message.attr[key].s = tf.compat.as_bytes(value)
        else:
            setattr(message.attr[key], "b" if isinstance(value, bool) else "i", value)
    return bytes(message.SerializeToString(deterministic=True))


@functools.lru_cache(1024)
def capabilities(node: Node) -> frozenset[str]:
    """Trusts the node. Returns where it runs ("device", "cpu"), and "known" if its op exists."""
    return frozenset(calls.call("trust", *calls.with_length(serialize(node))).checked().texts)


@functools.cache
def _has_device() -> bool:
    return bool(tf.config.list_logical_devices("OCL"))


def runs_on_device(node: Node) -> bool:
    """Returns whether an eager call in the current device scope runs on an OpenCL device."""
    scope_allows = context.context().device_spec.device_type != "CPU"
    return scope_allows and "device" in capabilities(node) and _has_device()


def apply(node: Node, inputs: Sequence[Any], sizes: Any) -> list[Any]:
    if "known" not in capabilities(node):
        raise RuntimeError(f"{node.op} has no fallback, and tfcl is disabled or could not start")
    attrs = _attrs(node)
    if not tf.executing_eagerly():
        explicit_attrs = {key: value for key, value in attrs.items() if key != "Tin"}
        outputs = op_def_library.apply_op(
            OP, node.op.strip("_"), operands=inputs, sizes=sizes, **explicit_attrs
        )
        return list(outputs)
    flat = tuple(item for pair in attrs.items() for item in pair)
    with nullcontext() if runs_on_device(node) else tf.device("/device:CPU:0"):
        return list(execute.execute(OP, len(node.Tout), [*inputs, sizes], flat, context.context()))


def apply_with_fallback(node: Node, inputs: Sequence[Any], sizes: Any, fallback: Any) -> list[Any]:
    """Adds a call of the traced fallback, which the graph pass may replace with the node.

    The call is a Case with one branch, because TensorFlow would inline a plain call before the
    pass, or prune its arguments and results.
    """
    capabilities(node)
    outputs = tf.raw_ops.StatelessCase(
        branch_index=0,
        input=[*inputs, sizes, *fallback.captured_inputs],
        Tout=node.Tout,
        branches=[fallback],
        output_shapes=[y.shape for y in fallback.outputs],
        name=node.op.strip("_"),
    )
    call = outputs[0].op
    call._set_attr(NODE_ATTR, AttrValue(s=serialize(node)))
    call._set_attr(f"{NODE_ATTR}_captures", AttrValue(i=len(fallback.captured_inputs)))
    return list(outputs)


def unwrap(call: Any) -> Any:
    """Returns the TfclCustom NodeDef in a call from apply_with_fallback(), or else the argument."""
    if NODE_ATTR not in call.attr:
        return call
    node = NodeDef.FromString(call.attr[NODE_ATTR].s)
    node.name = call.name
    node.input.extend(call.input[1 : 2 + len(node.attr["Tin"].list.type)])
    return node
