"""Complex arithmetic, and casts to and from float8."""

import numpy as np
import tensorflow as tf

from op_problems import normal, problem


def add_problems(dtype: str, real: str) -> None:
    def z(*shape: int) -> object:
        return normal(*shape or (1000, 1000), dtype=dtype)

    size = f"1000 x 1000, {dtype}"
    unary = "Neg Sign Square Sqrt Rsqrt Reciprocal Exp Expm1 Log Log1p Tanh Sigmoid Sin Cos Tan"
    problem(f"{unary} Sinh Cosh Asin Acos Atan Asinh Acosh Atanh", size, lambda: {"x": z()})
    problem("AddV2 Mul RealDiv Pow Equal Xlogy", size, lambda: {"x": z(), "y": z()})
    problem("Conj", size, lambda: {"input": z()})
    problem("Real Imag Angle", size, lambda: {"input": z(), "Tout": real})
    problem("ComplexAbs", size, lambda: {"x": z(), "Tout": real})
    part = normal(1000, 1000, dtype=real)
    problem("Complex", size, lambda: {"real": part, "imag": -part, "Tout": dtype})
    problem("Sum Prod", size, lambda: {"input": z(), "axis": 1})
    problem("Cumsum Cumprod", size, lambda: {"x": z(), "axis": 1})
    problem("Transpose", size, lambda: {"x": z(), "perm": [1, 0]})
    problem("ConcatV2", size, lambda: {"values": [z(), z()], "axis": 1})
    rows = np.arange(1000)[::-1].copy()
    problem("GatherV2", size, lambda: {"params": z(), "indices": rows, "axis": 0})
    problem("MatMul", f"500 x 500, {dtype}", lambda: {"a": z(500, 500), "b": z(500, 500)})


add_problems("complex64", "float32")
add_problems("complex128", "float64")
FLOAT8 = tf.dtypes.experimental.float8_e4m3fn
problem("Cast", "1000 x 1000, to float8", lambda: {"x": normal(1000, 1000), "DstT": FLOAT8})
problem(
    "Cast",
    "1000 x 1000, from float8",
    lambda: {"x": normal(1000, 1000).astype(FLOAT8.as_numpy_dtype), "DstT": tf.float32},
)
