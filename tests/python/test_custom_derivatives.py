"""Every mode of differentiation gives the same result for a custom op as for TensorFlow's ops."""

import pytest
import tensorflow as tf
import tfcl
from support import assert_same, slow, value_and_grad

X = [1.0, 2.0]


def cube(x):
    return x * x * x


def forward(fn):
    def jvp(x):
        with tf.autodiff.ForwardAccumulator(x, tf.ones_like(x)) as accumulator:
            y = x + fn(x)
        return accumulator.jvp(y)

    return jvp


def reverse(fn):
    return lambda x: value_and_grad(fn, x)[1][0]


def cube_with(**options):
    return tfcl.elementwise("cube", "T x", "T y", "y = x * x * x;", **options)


cube_grad = tfcl.elementwise(
    "slope", "T x, T dy", "T dx", "dx = 3 * x * x * dy;", fallback=lambda x, dy: 3 * x * x * dy
)
KERNEL = "int i = get_global_id(0); y[i] = x[i] * x[i] * x[i];"
OPS = {
    "fallback": cube_with(fallback=cube),
    "gradient": cube_with(gradient=lambda xs, ys, dys: 3 * xs[0] ** 2 * dys[0]),
    "op in gradient": cube_with(gradient=lambda xs, ys, dys: cube_grad(*xs, *dys)),
    "tape in gradient": cube_with(
        gradient=lambda xs, ys, dys: reverse(lambda x: cube(x) * dys[0])(xs[0])
    ),
    "traced fallback": cube_with(fallback=tf.function(cube)),
    "kernel": tfcl.kernel("cube", "T x", "T y", KERNEL, fallback=cube),
}
MODES = {
    "forward": forward,
    "forward in a function": lambda fn: tf.function(forward(fn)),
    "forward twice": lambda fn: forward(forward(fn)),
    "forward over reverse": lambda fn: forward(reverse(fn)),
    "reverse over forward": lambda fn: reverse(forward(fn)),
    "reverse twice": lambda fn: reverse(reverse(fn)),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("op", [*list(OPS)[:5], *slow("kernel")])
def test_derivatives_match_tensorflow(op, mode):
    x = tf.constant(X)
    report = tfcl.explain(MODES[mode](OPS[op]), x)
    assert_same(report.result, MODES[mode](cube)(x))
    assert report.stats["launches"]
    assert report.stats["cluster_calls"] or mode != "forward in a function"


def reload(op, folder):
    module = tf.Module()
    module.fn = tf.function(op, [tf.TensorSpec([2])])
    tf.saved_model.save(module, folder)
    return tf.saved_model.load(folder).fn


def test_forward_mode_after_saving(tmp_path):
    assert_same(forward(reload(OPS["fallback"], tmp_path))(tf.constant(X)), tf.constant([4.0, 13]))


@pytest.mark.parametrize(
    "options",
    [{"fallback": lambda x: tf.stop_gradient(cube(x))}, {"gradient": lambda xs, ys, dys: None}],
    ids=["fallback", "gradient"],
)
def test_a_none_gradient_stays_none(options, tmp_path):
    op, x = cube_with(**options), tf.constant(X)
    for fn in reverse(op), tf.function(reverse(op)), reverse(reload(op, tmp_path)):
        assert fn(x) is None
    assert_same(forward(op)(x), tf.ones([2]))


@pytest.mark.parametrize(
    "options", [{}, {"fallback": lambda x: tf.raw_ops.PreventGradient(input=cube(x))}], ids=len
)
def test_a_missing_gradient_is_an_error_only_when_it_is_needed(options, tmp_path):
    op, x = cube_with(**options), tf.constant(X)
    loaded = reload(op, tmp_path)
    assert_same(loaded(x), cube(x))
    for mode in forward, reverse:
        for fn in mode(op), tf.function(mode(op), autograph=False), mode(loaded):
            with pytest.raises((LookupError, tf.errors.InvalidArgumentError), match="radient"):
                fn(x)
