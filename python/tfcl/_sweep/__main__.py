"""For `tfcl doctor --full`: checks the named ops, or all, on the first device in one dtype each.

Prints a JSON line that lists the ops, then one per op, so the caller can tell which op crashed.
"""

import json
import sys

import tensorflow as tf

from tfcl import _plugin
from tfcl import _sweep as sweep
from tfcl._sweep.cases import FAMILIES


def _check_op(op: str) -> str | None:
    dtype = sweep.supported_types(op)[0]
    cases = sweep.typed_cases(op, dtype)
    try:
        results = sweep.run(op, cases, "/device:OCL:0", sweep.force_cluster)
        for arguments, actual in zip(cases, results, strict=True):
            sweep.check(op, arguments, dtype, actual)
    except (AssertionError, tf.errors.OpError) as error:
        return " ".join(str(error).split())[:300]
    return None


def main() -> None:
    if not _plugin.devices():
        sys.exit("TensorFlow has no OpenCL device")
    tf.config.set_soft_device_placement(False)
    # Otherwise the host would stand in for the first kernel that fails to build.
    _plugin.library().tfcl_python_allow_background_builds(False)
    ops = sys.argv[1:] or [op for op in FAMILIES if sweep.supported_types(op)]
    print(json.dumps({"families": {op: FAMILIES[op] for op in ops}}), flush=True)
    for op in ops:
        print(json.dumps({"op": op, "error": _check_op(op)}), flush=True)


main()
