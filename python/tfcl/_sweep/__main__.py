"""For `tfcl doctor --full`: checks the named ops, or all, on the first device in their usual type.

It prints a line of JSON with the ops, and one after each, so its caller can tell where it crashed.
"""

import json
import sys

import tensorflow as tf

from tfcl import _plugin
from tfcl import _sweep as sweep
from tfcl._sweep.cases import FAMILIES


def _fault_in(op: str) -> str | None:
    dtype = sweep.types_of(op)[0]
    cases = sweep.cases_in(op, dtype)
    try:
        results = sweep.run(op, cases, "/device:OCL:0", sweep.relabel)
        for arguments, actual in zip(cases, results, strict=True):
            sweep.check(op, arguments, dtype, actual)
    except (AssertionError, tf.errors.OpError) as error:
        return " ".join(str(error).split())[:300]
    return None


def main() -> None:
    if not _plugin.devices():
        sys.exit("TensorFlow has no OpenCL device")
    tf.config.set_soft_device_placement(False)
    ops = sys.argv[1:] or [op for op in FAMILIES if sweep.types_of(op)]
    print(json.dumps({"families": {op: FAMILIES[op] for op in ops}}), flush=True)
    for op in ops:
        print(json.dumps({"op": op, "fault": _fault_in(op)}), flush=True)


main()
