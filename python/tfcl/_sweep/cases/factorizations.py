"""Cases for the QR, eigenvalue and singular value decompositions."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfcl._sweep.cases.common import INVARIANTS, TOLERANCE_FACTORS, case, gradient_case
from tfcl._sweep.data import normal


def _gram(q: Any) -> Any:
    return tf.matmul(q, q, adjoint_a=True)


def _product(u: Any, values: Any, v: Any) -> Any:
    return tf.matmul(u * values[..., None, :], v, adjoint_b=True)


def _eig_invariants(values: Any, v: Any) -> list[Any]:
    """Without vectors, their outputs hold nothing."""
    if v.shape.rank is None or v.shape.rank >= 2:
        return [values, _product(v, values, v), _gram(v)]
    return [values]


def _svd_invariants(values: Any, u: Any, v: Any) -> list[Any]:
    if u.shape.rank is None or u.shape.rank >= 2:
        size = tf.shape(values)[-1]
        return [values, _product(u[..., :size], values, v[..., :size]), _gram(u), _gram(v)]
    return [values]


# A vector's sign or phase is arbitrary.
INVARIANTS |= {"SelfAdjointEigV2": _eig_invariants, "Svd": _svd_invariants}

# Their gradients divide by the gaps between values.
TOLERANCE_FACTORS |= {"SelfAdjointEigV2": 4, "Svd": 4}

gradient_case("Qr Svd", input=normal(2, 4, 3))
gradient_case("Qr Svd", input=normal(3, 4))
case("Qr Svd", input=normal(2, 4, 3), full_matrices=True)
case("Qr Svd", input=normal(3, 0), full_matrices=True)
case("Qr Svd", input=normal(0, 2, 3))
case("Svd", input=normal(2, 4, 3), compute_uv=False)

gradient_case("SelfAdjointEigV2", input=normal(2, 3, 3) + np.diag(np.float32([-3, 0, 3])))
case("SelfAdjointEigV2", input=normal(2, 3, 3), compute_v=False)
case("SelfAdjointEigV2", input=normal(2, 1, 1))
case("SelfAdjointEigV2", input=normal(2, 0, 0))
