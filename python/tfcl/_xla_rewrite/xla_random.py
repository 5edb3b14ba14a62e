"""Reproduces XLA's random numbers with ops that the device supports.

XLA and TensorFlow's kernels draw the same Philox bits, but convert them to floats differently.
"""

import functools
import math
from typing import Any

import tensorflow as tf

_PHILOX = 1


def _uniform(shape: Any, key: Any, counter: Any, dtype: Any) -> Any:
    """Uses the high bits of each random word as the mantissa."""
    word, mantissa_bits = (tf.uint32, 23) if dtype == tf.float32 else (tf.uint64, 52)
    bits = tf.raw_ops.StatelessRandomUniformFullIntV2(
        shape=shape, key=key, counter=counter, alg=_PHILOX, dtype=word
    )
    high = tf.bitwise.right_shift(bits, tf.constant(8 * word.size - mantissa_bits, word))
    return tf.cast(high, dtype) * 2.0**-mantissa_bits


def _normal(shape: Any, key: Any, counter: Any, dtype: Any) -> Any:
    """Box-Muller transform. Pairs lie along the first even-sized axis, or else the longest."""
    sizes = tf.concat([tf.cast(shape, tf.int32), [1]], 0)
    axes, count = tf.range(tf.size(sizes)), tf.size(sizes)
    even = tf.reduce_min(tf.where(sizes % 2 == 0, axes, count))
    longest = tf.reduce_min(tf.where(sizes == tf.reduce_max(sizes), axes, count))
    axis = tf.where(even < count, even, longest)
    outer, length, inner = (
        tf.reduce_prod(tf.where(mask, sizes, 1))
        for mask in (axes < axis, axes == axis, axes > axis)
    )
    pairs = (length + 1) // 2
    u = _uniform(tf.stack([outer, pairs, 2, inner]), key, counter, dtype)
    radius = tf.sqrt(-2 * tf.math.log(tf.maximum(u[:, :, 0], 1e-7)))
    angle = 2 * math.pi * u[:, :, 1]
    samples = tf.stack([tf.sin(angle) * radius, tf.cos(angle) * radius], 2)
    return tf.reshape(tf.reshape(samples, [outer, 2 * pairs, inner])[:, :length], shape)


def _truncated_normal(shape: Any, key: Any, counter: Any, dtype: Any) -> Any:
    """Applies the inverse CDF of the normal distribution truncated to [-2, 2]."""
    u = _uniform(shape, key, counter, dtype)
    return math.sqrt(2) * tf.math.erfinv((2 * u - 1) * math.erf(math.sqrt(2)))


OPS = {
    "StatelessRandomUniformV2": _uniform,
    "StatelessRandomNormalV2": _normal,
    "StatelessTruncatedNormalV2": _truncated_normal,
}
TYPES = tf.bfloat16, tf.float32, tf.float64


@functools.cache
def function_for(op: str, dtype: Any, shape_type: Any) -> Any:
    """Returns a concrete function with the op's inputs. The cache keeps it alive until exit."""
    words = tf.TensorSpec([None], tf.uint64)

    def draw(shape: Any, key: Any, counter: Any, alg: Any) -> Any:
        if dtype != tf.bfloat16:
            return OPS[op](shape, key, counter, dtype)
        bits = tf.bitcast(OPS[op](shape, key, counter, tf.float32), tf.uint32)
        return tf.cast(tf.bitcast(bits & tf.constant(0xFFFF0000, tf.uint32), tf.float32), dtype)

    specs = tf.TensorSpec([None], shape_type), words, words, tf.TensorSpec([], tf.int32)
    return tf.function(draw, autograph=False, jit_compile=False).get_concrete_function(*specs)
