"""Op behaviour that the sweep does not cover: layouts, sizes, indices and recompilation."""

import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import CPU, DEVICE, assert_same, compare_with_cpu, new_kernels, normal, value_and_grad

pytestmark = pytest.mark.usefixtures("hard_placement")


def network_2d(x, weights, layout):
    y = tf.nn.conv2d(x, weights, [2, 1], "SAME", layout)
    y = tf.nn.depthwise_conv2d(y, weights[:, :2, :, :2], [1] * 4, "SAME", layout)
    y = tf.nn.depth_to_space(
        tf.nn.space_to_depth(y, 2, data_format=layout) + 1, 2, data_format=layout
    )
    return tf.nn.avg_pool2d(tf.nn.max_pool2d(y, 2, 1, "SAME", layout), 2, 2, "VALID", layout)


def network_3d(x, weights, layout):
    y = tf.nn.convolution(x, weights, [2, 1, 1], "SAME", layout)
    return tf.nn.avg_pool3d(tf.nn.max_pool3d(y, 2, 1, "SAME", layout), 2, 2, "VALID", layout)


@pytest.mark.parametrize(("network", "layout"), [(network_2d, "HW"), (network_3d, "DHW")])
def test_channels_first_agrees_with_channels_last(network, layout):
    space = len(layout)

    def fwd_and_grad(x, weights, channels_first):
        with tf.GradientTape() as tape:
            tape.watch([x, weights])
            y = tf.transpose(x, [0, space + 1, *range(1, space + 1)]) if channels_first else x
            loss = tf.reduce_sum(
                network(y, weights, f"NC{layout}" if channels_first else f"N{layout}C") ** 2
            )
        return loss, tape.gradient(loss, [x, weights])

    x = tf.constant(normal(2, *(7, 6, 4)[:space], 3))
    weights = tf.constant(normal(*[3] * space, 3, 3) / 4)
    with tf.device(CPU):
        expected = fwd_and_grad(x, weights, False)
    report = tfcl.explain(tf.function(fwd_and_grad), x, weights, True)
    assert_same(report.result, expected, 1e-3)
    assert report.stats["cluster_calls"] == 1


@pytest.mark.parametrize(
    ("space", "groups", "stride", "dilation", "channels"),
    [
        (2, 2, 2, 1, (4, 8)),
        (2, 4, 2, 1, (4, 8)),
        (2, 2, 1, 2, (4, 8)),
        (3, 2, 2, 1, (4, 8)),
        (3, 4, 1, 2, (4, 8)),
        (2, 2, 1, 2, (32, 6)),
        (3, 2, 1, 2, (32, 2)),
        (2, 2, 1, 2, (4, 32)),
    ],
)
def test_grouped_and_dilated_gradients_match_plain_convolutions(
    space, groups, stride, dilation, channels
):
    x = tf.constant(normal(2, *[5] * space, channels[0]))
    weights = tf.constant(normal(*[2] * space, channels[0] // groups, channels[1]))
    conv = {2: tf.raw_ops.Conv2D, 3: tf.raw_ops.Conv3D}[space]
    window = {"strides": [1, *[stride] * space, 1], "padding": "SAME"}

    def grouped(x, weights):
        return conv(input=x, filter=weights, dilations=[1, *[dilation] * space, 1], **window)

    def per_group(x, weights):
        for axis in range(space * (dilation - 1)):  # Zeros go between the taps.
            first, second = tf.split(weights, 2, axis)
            weights = tf.concat([first, 0 * first, second], axis)
        parts = zip(tf.split(x, groups, -1), tf.split(weights, groups, -1), strict=True)
        return tf.concat([conv(input=a, filter=b, **window) for a, b in parts], -1)

    def fwd_and_grad(conv_fn):
        return value_and_grad(lambda *args: conv_fn(*args) ** 2, x, weights)

    with tf.device(CPU):
        expected = fwd_and_grad(per_group)
    report = tfcl.explain(fwd_and_grad, grouped)
    assert_same(report.result, expected, 1e-3)
    assert report.fallbacks == []


OPS_BY_SIZE = {
    "add": lambda n: tf.add(normal(n, n + 1), normal(n + 1)),
    "negate": lambda n: tf.negative(normal(n - 1)),
    "mean": lambda n: tf.reduce_mean(normal(n, 2 * n), 0),
    "sum": lambda n: tf.reduce_sum(normal(n, n)),
    "softmax": lambda n: tf.nn.softmax(normal(n - 1, n)),
    "matmul": lambda n: tf.matmul(normal(n - 1, n + 1), normal(n + 1, n)),
    "slice": lambda n: tf.constant(normal(n + 2, n + 3))[1 : n + 1, n // 2 : -1],
    "concat": lambda n: tf.concat([normal(n, 3), normal(n, n)], 1),
    "conv": lambda n: tf.nn.conv2d(normal(2, n + 2, n + 3, 3), normal(3, 3, 3, n), 2, "SAME"),
    "sort": lambda n: tf.sort(normal(n + 1, n // 3 + 3)),
    "where": lambda n: tf.where(np.arange(n * n + 70).reshape(1, -1).repeat(2, 0) % n > 0),
    "pool": lambda n: tf.nn.max_pool2d(normal(2, n + 2, n + 3, n), 2, 2, "SAME"),
}


@pytest.mark.parametrize("name", OPS_BY_SIZE)
def test_a_new_size_of_a_known_class_compiles_nothing(name):
    OPS_BY_SIZE[name](5)
    report = tfcl.explain(lambda: [OPS_BY_SIZE[name](n) for n in (2, 3, 8, 16, 17, 64, 130)])
    assert new_kernels(report.stats) == 0
    assert report.stats["launches"] >= 7


OPS_BY_VALUE = {
    "rate": lambda x, i: x * tf.cast(i, x.dtype),
    "row": lambda x, i: x[i] * 2,
    "backwards": lambda x, i: x[:, -i - 1] + x[0, i],
    "window": lambda x, i: tf.tanh(x[i : i + 3, 1:]),
    "slice": lambda x, i: tf.slice(x, [0, i], [-1, 4]) * 2,
    "roll": lambda x, i: tf.roll(x, i - 7, 1) * 2,
    "range": lambda x, i: tf.gather(x, tf.range(i, i + 3)),
}


@pytest.mark.parametrize("name", OPS_BY_VALUE)
@pytest.mark.clustered
def test_a_changing_scalar_argument_needs_one_executable(name):
    def with_gradient(x, i):
        y, (dx,) = value_and_grad(lambda x: OPS_BY_VALUE[name](x, i), x)
        return y, tf.convert_to_tensor(dx)

    x, step = tf.constant(normal(16, 20)), tf.function(with_gradient)
    for i in range(12):
        report = tfcl.explain(step, x, tf.constant(i))
        with tf.device(CPU):
            assert_same(report.result, with_gradient(x, i))
        assert report.stats["launches"] > 0
        assert i == 0 or report.stats["executables"] == 0
        assert new_kernels(tfcl.explain(with_gradient, x, tf.constant(i)).stats) == 0 or i < 2


@pytest.mark.clustered
def test_a_dynamic_index_out_of_range_behaves_as_on_the_cpu():
    x = tf.constant(normal(5, 3))
    row = tf.function(lambda x, i: -x[i])
    window = tf.function(lambda x, i: -x[i : i + 2])
    for i in (1, 3, 4, -2, 9, -5, 0):
        assert_same(window(x, tf.constant(i)), -x.numpy()[i : i + 2])
    assert_same(row(x, tf.constant(-1)), -x[4])
    with pytest.raises(tf.errors.InvalidArgumentError, match="slice index 5 of dimension 0"):
        row(x, tf.constant(5))


def test_shape_arithmetic_causes_no_synchronization():
    @tf.function(input_signature=[tf.TensorSpec([None] * 3)])
    def arithmetic(x):
        size = tf.shape(x)
        padded = tf.pad(tf.math.top_k(size, 3).values[::-1], [[0, 1]]) ** 2
        return (
            tf.zeros(tf.where(padded > 0, padded, 1)),
            tf.cumsum(tf.roll(size, 1, 0)),
            tf.unique(size).y,
        )

    report = tfcl.explain(arithmetic, tf.ones([3, 2, 3]))
    zeros, *vectors = report.result
    assert zeros.shape == (4, 9, 9, 1)
    assert [x.numpy().tolist() for x in vectors] == [[3, 6, 8], [3, 2]]
    assert report.stats["copies_to_host"] == 0


@pytest.mark.parametrize("length", [1, 15, 17, 257, 1025, 70000])
def test_sorting_is_stable_at_any_length(length):
    x = np.round(8 * normal(2, length))
    report = tfcl.explain(
        lambda: (tf.sort(x), tf.argsort(x, stable=True), tf.math.top_k(x, min(length, 5)))
    )
    with tf.device(CPU):
        top_k = tf.math.top_k(x, min(length, 5))
    assert_same(report.result, [np.sort(x), np.argsort(x, kind="stable").astype("i"), top_k], 0)
    assert report.fallbacks == []


def test_parallel_stack_runs_on_the_device():
    report = compare_with_cpu(tf.function(lambda x: tf.parallel_stack([x, x * 2, -x])), normal(70))
    assert report.fallbacks == []


def test_check_numerics_reports_nan_and_infinity():
    for x, found in ((np.nan, "NaN"), (np.inf, "Inf"), ([np.nan, -np.inf], "Inf and NaN")):
        message = f"here : Tensor had {found} values"
        with tf.device(DEVICE), pytest.raises(tf.errors.InvalidArgumentError, match=message):
            tf.debugging.check_numerics(x, "here")


@pytest.mark.parametrize("source", [tf.float16, tf.bfloat16, tf.float32, tf.float64])
def test_an_out_of_range_cast_matches_the_cpus_vectorized_cast(source):
    xs = [np.nan, np.inf, -np.inf, -1, -1.5, -200, 200, 260, 3e4, -4e4, 3e9, -3e9, 5e9, 1e19, 3e19]
    with np.errstate(over="ignore"):
        x = np.repeat(xs, 64).astype(source.as_numpy_dtype)
    types = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    assert compare_with_cpu(lambda x: [tf.cast(x, t) for t in types], x).stats["launches"]


@pytest.mark.parametrize("rank", [9, 16])
def test_a_tensor_of_high_rank_is_tiled_along_every_axis(rank):
    x, multiples = normal(*[2] * 9, *[1] * (rank - 9)), [2] * 9 + [1, 2] * 4
    with tf.device(DEVICE):
        assert_same(tf.tile(x, multiples[:rank]), np.tile(x, multiples[:rank]))


def test_assigning_to_an_empty_slice_accepts_any_shape():
    x = normal(4, 3)
    with tf.device(DEVICE):
        y = tf.raw_ops.TensorStridedSliceUpdate(
            input=x, begin=[2], end=[2], strides=[1], value=normal(5)
        )
    assert_same(y, x)


def test_an_empty_batch_has_gradients_of_zero():
    x, scale = tf.zeros([0, 2, 2, 3]), tf.ones([3])
    with tf.GradientTape() as tape:
        tape.watch(scale)
        y = tf.compat.v1.nn.fused_batch_norm(x, scale, scale)[0]
    assert_same(tape.gradient(y, scale), tf.zeros([3]))


def test_an_inplace_op_changes_its_input():
    x = tf.exp(tf.zeros([2, 50]))
    report = tfcl.explain(tf.raw_ops.InplaceAdd, x=x, i=[1], v=tf.ones([1, 50]))
    assert report.stats["launches"]
    for result in x, report.result:
        assert_same(tf.reduce_sum(result, 1), tf.constant([50.0, 100.0]))
