"""Loads the kernels of docs/block-kernels.md, and times its product beside the built-in one."""

import ast
import linecache
import re
import statistics
import time
from pathlib import Path
from typing import Any

import tensorflow as tf

PAGE = Path(__file__).resolve().parents[1] / "docs" / "block-kernels.md"
ROUNDS = 200


def examples() -> list[str]:
    return re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)


def load(run_examples: bool = False) -> dict[str, Any]:
    """Returns the page's names. AutoGraph finds their source as it does a notebook's."""
    source, name = "\n".join(examples()), "<tutorial>"
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    module = ast.parse(source)
    if not run_examples:
        module.body = [x for x in module.body if not isinstance(x, ast.Expr | ast.Assert)]
    names: dict[str, Any] = {"__name__": __name__}
    exec(compile(module, name, "exec"), names)
    return names


def built_in_dense(x: Any, w: Any, b: Any) -> Any:
    return tf.nn.relu(x @ w + b)


def compare_products(m: int, k: int, n: int) -> None:
    inputs = tf.random.normal([m, k]), tf.random.normal([k, n]), tf.random.normal([n])
    functions = [tf.function(f) for f in (load()["dense"], built_in_dense)]
    times: list[list[float]] = [[], []]
    for _ in range(ROUNDS):
        for function, samples in zip(functions, times, strict=True):
            start = time.perf_counter()
            function(*inputs)[0, 0].numpy()
            samples.append(time.perf_counter() - start)
    block, built_in = (1e3 * statistics.median(samples) for samples in times)
    print(f"{m} x {k} x {n}: {block:.2f} ms, built in {built_in:.2f} ms, so {built_in / block:.0%}")


if __name__ == "__main__":
    compare_products(1024, 1024, 1024)
    compare_products(2000, 750, 1500)
