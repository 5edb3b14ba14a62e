"""Seeded arrays, and how two results are compared."""

from typing import Any

import numpy as np
import tensorflow as tf

_RNG = np.random.default_rng(0)


def normal(*shape: int) -> Any:
    return np.asarray(_RNG.standard_normal(shape), np.float32)


def positive(*shape: int) -> Any:
    return np.abs(normal(*shape)) + np.float32(0.1)


def integers(low: int, high: int, *shape: int, dtype: Any = np.int64) -> Any:
    return _RNG.integers(low, high, shape).astype(dtype)


def flags(*shape: int) -> Any:
    return _RNG.random(shape) < 0.5


def assert_same(actual: Any, expected: Any, tolerance: float = 2e-5) -> None:
    for ours, theirs in zip(tf.nest.flatten(actual), tf.nest.flatten(expected), strict=True):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        if tf.as_dtype(ours.dtype).is_floating or ours.dtype.kind == "c":
            assert ours.dtype == theirs.dtype
            ours, theirs = (
                x.astype(complex if x.dtype.kind == "c" else float) for x in (ours, theirs)
            )
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)
