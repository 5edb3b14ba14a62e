"""Complex numbers: fusion, variables, loops, branch cuts and extreme magnitudes."""

import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import (
    CPU,
    DEVICE,
    assert_same,
    clusters_of,
    compare_with_cpu,
    normal,
    slow,
    value_and_grad,
)
from tensorflow.python.ops import list_ops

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


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "function"])
def test_an_optimizer_updates_complex_variables_on_the_device(wrap):
    starts, g = complex_normal(np.complex64, 3, 30, 50), complex_normal(np.complex64, 30, 50)

    def update(g, *variables):
        v, m, u = (x.handle for x in variables)
        rates = {"lr": np.complex64(0.1 + 0.1j), "rho": np.complex64(0.1), "epsilon": g[0, 0]}
        tf.raw_ops.ResourceApplyAdadelta(var=v, accum=m, accum_update=u, grad=g, **rates)
        tf.raw_ops.ResourceSparseApplyAdagrad(
            var=v, accum=m, lr=rates["lr"], grad=g[:3], indices=[4, 0, 4]
        )

    with tf.device(CPU):
        expected = [tf.Variable(x) for x in starts]
        update(g, *expected)
    variables = [tf.Variable(x) for x in starts]
    report = tfcl.explain(wrap(update), tf.constant(g), *variables)
    assert report.fallbacks == []
    assert report.stats["launches"] >= 2
    assert report.stats["bytes_to_host"] < 100
    assert_same([x.numpy() for x in variables], [x.numpy() for x in expected])


def in_compiled_loops(fn, *args):
    report = compare_with_cpu(fn, *args)
    assert (report.fallbacks, report.uncompiled_loops) == ([], [])
    assert report.stats["copies_to_host"] == 0
    return report


@both_types
@pytest.mark.parametrize("shape", [(12, 40), *slow((70,))], ids=["vectors", "scalars"])
def test_a_loop_over_complex_lists_compiles_with_its_gradient(dtype, shape):
    def loss(z):
        states = tf.scan(lambda a, row: a * row / 2 + 1j, z, tf.zeros_like(z[0]))
        return tf.reduce_sum(tf.abs(states))

    report = in_compiled_loops(lambda z: value_and_grad(loss, z), complex_normal(dtype, *shape))
    assert len(clusters_of(report)) == 1


@both_types
def test_complex_lists_are_summed_gathered_and_measured_around_a_compiled_loop(dtype):
    def fn(z):
        rows = list_ops.tensor_list_reserve(None, 6, z.dtype)
        rows = tf.while_loop(
            lambda i, _: i < 5,
            lambda i, rows: (i + 1, list_ops.tensor_list_set_item(rows, i, z[i] * 1j)),
            [0, rows],
        )[1]
        given = list_ops.tensor_list_from_tensor(z, [40])
        total = tf.add_n([rows, given, tf.raw_ops.ZerosLike(x=rows)])
        shape = list_ops.tensor_list_element_shape(given, tf.int32)
        return list_ops.tensor_list_gather(total, [5, 0, 3], z.dtype), shape

    in_compiled_loops(fn, complex_normal(dtype, 6, 40))


@both_types
def test_an_unwritten_complex_list_passes_from_one_cluster_to_another(dtype):
    def fn(z, i):
        rows = tf.TensorArray(dtype, 4, infer_shape=False)
        other = tf.ensure_shape(tf.numpy_function(np.negative, [z], dtype), z.shape)
        for k in tf.range(i):
            rows = rows.write(k, other[k] * z[0])
        return rows.stack()

    z = complex_normal(dtype, 4, 40)
    report = tfcl.explain(tf.function(fn), tf.constant(z), tf.constant(4))
    assert report.uncompiled_loops == []
    assert_same(report.result, -z * z[0])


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
