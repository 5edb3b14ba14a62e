"""Special functions, and samples from distributions whose parameters are tensors."""

from typing import Any

import numpy as np

from op_problems import RNG, normal, problem


def add_problems(dtype: str) -> None:
    def uniform(low: float, high: float) -> Any:
        return RNG.uniform(low, high, (500, 500)).astype(dtype)

    def classes(rows: int, count: int, samples: int) -> dict[str, Any]:
        return {"logits": normal(rows, count, dtype=dtype), "num_samples": samples}

    size = f"500 x 500, {dtype}"
    for kind in "IK":
        ops = " ".join(f"Bessel{kind}{suffix}" for suffix in ("0", "1", "0e", "1e"))
        problem(ops, size, lambda: {"x": uniform(0, 20)})
    problem("BesselJ0 BesselJ1 BesselY0 BesselY1", size, lambda: {"x": uniform(0, 20)})
    problem("Dawsn Expint FresnelCos FresnelSin Spence", size, lambda: {"x": uniform(0, 10)})
    problem("Erfinv Ndtri", size, lambda: {"x": uniform(0, 1)})
    problem("Igamma Igammac IgammaGradA", size, lambda: {"a": uniform(0, 20), "x": uniform(0, 20)})
    problem("RandomGammaGrad", size, lambda: {"alpha": uniform(0, 20), "sample": uniform(0, 20)})
    problem("Betainc", size, lambda: {"a": uniform(0, 20), "b": uniform(0, 20), "x": uniform(0, 1)})
    problem("Zeta", size, lambda: {"x": uniform(1, 10), "q": uniform(0, 10)})
    problem("Polygamma", size, lambda: {"a": np.array(1, dtype), "x": uniform(0, 10)})
    problem("NextAfter", size, lambda: {"x1": uniform(-1, 1), "x2": uniform(-1, 1)})
    problem("CumulativeLogsumexp", f"rows of {size}", lambda: {"x": uniform(-9, 9), "axis": 1})
    problem("CumulativeLogsumexp", f"columns of {size}", lambda: {"x": uniform(-9, 9), "axis": 0})
    problem("Multinomial", f"1 of 32 x 32000, {dtype}", lambda: classes(32, 32000, 1))
    problem("Multinomial", f"1000 of 128 x 100, {dtype}", lambda: classes(128, 100, 1000))
    problem(
        "StatelessMultinomial",
        f"1 of 4096 x 18, {dtype}",
        lambda: classes(4096, 18, 1) | {"seed": [1, 2]},
    )
    parameters = {"means": 0, "stdevs": 1, "minvals": -1, "maxvals": 2}
    problem(
        "ParameterizedTruncatedNormal",
        size,
        lambda: {"shape": [500, 500]} | {k: np.array(x, dtype) for k, x in parameters.items()},
    )


add_problems("float32")
add_problems("float64")
