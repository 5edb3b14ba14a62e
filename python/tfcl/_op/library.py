"""tfcl.load_library(): exposes the ops of a native kernel library as Python callables."""

import functools
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfcl._op import CallPlan, Op
from tfcl._op.gradients import Tensors
from tfcl._op.signature import Attributes, Signature, parse_attributes, parse_tensors
from tfcl._plugin import calls, custom_node

# Substituted for dynamic dimensions. An output dimension is static if all valid samples agree.
_SAMPLE_SIZES = (1, 2, 96, 1021)
_FIELDS = ("name", "inputs", "outputs", "attributes", "gradient", "types")


def _infer_shapes(node: custom_node.Node, inputs: Tensors) -> Sequence[Any]:
    if any(x.shape.rank is None for x in inputs):
        return ()
    static = all(x.shape.is_fully_defined() for x in inputs)
    serialized, inferred = calls.with_length(custom_node.serialize(node)), []
    for sample in _SAMPLE_SIZES[: 1 if static else None]:
        shapes = ([sample if size is None else size for size in x.shape] for x in inputs)
        infos = list(map(calls.tensor_info, node.Tin, shapes))
        reply = calls.call("infer_shapes", *serialized, *calls.with_count(infos))
        if not reply.code:
            inferred.append([spec.shape for spec, _ in reply.tensors])
        elif static and reply.code == tf.errors.INVALID_ARGUMENT:
            raise ValueError(f"{node.op}: {reply.texts['error'][0]}")
    if len(inferred) < 2 and not static:
        return ()
    common_shape = tf.TensorShape.most_specific_compatible_shape
    return [functools.reduce(common_shape, shapes) for shapes in zip(*inferred, strict=True)]


def _plan(signature: Signature, inputs: Tensors, attributes: Attributes) -> CallPlan:
    text = signature.format_attributes(attributes)
    node = custom_node.Node(signature.name, *signature.resolve_types(inputs), text)
    return CallPlan(node, shapes=() if tf.executing_eagerly() else _infer_shapes(node, inputs))


def _make_op(entries: Sequence[Mapping[str, str]]) -> Op:
    first = entries[0]
    masks = [int(entry["types"]) for entry in entries]
    signature = Signature(
        first["name"],
        parse_tensors(first["inputs"]),
        parse_tensors(first["outputs"]),
        parse_attributes(first["attributes"]),
        [dtype for bit, dtype in enumerate(calls.DTYPES) if any(m >> bit & 1 for m in masks)],
    )
    signature.check()
    return Op(signature, functools.partial(_plan, signature))


def _set_gradient(op: Op, backward: Op) -> None:
    signature = backward._signature

    def gradient(inputs: Tensors, outputs: Tensors, grads: Tensors, /, **attributes: Any) -> Any:
        takes_outputs = len(signature.inputs) == len(inputs) + len(outputs) + len(grads)
        attrs = {d.name: attributes[d.name] for d in signature.attributes if d.name in attributes}
        return backward(*inputs, *(outputs if takes_outputs else ()), *grads, **attrs)

    op.set_gradient(gradient)


class Library:
    """Has each op as an attribute: `CustomDiv` under that name, and as `custom_div`."""

    def __init__(self, path: str, entries: Sequence[Mapping[str, str]]) -> None:
        self._path = path
        names = dict.fromkeys(entry["name"] for entry in entries)
        self._ops = {name: _make_op([e for e in entries if e["name"] == name]) for name in names}
        for entry in entries:
            if entry["gradient"]:
                _set_gradient(self._ops[entry["name"]], self._ops[entry["gradient"]])
        boundary = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
        vars(self).update({boundary.sub("_", name).lower(): op for name, op in self._ops.items()})
        vars(self).update(self._ops)

    def __getattr__(self, name: str) -> Op:
        names = ", ".join(vars(self).get("_ops", ()))
        raise AttributeError(f"the kernel library has no op {name}; it has {names}")

    def __repr__(self) -> str:
        return f"<tfcl.Library {self._path}: {', '.join(self._ops)}>"


_loaded: dict[str, Library] = {}


def load_library(path: str | os.PathLike[str]) -> Library:
    """Loads a kernel library, which is native code. Loading it again returns the same ops."""
    resolved = os.path.realpath(path)
    texts = calls.call("load_library", os.fsencode(resolved)).checked().texts
    if resolved not in _loaded:
        custom_node.capabilities.cache_clear()
        rows = zip(*(texts[field] for field in _FIELDS), strict=True)
        _loaded[resolved] = Library(resolved, [dict(zip(_FIELDS, r, strict=True)) for r in rows])
    return _loaded[resolved]
