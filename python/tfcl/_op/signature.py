"""A custom op's declarations, and the binding of a call's arguments to them."""

import ast
import inspect
import numbers
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfcl._plugin import calls
from tfcl._plugin.calls import DTYPES
from tfcl._plugin.custom_node import Node

_CL_NAMES = "bool char short int long uchar ushort uint ulong half bfloat16 float double"
_TYPES = dict(zip(_CL_NAMES.split(), DTYPES, strict=True)) | {t.name: t for t in DTYPES}
_MODULE_TYPES = _TYPES | {
    t.name: t for t in (tf.complex64, tf.complex128)
}  # StableHLO has these too.
_ATTRIBUTE_TYPES: dict[str, tuple[type, tuple[type, ...]]] = {
    "int": (int, (numbers.Integral,)),
    "float": (float, (numbers.Real,)),
    "bool": (bool, (bool, np.bool_)),
}
_RESERVED = re.compile(
    r"(u?(char|short|int|long)|float|double|half|bool)(2|3|4|8|16)?|tfcl_.*|__.*|auto|break|case|"
    r"const|constant|continue|default|do|else|enum|extern|false|for|generic|global|goto|if|inline|"
    r"kernel|local|pipe|private|read_only|read_write|register|restrict|return|signed|size_t|sizeof|"
    r"static|struct|switch|true|typedef|union|unsigned|void|volatile|while|write_only"
)

Attributes = Mapping[str, Any]


@dataclass(frozen=True)
class Declaration:
    type: str
    name: str
    is_list: bool = False
    default: Any = None

    @property
    def is_template(self) -> bool:
        return self.type[0].isupper()

    def convert(self, value: Any) -> Any:
        """Validates an attribute's value, and returns it as a Python number or a tuple of them."""
        python_type, accepted = _ATTRIBUTE_TYPES[self.type]
        is_sequence = isinstance(value, list | tuple | range | np.ndarray | tf.TensorShape)
        items = list(value) if is_sequence else [value]
        if is_sequence != self.is_list or not all(isinstance(item, accepted) for item in items):
            expected = f"a list of {self.type}" if self.is_list else f"a Python {self.type}"
            raise TypeError(f"the attribute {self.name} must be {expected}, not {value!r}")
        if python_type is int and not all(-(2**63) <= item < 2**63 for item in items):
            raise ValueError(f"the attribute {self.name} does not fit in 64 bits")
        return tuple(map(python_type, items)) if is_sequence else python_type(value)

    def format(self, value: Any) -> str:
        literal = repr(list(value) if self.is_list else value).lower()
        return f"{self.type}{'[]' * self.is_list} {self.name} = {literal}"


def _check_identifier(name: Any) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"{name!r} is not an identifier: use letters, digits and _")


def check_names(names: Sequence[str]) -> None:
    for name in names:
        _check_identifier(name)
        if _RESERVED.fullmatch(name):
            raise ValueError(f"the name {name} is reserved in OpenCL C, or by tfcl")
        if names.count(name) > 1:
            raise ValueError(f"the name {name} is repeated")


def _parse(text: str, example: str) -> list[Declaration]:
    if not isinstance(text, str):
        raise TypeError(f'declarations are a string such as "{example}", not {text!r}')
    reply = calls.call("parse_declarations", text.replace("\0", "\\0").encode())
    if reply.code:
        raise ValueError(f'not a declaration like "{example}": {reply.texts["error"][0]}')
    fields = zip(*(reply.texts[key] for key in ("type", "name", "default")), strict=True)
    return [
        Declaration(kind.removesuffix("[]"), name, kind.endswith("[]"), _evaluate(default))
        for kind, name, default in fields
    ]


def _evaluate(literal: str) -> Any:
    try:
        return ast.literal_eval(literal.strip().title() or "None")  # Accepts `true` and `false`.
    except (SyntaxError, ValueError):
        raise ValueError(f"a default must be finite and have no leading zero: {literal}") from None


def parse_tensors(text: str) -> list[Declaration]:
    declarations = _parse(text, "T x, int32 index")
    for d in declarations:
        if d.is_list or d.default is not None or not (d.is_template or d.type in _TYPES):
            raise ValueError(
                f"{d.name} must be declared with only a type: a capitalized template such as T, or "
                + ", ".join(dtype.name for dtype in DTYPES)
            )
    return declarations


def parse_types(types: Any) -> tuple[Any, ...]:
    allowed = DTYPES if types is None else tuple(map(tf.as_dtype, tf.nest.flatten(types)))
    for dtype in set(allowed) - set(DTYPES):
        raise TypeError(f"kernels do not support the type {dtype.name}")
    return allowed


def parse_attributes(text: str) -> list[Declaration]:
    declarations = _parse(text, "float rate = 0.5, bool exact, int[] sizes = [1, 2]")
    for d in declarations:
        if d.type not in _ATTRIBUTE_TYPES:
            raise ValueError(f"the attribute {d.name} is {d.type}, and not int, float or bool")
        if d.default is not None:
            d.convert(d.default)
    return declarations


def as_text(declarations: Iterable[Declaration]) -> str:
    return ", ".join(f"{d.type} {d.name}" for d in declarations)


def _accepts(signature: inspect.Signature, args: Sequence[Any], named: Attributes) -> bool:
    try:
        signature.bind(*args, **named)
    except TypeError:
        return False
    return True


def with_attributes(
    fn: Callable[..., Any], role: str, names: Iterable[str]
) -> Callable[[Sequence[Any], Attributes], Any]:
    """Wraps a user's function so that it receives only the attributes it has parameters for.

    An error calls it `role`, and its positional arguments by their `names`.
    """
    if not callable(fn):
        raise TypeError(f"{role} is {fn!r}, which is not callable")
    signature, expected = inspect.signature(fn), ", ".join(names)
    parameters = list(signature.parameters.values())
    has_var_keyword = any(p.kind is p.VAR_KEYWORD for p in parameters)
    index = {p.name: i for i, p in enumerate(parameters)}
    if isinstance(op := getattr(fn, "_signature", None), Signature):  # A custom op declares them.
        has_var_keyword, index = False, {d.name: 0 for d in op.attributes}
    positional_count = sum(p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)

    def call(args: Sequence[Any], attributes: Attributes) -> Any:
        bound = min(len(args), positional_count)
        default = bound if has_var_keyword else -1
        named = {k: v for k, v in attributes.items() if index.get(k, default) >= bound}
        try:
            return fn(*args, **named)
        except TypeError:
            if _accepts(signature, args, named):
                raise
        optional = f", and by name any of {', '.join(attributes)}" if attributes else ""
        raise TypeError(f"{role} takes {signature}, but must take ({expected}){optional}")

    return call


@dataclass(frozen=True)
class Signature:
    name: str
    inputs: Sequence[Declaration]
    outputs: Sequence[Declaration]
    attributes: Sequence[Declaration]
    types: Collection[Any] = DTYPES
    """The allowed dtypes of the first input."""

    @property
    def input_names(self) -> list[str]:
        return [d.name for d in self.inputs]

    def check(self, scratch: Sequence[Declaration] = (), other_names: Iterable[str] = ()) -> None:
        _check_identifier(self.name)
        buffers = [*self.outputs, *scratch]
        if not (1 <= len(self.inputs) <= 16 and self.outputs and len(buffers) <= 16):
            raise ValueError("an op needs from 1 to 16 inputs, and 1 to 16 outputs and buffers")
        templates = {d.type for d in self.inputs if d.is_template}
        for d in buffers:
            if d.is_template and d.type not in templates:
                raise ValueError(f"{d.name} has the type {d.type}, which no input has")
        declared = (*self.inputs, *buffers, *self.attributes)
        check_names([*templates, *(d.name for d in declared), *other_names])

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[list[Any], Attributes]:
        """Binds a call's arguments. Returns the inputs as tensors, and every attribute's value."""
        unbound = dict(kwargs)
        by_keyword = (unbound.pop(d.name) for d in self.inputs[len(args) :] if d.name in kwargs)
        inputs = [*args, *by_keyword]
        if len(inputs) != len(self.inputs):
            raise TypeError(f'{self.name} takes "{as_text(self.inputs)}", and got {len(inputs)}')
        attributes = self.bind_attributes(unbound)
        if unbound:
            raise TypeError(f"{self.name} has no attribute {', '.join(unbound)}")
        return self._convert_inputs(inputs), attributes

    def bind_attributes(self, given: dict[str, Any]) -> Attributes:
        """Removes from `given` those that it knows."""
        attributes = {}
        for d in self.attributes:
            value = given.pop(d.name, d.default)
            if value is None:
                raise TypeError(f"{self.name} needs the attribute {d.name}")
            attributes[d.name] = d.convert(value)
        return attributes

    def _convert_inputs(self, args: list[Any]) -> list[Any]:
        """Infers each template type from a tensor, or else an array, or else a Python float."""

        def priority(k: int) -> tuple[bool, ...]:
            return tf.is_tensor(args[k]), hasattr(args[k], "dtype"), isinstance(args[k], float)

        bound: dict[str, Any] = {}
        for k in sorted(range(len(args)), key=priority, reverse=True):
            d = self.inputs[k]
            hint = bound.get(d.type, _MODULE_TYPES.get(d.type))
            args[k] = tf.convert_to_tensor(args[k], dtype_hint=hint)
            actual = args[k].dtype.base_dtype
            if d.is_template and bound.setdefault(d.type, actual) != actual:
                raise TypeError(
                    f"{self.name}: {d.name} is {actual.name}, but another input has made {d.type} "
                    f"{bound[d.type].name}"
                )
        return args

    def type_error(self, inputs: Sequence[Any]) -> str | None:
        """Returns why the kernel does not support the inputs' dtypes, or None if it does."""
        for k, (d, x) in enumerate(zip(self.inputs, inputs, strict=True)):
            allowed = (DTYPES if k else self.types) if d.is_template else [_MODULE_TYPES[d.type]]
            if x.dtype.base_dtype not in allowed:
                names = " or ".join(dtype.name for dtype in allowed)
                return f"{self.name}: {d.name} must be {names}, not {x.dtype.name}"
        return None

    def resolve_types(self, inputs: Sequence[Any]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Returns the dtypes of the inputs and of the outputs."""
        input_types = tuple(x.dtype.base_dtype for x in inputs)
        bound = {d.type: dtype for d, dtype in zip(self.inputs, input_types, strict=True)}
        return input_types, tuple(
            bound[d.type] if d.is_template else _MODULE_TYPES[d.type] for d in self.outputs
        )

    def make_node(self, inputs: Sequence[Any], attributes: str, **source: Any) -> Node:
        """Returns the node for a call of an op that has its own source."""
        declared = as_text(self.inputs), as_text(self.outputs)
        return Node(self.name, *self.resolve_types(inputs), attributes, *declared, **source)

    def format_attributes(self, attributes: Attributes) -> str:
        return ", ".join(d.format(attributes[d.name]) for d in self.attributes)
