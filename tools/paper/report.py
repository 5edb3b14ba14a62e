"""Runs a command on the paper driver, and reports how each of its kernels compiles for that card.

It fails if a kernel spills or does not compile, or if one lacks the matrix instruction it asks for.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compilers import Facts, compiler_for

DRIVER = Path(__file__).resolve().parents[2] / "build" / "bench" / "paper"


def kernels_of(card: str, command: list[str]) -> dict[str, str]:
    """Maps each source that the command builds to its label."""
    settings = {"PAPER_CARD": card, "LD_LIBRARY_PATH": str(DRIVER)}
    settings |= {"TFCL_CACHE_SIZE": "0", "TFCL_DEBUG": "3"}
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    pattern = r"^tfcl: the kernel for ([^\n]*):\n(.*?^__kernel.*?^}$)"
    kernels = {source: label for label, source in re.findall(pattern, done.stderr, re.S | re.M)}
    if done.returncode or not kernels:
        sys.exit(f"the command failed, or built no kernel, for {card}:\n{done.stderr[-2000:]}")
    return kernels


def describe(facts: Facts) -> str:
    loads = " ".join(f"{count}x{size}" for size, count in sorted(facts.loads.items(), reverse=True))
    loop = ", ".join(f"{count} {kind}" for kind, count in facts.main_loop.most_common())
    return f"{facts.registers:9} {facts.spilled:7} {facts.occupancy:9}  {loads:18} {loop:42}"


def inspect(card: str, source: str) -> tuple[str, str]:
    """Returns the kernel's row of the table, and what is wrong with it."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cl").write_text(source)
        try:
            facts = compiler_for(card)(card, Path(folder))
        except RuntimeError as error:
            return str(error), "does not compile"
    if re.search(r"tfcl_(w?mma|mfma|dpas)", source) and not facts.main_loop["matrix"]:
        return describe(facts), "has no matrix instruction"
    return describe(facts), "spills" if facts.spilled else ""


def report(card: str, command: list[str]) -> list[str]:
    kernels, faults = kernels_of(card, command), []
    print(f"{card}\nregisters spilled occupancy  {'loads x bytes':18} {'main loop':42} kernel")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        rows = pool.map(lambda source: inspect(card, source), kernels)
        for label, (row, fault) in zip(kernels.values(), rows, strict=True):
            print(row, label, flush=True)
            faults += [f"{card}: {label} {fault}"] * bool(fault)
    print(f"{card}: {len(kernels)} kernels, {len(faults)} with faults\n")
    return faults


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--card", action="append", required=True, help="a key of driver.c's table")
    parser.add_argument("command", nargs="+")
    args = parser.parse_args()
    sys.exit("\n".join(fault for card in args.card for fault in report(card, args.command)) or None)
