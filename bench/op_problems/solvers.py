"""Factorizations and solves: of one large matrix, and of many small ones."""

from functools import partial
from typing import Any

import numpy as np

from op_problems import normal, problem


def positive_definite(*shape: int, dtype: Any) -> Any:
    x = normal(*shape, dtype=dtype)
    return x @ x.conj().swapaxes(-1, -2) / shape[-1] + np.eye(shape[-1], dtype=dtype)


def matrices(make: Any, shape: tuple[int, ...], dtype: Any) -> dict[str, Any]:
    return {"input": make(*shape, dtype=dtype)}


def systems(make: Any, shape: tuple[int, ...], columns: int, dtype: Any, **attrs: bool) -> Any:
    rhs = normal(*shape[:-1], columns, dtype=dtype)
    return {"matrix": make(*shape, dtype=dtype), "rhs": rhs, **attrs}


def tridiagonal_systems(batch: int, n: int, columns: int, pivoting: bool) -> dict[str, Any]:
    diagonals = normal(batch, 3, n) + np.array([[0], [4], [0]], np.float32)
    return {"diagonals": diagonals, "rhs": normal(batch, n, columns), "partial_pivoting": pivoting}


def tridiagonal_products(batch: int, n: int, columns: int) -> dict[str, Any]:
    diagonals = {name: normal(batch, 1, n) for name in ("superdiag", "maindiag", "subdiag")}
    return {**diagonals, "rhs": normal(batch, n, columns)}


SHAPES = [(1000, 1000), (256, 256), (64, 64, 64), (1024, 16, 16), (16384, 3, 3)]
for dtype in (np.float32, np.float64, np.complex64, np.complex128):
    for shape in SHAPES if np.dtype(dtype).kind == "f" else [(512, 512), (1024, 8, 8)]:
        size = f"{np.dtype(dtype)} {'x'.join(map(str, shape))}"
        problem("Cholesky", size, partial(matrices, positive_definite, shape, dtype))
        problem("Lu MatrixInverse MatrixDeterminant", size, partial(matrices, normal, shape, dtype))
        problem("MatrixSolve", f"{size}, 1 column", partial(systems, normal, shape, 1, dtype))
        for columns, adjoint in ((1, False), (1, True), (shape[-1], False)):
            problem(
                "MatrixTriangularSolve",
                f"{size}, {columns} wide{', adjoint' * adjoint}",
                partial(systems, positive_definite, shape, columns, dtype, adjoint=adjoint),
            )

for sizes in ((1, 10000, 1), (1024, 256, 1), (1, 512, 512)):
    size = "float32 {} systems of {}, {} wide".format(*sizes)
    problem("TridiagonalMatMul", size, partial(tridiagonal_products, *sizes))
    problem("TridiagonalSolve", size, partial(tridiagonal_systems, *sizes, True))
    problem("TridiagonalSolve", f"{size}, Thomas", partial(tridiagonal_systems, *sizes, False))


def banded_systems(batch: int, n: int, columns: int) -> dict[str, Any]:
    bands = normal(batch, 4, n) + np.array([[8], [0], [0], [0]], np.float32)
    return {"matrix": bands, "rhs": normal(batch, n, columns)}


for sizes in ((1, 10000, 1), (64, 256, 16)):
    size = "float32 {} systems of {}, {} wide".format(*sizes)
    problem("BandedTriangularSolve", size, partial(banded_systems, *sizes))
