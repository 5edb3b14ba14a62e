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

from tfcl._plugin.calls import DTYPES

_IN_OPENCL = "bool char short int long uchar ushort uint ulong half bfloat16 float double"
_TYPES = dict(zip(_IN_OPENCL.split(), DTYPES, strict=True)) | {t.name: t for t in DTYPES}
_KINDS: dict[str, tuple[type, tuple[type, ...]]] = {
    "int": (int, (numbers.Integral,)),
    "float": (float, (numbers.Real,)),
    "bool": (bool, (bool, np.bool_)),
}
_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_DECLARATION = re.compile(rf"\s*({_NAME})\b\s*(\[\])?\s*({_NAME})\s*(?:=(.*))?", re.DOTALL)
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

    def converted(self, value: Any) -> Any:
        """An attribute's value as a Python number, or as a tuple of them."""
        kind, accepted = _KINDS[self.type]
        listed = isinstance(value, list | tuple | range | np.ndarray | tf.TensorShape)
        items = list(value) if listed else [value]
        if listed != self.is_list or not all(isinstance(item, accepted) for item in items):
            wanted = f"a list of {self.type}" if self.is_list else f"a Python {self.type}"
            raise TypeError(f"the attribute {self.name} must be {wanted}, not {value!r}")
        if kind is int and not all(-(2**63) <= item < 2**63 for item in items):
            raise ValueError(f"the attribute {self.name} does not fit in 64 bits")
        return tuple(map(kind, items)) if listed else kind(value)

    def text(self, value: Any) -> str:
        written = repr(list(value) if self.is_list else value).lower()
        return f"{self.type}{'[]' * self.is_list} {self.name} = {written}"


def check_names(names: Sequence[str]) -> None:
    for name in names:
        if not isinstance(name, str) or not re.fullmatch(_NAME, name):
            raise ValueError(f"{name!r} is no name: use letters, digits and underscores")
        if _RESERVED.fullmatch(name):
            raise ValueError(f"the name {name} is reserved in OpenCL C, or by tfcl")
        if names.count(name) > 1:
            raise ValueError(f"the name {name} is repeated")


def _parse(text: str, example: str) -> list[Declaration]:
    if not isinstance(text, str):
        raise TypeError(f'declarations are a string such as "{example}", not {text!r}')
    found = []
    for part in re.split(r",(?![^\[]*\])", text) if text.strip() else ():
        match = _DECLARATION.fullmatch(part)
        try:
            written = match and match[4] and match[4].strip().title()  # For `true` and `false`.
            default = ast.literal_eval(written) if written else None
        except (SyntaxError, ValueError):
            match = None
        if not match:
            raise ValueError(f'"{part.strip()}" is no declaration such as those in "{example}"')
        found.append(Declaration(match[1], match[3], bool(match[2]), default))
    return found


def parse_tensors(text: str) -> list[Declaration]:
    found = _parse(text, "T x, int32 index")
    for d in found:
        if d.is_list or d.default is not None or not (d.is_template or d.type in _TYPES):
            raise ValueError(
                f"{d.name} needs just a type: a name with a capital, such as T, or one of "
                + ", ".join(dtype.name for dtype in DTYPES)
            )
    return found


def parse_types(types: Any) -> tuple[Any, ...]:
    allowed = DTYPES if types is None else tuple(map(tf.as_dtype, tf.nest.flatten(types)))
    for dtype in set(allowed) - set(DTYPES):
        raise TypeError(f"a kernel cannot have the type {dtype.name}")
    return allowed


def parse_attributes(text: str) -> list[Declaration]:
    found = _parse(text, "float rate = 0.5, bool exact, int[] sizes = [1, 2]")
    for d in found:
        if d.type not in _KINDS:
            raise ValueError(f"the attribute {d.name} is {d.type}, and not int, float or bool")
        if d.default is not None:
            d.converted(d.default)
    return found


def as_text(declarations: Iterable[Declaration]) -> str:
    return ", ".join(f"{d.type} {d.name}" for d in declarations)


def taking_attributes(fn: Callable[..., Any]) -> Callable[[Sequence[Any], Attributes], Any]:
    """Wraps a user's function, which gets those attributes that it has a parameter for."""
    if not callable(fn):
        raise TypeError(f"{fn!r} is not callable")
    parameters = list(inspect.signature(fn).parameters.values())
    takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters)
    places = {p.name: i for i, p in enumerate(parameters)}
    by_position = sum(p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)

    def call(args: Sequence[Any], attributes: Attributes) -> Any:
        filled = min(len(args), by_position)
        absent = filled if takes_all else -1
        return fn(*args, **{k: v for k, v in attributes.items() if places.get(k, absent) >= filled})

    return call


@dataclass(frozen=True)
class Signature:
    name: str
    inputs: Sequence[Declaration]
    outputs: Sequence[Declaration]
    attributes: Sequence[Declaration]
    types: Collection[Any] = DTYPES
    """What the first input's type may be."""

    def check(self, scratch: Sequence[Declaration] = (), settings: Iterable[str] = ()) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(_NAME, self.name):
            raise ValueError(f"{self.name!r} is no name: use letters, digits and underscores")
        made = [*self.outputs, *scratch]
        if not (1 <= len(self.inputs) <= 16 and self.outputs and len(made) <= 16):
            raise ValueError("an op has from 1 to 16 inputs, and as many outputs and buffers")
        templates = {d.type for d in self.inputs if d.is_template}
        for d in made:
            if d.is_template and d.type not in templates:
                raise ValueError(f"{d.name} has the type {d.type}, which no input has")
        named = (*self.inputs, *made, *self.attributes)
        check_names([*templates, *(d.name for d in named), *settings])

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[list[Any], Attributes]:
        """Gives the inputs as tensors, and every attribute's value."""
        rest = dict(kwargs)
        named = (rest.pop(d.name) for d in self.inputs[len(args) :] if d.name in kwargs)
        given = [*args, *named]
        if len(given) != len(self.inputs):
            raise TypeError(f'{self.name} takes "{as_text(self.inputs)}", and got {len(given)}')
        attributes = {}
        for d in self.attributes:
            value = rest.pop(d.name, d.default)
            if value is None:
                raise TypeError(f"{self.name} needs the attribute {d.name}")
            attributes[d.name] = d.converted(value)
        if rest:
            raise TypeError(f"{self.name} has no attribute {', '.join(rest)}")
        return self._tensors(given), attributes

    def _tensors(self, given: list[Any]) -> list[Any]:
        """A template's type comes from a tensor, or else an array, or else a float."""

        def rank(k: int) -> tuple[bool, ...]:
            return tf.is_tensor(given[k]), hasattr(given[k], "dtype"), isinstance(given[k], float)

        bound: dict[str, Any] = {}
        for k in sorted(range(len(given)), key=rank, reverse=True):
            d = self.inputs[k]
            wanted = bound.get(d.type, _TYPES.get(d.type))
            given[k] = tf.convert_to_tensor(given[k], dtype_hint=wanted)
            actual = given[k].dtype.base_dtype
            if d.is_template and bound.setdefault(d.type, actual) != actual:
                raise TypeError(
                    f"{self.name}: {d.name} is {actual.name}, but another input has made {d.type} "
                    f"{bound[d.type].name}"
                )
        return given

    def objection(self, inputs: Sequence[Any]) -> str | None:
        """Why the kernel does not take these types, if it does not."""
        for k, (d, x) in enumerate(zip(self.inputs, inputs, strict=True)):
            allowed = (DTYPES if k else self.types) if d.is_template else [_TYPES[d.type]]
            if x.dtype.base_dtype not in allowed:
                listed = " or ".join(dtype.name for dtype in allowed)
                return f"{self.name}: {d.name} must be {listed}, not {x.dtype.name}"
        return None

    def types_for(self, inputs: Sequence[Any]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Those of the inputs, and those of the outputs."""
        given = tuple(x.dtype.base_dtype for x in inputs)
        bound = {d.type: dtype for d, dtype in zip(self.inputs, given, strict=True)}
        return given, tuple(
            bound[d.type] if d.is_template else _TYPES[d.type] for d in self.outputs
        )

    def attribute_text(self, attributes: Attributes) -> str:
        return ", ".join(d.text(attributes[d.name]) for d in self.attributes)
