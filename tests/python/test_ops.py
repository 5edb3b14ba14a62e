"""Every op of the table against TensorFlow's CPU kernels, eagerly and inside a cluster."""

import numpy as np
import pytest
import tensorflow as tf
import tfcl
from op_cases import CASES, State
from support import CPU, DEVICE, assert_same, clusters_of, compare_with_cpu, integers, normal

pytestmark = pytest.mark.usefixtures("strict")

# TensorFlow's own kernels do these with no device work.
RELABELLING = [
    "Identity",
    "IdentityN",
    "StopGradient",
    "PreventGradient",
    "EnsureShape",
    "Reshape",
    "Squeeze",
    "ExpandDims",
    "Shape",
    "ShapeN",
    "Size",
    "Rank",
    "BroadcastArgs",
    "BroadcastGradientArgs",
    "InvertPermutation",
    "ConcatOffset",
    "ReadVariableOp",
    "AssignVariableOp",
    "StatelessRandomGetAlg",
]
# Outputs after these are scratch space, whose contents differ between TensorFlow's own devices.
MEANINGFUL_OUTPUTS = {"FusedBatchNormV3": 3, "FusedBatchNormGradV3": 3}


def run(op, device, clustered):
    """Returns the outputs of all the op's cases, then the final values of their variables."""
    given = tf.nest.flatten(CASES[op])
    with tf.device(CPU):
        inputs = {i: tf.constant(x) for i, x in enumerate(given) if isinstance(x, np.ndarray)}
    with tf.device(device):
        states = {i: tf.Variable(x.value) for i, x in enumerate(given) if isinstance(x, State)}

    def apply(inputs):
        bound = inputs | {i: variable.handle for i, variable in states.items()}
        outputs = []
        with tf.device(device):
            for arguments in tf.nest.pack_sequence_as(
                CASES[op], [bound.get(i, x) for i, x in enumerate(given)]
            ):
                result = tf.nest.flatten(getattr(tf.raw_ops, op)(**arguments))
                outputs += filter(tf.is_tensor, result[: MEANINGFUL_OUTPUTS.get(op)])
            if clustered:  # Arithmetic on the result draws an op that only relabels into a cluster.
                outputs += [x * 2 for x in outputs if op in RELABELLING]
        return outputs + [variable.read_value() for variable in states.values()]

    if clustered:  # With the sizes unknown, TensorFlow can fold nothing away.
        specs = {i: tf.TensorSpec([None] * x.shape.rank, x.dtype) for i, x in inputs.items()}
        apply = tf.function(apply, input_signature=[specs])
    return apply(inputs)


def test_every_op_has_cases():
    assert set(CASES) | {"Const", "NoOp"} == set(tfcl.ops())


@pytest.mark.parametrize("clustered", [False, True], ids=["eager", "cluster"])
@pytest.mark.parametrize("op", sorted(CASES))
def test_op_matches_the_cpu(op, clustered):
    report = tfcl.explain(run, op, DEVICE, clustered)
    assert_same(report.result, run(op, CPU, clustered))
    assert report.fallbacks == []
    if op not in RELABELLING:
        assert report.stats["launches"] > 0
        assert bool(clusters_of(report)) == clustered


@pytest.mark.parametrize(
    "dtype", ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float64"]
)
def test_other_types_match_the_cpu(dtype):
    def arithmetic(x, y):
        mixed = tf.where(x < y, x * y, tf.maximum(x - y, y)) + x // y
        return mixed, tf.reduce_sum(mixed, 0), tf.cast(tf.transpose(mixed)[::2], tf.float32)

    report = compare_with_cpu(
        arithmetic, integers(0, 120, 5, 19, dtype=dtype), integers(1, 120, 19, dtype=dtype)
    )
    assert report.fallbacks == []
    assert report.stats["launches"] > 0


def test_channels_first_agrees_with_channels_last():
    def network(x, weights, layout):
        with tf.GradientTape() as tape:
            tape.watch([x, weights])
            y = tf.transpose(x, [0, 3, 1, 2]) if layout == "NCHW" else x
            y = tf.nn.conv2d(y, weights, [2, 1], "SAME", layout)
            y = tf.nn.avg_pool2d(tf.nn.max_pool2d(y, 2, 1, "SAME", layout), 2, 2, "VALID", layout)
            loss = tf.reduce_sum(y * y)
        return loss, tape.gradient(loss, [x, weights])

    x, weights = tf.constant(normal(2, 7, 6, 3)), tf.constant(normal(3, 3, 3, 4))
    with tf.device(CPU):
        expected = network(x, weights, "NHWC")
    assert_same(tf.function(network)(x, weights, "NCHW"), expected, 1e-4)


def test_grouped_gradients_are_those_of_the_groups():
    x, weights = tf.constant(normal(2, 5, 5, 4)), tf.constant(normal(3, 3, 2, 6))

    def gradients(groups):
        with tf.GradientTape() as tape:
            tape.watch([x, weights])
            parts = zip(tf.split(x, groups, -1), tf.split(weights, groups, -1), strict=True)
            y = tf.concat([tf.nn.conv2d(*part, 2, "SAME") for part in parts], -1) ** 2
        return tape.gradient(y, [x, weights])

    with tf.device(CPU):
        expected = gradients(2)
    assert_same(gradients(1), expected, 1e-4)


SIZED = {
    "add": lambda n: tf.add(normal(n, n + 1), normal(n + 1)),
    "negate": lambda n: tf.negative(normal(n - 1)),
    "mean": lambda n: tf.reduce_mean(normal(n, 2 * n), 0),
    "sum": lambda n: tf.reduce_sum(normal(n, n)),
    "softmax": lambda n: tf.nn.softmax(normal(n - 1, n)),
    "matmul": lambda n: tf.matmul(normal(n - 1, n + 1), normal(n + 1, n)),
    "slice": lambda n: tf.constant(normal(n + 2, n + 3))[1 : n + 1, n // 2 : -1],
    "concat": lambda n: tf.concat([normal(n, 3), normal(n, n)], 1),
    "conv": lambda n: tf.nn.conv2d(normal(2, n + 2, n + 3, 3), normal(3, 3, 3, n), 2, "SAME"),
    "pool": lambda n: tf.nn.max_pool2d(normal(2, n + 2, n + 3, n), 2, 2, "SAME"),
}


@pytest.mark.parametrize("name", SIZED)
def test_a_new_size_compiles_nothing(name):
    SIZED[name](5)
    report = tfcl.explain(lambda: [SIZED[name](n) for n in (2, 3, 8, 16, 17, 64, 130)])
    assert report.stats["compiles"] == 0
    assert report.stats["launches"] >= 7


def test_indices_out_of_range_behave_as_on_a_gpu():
    rows = tf.constant([[1.0, 2.0], [3.0, 4.0]])
    assert tf.gather(rows, [1, 2, -1]).numpy().tolist() == [[3, 4], [0, 0], [0, 0]]
    loss = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.constant([0, 2]), rows)
    assert np.isnan(loss.numpy()).tolist() == [False, True]
