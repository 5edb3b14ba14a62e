"""Casts to and from float8_e4m3fn and float8_e5m2, against the CPU."""

import keras
import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import CPU, DEVICE, clusters_of, normal, relative_error, run_on_both, slow
from tensorflow.python.eager import context

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about NaN.

FLOAT8 = ["float8_e4m3fn", "float8_e5m2"]


def every_value(dtype):
    size = np.dtype(dtype).itemsize
    return np.arange(256**size, dtype=f"u{size}").view(dtype)


def hard_values(dtype):
    """Each float8 value, each tie between two, the neighbours of those, and values out of range."""
    if np.dtype(dtype).itemsize <= 2:
        return every_value(dtype)
    exact = [np.unique(every_value(name).astype(dtype)) for name in FLOAT8]
    ties = [(x[1:] + x[:-1]) / 2 for x in exact]
    x = np.concatenate([*exact, *ties, [464, 61440, 1e30, 1e-30, 1e-40]]).astype(dtype)
    x = np.concatenate([x, np.nextafter(x, np.inf), np.nextafter(x, -np.inf)])
    return np.concatenate([x, -x])


def check_cast(wrap, x, dtype, truncate=False):
    def cast(x):  # One op alone would form no cluster.
        return tf.raw_ops.Cast(x=x, DstT=dtype, Truncate=truncate), tf.cast(x, tf.bool)

    with tf.device(CPU):
        x = tf.constant(x)
        expected = cast(x)[0].numpy()
    report = tfcl.explain(wrap(cast), x)
    assert report.stats["launches"] > 0
    assert report.fallbacks == []
    assert report.stats["copies_to_host"] == 0
    actual = report.result[0].numpy()
    assert actual.dtype == expected.dtype
    np.testing.assert_array_equal(actual.astype(float), expected.astype(float))
    np.testing.assert_array_equal(np.signbit(actual), np.signbit(expected))


@pytest.mark.parametrize("wide", ["float32", *slow("float16", "bfloat16", "float64")])
@pytest.mark.parametrize("narrow", FLOAT8)
def test_every_value_widens_exactly(wrap, narrow, wide):
    check_cast(wrap, every_value(narrow), wide)


@pytest.mark.parametrize("truncate", [False, True])
@pytest.mark.parametrize("wide", ["float32", *slow("float16", "bfloat16", "float64")])
@pytest.mark.parametrize("narrow", FLOAT8)
def test_ties_overflow_and_nan_round_as_on_the_cpu(wrap, narrow, wide, truncate):
    check_cast(wrap, hard_values(wide), narrow, truncate)


@pytest.mark.parametrize("truncate", [False, True])
@pytest.mark.parametrize(("source", "target"), [FLOAT8, FLOAT8[::-1]])
def test_one_float8_type_converts_to_the_other(source, target, truncate):
    check_cast(lambda fn: fn, every_value(source), target, truncate)


def test_a_round_trip_fuses_and_still_rounds():
    x = normal(300)
    fn = tf.function(lambda x: tf.cast(tf.cast(x * 4, "float8_e4m3fn"), tf.float32) / 4)
    report = tfcl.explain(fn, tf.constant(x))
    assert len(clusters_of(report)) == report.stats["launches"] == 1
    np.testing.assert_array_equal(report.result, (x * 4).astype("float8_e4m3fn").astype("f") / 4)


def test_ops_that_lack_float8_on_the_device_run_on_the_cpu():
    @tf.function
    def fn(x):
        narrow = tf.reshape(tf.cast(x, "float8_e5m2"), [-1])
        constant = tf.cast(tf.constant([0.3, 5.0]), "float8_e5m2")
        return tf.cast(narrow, tf.float32), constant

    x = normal(3, 40)
    y, constant = fn(x)
    np.testing.assert_array_equal(y, x.astype("float8_e5m2").astype("f").ravel())
    assert constant.numpy().tolist() == [0.3125, 5]


def test_a_cast_of_a_type_that_the_device_lacks_runs_on_the_cpu():
    with tf.device(DEVICE):
        y = tf.cast(tf.constant(np.array([-3, 7], ml_dtypes.int4)), tf.int8)
    assert y.numpy().tolist() == [-3, 7]
    assert y.device.endswith(CPU)


def test_a_dense_layer_trains_in_float8_with_no_fallback():
    x, y = normal(32, 24), normal(32, 16)

    def build():
        model = keras.Sequential([keras.Input([24]), keras.layers.Dense(16)])
        model.layers[0].quantize("float8")
        model.compile(keras.optimizers.SGD(0.5), "mse")
        return model

    def train(model):
        report = tfcl.explain(lambda: [model.train_on_batch(x, y) for _ in range(4)])
        return report, model.get_weights()

    (report, weights), (reference, expected) = run_on_both(build, train)
    assert report.fallbacks == []
    assert report.stats["launches"] > 0
    assert clusters_of(report)
    assert report.result[-1] < report.result[0]
    np.testing.assert_allclose(report.result, reference.result, rtol=1e-3)
    assert relative_error(weights, expected) < 1e-3


def test_a_nested_function_is_clustered_and_later_ones_keep_their_options():
    before = context.context().function_call_options.config_proto_serialized
    inner = tf.function(lambda x: tf.cast(tf.cast(x, "float8_e5m2"), x.dtype))
    report = tfcl.explain(tf.function(lambda x: inner(x * 1.1) + 1), tf.ones([100]))
    assert report.result[0] == 2
    assert (report.stats["cluster_calls"], report.stats["op_calls"]) == (1, 0)
    assert context.context().function_call_options.config_proto_serialized == before
