"""Kernel libraries, as Python functions."""

import functools
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfcl._op import Op, Plan
from tfcl._op.gradients import Tensors
from tfcl._op.signature import Attributes, Signature, parse_attributes, parse_tensors
from tfcl._plugin import calls, custom_node

# Tried for the sizes that are not known. A result's size is known if all that work agree on it.
_STAND_INS = (1, 2, 96, 1021)
_FIELDS = ("name", "inputs", "outputs", "attributes", "gradient", "types")


def _infer(node: custom_node.Node, inputs: Tensors) -> Sequence[Any]:
    if any(x.shape.rank is None for x in inputs):
        return ()
    static = all(x.shape.is_fully_defined() for x in inputs)
    found = []
    for stand_in in _STAND_INS[: 1 if static else None]:
        shapes = ([stand_in if size is None else size for size in x.shape] for x in inputs)
        described = list(map(calls.describe, node.Tin, shapes))
        answer = calls.ask(
            "infer", *calls.measured(custom_node.serialized(node)), *calls.counted(described)
        )
        if not answer.code:
            found.append([spec.shape for spec, _ in answer.tensors])
        elif static and answer.code == tf.errors.INVALID_ARGUMENT:
            raise ValueError(f"{node.op}: {answer.texts['error'][0]}")
    if len(found) < 2 and not static:
        return ()
    agreed = tf.TensorShape.most_specific_compatible_shape
    return [functools.reduce(agreed, shapes) for shapes in zip(*found, strict=True)]


def _plan(signature: Signature, inputs: Tensors, attributes: Attributes) -> Plan:
    text = signature.attribute_text(attributes)
    node = custom_node.Node(signature.name, *signature.types_for(inputs), text)
    return Plan(node, shapes=() if tf.executing_eagerly() else _infer(node, inputs))


def _op_of(entries: Sequence[Mapping[str, str]]) -> Op:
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
        has_room = len(signature.inputs) == len(inputs) + len(outputs) + len(grads)
        taken = {d.name: attributes[d.name] for d in signature.attributes if d.name in attributes}
        return backward(*inputs, *(outputs if has_room else ()), *grads, **taken)

    op.set_gradient(gradient)


class Library:
    """Has each op as an attribute: `CustomDiv` under that name, and as `custom_div`."""

    def __init__(self, path: str, entries: Sequence[Mapping[str, str]]) -> None:
        self._path = path
        names = dict.fromkeys(entry["name"] for entry in entries)
        self._ops = {name: _op_of([e for e in entries if e["name"] == name]) for name in names}
        for entry in entries:
            if entry["gradient"]:
                _set_gradient(self._ops[entry["name"]], self._ops[entry["gradient"]])
        words = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
        vars(self).update({words.sub("_", name).lower(): op for name, op in self._ops.items()})
        vars(self).update(self._ops)

    def __getattr__(self, name: str) -> Op:
        listed = ", ".join(vars(self).get("_ops", ()))
        raise AttributeError(f"the kernel library has no op {name}; it has {listed}")

    def __repr__(self) -> str:
        return f"<tfcl.Library {self._path}: {', '.join(self._ops)}>"


_loaded: dict[str, Library] = {}


def load_library(path: str | os.PathLike[str]) -> Library:
    """Loads a kernel library, which is native code. Loading one again gives the same ops."""
    resolved = os.path.realpath(path)
    texts = calls.ask("load", os.fsencode(resolved)).checked().texts
    if resolved not in _loaded:
        custom_node.places.cache_clear()
        rows = zip(*(texts[field] for field in _FIELDS), strict=True)
        _loaded[resolved] = Library(resolved, [dict(zip(_FIELDS, r, strict=True)) for r in rows])
    return _loaded[resolved]
