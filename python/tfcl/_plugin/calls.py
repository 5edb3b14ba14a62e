"""Calls the plugin's functions that answer in parts: see src/plugin/python.h."""

import ctypes
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf
from tensorflow.python.framework.errors_impl import exception_type_from_error_code

from tfcl import _plugin

_MAX_RANK = 16

# In the order of tfcl_dtype.
DTYPES = (
    *(tf.bool, tf.int8, tf.int16, tf.int32, tf.int64, tf.uint8, tf.uint16, tf.uint32, tf.uint64),
    *(tf.float16, tf.bfloat16, tf.float32, tf.float64),
)


class Described(ctypes.Structure):
    _fields_ = (
        ("dtype", ctypes.c_int),
        ("rank", ctypes.c_int64),
        ("dims", ctypes.c_int64 * _MAX_RANK),
        ("data", ctypes.c_void_p),
    )

    @property
    def spec(self) -> Any:
        return tf.TensorSpec(self.dims[: self.rank], tf.as_dtype(self.dtype))


def describe(dtype: Any, shape: Sequence[int], data: Any = None) -> Described:
    if len(shape) > _MAX_RANK:
        raise tf.errors.UnimplementedError(None, None, f"tfcl takes at most {_MAX_RANK} axes")
    return Described(dtype.as_datatype_enum, len(shape), tuple(shape), data)


def counted(tensors: Sequence[Described]) -> tuple[Any, int]:
    return (Described * len(tensors))(*tensors), len(tensors)


def measured(data: bytes) -> tuple[bytes, ctypes.c_size_t]:
    return data, ctypes.c_size_t(len(data))


_Receiver = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.POINTER(Described))


@dataclass
class Answer:
    texts: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    tensors: list[tuple[Any, bytes | None]] = field(default_factory=list)
    """The spec of each, and its elements if they are known."""
    code: int = 0

    def checked(self) -> "Answer":
        if self.code:
            raise exception_type_from_error_code(self.code)(None, None, *self.texts["error"])
        return self


def ask(function: str, *args: Any) -> Answer:
    answer = Answer()

    def receive(what: bytes, text: bytes, tensor: Any) -> None:
        answer.texts[what.decode()].append(text.decode(errors="replace"))
        if tensor:
            spec, data = tensor.contents.spec, tensor.contents.data
            length = spec.dtype.size * spec.shape.num_elements()
            answer.tensors.append((spec, ctypes.string_at(data, length) if data else None))

    answer.code = getattr(_plugin.loaded(), f"tfcl_python_{function}")(*args, _Receiver(receive))
    return answer
