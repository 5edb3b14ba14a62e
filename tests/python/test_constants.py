"""tf.guarantee_const: small constants are folded, and large ones are packed once per buffer."""

import gc

import keras
import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import CPU, assert_same, integers, new_kernels, normal


def dense(x, w, b):
    w, b = tf.guarantee_const(w), tf.guarantee_const(b)
    return tf.nn.relu(tf.matmul(x, tf.tanh(w), transpose_b=True) + tf.exp(b))


def check(f, reference, *args):
    with tf.device(CPU):
        expected = reference(*(tf.constant(arg.numpy()) for arg in args))
    report = tfcl.explain(f, *args)
    assert_same(report.result, expected, 1e-4)
    return report


def test_large_constants_are_packed_once_per_buffer_and_never_read_back():
    specs = [tf.TensorSpec([None, 40]), tf.TensorSpec([70, 40]), tf.TensorSpec([70])]
    f = tf.function(dense, input_signature=specs)
    layers = [(tf.constant(normal(70, 40)), tf.constant(normal(70))) for _ in range(3)]
    for iteration, rows in enumerate((5, 5, 9, 1, 30)):
        for layer in layers:
            report = check(f, dense, tf.constant(normal(rows, 40)), *layer)
            assert report.stats["packings"] == (iteration == 0)
            assert report.stats["bytes_to_host"] == 0
            assert iteration == 0 or report.stats["launches"] == 1


def test_a_new_value_at_any_address_is_repacked_and_the_old_packing_freed():
    f, x, b = tf.function(dense), tf.constant(normal(3, 200)), tf.constant(normal(100))
    memory = []
    for _ in range(12):
        assert check(f, dense, x, tf.constant(normal(100, 200)), b).stats["packings"] == 1
        memory.append(tf.config.experimental.get_memory_info("OCL:0")["current"])
    assert max(memory) < memory[0] + 200_000
    del f
    gc.collect()
    assert tf.config.experimental.get_memory_info("OCL:0")["current"] < memory[-1] - 150_000


@pytest.mark.parametrize("columns", [3, 100])
@pytest.mark.clustered
def test_a_variable_is_packed_again_after_each_kind_of_update(columns):
    w, b = tf.Variable(normal(columns, 9)), tf.Variable(normal(columns))
    f, x = tf.function(lambda x, *_: dense(x, w.value(), b.value())), tf.constant(normal(4, 9))
    for update in (
        lambda: None,
        lambda: w.assign(normal(columns, 9)),
        lambda: w.assign_add(normal(columns, 9)),
        tf.function(lambda: b.assign(b * 2)),
        lambda: w.scatter_nd_add([[1, 2]], [5.0]),
    ):
        update()
        check(f, dense, x, w, b)
        stats = check(f, dense, x, w, b).stats
        assert (stats["packings"], stats["bytes_to_host"]) == (0, 0)


@pytest.mark.clustered
def test_what_is_folded_from_variables_is_kept_until_they_change():
    variance, x = tf.Variable(np.abs(normal(70))), tf.constant(normal(9, 70))

    def normalize(x, variance):
        return x * tf.math.rsqrt(variance + 0.1)

    f = tf.function(lambda x, _: normalize(x, variance))
    for update in (
        lambda: None,
        lambda: variance.assign(np.abs(normal(70))),
        lambda: variance.assign_add(tf.ones([70])),
        tf.function(lambda: variance.assign(variance * 2)),
        lambda: variance.scatter_nd_add([[1]], [5.0]),
        lambda: variance[2:4].assign([7.0, 8.0]),
        lambda: keras.optimizers.SGD(1.0).apply([-tf.ones([70])], [variance]),
    ):
        update()
        assert check(f, normalize, x, variance).stats["packings"] == 1
        stats = check(f, normalize, x, variance).stats
        assert (stats["packings"], stats["launches"]) == (0, 1)
    assert tfcl.explain(variance.assign_add, tf.ones([70])).stats["bytes_on_device"] == 0


def test_a_reference_variable_is_not_treated_as_constant():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        w = tf.compat.v1.Variable(np.ones((70, 70), np.float32), use_resource=False)
        x = tf.compat.v1.placeholder(tf.float32, [1, 70])
        y = x @ tf.guarantee_const(tf.identity(w))
        session.run(w.initializer)
        for expected in (70, 140):
            assert session.run(y, {x: np.ones((1, 70))})[0, 0] == expected
            session.run(w.assign_add(np.ones((70, 70), np.float32)))


def test_small_constants_are_folded_and_fingerprinted():
    def power(x, exponent):
        return x ** tf.guarantee_const(exponent) + 0.5

    f, x = tf.function(power), tf.constant(np.abs(normal(90)))
    one, other, equal = map(tf.constant, np.float32([2, 3, 2]))
    reports = [check(f, power, x, exponent) for exponent in (one, other, equal, one)]
    assert [report.stats["executables"] for report in reports] == [1, 1, 0, 0]
    assert [report.stats["bytes_to_host"] for report in reports] == [4, 4, 4, 0]
    later = [check(f, power, x, tf.constant(0.25 * n)) for n in range(13, 19)]
    assert sum(new_kernels(report.stats) for report in later) <= 1


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_constants_of_any_type_and_use_give_the_cpus_results(dtype):
    def reference(x, filters, table, indices, empty):
        filters, table, indices, empty = map(tf.guarantee_const, (filters, table, indices, empty))
        y = tf.nn.conv2d(x, filters, 2, "SAME")
        return y, tf.gather(table * 2, indices), table, tf.reduce_sum(table * 0) + y, empty

    shapes = (2, 7, 7, 3), (3, 3, 3, 20), (30, 5)
    x, filters, table = (tf.constant(integers(-2, 3, *shape, dtype=dtype)) for shape in shapes)
    indices = tf.constant(integers(0, 30, 80, dtype=np.int32))
    report = check(tf.function(reference), reference, x, filters, table, indices, tf.zeros([0, 3]))
    assert report.stats["packings"] == 1
