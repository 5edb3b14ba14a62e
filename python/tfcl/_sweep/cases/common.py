"""A test case is a set of arguments for an op in tf.raw_ops.

An array is a run-time input; any other value is a constant or an attribute. A `Var` holds a
variable's initial value. The sweep converts a case to each of the op's dtypes, or to those among
its `kinds`: f for floats, i and u for integers, b for bool, and c for complex numbers, for which a
real array gets an imaginary part.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfcl._sweep.data import normal

CASES: defaultdict[str, list["Case"]] = defaultdict(list)

# For an op whose outputs are not unique, such as eigenvectors: a function from its outputs to the
# tensors that are compared, and differentiated, in their place.
INVARIANTS: dict[str, Callable[..., list[Any]]] = {}

# How many times the usual tolerance an op gets. Each entry says why.
TOLERANCE_FACTORS: dict[str, float] = {}


@dataclass
class Case:
    arguments: dict[str, Any]
    kinds: str
    differentiated: bool = False


@dataclass
class Var:
    value: Any


def case(ops: str, kinds: str = "fiubc", /, **arguments: Any) -> None:
    for op in ops.split():
        CASES[op].append(Case(arguments, kinds))


def gradient_case(ops: str, kinds: str = "fc", /, **arguments: Any) -> None:
    """A case whose gradients are compared too, with respect to each float or complex array."""
    for op in ops.split():
        CASES[op].append(Case(arguments, kinds, differentiated=True))


def scalar(value: float, dtype: Any = np.float32) -> Any:
    return np.array(value, dtype)


def int32(*values: Any) -> Any:
    return np.array(values, np.int32)


SPECIAL = np.array([np.nan, np.inf, -np.inf, 0, 1, -1, 0.5, -2.5, 1.5, 30, -30, 6, 100], np.float32)
MATRIX = np.concatenate([SPECIAL, 3 * normal(62)]).reshape(3, 25)
IMAGE = normal(2, 7, 6, 4)
RANK_7 = normal(2, 1, 3, 2, 1, 2, 3)
EMPTY = normal(0, 3)
