"""Times the workloads with tfcl and with its three peers, in alternating processes.

Each round starts one process per contender, which runs every workload; the order turns from round
to round. A contender's time is the median over the rounds of each process's median step time.
Run nothing else meanwhile: only ratios within one run mean anything.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

DEFAULT = ["mlp_train", "resnet20_train", "resnet50_infer", "matmul_1024"]
STOCK = {"TFCL_DISABLE": "1", "TF_ENABLE_ONEDNN_OPTS": "0"}
# For each contender: its environment, and its arguments to workloads.py.
CONTENDERS: dict[str, tuple[dict[str, str], list[str]]] = {
    "tfcl": ({"TFCL_DISABLE": "0"}, []),
    "stock": (STOCK, []),
    "oneDNN": ({**STOCK, "TF_ENABLE_ONEDNN_OPTS": "1"}, []),
    "XLA": (STOCK, ["--xla"]),
}


def measure(contender: str, workloads: list[str]) -> list[dict[str, Any]]:
    settings, arguments = CONTENDERS[contender]
    script = Path(__file__).with_name("workloads.py")
    child = subprocess.run(
        [sys.executable, str(script), *arguments, *workloads],
        env={**os.environ, **settings},
        capture_output=True,
        text=True,
    )
    if child.returncode:
        sys.exit(f"{contender} failed:\n{child.stderr}")
    results = [json.loads(line) for line in child.stdout.splitlines()]
    if any(("OCL" in result["device"]) != (contender == "tfcl") for result in results):
        sys.exit(f"{contender} ran on the wrong device:\n{child.stdout}{child.stderr}")
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=DEFAULT, metavar="WORKLOAD")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    names = list(CONTENDERS)
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    for turn in range(args.rounds):
        for contender in names[turn % len(names) :] + names[: turn % len(names)]:
            print(f"round {turn + 1} of {args.rounds}: {contender}", file=sys.stderr, flush=True)
            for result in measure(contender, args.workloads):
                times[result["name"], contender].append(result["median_ms"])

    print(f"\n{'step time in ms':20}{''.join(f'{name:>10}' for name in names)}  best peer / tfcl")
    ratios = []
    for workload in args.workloads:
        ours, *peers = (statistics.median(times[workload, name]) for name in names)
        ratios.append(min(peers) / ours)
        print(f"{workload:20}{''.join(f'{ms:10.1f}' for ms in (ours, *peers))}{ratios[-1]:18.2f}")
    print(f"{'geometric mean':60}{statistics.geometric_mean(ratios):18.2f}")


if __name__ == "__main__":
    main()
