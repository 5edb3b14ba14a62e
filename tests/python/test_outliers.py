"""One NaN, infinity or huge value changes only the results of a convolution that read it."""

import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import CPU, clusters_of, labels_of, normal

OUTLIERS = np.nan, np.inf, -9999, -1e9, -3.4e38


def assert_similar(actual, expected):
    """Asserts that the same elements are finite, and that those of moderate size are close."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    overflows = np.abs(expected) > 1e30  # Whether these overflow depends on the summation order.
    np.testing.assert_array_equal(
        np.isfinite(actual)[~overflows], np.isfinite(expected)[~overflows]
    )
    moderate = np.abs(expected) < 1e3
    assert moderate.mean() > 0.5
    np.testing.assert_allclose(actual[moderate], expected[moderate], atol=2e-3, rtol=1e-3)


def forward(x, w, dy, stride):
    return tf.nn.conv2d(x, w, stride, "SAME")


def input_gradient(x, w, dy, stride):
    return tf.compat.v1.nn.conv2d_backprop_input(x.shape, w, dy, [1, stride, stride, 1], "SAME")


def filter_gradient(x, w, dy, stride):
    return tf.compat.v1.nn.conv2d_backprop_filter(x, w.shape, dy, [1, stride, stride, 1], "SAME")


def operands(images, size, channels, filters, taps=3, stride=1):
    out = -(-size // stride)
    w = normal(taps, taps, channels, filters) / np.float32(taps * channels**0.5)
    return [normal(images, size, size, channels), w, normal(images, out, out, filters) / 8]


def compare(fn, arrays, stride, compiled):
    with tf.device(CPU):
        expected = fn(*arrays, stride)
    assert_similar(compiled(*map(tf.constant, arrays), stride), expected)


@pytest.mark.parametrize(
    ("fn", "operand"),
    [(forward, 0), (input_gradient, 2), (filter_gradient, 0), (filter_gradient, 2)],
)
def test_winograd_does_not_spread_an_outlier_within_a_tile(fn, operand):
    arrays = operands(16, 28, 128, 128)
    compiled = tf.function(lambda x, w, dy, stride: fn(x, w, dy, stride) * 1.0)
    specs = [tf.TensorSpec(x.shape) for x in arrays]
    program = tfcl.compile(lambda *tensors: compiled(*tensors, 1), specs)
    assert " partial" in program.source, "the convolution does not use Winograd"
    compare(fn, arrays, 1, compiled)
    if fn is filter_gradient and operand == 0:  # As under a loss that masks the missing data.
        arrays[2][0, 9:12, 9:12] = 0
    for value in OUTLIERS:
        for index in (0, 10, 10, 5), (15, 0, 27, 127):
            changed = [x.copy() for x in arrays]
            changed[operand][index] = value
            compare(fn, changed, 1, compiled)


def test_valid_pixels_surrounded_by_no_data_values_stay_accurate():
    arrays = operands(16, 28, 128, 128)
    valid = arrays[0][3, 9:13, 9:13].copy()
    arrays[0][:] = -1e9
    arrays[0][3, 9:13, 9:13] = valid
    with tf.device(CPU):
        expected = forward(*arrays, 1)
    report = tfcl.explain(tf.function(lambda *x: forward(*x, 1) * 1.0), *map(tf.constant, arrays))
    assert clusters_of(report)
    assert_similar(report.result[3, 10:12, 10:12], expected[3, 10:12, 10:12])


@pytest.mark.parametrize(
    ("fn", "operand", "shape"),
    [
        (input_gradient, 2, (2, 12, 5, 6, 3, 2)),
        (input_gradient, 2, (2, 15, 3, 4, 5, 3)),
        (filter_gradient, 0, (2, 9, 17, 2, 3, 1)),
    ],
)
def test_padding_does_not_spread_an_outlier_in_a_gradient(fn, operand, shape, wrap):
    arrays, stride, compiled = operands(*shape), shape[-1], wrap(fn)
    assert labels_of(tfcl.explain(compare, fn, arrays, stride, compiled))
    for value in np.nan, np.inf:
        for index in (0, 2, 3, 1), (1, 0, 0, 0):
            changed = [x.copy() for x in arrays]
            changed[operand][index] = value
            compare(fn, changed, stride, compiled)


def test_padding_does_not_spread_a_nan_in_three_dimensions():
    x, dy = normal(1, 5, 5, 5, 3), normal(1, 5, 5, 5, 2)
    dy[0, 0, 0, 0, 1] = np.nan

    def gradient():
        return tf.raw_ops.Conv3DBackpropFilterV2(
            input=x, filter_sizes=[3, 3, 3, 3, 2], out_backprop=dy, strides=[1] * 5, padding="SAME"
        )

    with tf.device(CPU):
        expected = gradient()
    report = tfcl.explain(gradient)
    assert labels_of(report)
    assert_similar(report.result, expected)
