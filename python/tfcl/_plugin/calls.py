"""Calls the plugin's `tfcl_python_*` functions that send their results through a callback."""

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


class TensorInfo(ctypes.Structure):
    _fields_ = (
        ("dtype", ctypes.c_int),
        ("rank", ctypes.c_int64),
        ("dims", ctypes.c_int64 * _MAX_RANK),
        ("data", ctypes.c_void_p),
    )

    @property
    def spec(self) -> Any:
        return tf.TensorSpec(self.dims[: self.rank], tf.as_dtype(self.dtype))


def tensor_info(dtype: Any, shape: Sequence[int], data: Any = None) -> TensorInfo:
    if len(shape) > _MAX_RANK:
        raise tf.errors.UnimplementedError(None, None, f"tfcl supports ranks up to {_MAX_RANK}")
    return TensorInfo(dtype.as_datatype_enum, len(shape), tuple(shape), data)


def with_count(tensors: Sequence[TensorInfo]) -> tuple[Any, int]:
    return (TensorInfo * len(tensors))(*tensors), len(tensors)


def with_length(data: bytes) -> tuple[bytes, ctypes.c_size_t]:
    return data, ctypes.c_size_t(len(data))


_Callback = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.POINTER(TensorInfo))


@dataclass
class Reply:
    texts: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    tensors: list[tuple[Any, bytes | None]] = field(default_factory=list)
    """Each tensor's spec, and its bytes if its value is known."""
    code: int = 0

    def checked(self) -> "Reply":
        if self.code:
            raise exception_type_from_error_code(self.code)(None, None, *self.texts["error"])
        return self


def call(function: str, *args: Any) -> Reply:
    reply = Reply()

    def receive(key: bytes, text: bytes, tensor: Any) -> None:
        reply.texts[key.decode()].append(text.decode(errors="replace"))
        if tensor:
            spec, data = tensor.contents.spec, tensor.contents.data
            length = spec.dtype.size * spec.shape.num_elements()
            reply.tensors.append((spec, ctypes.string_at(data, length) if data else None))

    reply.code = getattr(_plugin.library(), f"tfcl_python_{function}")(*args, _Callback(receive))
    return reply
