"""What a block kernel's function sees: its inputs, tfcl.grid() and tfcl.tiles().

They pass each request on to the current backend, which traces it or runs it.
"""

import inspect
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import tensorflow as tf
from tensorflow.python.autograph.operators import control_flow

_Function = TypeVar("_Function", bound=Callable[..., Any])


def unconverted(fn: _Function) -> _Function:
    """Keeps AutoGraph, which rewrites a kernel's loops, out of a function that the kernel calls."""
    return cast(_Function, tf.autograph.experimental.do_not_convert(fn))


@dataclass(frozen=True)
class Tiles:
    """What tfcl.tiles() gives."""

    start: Any
    stop: Any
    size: int

    def __iter__(self) -> Iterator[Any]:
        return _current().iterate(self)


class Backend(ABC):
    """Runs the function once. A grid's step is the size of its tiles, or 0 for scalar indices."""

    def __init__(self, specs: Sequence[Any]) -> None:
        self.specs = specs
        self.steps: list[int] = []
        self.static_axes: set[tuple[int, int]] = set()
        """The input and axis of each size that the function has read as a Python int."""

    @abstractmethod
    def size(self, tensor: int, axis: int) -> Any: ...

    @abstractmethod
    def grid(self, extents: Sequence[Any]) -> list[Any]: ...

    @abstractmethod
    def load(self, tensor: int, indices: Sequence[Any]) -> Any: ...

    @abstractmethod
    def iterate(self, tiles: Tiles) -> Iterator[Any]: ...

    def loop(self, tiles: Tiles, *statement: Any) -> None:
        """Runs a `for` statement that AutoGraph has taken apart."""
        control_flow.for_stmt(self.iterate(tiles), *statement)

    def run(self, fn: Callable[..., Any], parameters: dict[str, Any]) -> list[Any]:
        """Returns the function's tiles."""
        names = inspect.signature(fn).parameters
        inputs = [Input(self, k, name) for k, name in zip(range(len(self.specs)), names)]  # noqa: B905
        token = _backend.set(self)
        try:
            results = fn(*inputs, **parameters)
        finally:
            _backend.reset(token)
        return list(results) if isinstance(results, list | tuple) else [results]


_backend: ContextVar[Backend] = ContextVar("backend")
control_flow.for_loop_registry.register(Tiles, lambda *loop: _current().loop(*loop))


def _current() -> Backend:
    backend = _backend.get(None)
    if backend is None:
        raise RuntimeError("tfcl.grid() and tfcl.tiles() are for the function of a tfcl.block")
    return backend


def _scalar(x: Any, what: str) -> Any:
    x = tf.convert_to_tensor(x, dtype_hint=tf.int32)
    if x.shape.rank != 0 or not x.dtype.is_integer:
        raise TypeError(f"{what} must be an integer scalar, not {x.dtype.name}{x.shape}")
    return tf.cast(x, tf.int32)


def _tile_size(size: Any) -> int:
    if tf.is_tensor(size) or not hasattr(size, "__index__") or size < 1:
        raise TypeError(
            "a tile's size must be a positive Python int, such as a parameter of the kernel or "
            "x.shape[axis]"
        )
    return operator.index(size)


@unconverted
def grid(*axes: Any) -> Any:
    """Declares the first axes of a block kernel's outputs, and gives the current tile's indices.

    An axis is `(length, size)`, which gives a vector of `size` consecutive indices, or a plain
    length, which gives a scalar. Several axes give a list.
    """
    backend = _current()
    if backend.steps or not axes:
        raise ValueError("a block kernel calls tfcl.grid() once, with at least one axis")
    pairs = [axis if isinstance(axis, list | tuple) else (axis,) for axis in axes]
    if any(len(pair) not in (1, 2) for pair in pairs):
        raise TypeError("an axis of the grid is a length, or a pair of a length and a tile's size")
    extents = [_scalar(pair[0], "a length of the grid") for pair in pairs]
    backend.steps = [_tile_size(pair[1]) if len(pair) == 2 else 0 for pair in pairs]
    indices = backend.grid(extents)
    return indices if len(indices) > 1 else indices[0]


@unconverted
def tiles(*bounds: Any) -> Tiles:
    """`tiles(stop, size)` or `tiles(start, stop, size)`: what a block kernel's `for` runs over.

    It gives vectors of `size` consecutive indices. The last may reach past `stop`.
    """
    if len(bounds) not in (2, 3):
        raise TypeError("call tfcl.tiles(stop, size), or tfcl.tiles(start, stop, size)")
    start, stop, size = (0, *bounds)[-3:]
    return Tiles(_scalar(start, "a loop's start"), _scalar(stop, "a loop's stop"), _tile_size(size))


@dataclass(frozen=True)
class _StaticShape(Sequence[Any]):
    backend: Backend
    tensor: int
    name: str

    def __len__(self) -> int:
        return len(self.backend.specs[self.tensor].shape)

    def __getitem__(self, axis: Any) -> Any:
        if isinstance(axis, slice):
            return [self[d] for d in range(len(self))[axis]]
        axis = range(len(self))[axis]
        size = self.backend.specs[self.tensor].shape[axis]
        if size is None:
            raise ValueError(
                f"axis {axis} of {self.name} has no static size; use {self.name}.size({axis}) and "
                "tiles along it, or tf.ensure_shape before the call"
            )
        self.backend.static_axes.add((self.tensor, axis))
        return size


class Input:
    """An input of a block kernel. Indexing it loads a tile, with zeros outside the tensor."""

    def __init__(self, backend: Backend, position: int, name: str) -> None:
        self._backend, self._position, self._name = backend, position, name
        self.dtype = backend.specs[position].dtype
        self.shape = _StaticShape(backend, position, name)

    def __repr__(self) -> str:
        return f"<input {self._name}: {self.dtype.name}{self._backend.specs[self._position].shape}>"

    @unconverted
    def size(self, axis: int) -> Any:
        """The size as an int32 scalar. Unlike `shape[axis]`, another size needs no new kernel."""
        if not -len(self.shape) <= axis < len(self.shape):
            raise IndexError(f"{self._name} has {len(self.shape)} axes, and no axis {axis}")
        return self._backend.size(self._position, axis % len(self.shape))

    def _index(self, axis: int, index: Any) -> Any:
        if isinstance(index, slice):
            if any(map(tf.is_tensor, (index.start, index.stop, index.step))):
                raise TypeError("a slice's bounds must be Python ints; use start + tf.range(size)")
            return tf.range(*index.indices(self.shape[axis]))
        if isinstance(index, int) and index < 0:
            return self.size(axis) + index
        index = None if index is None else tf.convert_to_tensor(index, dtype_hint=tf.int32)
        if index is None or not index.dtype.is_integer:
            raise TypeError(
                f"an index of {self._name} must be a slice, an integer or a tile of those"
            )
        return index

    def __getitem__(self, key: Any) -> Any:
        given = list(key) if isinstance(key, tuple) else [key]
        gap = next((k for k, index in enumerate(given) if index is ...), len(given))
        before, after = given[:gap], given[gap + 1 :]
        missing = len(self.shape) - len(before) - len(after)
        if missing < 0:
            raise IndexError(f"{self._name} has only {len(self.shape)} axes")
        indices = enumerate([*before, *[slice(None)] * missing, *after])
        return self._backend.load(self._position, [self._index(*pair) for pair in indices])

    def __iter__(self) -> Iterator[Any]:
        raise TypeError(f"loop over tfcl.tiles(), and index {self._name} with those")

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Any:
        return tf.convert_to_tensor(self[...], dtype, name=name)
