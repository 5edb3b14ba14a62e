"""Builds this project against the installed tfcl, and uses it. Run it with `pytest`."""

import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import tfcl


def run(*command, **settings):
    proc = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert proc.returncode == 0, proc.stdout + proc.stderr
    return proc.stdout.strip()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    package = run(sys.executable, "-m", "tfcl", "cmake-dir")
    run("cmake", "-S", Path(__file__).parent, "-B", folder, f"-Dtfcl_DIR={package}")
    run("cmake", "--build", folder)
    return folder


@pytest.fixture(scope="module")
def custom_div(built):
    return tfcl.load_library(built / "custom_div.so").custom_div


@pytest.mark.parametrize("dtype", [tf.float32, tf.bfloat16])
def test_divides_with_the_built_in_kernel(custom_div, dtype):
    x, y = tf.constant([[3, 6], [9, 12]], dtype), tf.constant([1, 2.5], dtype)
    report = tfcl.explain(custom_div, x, y, epsilon=0.5)
    assert report.result.dtype == dtype
    assert report.result.numpy().tolist() == [[2, 2], [6, 4]]
    assert "RealDiv" in str(report)


def test_gradient_matches_finite_differences(custom_div):
    x, y = tf.random.normal([8, 16]), tf.random.uniform([16], 1, 2)
    tfcl.testing.check(custom_div, x, y, epsilon=0.25)


def test_kernel_path_selects_the_custom_kernel_for_float32(built):
    program = f"""if True:
        import tensorflow as tf, tfcl
        custom_div = tfcl.load_library({str(built / "custom_div.so")!r}).custom_div
        for dtype in tf.float32, tf.bfloat16:
            x, y = tf.constant([[3, 6], [9, 12]], dtype), tf.constant([1, 2.5], dtype)
            report = tfcl.explain(custom_div, x, y, epsilon=0.5)
            assert report.result.numpy().tolist() == [[2, 2], [6, 4]]
            print("built-in" if "RealDiv" in str(report) else "own")
        tfcl.testing.check(custom_div, tf.random.normal([8, 1]), tf.random.uniform([16], 1, 2))
    """
    output = run(sys.executable, "-c", program, TFCL_KERNEL_PATH=str(built / "own_kernel.so"))
    assert output.split() == ["own", "built-in"]


def test_keras_model_trains_through_the_op(custom_div):
    class Divide(keras.layers.Layer):
        def build(self, shape):
            self.divisors = self.add_weight(shape=shape[-1:], initializer="ones")

        def call(self, x):
            return custom_div(x, self.divisors, epsilon=0.5)

    model = keras.Sequential([keras.Input([3]), Divide()])
    model.compile(keras.optimizers.SGD(0.5, momentum=0.8), "mse")
    x = np.random.default_rng(0).standard_normal((512, 3), np.float32)
    report = tfcl.explain(model.fit, x, x / [1, 1.5, 2], epochs=20, verbose=0)
    np.testing.assert_allclose(model.get_weights()[0], [0.5, 1, 1.5], atol=0.01)
    assert any("CustomDivGrad" in k.label for cluster in report.clusters for k in cluster.kernels)
