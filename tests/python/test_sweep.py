"""Every op of the table against TensorFlow's CPU kernels, eagerly and inside a cluster.

Each op runs in its most usual type, and eagerly only on its first case. --full runs all.
"""

import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import DEVICE, clusters_of
from tfcl import _plugin
from tfcl import _sweep as sweep
from tfcl._sweep.cases import CASES, State

pytestmark = pytest.mark.usefixtures("strict")

# These exist only in graphs, and are tested there.
IN_GRAPHS = {"Const", "NoOp", "ParallelConcat", "_ParallelConcatStart", "_ParallelConcatUpdate"}


def test_every_op_has_cases():
    assert set(CASES) | IN_GRAPHS == set(tfcl.ops())


def chosen_types(op, request):
    # TensorFlow keeps an int32 variable on the CPU.
    stateful = any(isinstance(x, State) for x in CASES[op][0].arguments.values())
    types = [
        name for name in sweep.types_of(op) if name != "int32" or not stateful or "Stateful" in op
    ]
    if not types:
        pytest.skip("it needs float64, which the device lacks")
    return types if request.config.getoption("full") else types[:1]


def needs_launch(op, arguments, results):
    """The host works out small results of int32 inputs, and an empty result takes no work."""
    arrays = [x for x in tf.nest.flatten(arguments) if isinstance(x, np.ndarray)]
    on_host = all(x.dtype in (np.int32, bool) and x.size <= 64 for x in results)
    empty = any(not x.size for x in arrays) or not any(x.size for x in results)
    return _plugin.is_math(op) and op != "Assign" and not on_host and not empty


@pytest.mark.parametrize("op", sorted(CASES))
def test_alone(op, request, subtests):
    for dtype in chosen_types(op, request):
        cases = list(enumerate(sweep.cases_in(op, dtype)))
        if not request.config.getoption("full"):
            del cases[1:]
        for number, arguments in cases:
            with subtests.test(dtype=dtype, case=number):
                before = tfcl.stats()["launches"]
                (results,) = sweep.run(op, [arguments], DEVICE)
                launched = tfcl.stats()["launches"] > before
                sweep.check(op, arguments, dtype, results)
                assert launched or not needs_launch(op, arguments, results)


@pytest.mark.parametrize("op", [op for op in sorted(CASES) if not sweep.takes_references(op)])
def test_in_a_cluster(op, request, subtests):
    typed = [
        (dtype, arguments)
        for dtype in chosen_types(op, request)
        for arguments in sweep.cases_in(op, dtype)
    ]
    report = tfcl.explain(
        sweep.run, op, [arguments for _, arguments in typed], DEVICE, sweep.relabel
    )
    assert report.fallbacks == []
    for number, ((dtype, arguments), results) in enumerate(zip(typed, report.result, strict=True)):
        with subtests.test(dtype=dtype, case=number):
            sweep.check(op, arguments, dtype, results)
    assert report.stats["launches"] > 0 or not needs_launch(op, typed[0][1], report.result[0])
    assert clusters_of(report) or not _plugin.is_math(op) or report.stats["op_calls"] >= len(typed)
