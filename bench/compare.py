"""Times the workloads with tfcl and with its three peers, in alternating processes.

Each contender is one process. For each workload all four build and warm up a step, and then take
short turns at running it while the others sleep, so that a machine whose speed drifts treats them
alike. A contender's time is the median over the turns of each turn's median step time.
Run nothing else meanwhile: only ratios within one run mean anything.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

from chart import bar_chart

# What each workload cannot do without: GFLOP in its products and convolutions, by the textbook's
# method, and GB to read and write.
ALL = {
    "mlp_train": (0.41, 0),
    "resnet20_train": (15.6, 0),
    "transformer_train": (27.4, 0),
    "lstm_train": (1.89, 0),
    "resnet50_infer": (30.9, 0),
    "mobilenet_infer": (0.60, 0),
    "layernorm_gelu": (0, 0.0336),
    "matmul_1024": (2.15, 0),
}
STOCK = {"TFCL_DISABLE": "1", "TF_ENABLE_ONEDNN_OPTS": "0"}
CONTENDERS = {
    "tfcl": {"TFCL_DISABLE": "0"},
    "stock": STOCK,
    "oneDNN": {**STOCK, "TF_ENABLE_ONEDNN_OPTS": "1"},
    "XLA": STOCK,
}
WARM_UP_STEPS = 5
TURN_SECONDS = 0.5


def ready_step(workload: str, xla: bool, batches: int) -> Callable[[], float]:
    """Builds the model, and returns a function that times one step as workloads.py does."""
    import keras
    import tensorflow as tf
    from custom_op import grid_sample_train
    from overheads import OVERHEADS
    from workloads import WORKLOADS

    keras.utils.set_random_seed(0)
    if workload in OVERHEADS:
        timer = timeit.Timer(OVERHEADS[workload](), "gc.enable()")
        return lambda: timer.timeit(1)
    step, inputs = {**WORKLOADS, "grid_sample_train": grid_sample_train}[workload]()
    step = tf.function(step, jit_compile=xla)
    if batches > 1:
        inputs = [tf.concat([x] * batches, 0) for x in inputs]

    def timed() -> float:
        start = time.perf_counter()
        result = step(*inputs)
        (tf.reshape(result, [-1])[-1] if result.shape.rank else result).numpy()
        return time.perf_counter() - start

    return timed


def serve(contender: str, batches: int) -> None:
    """Answers a workload's name with a step's launches, and "turn" with a time in ms."""
    for line in sys.stdin:
        answer: float
        if line.strip() != "turn":
            import tfcl

            timed = ready_step(line.strip(), contender == "XLA", batches)
            for _ in range(WARM_UP_STEPS):
                launches = tfcl.stats()["launches"]
                timed()
            answer = tfcl.stats()["launches"] - launches
        else:
            times = [timed()]
            while sum(times) < TURN_SECONDS:
                times.append(timed())
            answer = 1e3 * statistics.median(times)
        print(json.dumps(answer), flush=True)


class Contender:
    def __init__(self, name: str, batches: int) -> None:
        self.name = name
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115  (It lasts as long as the process.)
        self.process = subprocess.Popen(
            [sys.executable, __file__, "--serve", name, f"--batches={batches}"],
            env={**os.environ, **CONTENDERS[name]},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
        )

    def ask(self, request: str) -> Any:
        assert self.process.stdout
        print(request, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            self.log.seek(0)
            sys.exit(f"{self.name} failed:\n{self.log.read()}")
        return json.loads(answer)


def measure(contenders: list[Contender], workload: str, turns: int) -> list[float]:
    for contender in contenders:
        if (contender.ask(workload) > 0) != (contender.name == "tfcl"):
            sys.exit(f"{contender.name} ran on the wrong device")
    times: list[list[float]] = [[] for _ in contenders]
    for turn in range(turns):
        for place in range(len(contenders)):
            who = (turn + place) % len(contenders)
            times[who].append(contenders[who].ask("turn"))
    return [statistics.median(own) for own in times]


def measure_ceilings(program: str) -> tuple[float, float]:
    """Returns the device's GFLOP/s, and its GB/s from memory."""
    text = subprocess.check_output([program, "--seconds", "1", "--ceilings"], text=True)
    print(text, end="")
    operations, traffic = re.findall(r"([\d.]+) G(?:FLOP|B)/s", text)[:2]
    return float(operations), float(traffic)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(ALL), metavar="WORKLOAD")
    parser.add_argument("--turns", type=int, default=8)
    parser.add_argument("--batches", type=int, default=1, help="how many to join into one")
    parser.add_argument("--floor", metavar="TFCL_BENCH", help="measure the floor with this program")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draw the ratios into this file")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        serve(args.serve, args.batches)
        return

    ceilings = measure_ceilings(args.floor) if args.floor else None
    contenders = [Contender(name, args.batches) for name in CONTENDERS]
    names = "".join(f"{name:>10}" for name in CONTENDERS)
    print(f"{'step time in ms':20}{names}  best peer / tfcl{'  floor / tfcl' * bool(ceilings)}")
    ratios = {}
    for workload in args.workloads:
        times = measure(contenders, workload, args.turns)
        ratios[workload] = min(times[1:]) / times[0]
        row = f"{workload:20}{''.join(f'{t:10.1f}' for t in times)}{ratios[workload]:18.2f}"
        if ceilings and workload in ALL:
            floor = max(need / rate for need, rate in zip(ALL[workload], ceilings, strict=True))
            row += f"{1e3 * floor * args.batches / times[0]:14.0%}"
        print(row, flush=True)
    mean = ratios["geometric mean"] = statistics.geometric_mean(ratios.values())
    print(f"{'geometric mean':60}{mean:18.2f}")
    if args.chart:
        args.chart.write_text(bar_chart(ratios, "Best peer's step time / tfcl's"))
    for contender in contenders:
        contender.process.communicate()


if __name__ == "__main__":
    main()
