"""Bad input raises the CPU's error class, names the op and the shapes, and has no side effects."""

import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import CPU, DEVICE, assert_same, normal

X, IMAGE = normal(2, 3), normal(1, 4, 4, 3)
ONES = [1, 1, 1, 1]
WINDOW = {"strides": ONES, "padding": "VALID"}

BAD = [
    ("AddV2", {"x": X, "y": normal(4)}),
    ("AddN", {"inputs": [X, normal(3)]}),
    ("MatMul", {"a": X, "b": X}),
    ("MatMul", {"a": X, "b": normal(3)}),
    ("BatchMatMulV2", {"x": normal(2, 2, 3), "y": normal(3, 3, 2)}),
    ("BiasAdd", {"value": X, "bias": normal(2)}),
    ("ReluGrad", {"gradients": X, "features": normal(3)}),
    ("Select", {"condition": np.ones(3, bool), "x": X, "y": X}),
    ("Sum", {"input": X, "axis": 2}),
    ("Sum", {"input": X, "axis": [1, -1]}),
    ("ArgMax", {"input": X, "dimension": -3}),
    ("ArgMax", {"input": normal(2, 0), "dimension": 1}),
    ("Cumsum", {"x": X, "axis": 2}),
    ("Softmax", {"logits": np.array(1, np.float32)}),
    ("SparseSoftmaxCrossEntropyWithLogits", {"features": X, "labels": np.zeros(3, np.int64)}),
    ("Conv2D", {"input": IMAGE, "filter": normal(2, 2, 2, 2), **WINDOW}),
    ("Conv2D", {"input": IMAGE, "filter": normal(7, 7, 3, 2), **WINDOW}),
    ("Conv2D", {"input": X, "filter": normal(2, 2, 3, 2), **WINDOW}),
    ("Conv2D", {"input": IMAGE, "filter": normal(2, 2, 3, 2), **WINDOW, "strides": [2, 1, 1, 1]}),
    (
        "Conv2DBackpropFilter",
        {"input": IMAGE, "filter_sizes": [2, 2, 3, 3], "out_backprop": IMAGE, **WINDOW},
    ),
    ("MaxPool", {"input": X, "ksize": ONES, **WINDOW}),
    ("AvgPool", {"value": IMAGE, "ksize": [1, 9, 9, 1], **WINDOW}),
    ("Transpose", {"x": X, "perm": [0, 0]}),
    ("ConcatV2", {"values": [X, normal(3, 2)], "axis": 0}),
    ("ConcatV2", {"values": [X, X], "axis": 2}),
    ("Pack", {"values": [X, normal(3)]}),
    ("Split", {"axis": 1, "value": X, "num_split": 2}),
    ("Slice", {"input": X, "begin": [1, 0], "size": [2, 1]}),
    ("StridedSlice", {"input": X, "begin": [2], "end": [3], "strides": [1], "shrink_axis_mask": 1}),
    ("Tile", {"input": X, "multiples": [2, -1]}),
    ("Pad", {"input": X, "paddings": [[1, 1]]}),
    ("BroadcastTo", {"input": X, "shape": [3, 3]}),
    ("GatherV2", {"params": X, "indices": [0], "axis": 2}),
    ("UnsortedSegmentSum", {"data": X, "segment_ids": [0, 1, 0], "num_segments": 2}),
    ("SegmentSum", {"data": X, "segment_ids": [1, 0]}),
    ("TopKV2", {"input": X, "k": 4}),
    ("Einsum", {"inputs": [X, X], "equation": "ij,jk->ik"}),
    ("GatherNd", {"params": X, "indices": [[0, 0, 0]]}),
    ("TensorScatterAdd", {"tensor": X, "indices": [[0]], "updates": X}),
    ("MirrorPad", {"input": X, "paddings": [[2, 0], [0, 0]], "mode": "REFLECT"}),
    ("MatrixDiagPartV3", {"input": X, "k": 3, "padding_value": 0.0}),
    ("SpaceToDepth", {"input": IMAGE, "block_size": 3}),
    ("DepthwiseConv2dNative", {"input": IMAGE, "filter": normal(2, 2, 1, 3), **WINDOW}),
    ("ResizeBilinear", {"images": IMAGE, "size": [0, 2]}),
    ("Cross", {"a": normal(2), "b": normal(2)}),
    ("GatherNd", {"params": normal(0, 3), "indices": [[0, 0]]}),
    ("ScatterNd", {"updates": normal(1), "indices": [[0, 0]], "shape": [0, 3]}),
    ("ScatterNd", {"updates": normal(1), "indices": [0], "shape": [1]}),
    ("Range", {"start": normal(1, 1), "limit": np.float32(9), "delta": np.float32(1)}),
    (
        "MaxPool",
        {
            "input": IMAGE,
            "ksize": [1, 2, 2, 1],
            "strides": ONES,
            "padding": "EXPLICIT",
            "explicit_paddings": [0, 0, 0, 1, 0, 2, 0, 0],
        },
    ),
    ("AdjustHue", {"images": normal(2, 2, 4), "delta": 0.5}),
    ("RGBToHSV", {"images": normal(2, 4)}),
]


@pytest.mark.usefixtures("hard_placement")
@pytest.mark.parametrize(("op", "arguments"), BAD, ids=[op for op, _ in BAD])
def test_bad_input_raises_what_the_cpu_raises(op, arguments):
    with tf.device(CPU), pytest.raises(tf.errors.OpError) as expected:
        getattr(tf.raw_ops, op)(**arguments)
    with tf.device(DEVICE), pytest.raises(expected.type) as raised:
        getattr(tf.raw_ops, op)(**arguments)
    first = next(x for x in tf.nest.flatten(arguments) if isinstance(x, np.ndarray))
    assert f"{op}(" in raised.value.message
    assert f"{first.dtype}[{','.join(map(str, first.shape))}]" in raised.value.message


def test_an_error_in_a_cluster_names_the_node_and_changes_no_variable():
    calls = tf.Variable(0.0)

    @tf.function(input_signature=[tf.TensorSpec([None, None])])
    def square(x):
        calls.assign_add(1.0)
        return tf.matmul(x, x, name="culprit")

    with pytest.raises(tf.errors.InvalidArgumentError, match=r"MatMul\(float32\[2,3\].*culprit"):
        square(X)
    assert calls.numpy() == 0
    assert square(np.eye(2, dtype="float32")).numpy().tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("wrap", [lambda fn: fn, tf.function], ids=["eager", "cluster"])
def test_ranks_above_the_kernel_limit_fall_back_to_the_cpu(wrap):
    def evolve(state, phase):
        transposed = tf.transpose(state) * phase
        state.assign_sub(transposed + tf.fill(tf.shape(state), 2.0))
        return tf.reshape(transposed, [2, -1]) + 1, tf.rank(transposed), state.read_value()

    start = normal(*[2] * 4, *[1] * 9, *[2] * 4)
    with tf.device(CPU):
        expected = evolve(tf.Variable(start), tf.constant(0.5))
    report = tfcl.explain(wrap(evolve), tf.Variable(start), tf.constant(0.5))
    assert_same(report.result, expected)
    assert report.fallbacks
    assert report.stats["cluster_calls"] == (wrap is tf.function)


def test_bad_input_of_high_rank_raises_the_cpus_error():
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.add_n([np.zeros([1] * 17, np.float32), np.zeros([2], np.float32)])


@pytest.mark.clustered
def test_element_counts_beyond_int32_stay_on_the_device():
    any_far_apart = tf.function(lambda x: tf.reduce_any(x[:, None] + 46398.5 < x))
    report = tfcl.explain(any_far_apart, tf.range(46400.0))
    assert report.result.numpy()
    assert report.stats["launches"]
    assert not report.fallbacks
