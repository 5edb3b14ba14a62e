"""Complex numbers: fusion, variables, loops, branch cuts and extreme magnitudes."""

import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import CPU, DEVICE, assert_same, clusters_of, compare_with_cpu, normal, value_and_grad

both_types = pytest.mark.parametrize("dtype", [np.complex64, np.complex128])


def complex_normal(dtype, *shape):
    return (normal(*shape) + 1j * normal(*shape)).astype(dtype)


@both_types
def test_complex_arithmetic_and_views_fuse_into_one_kernel(dtype):
    def fn(z, w):
        return tf.abs(tf.exp(z * tf.math.conj(w)[::-1] / 4) + (1 + 2j))

    report = compare_with_cpu(fn, complex_normal(dtype, 30, 50), complex_normal(dtype, 30, 50))
    assert len(clusters_of(report)) == 1
    assert report.stats["launches"] == 1


@both_types
def test_gradients_of_a_real_loss_match(dtype):
    def loss(z, w):
        y = tf.tanh(tf.einsum("ij,kj->ik", z, w) / 20) * tf.sqrt(z[:, :1])
        return tf.reduce_mean(tf.math.angle(y + 3) + tf.abs(tf.cumsum(y)))

    inputs = complex_normal(dtype, 9, 20), complex_normal(dtype, 12, 20)
    assert compare_with_cpu(lambda *x: value_and_grad(loss, *x), *inputs).fallbacks == []


@both_types
def test_a_complex_variable_trains_in_a_compiled_loop(dtype):
    target = complex_normal(dtype, 10, 10)
    v = tf.Variable(tf.zeros([10, 10], dtype), shape=[None, 10])

    @tf.function
    def train(step):
        for _ in tf.range(40):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.abs(v - target) ** 2)
            v.assign_sub(step * tape.gradient(loss, v))
            step *= 0.99
        return tf.raw_ops.VariableShape(input=v.handle)

    report = tfcl.explain(train, tf.constant(0.25, dtype))
    assert report.result.numpy().tolist() == [10, 10]
    assert v.device.endswith(DEVICE)
    assert (report.fallbacks, report.stats["op_calls"], len(clusters_of(report))) == ([], 0, 1)
    assert_same(v.numpy(), target)


@pytest.mark.parametrize(
    ("held", "asked"), [(np.complex128, tf.float64), (np.uint64, tf.complex64)]
)
def test_a_variable_is_not_read_as_the_type_that_encodes_it(held, asked):
    v = tf.Variable(np.ones((50, 2), held))
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.raw_ops.ResourceGather(resource=v.handle, indices=[0], dtype=asked)


FUNCTIONS = {
    "sqrt": np.sqrt,
    "log": np.log,
    "log1p": lambda z: np.log(z.astype(np.clongdouble) + np.clongdouble(complex(1, -0.0))),
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "abs": np.abs,
    "reciprocal": np.reciprocal,
}


@both_types
@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_hold_on_both_sides_of_their_cuts_and_at_extreme_magnitudes(name, dtype):
    parts = np.array([0, 1e-3, 0.3, 0.9, 1.2, 40, 1e10, 1e30])
    parts = np.concatenate([parts, -parts])
    z = np.array([complex(re, im) for re in parts for im in parts if re or im], dtype)
    launches = tfcl.stats()["launches"]
    actual = getattr(tf.math, name)(z).numpy()
    assert tfcl.stats()["launches"] > launches
    expected = FUNCTIONS[name](z.astype(np.complex128))
    # Far from zero, atan and atanh are a difference of two logarithms.
    bound = (100 if name in ("atan", "atanh") else 10) * np.finfo(dtype).eps
    assert np.max(np.abs(actual - expected) / np.abs(expected)) < bound


@both_types
@pytest.mark.parametrize("other", [np.uint8, np.float32, np.float64, np.complex64])
def test_a_bitcast_sees_tensorflows_bytes(dtype, other):
    z = complex_normal(dtype, 40, 2)
    cast = tf.bitcast(z, other)
    with tf.device(CPU):
        assert_same(cast, tf.bitcast(z, other), 0)
    assert_same(tf.bitcast(cast, dtype), z, 0)
    assert cast.device.endswith(DEVICE)
