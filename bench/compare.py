"""Times the workloads with tfcl and with three baselines, in alternating processes.

Each contender is one process. For each workload all four build and warm up a step. They then run it
in short rounds, one at a time, so that drift in the machine's speed affects them equally. A
contender's time is the median over the rounds of each round's median step time. Run nothing else
meanwhile: only ratios within one run are meaningful.
"""

import argparse
import importlib
import json
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from chart import bar_chart

# Each workload's minimum cost: GFLOP in its matmuls and direct convolutions, and GB of memory
# traffic.
COSTS = {
    "mlp_train": (0.41, 0),
    "resnet20_train": (15.6, 0),
    "transformer_train": (27.4, 0),
    "lstm_train": (1.89, 0),
    "gpt2_generate": (3.67, 7.35),
    "resnet50_infer": (30.9, 0),
    "mobilenet_infer": (0.60, 0),
    "layernorm_gelu": (0, 0.0336),
    "matmul_1024": (2.15, 0),
}
# Each is a function of the program in examples/ that has its name.
EXAMPLES = "keyword_spotting_train", "gaussian_process_train", "graph_convolution_train"
STOCK = {"TFCL_DISABLE": "1", "TF_ENABLE_ONEDNN_OPTS": "0"}
CONTENDERS = {
    "tfcl": {"TFCL_DISABLE": "0"},
    "stock": STOCK,
    "oneDNN": {**STOCK, "TF_ENABLE_ONEDNN_OPTS": "1"},
    "XLA": STOCK,
}
WARM_UP_STEPS = 5
ROUND_SECONDS = 0.5


def build_example(workload: str) -> Any:
    return getattr(importlib.import_module(workload.removesuffix("_train")), workload)()


def build_step(workload: str, xla: bool, batches: int) -> Callable[[], float]:
    """Builds the model, and returns a function that times one step as workloads.py does."""
    import keras
    import tensorflow as tf
    from attention import attention_train
    from custom_op import grid_sample_train
    from overheads import OVERHEADS
    from wide import PRECISIONS, WIDE
    from workloads import WORKLOADS

    keras.utils.set_random_seed(0)
    if workload in OVERHEADS:
        timer = timeit.Timer(OVERHEADS[workload](), "gc.enable()")
        return lambda: timer.timeit(1)
    builders = {**WORKLOADS, **WIDE, **PRECISIONS}
    builders |= {name: partial(build_example, name) for name in EXAMPLES}
    builders |= {"attention_train": attention_train, "grid_sample_train": grid_sample_train}
    step, inputs = builders[workload]()
    step = tf.function(step, jit_compile=xla)
    if batches > 1:
        inputs = [tf.concat([x] * batches, 0) for x in inputs]

    def timed() -> float:
        start = time.perf_counter()
        result = step(*inputs)
        (tf.reshape(result, [-1])[-1] if result.shape.rank else result).numpy()
        return time.perf_counter() - start

    return timed


def run_worker(contender: str, batches: int) -> None:
    """Replies to a workload's name with a step's launch count, and to "round" with a time in ms.

    The time is infinite if XLA lacks one of the workload's ops.
    """
    import tensorflow as tf
    import tfcl

    sys.path.append(str(Path(__file__).parent.parent / "examples"))
    replies, sys.stdout = sys.stdout, sys.stderr  # A model may print.
    for line in sys.stdin:
        reply: float
        if line.strip() != "round":
            timed = build_step(line.strip(), contender == "XLA", batches)
            try:
                for _ in range(WARM_UP_STEPS):
                    launches = tfcl.stats()["launches"]
                    timed()
            except tf.errors.InvalidArgumentError as error:
                if contender != "XLA" or "unsupported operations" not in error.message:
                    raise
                timed = partial(float, math.inf)
            reply = tfcl.stats()["launches"] - launches
        else:
            times = [timed()]
            while sum(times) < ROUND_SECONDS:
                times.append(timed())
            reply = 1e3 * statistics.median(times)
        print(json.dumps(reply), file=replies, flush=True)


class Contender:
    def __init__(self, name: str, batches: int) -> None:
        self.name = name
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115  (It lasts as long as the process.)
        self.process = subprocess.Popen(
            [sys.executable, __file__, "--worker", name, f"--batches={batches}"],
            env={**os.environ, **CONTENDERS[name]},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
        )

    def send(self, request: str) -> Any:
        assert self.process.stdout
        print(request, file=self.process.stdin, flush=True)
        reply = self.process.stdout.readline()
        if not reply:
            self.log.seek(0)
            sys.exit(f"{self.name} failed:\n{self.log.read()}")
        return json.loads(reply)


def warm_up(contenders: list[Contender], workload: str) -> int:
    """Returns tfcl's launches per step."""
    launches: dict[str, int] = {each.name: each.send(workload) for each in contenders}
    for name, count in launches.items():
        if (count > 0) != (name == "tfcl"):
            sys.exit(f"{name} ran on the wrong device")
    return launches["tfcl"]


def measure(contenders: list[Contender], rounds: int) -> list[float]:
    times: list[list[float]] = [[] for _ in contenders]
    for round_index in range(rounds):
        for slot in range(len(contenders)):
            index = (round_index + slot) % len(contenders)
            times[index].append(contenders[index].send("round"))
    return [statistics.median(samples) for samples in times]


def measure_ceilings(program: str) -> tuple[float, float]:
    """Returns the device's GFLOP/s, and its GB/s from memory."""
    text = subprocess.check_output([program, "--seconds", "1", "--ceilings"], text=True)
    print(text, end="")
    operations, traffic = re.findall(r"([\d.]+) G(?:FLOP|B)/s", text)[:2]
    return float(operations), float(traffic)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(COSTS), metavar="WORKLOAD")
    parser.add_argument("--wide", action="store_true", help="time the models of wide.py instead")
    parser.add_argument("--turns", type=int, default=8)
    parser.add_argument("--batches", type=int, default=1, help="how many batches to concatenate")
    parser.add_argument("--floor", metavar="TFCL_BENCH", help="measure the floor with this program")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draw the ratios into this file")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        run_worker(args.worker, args.batches)
        return

    if args.wide:
        from wide import WIDE

        args.workloads = list(WIDE)
    ceilings = measure_ceilings(args.floor) if args.floor else None
    contenders = [Contender(name, args.batches) for name in CONTENDERS]
    names = "".join(f"{name:>10}" for name in CONTENDERS)
    floor_title = "  floor / tfcl" if ceilings else ""
    print(f"{'step time in ms':24}{names}  best peer / tfcl  launches{floor_title}")
    ratios = {}
    for workload in args.workloads:
        launches = warm_up(contenders, workload)
        times = measure(contenders, args.turns)
        ratios[workload] = min(times[1:]) / times[0]
        row = f"{workload:24}{''.join(f'{t:10.1f}' for t in times)}{ratios[workload]:18.2f}"
        row += f"{launches:10}"
        if ceilings and workload in COSTS:
            floor = max(cost / rate for cost, rate in zip(COSTS[workload], ceilings, strict=True))
            row += f"{1e3 * floor * args.batches / times[0]:14.0%}"
        print(row, flush=True)
    mean = ratios["geometric mean"] = statistics.geometric_mean(ratios.values())
    print(f"{'geometric mean':64}{mean:18.2f}")
    if args.chart:
        args.chart.write_text(bar_chart(ratios, "Best peer's step time / tfcl's"))
    for contender in contenders:
        contender.process.communicate()


if __name__ == "__main__":
    main()
