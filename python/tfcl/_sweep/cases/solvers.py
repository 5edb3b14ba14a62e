"""Cases for Cholesky's and the LU factorization, and for dense, banded and tridiagonal solves.

The matrices are well conditioned, and stay so when the sweep gives them an imaginary part.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from tfcl._sweep.cases.common import case, gradient_case
from tfcl._sweep.data import normal


def dominant(*shape: int) -> Any:
    """Matrices with a large diagonal, of which either triangle is positive definite."""
    return normal(*shape) / np.float32(2 * shape[-1]) + np.eye(shape[-1], dtype=np.float32)


def shuffled(*shape: int) -> Any:
    """Matrices that need pivoting."""
    return np.roll(dominant(*shape)[..., ::-1, :], 1, axis=-2)


SMALL, GROUPED = dominant(2, 5, 5), dominant(3, 7, 3, 3)

gradient_case("Cholesky", input=SMALL)
case("Cholesky", input=GROUPED)

gradient_case("MatrixTriangularSolve", matrix=SMALL, rhs=normal(2, 5, 3))
gradient_case("MatrixTriangularSolve", matrix=SMALL, rhs=normal(2, 1, 5, 1), lower=False)
case("MatrixTriangularSolve", matrix=GROUPED, rhs=normal(7, 3, 2), adjoint=True)

BANDS = normal(2, 3, 9) / 8 + np.float32([[1], [0], [0]])
gradient_case("BandedTriangularSolve", matrix=BANDS, rhs=normal(2, 9, 2))
case("BandedTriangularSolve", matrix=BANDS[0, ::-1], rhs=normal(2, 9, 2), lower=False, adjoint=True)

PIVOTED = shuffled(2, 5, 5)
case("Lu", input=PIVOTED)
case("Lu", input=shuffled(9, 3, 3), output_idx_type=tf.int64)
gradient_case("MatrixInverse MatrixDeterminant LogMatrixDeterminant", input=PIVOTED)
case("MatrixInverse", input=PIVOTED, adjoint=True)
case("MatrixDeterminant LogMatrixDeterminant", "f", input=np.float32([[1, 2], [2, 4]]))
gradient_case("MatrixSolve", matrix=PIVOTED, rhs=normal(2, 5, 3))
case("MatrixSolve", matrix=PIVOTED, rhs=normal(2, 5, 3), adjoint=True)

case("Cholesky Lu MatrixInverse MatrixDeterminant LogMatrixDeterminant", input=normal(2, 0, 0))
case("MatrixTriangularSolve MatrixSolve", matrix=SMALL, rhs=normal(2, 5, 0))

DIAGONALS = normal(2, 3, 7) / 4 + np.float32([[0], [2], [0]])
gradient_case(
    "TridiagonalMatMul",
    **{name: normal(2, 1, 7) for name in ("superdiag", "maindiag", "subdiag")},
    rhs=normal(2, 7, 3),
)
gradient_case("TridiagonalSolve", diagonals=DIAGONALS, rhs=normal(2, 7, 3))
case("TridiagonalSolve", diagonals=DIAGONALS, rhs=normal(2, 7, 1), partial_pivoting=False)
case("TridiagonalSolve", diagonals=DIAGONALS[..., :1], rhs=normal(2, 1, 2))
case("TridiagonalSolve", diagonals=normal(2, 3, 0), rhs=normal(2, 0, 2))
