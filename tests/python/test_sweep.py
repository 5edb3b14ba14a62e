"""Every op of the table against TensorFlow's CPU kernels, eagerly and inside a cluster.

Each op runs in its most common dtype, and eagerly only on its first case. --full runs everything.
"""

import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import DEVICE, clusters_of
from tfcl import _plugin
from tfcl import _sweep as sweep
from tfcl._sweep.cases import CASES, Var

pytestmark = pytest.mark.usefixtures("hard_placement")

# These exist only in graphs, and are tested there.
GRAPH_OPS = {"Const", "NoOp", "ParallelConcat", "_ParallelConcatStart", "_ParallelConcatUpdate"}


# Their families test these. The CPU lacks the first three, and the last needs a known rank.
OTHER_OPS = {"CTCLossV2", "GenerateBoundingBoxProposals", "MaxPoolGradGradWithArgmax", "ApproxTopK"}


def test_every_op_has_cases():
    assert set(CASES) | GRAPH_OPS | OTHER_OPS == set(tfcl.ops())


def chosen_types(op, request):
    # TensorFlow keeps an int32 variable on the CPU.
    stateful = any(isinstance(x, Var) for x in CASES[op][0].arguments.values())
    types = [
        name
        for name in sweep.supported_types(op)
        if name != "int32" or not stateful or "Stateful" in op
    ]
    if not types:
        pytest.skip("it needs float64, which the device lacks")
    return types if request.config.getoption("full") else types[:1]


def needs_launch(op, arguments, results):
    """Small int32 and bool results are computed on the host, and empty results need no kernel."""
    arrays = [x for x in tf.nest.flatten(arguments) if isinstance(x, np.ndarray)]
    on_host = all(x.dtype in (np.int32, bool) and x.size <= 64 for x in results)
    empty = any(not x.size for x in arrays) or not any(x.size for x in results)
    return _plugin.is_math(op) and op != "Assign" and not on_host and not empty


@pytest.mark.parametrize("op", sorted(CASES))
def test_eagerly(op, request, subtests):
    for dtype in chosen_types(op, request):
        cases = list(enumerate(sweep.typed_cases(op, dtype)))
        if not request.config.getoption("full"):
            del cases[1:]
        for number, arguments in cases:
            with subtests.test(dtype=dtype, case=number):
                before = tfcl.stats()["launches"]
                (results,) = sweep.run(op, [arguments], DEVICE)
                launched = tfcl.stats()["launches"] > before
                sweep.check(op, arguments, dtype, results)
                assert launched or not needs_launch(op, arguments, results)


@pytest.mark.parametrize("op", [op for op in sorted(CASES) if not sweep.takes_ref_variables(op)])
def test_in_a_cluster(op, request, subtests):
    typed = [
        (dtype, arguments)
        for dtype in chosen_types(op, request)
        for arguments in sweep.typed_cases(op, dtype)
    ]
    report = tfcl.explain(
        sweep.run, op, [arguments for _, arguments in typed], DEVICE, sweep.force_cluster
    )
    assert report.fallbacks == []
    for number, ((dtype, arguments), results) in enumerate(zip(typed, report.result, strict=True)):
        with subtests.test(dtype=dtype, case=number):
            sweep.check(op, arguments, dtype, results)
    assert report.stats["launches"] > 0 or not needs_launch(op, typed[0][1], report.result[0])
    assert clusters_of(report) or op.startswith(("Assign", "ResourceSparseApply"))
    assert clusters_of(report) or not _plugin.is_math(op) or report.stats["op_calls"] >= len(typed)


@pytest.mark.parametrize(
    "op", [op for op in sorted(CASES) if any(case.differentiated for case in CASES[op])]
)
def test_gradient(op, request, subtests):
    for dtype in chosen_types(op, request):
        cases = sweep.typed_cases(op, dtype, differentiated=True)
        if not request.config.getoption("full"):
            del cases[1:]
        if not cases:
            continue
        report = tfcl.explain(sweep.run, op, cases, DEVICE, sweep.force_cluster, gradient=True)
        assert report.fallbacks == []
        assert report.stats["launches"] > 0
        for number, (arguments, results) in enumerate(zip(cases, report.result, strict=True)):
            with subtests.test(dtype=dtype, case=number):
                sweep.check(op, arguments, dtype, results, gradient=True)
