"""Runs a block kernel's function as plain TensorFlow, once for each tile."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfcl._op.block.language import Backend, Tiles
from tfcl._op.block.tracing import as_tiles, check_results


class _Tile(Backend):
    def __init__(self, inputs: Sequence[Any], position: Sequence[int]) -> None:
        super().__init__([tf.TensorSpec(x.shape, x.dtype) for x in inputs])
        self.inputs, self.position = inputs, position
        self.extents: list[int] = []

    def size(self, tensor: int, axis: int) -> Any:
        return tf.constant(self.inputs[tensor].shape[axis])

    def grid(self, extents: Sequence[Any]) -> list[Any]:
        self.extents = [max(int(n), 0) for n in extents]
        return [
            n * step + tf.range(step) if step else tf.constant(n)
            for n, step in zip(self.position or itertools.repeat(0), self.steps, strict=False)
        ]

    def load(self, tensor: int, indices: Sequence[Any]) -> Any:
        x = self.inputs[tensor]
        flat = [np.ravel(index) for index in indices]
        inside = [(index >= 0) & (index < size) for index, size in zip(flat, x.shape, strict=True)]
        tile = np.zeros([index.size for index in flat], x.dtype)
        kept = (index[mask] for index, mask in zip(flat, inside, strict=True))
        tile[np.ix_(*inside)] = x[np.ix_(*kept)]
        return tf.constant(tile.reshape([n for index in indices for n in index.shape]))

    def iterate(self, tiles: Tiles) -> Iterator[Any]:
        for start in range(tiles.start, tiles.stop, tiles.size):
            yield start + tf.range(tiles.size)


def _output_for(
    tile: Any, extents: Sequence[int], steps: Sequence[int], counts: Sequence[int]
) -> tuple[Any, list[int]]:
    """Returns an output with room for whole tiles, and its true sizes along the grid."""
    sizes = iter(tile.shape)
    lengths = [next(sizes) if step else 1 for step in steps]
    axes = list(zip(counts, lengths, extents, steps, strict=True))
    shape = [count * length for count, length, _, _ in axes]
    true = [n if length == step else count for count, length, n, step in axes]
    return np.empty([*shape, *sizes], tile.dtype.as_numpy_dtype), true


def interpret(
    fn: Callable[..., Any], inputs: Sequence[Any], parameters: dict[str, Any]
) -> list[Any]:
    arrays = [np.asarray(x) for x in inputs]
    first = _Tile(arrays, ())
    results = as_tiles(fn, first.run(fn, parameters))
    steps = first.steps
    counts = [-(-n // (step or 1)) for n, step in zip(first.extents, steps, strict=True)]
    tiles = {}
    for position in itertools.product(*map(range, counts)):
        again = _Tile(arrays, position).run(fn, parameters) if any(position) else results
        tiles[position] = as_tiles(fn, again)
    # A tile whose loop never ran may still be the Python number that it started as.
    widest = [
        max(ys, key=lambda y: len(y.shape)) for ys in zip(results, *tiles.values(), strict=True)
    ]
    check_results(fn, steps, widest)
    outputs = []
    for k, like in enumerate(widest):
        output, true = _output_for(like, first.extents, steps, counts)
        for position, ys in tiles.items():
            lengths = [n // count for n, count in zip(output.shape, counts, strict=False)]
            where = zip(position, lengths, steps, strict=True)
            output[tuple(slice(i * n, (i + 1) * n) if step else i for i, n, step in where)] = ys[k]
        outputs.append(tf.constant(output[tuple(map(slice, true))]))
    return outputs
