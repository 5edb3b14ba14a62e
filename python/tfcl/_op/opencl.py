"""Custom ops that are written in OpenCL C, from Python."""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import tensorflow as tf

from tfcl._op import Op, Plan
from tfcl._op.gradients import Tensors
from tfcl._op.signature import (
    Attributes,
    Declaration,
    Signature,
    as_text,
    parse_attributes,
    parse_tensors,
    parse_types,
    taking_attributes,
)
from tfcl._plugin import custom_node

Function = Callable[..., Any]


def _signature(name: str, inputs: str, outputs: str, attrs: str, types: Any) -> Signature:
    tensors = parse_tensors(inputs), parse_tensors(outputs)
    return Signature(name, *tensors, parse_attributes(attrs), parse_types(types))


def _checked_source(body: str, header: str) -> tuple[str, str]:
    if not isinstance(body, str) or not isinstance(header, str):
        raise TypeError("the body and the header are strings of OpenCL C")
    if not body.strip() or "\0" in body + header:
        raise ValueError("the body is empty, or the source has a null character")
    return body.removeprefix("\ufeff"), header.removeprefix("\ufeff")  # A file's byte-order mark.


def _node_for(
    signature: Signature, inputs: Tensors, attributes: str, **source: Any
) -> custom_node.Node:
    declared = as_text(signature.inputs), as_text(signature.outputs)
    return custom_node.Node(
        signature.name, *signature.types_for(inputs), attributes, *declared, **source
    )


def elementwise(
    name: str,
    inputs: str,
    outputs: str,
    body: str,
    gradient: Function | None = None,
    fallback: Function | None = None,
    *,
    attrs: str = "",
    header: str = "",
    types: Any = None,
) -> Op:
    """Makes an op from the OpenCL C for one element. It broadcasts, and fuses with its neighbours.

        div = tfcl.elementwise("div", "T x, T y", "T z", "z = x / y;", fallback=tf.divide)

    docs/custom-ops.md describes the arguments.
    """
    signature = _signature(name, inputs, outputs, attrs, types)
    signature.check()
    body, header = _checked_source(body, header)

    def plan(tensors: Tensors, attributes: Attributes) -> Plan:
        text = signature.attribute_text(attributes)
        node = _node_for(signature, tensors, text, header=header, elementwise=body)
        if tf.executing_eagerly():
            return Plan(node)
        shape = functools.reduce(tf.broadcast_static_shape, (x.shape for x in tensors))
        return Plan(node, shapes=[shape] * len(node.Tout))

    return Op(signature, plan, gradient, fallback)


def _shape_of(x: Any) -> tuple[Any, ...]:
    if x.shape.rank is None:
        raise ValueError(
            "a kernel needs to know how many axes its inputs have: use tf.ensure_shape"
        )
    dynamic = None if x.shape.is_fully_defined() else tf.shape(x)
    return tuple(dynamic[d] if size is None else size for d, size in enumerate(x.shape))  # type: ignore[index]


def _is_listed(x: Any) -> bool:
    return isinstance(x, list | tuple | tf.TensorShape) or len(getattr(x, "shape", ())) > 0


def _sizes(given: Any, what: str) -> list[Any]:
    """A size, or a list of them, as a list of Python numbers and symbolic scalars."""
    listed = tf.unstack(given) if tf.is_tensor(given) and _is_listed(given) else given
    sizes = []
    for size in listed if _is_listed(given) else [given]:
        known = tf.get_static_value(size) if tf.is_tensor(size) else size
        try:
            if known is None and size.dtype.is_integer:
                sizes.append(size)
                continue
            sizes.append(operator.index(known))
        except (AttributeError, TypeError):
            raise TypeError(f"{what} must be made of integers, and is {given!r}") from None
        if not 0 <= sizes[-1] < 2**31:
            raise ValueError(f"{what} has the size {sizes[-1]}")
    return sizes


def _extent(given: Any, what: str) -> list[Any]:
    sizes = _sizes(given, what)
    if not 1 <= len(sizes) <= 3:
        raise ValueError(f"{what} has from 1 to 3 dimensions, not {len(sizes)}")
    return [*sizes, 1, 1][:3]


def _of_shapes(given: Any) -> Callable[[Sequence[Any], Attributes], Any]:
    return taking_attributes(given) if callable(given) else lambda _shapes, _attributes: given


def _settings(config: Mapping[str, Any]) -> list[Declaration]:
    """A configuration's entries, as attributes whose defaults are their values."""
    found = []
    for name, value in config.items():
        is_list = isinstance(value, list | tuple)
        kinds = {type(item) for item in (value if is_list else [value])}
        kind = "float" if float in kinds else "bool" if kinds == {bool} else "int"
        declared = Declaration(kind, name, is_list)
        found.append(replace(declared, default=declared.converted(value)))
    return found


@dataclass
class _KernelPlanner:
    signature: Signature
    buffers: Sequence[Declaration]
    configurations: Sequence[Sequence[Declaration]]
    source: Mapping[str, str]
    shapes: Callable[[Sequence[Any], Attributes], Any]
    grid: Callable[[Sequence[Any], Attributes], Any]
    group: Callable[[Sequence[Any], Attributes], Any]

    def _buffer_shapes(self, known: Sequence[Any], values: Attributes) -> list[list[Any]]:
        given, count = self.shapes(known, values), len(self.buffers)
        if given is None:
            given = [known[0]] * count
        elif count == 1 and not (isinstance(given, list | tuple) and any(map(_is_listed, given))):
            given = [given]
        if not _is_listed(given) or len(given) != count:
            raise ValueError(f'shapes must give one for each of "{as_text(self.buffers)}"')
        return [
            _sizes(s, f"the shape of {d.name}") for s, d in zip(given, self.buffers, strict=True)
        ]

    def __call__(self, inputs: Tensors, attributes: Attributes) -> Plan:
        known = list(map(_shape_of, inputs))
        lines, sizes = [], []
        for settings in self.configurations:
            values = {**attributes, **{d.name: d.default for d in settings}}
            shapes = self._buffer_shapes(known, values)
            grid, group = self.grid(known, values), self.group(known, values)
            listed = [size for shape in shapes for size in (len(shape), *shape)]
            listed += _extent(math.prod(shapes[0]) if grid is None else grid, "the grid")
            listed += [0, 0, 0] if group is None else _extent(group, "a group")
            sizes.append(listed)
            lines.append(
                ", ".join(d.text(values[d.name]) for d in (*self.signature.attributes, *settings))
            )
        node = _node_for(self.signature, inputs, "\n".join(lines), **self.source)
        static = [[None if tf.is_tensor(size) else size for size in shape] for shape in shapes]
        return Plan(node, sizes, static)


def kernel(
    name: str,
    inputs: str,
    outputs: str,
    body: str,
    gradient: Function | None = None,
    fallback: Function | None = None,
    *,
    shapes: Any = None,
    grid: Any = None,
    group: Any = None,
    scratch: str = "",
    zeroed: str | Iterable[str] = (),
    configs: Iterable[Mapping[str, Any]] = (),
    attrs: str = "",
    header: str = "",
    types: Any = None,
) -> Op:
    """Makes an op from the body of an OpenCL C kernel, in which each tensor is a pointer.

        flip = tfcl.kernel("flip", "T x", "T y", "int i = get_global_id(0); y[x_size-1-i] = x[i];")

    docs/custom-ops.md describes the arguments.
    """
    signature = _signature(name, inputs, outputs, attrs, types)
    spare = parse_tensors(scratch)
    configurations = [_settings(config) for config in configs] or [[]]
    buffers = [*signature.outputs, *spare]
    sized = [*signature.inputs, *buffers]
    implied = [f"{d.name}_{part}" for d in sized for part in ("shape", "size", "rank")]
    for settings in configurations:
        signature.check(spare, [*implied, *(d.name for d in settings)])
    body, header = _checked_source(body, header)
    cleared = zeroed.replace(",", " ").split() if isinstance(zeroed, str) else list(zeroed)
    for unknown in set(cleared) - {d.name for d in buffers}:
        raise ValueError(f"zeroed names {unknown}, which is no output or scratch buffer")
    source = {
        "scratch": as_text(spare),
        "zeroed": " ".join(cleared),
        "header": header,
        "kernel": body,
    }
    plan = _KernelPlanner(
        signature, buffers, configurations, source, *map(_of_shapes, (shapes, grid, group))
    )
    return Op(signature, plan, gradient, fallback)
