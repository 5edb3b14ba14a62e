"""tfcl.elementwise() and tfcl.kernel(): custom ops whose OpenCL C is given from Python."""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import tensorflow as tf

from tfcl._op import CallPlan, Op
from tfcl._op.gradients import Tensors
from tfcl._op.signature import (
    Attributes,
    Declaration,
    Signature,
    as_text,
    parse_attributes,
    parse_tensors,
    parse_types,
    with_attributes,
)

Function = Callable[..., Any]


def _parse_signature(name: str, inputs: str, outputs: str, attrs: str, types: Any) -> Signature:
    tensors = parse_tensors(inputs), parse_tensors(outputs)
    return Signature(name, *tensors, parse_attributes(attrs), parse_types(types))


def _validate_source(body: str, header: str) -> tuple[str, str]:
    if not isinstance(body, str) or not isinstance(header, str):
        raise TypeError("the body and the header are strings of OpenCL C")
    if not body.strip() or "\0" in body + header:
        raise ValueError("the body is empty, or the source has a null character")
    return body.removeprefix("\ufeff"), header.removeprefix("\ufeff")  # A file's byte-order mark.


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
    """Creates an op from the OpenCL C for one element. It broadcasts, and fuses with other ops.

        div = tfcl.elementwise("div", "T x, T y", "T z", "z = x / y;", fallback=tf.divide)

    docs/custom-ops.md describes the arguments.
    """
    signature = _parse_signature(name, inputs, outputs, attrs, types)
    signature.check()
    body, header = _validate_source(body, header)

    def plan(tensors: Tensors, attributes: Attributes) -> CallPlan:
        text = signature.format_attributes(attributes)
        node = signature.make_node(tensors, text, header=header, elementwise=body)
        if tf.executing_eagerly():
            return CallPlan(node)
        shape = functools.reduce(tf.broadcast_static_shape, (x.shape for x in tensors))
        return CallPlan(node, shapes=[shape] * len(node.Tout))

    return Op(signature, plan, gradient, fallback)


def _shape_of(x: Any) -> tuple[Any, ...]:
    if x.shape.rank is None:
        raise ValueError("a kernel's inputs must have a known rank: use tf.ensure_shape")
    dynamic = None if x.shape.is_fully_defined() else tf.shape(x)
    return tuple(dynamic[d] if size is None else size for d, size in enumerate(x.shape))  # type: ignore[index]


def _is_list(x: Any) -> bool:
    return isinstance(x, list | tuple | tf.TensorShape) or len(getattr(x, "shape", ())) > 0


def _parse_sizes(value: Any, what: str) -> list[Any]:
    """Converts a size or a sequence of sizes to a list of Python ints and symbolic scalars."""
    items = tf.unstack(value) if tf.is_tensor(value) and _is_list(value) else value
    sizes = []
    for size in items if _is_list(value) else [value]:
        static = tf.get_static_value(size) if tf.is_tensor(size) else size
        try:
            if static is None and size.dtype.is_integer:
                sizes.append(size)
                continue
            sizes.append(operator.index(static))
        except (AttributeError, TypeError):
            raise TypeError(f"{what} must be made of integers, not {value!r}") from None
        if not 0 <= sizes[-1] < 2**31:
            raise ValueError(f"{what} has the size {sizes[-1]}")
    return sizes


def _ndrange(value: Any, what: str) -> list[Any]:
    sizes = _parse_sizes(value, what)
    if not 1 <= len(sizes) <= 3:
        raise ValueError(f"{what} has from 1 to 3 dimensions, not {len(sizes)}")
    return [*sizes, 1, 1][:3]


def _as_shape_function(
    signature: Signature, argument: str, value: Any
) -> Callable[[Sequence[Any], Attributes], Any]:
    if not callable(value):
        return lambda _shapes, _attributes: value
    return with_attributes(value, f"{argument}= of {signature.name}", signature.input_names)


def _parse_config(config: Mapping[str, Any]) -> list[Declaration]:
    """Converts a kernel config's entries to attribute declarations, with the values as defaults."""
    params = []
    for name, value in config.items():
        is_list = isinstance(value, list | tuple)
        item_types = {type(item) for item in (value if is_list else [value])}
        type_name = "float" if float in item_types else "bool" if item_types == {bool} else "int"
        declaration = Declaration(type_name, name, is_list)
        params.append(replace(declaration, default=declaration.convert(value)))
    return params


@dataclass
class _KernelPlanner:
    signature: Signature
    buffers: Sequence[Declaration]
    configurations: Sequence[Sequence[Declaration]]
    source: Mapping[str, str]
    shapes: Callable[[Sequence[Any], Attributes], Any]
    grid: Callable[[Sequence[Any], Attributes], Any]
    group: Callable[[Sequence[Any], Attributes], Any]

    def _buffer_shapes(self, input_shapes: Sequence[Any], values: Attributes) -> list[list[Any]]:
        shapes, count = self.shapes(input_shapes, values), len(self.buffers)
        if shapes is None:
            shapes = [input_shapes[0]] * count
        elif count == 1 and not (isinstance(shapes, list | tuple) and any(map(_is_list, shapes))):
            shapes = [shapes]
        if not _is_list(shapes) or len(shapes) != count:
            raise ValueError(f'shapes must give one for each of "{as_text(self.buffers)}"')
        return [
            _parse_sizes(s, f"the shape of {d.name}")
            for s, d in zip(shapes, self.buffers, strict=True)
        ]

    def __call__(self, inputs: Tensors, attributes: Attributes) -> CallPlan:
        input_shapes = list(map(_shape_of, inputs))
        lines, sizes = [], []
        for params in self.configurations:
            values = {**attributes, **{d.name: d.default for d in params}}
            shapes = self._buffer_shapes(input_shapes, values)
            grid, group = self.grid(input_shapes, values), self.group(input_shapes, values)
            encoded = [size for shape in shapes for size in (len(shape), *shape)]
            encoded += _ndrange(math.prod(shapes[0]) if grid is None else grid, "the grid")
            encoded += [0, 0, 0] if group is None else _ndrange(group, "the work-group")
            sizes.append(encoded)
            lines.append(
                ", ".join(d.format(values[d.name]) for d in (*self.signature.attributes, *params))
            )
        node = self.signature.make_node(inputs, "\n".join(lines), **self.source)
        static = [[None if tf.is_tensor(size) else size for size in shape] for shape in shapes]
        return CallPlan(node, sizes, static)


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
    """Creates an op from the body of an OpenCL C kernel, in which each tensor is a pointer.

        flip = tfcl.kernel("flip", "T x", "T y", "int i = get_global_id(0); y[x_size-1-i] = x[i];")

    docs/custom-ops.md describes the arguments.
    """
    signature = _parse_signature(name, inputs, outputs, attrs, types)
    scratch_buffers = parse_tensors(scratch)
    configurations = [_parse_config(config) for config in configs] or [[]]
    buffers = [*signature.outputs, *scratch_buffers]
    tensors = [*signature.inputs, *buffers]
    implicit_names = [f"{d.name}_{part}" for d in tensors for part in ("shape", "size", "rank")]
    for params in configurations:
        signature.check(scratch_buffers, [*implicit_names, *(d.name for d in params)])
    body, header = _validate_source(body, header)
    zeroed_names = zeroed.replace(",", " ").split() if isinstance(zeroed, str) else list(zeroed)
    for unknown in set(zeroed_names) - {d.name for d in buffers}:
        raise ValueError(f"zeroed names {unknown}, which is not an output or scratch buffer")
    source = {
        "scratch": as_text(scratch_buffers),
        "zeroed": " ".join(zeroed_names),
        "header": header,
        "kernel": body,
    }
    given = {"shapes": shapes, "grid": grid, "group": group}
    functions = (_as_shape_function(signature, *item) for item in given.items())
    planner = _KernelPlanner(signature, buffers, configurations, source, *functions)
    return Op(signature, planner, gradient, fallback)
