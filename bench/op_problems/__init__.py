"""Ops at their usual sizes, for op_times.py. Each module of this package adds a family's."""

from collections.abc import Callable
from typing import Any

import numpy as np

RNG = np.random.default_rng(0)
PROBLEMS: list[tuple[str, str, Callable[[], dict[str, Any]]]] = []


def problem(ops: str, size: str, arguments: Callable[[], dict[str, Any]]) -> None:
    """`arguments` makes those of each op in tf.raw_ops. An array is a run-time input."""
    PROBLEMS.extend((op, size, arguments) for op in ops.split())


def normal(*shape: int, dtype: Any = np.float32) -> Any:
    x = RNG.standard_normal(shape)
    return (x + 1j * RNG.standard_normal(shape) if np.dtype(dtype).kind == "c" else x).astype(dtype)
