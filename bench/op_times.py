"""Times single ops on the device and with TensorFlow's own CPU kernels, in alternating rounds.

Each op is a tf.function whose inputs are on its device already. Run nothing else meanwhile.
"""

import argparse
import importlib
import os
import pkgutil
import re
import statistics
import time
from collections.abc import Callable
from typing import Any

os.environ.setdefault("TFCL_HOST_KERNELS", "0")  # Times the formulas that a CPU would not use, too.

import numpy as np
import op_problems
import tensorflow as tf
import tfcl

ROUNDS = 3
ROUND_SECONDS = 0.04


def build_call(op: str, arguments: dict[str, Any], device: str) -> Callable[[], float]:
    """Returns a function that times one call, until the device has finished it."""
    leaves = tf.nest.flatten(arguments)
    with tf.device(device):
        inputs = {i: tf.identity(x) for i, x in enumerate(leaves) if isinstance(x, np.ndarray)}

        def apply(inputs: dict[int, Any]) -> Any:
            bound = [inputs.get(i, x) for i, x in enumerate(leaves)]
            return getattr(tf.raw_ops, op)(**tf.nest.pack_sequence_as(arguments, bound))

        function = tf.function(apply, autograph=False).get_concrete_function(inputs)

    def timed() -> float:
        with tf.device(device):
            start = time.perf_counter()
            function(inputs)
            if device != "CPU":
                tf.raw_ops.SyncDevice()
            return time.perf_counter() - start

    return timed


def measure(calls: list[Callable[[], float]]) -> list[float]:
    """Returns each call's median over the rounds of each round's median, in milliseconds."""
    medians: list[list[float]] = [[] for _ in calls]
    for _ in range(1 + ROUNDS):
        for call, rounds in zip(calls, medians, strict=True):
            times = [call()]
            while sum(times) < ROUND_SECONDS:
                times.append(call())
            rounds.append(statistics.median(times))
    return [1e3 * statistics.median(rounds[1:]) for rounds in medians]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regex for the ops and sizes")
    pattern = parser.parse_args().pattern
    for module in pkgutil.iter_modules(op_problems.__path__):
        importlib.import_module(f"op_problems.{module.name}")
    print(f"{'time in ms':64}{'tfcl':>10}{'TensorFlow':>12}{'ratio':>8}{'launches':>10}")
    for op, size, make_arguments in op_problems.PROBLEMS:
        if not re.search(pattern, f"{op} {size}"):
            continue
        arguments = make_arguments()
        calls = [build_call(op, arguments, device) for device in ("OCL", "CPU")]
        ours, theirs = measure(calls)
        before = tfcl.stats()["launches"]
        calls[0]()
        launches = tfcl.stats()["launches"] - before
        row = f"{f'{op} {size}':64}{ours:10.2f}{theirs:12.2f}{ours / theirs:8.2f}{launches:10}"
        print(row, flush=True)


if __name__ == "__main__":
    main()
