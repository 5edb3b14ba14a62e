"""The QR, eigenvalue and singular value decompositions, of many small matrices and one large."""

from functools import partial
from typing import Any

import numpy as np

from op_problems import normal, problem


def arguments(shape: tuple[int, ...], dtype: Any) -> dict[str, Any]:
    return {"input": normal(*shape, dtype=dtype)}


def add(ops: str, *shape: int, dtype: Any = np.float32) -> None:
    problem(ops, f"{dtype.__name__}{list(shape)}", partial(arguments, shape, dtype))


ALL = "Qr SelfAdjointEigV2 Svd"
add(ALL, 4096, 3, 3)
add(ALL, 256, 32, 32)
add(ALL, 128, 128)
add(ALL, 512, 512)
add("Qr Svd", 4096, 64)
add(ALL, 256, 256, dtype=np.float64)
add(ALL, 256, 256, dtype=np.complex64)
add(ALL, 256, 256, dtype=np.complex128)
