"""Times the workloads with tfcl and with its three peers, in alternating processes.

Each contender is one process. For each workload all four build and warm up a step, and then take
short turns at running it while the others sleep, so that a machine whose speed drifts treats them
alike. A contender's time is the median over the turns of each turn's median step time.
Run nothing else meanwhile: only ratios within one run mean anything.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

ALL = [
    "mlp_train",
    "resnet20_train",
    "transformer_train",
    "lstm_train",
    "resnet50_infer",
    "mobilenet_infer",
    "layernorm_gelu",
    "matmul_1024",
]
STOCK = {"TFCL_DISABLE": "1", "TF_ENABLE_ONEDNN_OPTS": "0"}
CONTENDERS = {
    "tfcl": {"TFCL_DISABLE": "0"},
    "stock": STOCK,
    "oneDNN": {**STOCK, "TF_ENABLE_ONEDNN_OPTS": "1"},
    "XLA": STOCK,
}
WARM_UP_STEPS = 5
TURN_SECONDS = 0.5


def ready_step(workload: str, xla: bool) -> Callable[[], float]:
    """Builds the model, and returns a function that times one step as workloads.py does."""
    import keras
    import tensorflow as tf
    from custom_op import grid_sample_train
    from workloads import WORKLOADS

    keras.utils.set_random_seed(0)
    step, inputs = {**WORKLOADS, "grid_sample_train": grid_sample_train}[workload]()
    step = tf.function(step, jit_compile=xla)

    def timed() -> float:
        start = time.perf_counter()
        result = step(*inputs)
        (tf.reshape(result, [-1])[-1] if result.shape.rank else result).numpy()
        return time.perf_counter() - start

    return timed


def serve(contender: str) -> None:
    """Answers a workload's name with a step's launches, and "turn" with a time in ms."""
    for line in sys.stdin:
        answer: float
        if line.strip() != "turn":
            import tfcl

            timed = ready_step(line.strip(), xla=contender == "XLA")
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
    def __init__(self, name: str) -> None:
        self.name = name
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115  (It lasts as long as the process.)
        self.process = subprocess.Popen(
            [sys.executable, __file__, "--serve", name],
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=ALL, metavar="WORKLOAD")
    parser.add_argument("--turns", type=int, default=8)
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        serve(args.serve)
        return

    contenders = [Contender(name) for name in CONTENDERS]
    names = "".join(f"{name:>10}" for name in CONTENDERS)
    print(f"{'step time in ms':20}{names}  best peer / tfcl", flush=True)
    ratios = []
    for workload in args.workloads:
        times = measure(contenders, workload, args.turns)
        ratios.append(min(times[1:]) / times[0])
        print(f"{workload:20}{''.join(f'{t:10.1f}' for t in times)}{ratios[-1]:18.2f}", flush=True)
    print(f"{'geometric mean':60}{statistics.geometric_mean(ratios):18.2f}")
    for contender in contenders:
        contender.process.communicate()


if __name__ == "__main__":
    main()
