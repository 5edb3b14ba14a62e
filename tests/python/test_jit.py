"""jit_compile=True, which means tfcl's compiler on the device and XLA elsewhere."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import CPU, assert_same, clusters_of, in_full, normal, run_python


def needs_no_xla(x):
    """XLA has no kernel for this, so an error shows that it was used."""
    return tf.strings.length(tf.as_string(x))


class Model(tf.Module):
    def __init__(self):
        self.w = tf.Variable(2.0)

    @tf.function(jit_compile=True)
    def power(self, x, n):
        for _ in tf.range(n):
            x *= self.w
        return x

    @tf.function(jit_compile=True)
    def refused(self, x):
        return needs_no_xla(x)


def test_a_loop_and_its_gradient_are_clustered():
    model, x = Model(), tf.ones([100])

    def step():
        with tf.GradientTape() as tape:
            y = model.power(x, tf.constant(3))
        return tape.gradient(y, model.w)

    for fn in step, tf.function(step, jit_compile=True):
        report = tfcl.explain(fn)
        assert report.result == 100 * 3 * 2**2
        assert clusters_of(report)
        assert not report.fallbacks


def test_xla_serves_a_cpu_scope():
    x = tf.ones([3])
    for fn in tf.function(needs_no_xla, jit_compile=True), Model().refused:
        fn(x)
        with tf.device(CPU), pytest.raises(tf.errors.InvalidArgumentError, match="XLA_CPU_JIT"):
            fn(x)
        fn(x)
    with tf.device(CPU):
        model = Model()
        assert model.power(x, 2)[0] == 4
        assert "multiply" in model.power.experimental_get_compiler_ir(x, 2)(stage="hlo")


def test_a_cpu_scope_can_use_variables_on_the_device():
    model = Model()
    with tf.device(CPU):
        assert model.power(tf.ones([3]), 2)[0] == 4


def test_a_saved_model_that_asks_for_xla(tmp_path):
    program = f"""
        import tensorflow as tf

        model = tf.Module()
        model.w = tf.Variable(2.0)

        def power(x):
            loop = lambda i, _: i < 3, lambda i, x: (i + 1, x * model.w)
            return tf.while_loop(*loop, (0, x), maximum_iterations=9)[1]

        model.power = tf.function(power, [tf.TensorSpec([100])], jit_compile=True)
        model.concrete = model.power.get_concrete_function()
        tf.saved_model.save(model, {str(tmp_path)!r}, model.power)
    """
    run_python(program, TFCL_DISABLE="1")
    model = tf.saved_model.load(tmp_path)
    for fn in model.power, model.concrete, model.signatures["serving_default"]:
        report = tfcl.explain(fn, tf.ones([100]))
        assert tf.nest.flatten(report.result)[0][0] == 8
        assert any(cluster.kernels for cluster in clusters_of(report))
    with tf.GradientTape() as tape:
        y = model.power(tf.ones([100]))
    assert tape.gradient(y, model.w) == 100 * 3 * 2**2


@pytest.mark.parametrize("jit_compile", [True, False])
def test_grouped_convolutions_train(jit_compile):
    x, y, results = normal(4, 5, 5, 4), normal(4, 3, 3, 8), []
    for device in "OCL", CPU:
        with tf.device(device):
            keras.utils.set_random_seed(0)
            model = keras.Sequential([keras.Input([5, 5, 4]), keras.layers.Conv2D(8, 3, groups=2)])
            model.compile("sgd", "mse", jit_compile=jit_compile or device == CPU)
            report = tfcl.explain(model.train_on_batch, x, y)
            results.append([*model.get_weights(), model(x)])
        assert (len(clusters_of(report)) > 0) == (device == "OCL")
    assert_same(*results)


@pytest.mark.parametrize("name", in_full("ConvNeXtTiny", "ResNet50"))
def test_a_stock_application_takes_a_step_with_default_settings(name):
    model = getattr(keras.applications, name)(weights=None, input_shape=(32, 32, 3), classes=4)
    model.compile("adam", "mse")
    report = tfcl.explain(model.train_on_batch, normal(2, 32, 32, 3), normal(2, 4))
    assert np.isfinite(report.result)
    assert clusters_of(report)
    assert not report.fallbacks
