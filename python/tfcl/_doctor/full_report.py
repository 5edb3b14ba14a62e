"""What `tfcl doctor --full` adds for a device: the op sweep and the kernel benchmark."""

import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

Progress = Callable[[str], None]


def _start(command: Sequence[str | Path], device: int, errors: int) -> "subprocess.Popen[str]":
    # oneDNN's kernels, which some processors get, differ from TensorFlow's own on odd input.
    settings = {"TFCL_DEVICES": str(device), "TF_ENABLE_ONEDNN_OPTS": "0"}
    return subprocess.Popen(
        command,
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        stderr=errors,
        text=True,
        errors="replace",
    )


def _outcomes(
    device: int, ops: list[str], progress: Progress
) -> Iterator[tuple[str, str, str | None]]:
    """Yields each op, its family and any fault. After a crash, a new process does the rest."""
    left: dict[str, str] = {}
    command = [sys.executable, "-m", "tfcl._sweep", *ops]
    with _start(command, device, subprocess.DEVNULL) as child:
        for record in (json.loads(line) for line in child.stdout or () if line.startswith('{"')):
            if "families" in record:
                left = record["families"]
                ops = list(left)
            else:
                yield record["op"], left.pop(record["op"]), record["fault"]
            if left:
                progress(f"op {len(ops) - len(left) + 1} of {len(ops)}: {next(iter(left))}")
    ending = f"the process ends with status {child.returncode}"
    if left:
        op, *rest = left
        yield op, left[op], ending
        if rest:
            yield from _outcomes(device, rest, progress)
    elif child.returncode:
        yield "The sweep", "whole", ending


def sweep(device: int, progress: Progress, ops: Sequence[str] = ()) -> tuple[bool, list[str]]:
    """Compares the ops, or all, with the CPU's. Returns whether they agree, and lines to show."""
    outcomes = list(_outcomes(device, list(ops), progress))
    tried = Counter(family for _, family, _ in outcomes)
    right = Counter(family for _, family, fault in outcomes if not fault)
    lines = [
        f"{name}: {right[name]} of {count} agree with the CPU" for name, count in tried.items()
    ]
    return tried == right, lines + [f"WRONG: {op}: {fault}" for op, _, fault in outcomes if fault]


def benchmark(device: int, progress: Progress, *arguments: str) -> tuple[bool, list[str]]:
    """Runs tfcl-bench. Returns whether its kernels were right, and its lines."""
    lines = []
    progress("measuring the device's ceilings")
    command = [str(Path(__file__).parents[1] / "tfcl-bench"), *arguments]
    with _start(command, device, subprocess.STDOUT) as child:
        for line in child.stdout or ():
            lines.append(line.rstrip())
            progress(lines[-1])
    return not child.returncode, lines
