"""Seeded test data, and the comparison of results."""

from typing import Any

import numpy as np
import tensorflow as tf

_RNG = np.random.default_rng(0)


def reseed(name: str) -> None:
    """Restarts the data from a seed that depends only on `name`, in any process."""
    global _RNG
    _RNG = np.random.default_rng(list(name.encode()))


def normal(*shape: int) -> Any:
    return np.asarray(_RNG.standard_normal(shape), np.float32)


def positive(*shape: int) -> Any:
    return np.abs(normal(*shape)) + np.float32(0.1)


def integers(low: int, high: int, *shape: int, dtype: Any = np.int64) -> Any:
    return _RNG.integers(low, high, shape).astype(dtype)


def booleans(*shape: int) -> Any:
    return _RNG.random(shape) < 0.5


def assert_same(actual: Any, expected: Any, tolerance: float = 2e-5) -> None:
    for got, want in zip(tf.nest.flatten(actual), tf.nest.flatten(expected), strict=True):
        got, want = np.asarray(got), np.asarray(want)
        if tf.as_dtype(got.dtype).is_floating or got.dtype.kind == "c":
            assert got.dtype == want.dtype
            got, want = (x.astype(complex if x.dtype.kind == "c" else float) for x in (got, want))
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, strict=True)
        else:
            np.testing.assert_array_equal(got, want, strict=True)
