"""What `tfcl doctor --full` adds for a device: the op sweep and the kernel benchmark."""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from tfcl._plugin import system

Progress = Callable[[str], None]


def _spawn(command: Sequence[str], device: int, stderr: int) -> "subprocess.Popen[str]":
    # oneDNN's kernels, the default on some CPUs, differ from TensorFlow's own on edge cases.
    options = system.child_options(TFCL_DEVICES=str(device), TF_ENABLE_ONEDNN_OPTS="0")
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, **options)


def _sweep_results(
    device: int, ops: list[str], progress: Progress
) -> Iterator[tuple[str, str, str | None]]:
    """Yields each op, its family and any error. After a crash, a new process runs the rest."""
    pending: dict[str, str] = {}
    command = [sys.executable, "-m", "tfcl._sweep", *ops]
    with _spawn(command, device, subprocess.DEVNULL) as child:
        for record in (json.loads(line) for line in child.stdout or () if line.startswith('{"')):
            if "families" in record:
                pending = record["families"]
                ops = list(pending)
            else:
                yield record["op"], pending.pop(record["op"]), record["error"]
            if pending:
                progress(f"op {len(ops) - len(pending) + 1} of {len(ops)}: {next(iter(pending))}")
    exit_message = f"the process exited with status {child.returncode}"
    if pending:
        op, *rest = pending
        yield op, pending[op], exit_message
        if rest:
            yield from _sweep_results(device, rest, progress)
    elif child.returncode:
        yield "The sweep", "all", exit_message


def sweep(device: int, progress: Progress, ops: Sequence[str] = ()) -> tuple[bool, list[str]]:
    """Compares `ops`, or all ops, with the CPU. Returns whether they agree, and lines to print."""
    results = list(_sweep_results(device, list(ops), progress))
    total = Counter(family for _, family, _ in results)
    passed = Counter(family for _, family, error in results if not error)
    lines = [
        f"{name}: {passed[name]} of {count} agree with the CPU" for name, count in total.items()
    ]
    return total == passed, lines + [f"WRONG: {op}: {error}" for op, _, error in results if error]


def benchmark(device: int, progress: Progress, *arguments: str) -> tuple[bool, list[str]]:
    """Runs tfcl-bench. Returns whether its kernels were correct, and its output lines."""
    lines = []
    progress("measuring the device's peak rates")
    command = [system.program("tfcl-bench"), *arguments]
    with _spawn(command, device, subprocess.STDOUT) as child:
        for line in child.stdout or ():
            lines.append(line.rstrip())
            progress(lines[-1])
    return not child.returncode, lines
