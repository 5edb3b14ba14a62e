"""Times each workload's first step, which traces and compiles, in a new process every time.

It also reports the process's peak resident memory, after a few more steps.

"cold" is tfcl with its disk cache and the driver's both empty. "warm" has the disk cache that the
cold run left, and again an empty driver cache. Run nothing else meanwhile.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from typing import Any

from compare import CONTENDERS, COSTS, WARM_UP_STEPS, build_step

RUNS = {"cold": "tfcl", "warm": "tfcl", "stock": "stock", "XLA": "XLA"}
DRIVER_CACHES = ["POCL_CACHE_DIR", "CUDA_CACHE_PATH", "MESA_SHADER_CACHE_DIR", "NEO_CACHE_DIR"]


def run_worker(workload: str, contender: str, batches: int) -> None:
    import keras  # noqa: F401  (Importing is not timed.)
    import tfcl

    start = time.perf_counter()
    timed = build_step(workload, contender == "XLA", batches)
    built = time.perf_counter() - start
    first, *_ = (timed() for _ in range(WARM_UP_STEPS))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"build": built, "first": first, "peak": peak, **tfcl.stats()}))


def measure(workload: str, contender: str, cache: str, batches: int) -> Any:
    with tempfile.TemporaryDirectory() as empty:
        settings = {"TFCL_CACHE_DIR": cache, **dict.fromkeys(DRIVER_CACHES, empty)}
        child = subprocess.run(
            [sys.executable, __file__, "--worker", contender, f"--batches={batches}", workload],
            env={**os.environ, **CONTENDERS[contender], **settings},
            capture_output=True,
            text=True,
        )
    if child.returncode:
        sys.exit(f"{contender} failed:\n{child.stderr}")
    result = json.loads(child.stdout)
    if (result["launches"] > 0) != (contender == "tfcl"):
        sys.exit(f"{contender} ran on the wrong device")
    return result


def print_row(name: str, seconds: list[float], rest: str) -> None:
    print(f"{name:20}{''.join(f'{s:10.2f}' for s in seconds)}  {rest}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(COSTS), metavar="WORKLOAD")
    parser.add_argument("--batches", type=int, default=1, help="how many batches to concatenate")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        run_worker(args.workloads[0], args.worker, args.batches)
        return

    print(f"{'first step in s':20}{''.join(f'{run:>10}' for run in RUNS)}  compiles: cold, warm")
    rows = []
    for workload in args.workloads:
        with tempfile.TemporaryDirectory() as cache:
            row = [measure(workload, contender, cache, args.batches) for contender in RUNS.values()]
        rows.append(row)
        compiles = f"{row[0]['compiles']}, {row[1]['compiles']}"
        print_row(workload, [result["first"] for result in row], compiles)
    for name, parts in {"sum": ["first"], "with model building": ["first", "build"]}.items():
        cold, warm, stock, xla = sums = [
            sum(result[part] for result in column for part in parts)
            for column in zip(*rows, strict=True)
        ]
        print_row(name, sums, f"warm / stock {warm / stock:.2f}, cold / XLA {cold / xla:.2f}")
    print(f"{'peak memory in MiB':20}{''.join(f'{run:>10}' for run in RUNS)}  warm / stock")
    for workload, row in zip(args.workloads, rows, strict=True):
        peaks = [result["peak"] for result in row]
        print(f"{workload:20}{''.join(f'{p:10.0f}' for p in peaks)}{peaks[1] / peaks[2]:14.2f}")


if __name__ == "__main__":
    main()
