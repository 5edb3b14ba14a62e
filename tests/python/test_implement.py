"""tfcl.implement, for a library's op and for built-in ones."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import CPU, assert_same, labels_of, normal, not_in_wine, positive, value_and_grad

pytestmark = pytest.mark.usefixtures("implements")

# An op with a CPU kernel, as a C++ library would register it.
LIBRARY = """
#include <stddef.h>
#include "tensorflow/c/kernels.h"
#include "tensorflow/c/ops.h"

static void copy_first(void *, TF_OpKernelContext *context) {
  TF_Status *status = TF_NewStatus();
  TF_Tensor *x;
  TF_GetInput(context, 0, &x, status);
  TF_SetOutput(context, 0, x, status);
  TF_DeleteTensor(x);
  TF_DeleteStatus(status);
}

static int registered = [] {
  TF_Status *status = TF_NewStatus();
  TF_OpDefinitionBuilder *op = TF_NewOpDefinitionBuilder("Blend");
  for (auto attr : {"T: {float, double}", "N: int", "gains: list(float)", "mode: string = 'sum'"})
    TF_OpDefinitionBuilderAddAttr(op, attr);
  TF_OpDefinitionBuilderAddInput(op, "parts: N * T");
  TF_OpDefinitionBuilderAddInput(op, "shape: int32");
  TF_OpDefinitionBuilderAddOutput(op, "blended: T");
  TF_OpDefinitionBuilderSetShapeInferenceFunction(op, TF_ShapeInferenceContextSetUnknownShape);
  TF_RegisterOpDefinition(op, status);
  TF_RegisterKernelBuilder("Blend", TF_NewKernelBuilder("Blend", "CPU", 0, copy_first, 0), status);
  TF_DeleteStatus(status);
  return 0;
}();
"""


@pytest.mark.clustered
@not_in_wine("a C++ compiler")
def test_an_op_from_a_library_runs_on_the_cpu_until_it_is_implemented(tmp_path):
    root = Path(tf.__file__).parent
    includes = f"-I{root}/include", "-include", "initializer_list"
    command = ["c++", "-shared", "-fPIC", *includes, "-xc++", "-"]
    linked = ["-xnone", root / "libtensorflow_framework.so.2", "-o", tmp_path / "blend.so"]
    subprocess.run([*command, *linked], input=LIBRARY, text=True, check=True)
    blend = tf.load_op_library(str(tmp_path / "blend.so")).blend
    x, y = tf.constant(normal(120)), tf.constant(normal(120))
    report = tfcl.explain(blend, [x, y], [10, 12], [2, 3])
    assert_same(report.result, x)
    assert report.fallbacks == ["Blend"]

    def implementation(parts, shape, gains, mode):
        terms = tf.stack([part * gain for part, gain in zip(parts, gains, strict=True)])
        return tf.reshape({"sum": tf.reduce_sum, "max": tf.reduce_max}[mode](terms, 0), shape)

    with pytest.raises(TypeError, match="not support the type string"):
        tfcl.implement("Blend", implementation, types=[tf.float32, tf.string], constants="shape")
    tfcl.implement("Blend", implementation, types=tf.float32, constants="shape")
    for fn in blend, tf.function(blend):
        report = tfcl.explain(fn, [x, y], tf.constant([10, 12]), [2, 3])
        assert_same(report.result, tf.reshape(2 * x + 3 * y, [10, 12]))
        assert (report.fallbacks, len(report.clusters)) == ([], 1)
        assert any("Sum" in label for label in labels_of(report))
        assert_same(fn([x, y], tf.constant([-1]), [1, 1], "max"), tf.maximum(x, y))
    wide = tf.cast(x, tf.float64)
    assert_same(blend([wide], [120], [5]), wide)
    with tf.device(CPU):
        assert_same(blend([x], [120], [5]), x)


def test_an_implementation_fuses_keeps_its_gradient_and_can_be_redefined():
    x = tf.constant(normal(100) / 4)
    with tf.device(CPU):
        expected = tf.math.special.dawsn(x)
    powers, signs = tf.constant(np.arange(1, 400, 2, dtype="f")), np.zeros(200, "f")
    signs[:6] = np.cumprod([1, *(-2 / np.arange(3, 13, 2))])
    power = tfcl.elementwise("power", "T x, T n", "T y", "y = pown(x, (int)n);", fallback=tf.pow)
    series = tf.function(lambda x: tf.reduce_sum(power(x[..., None], powers) * signs, -1))
    tfcl.implement("Dawsn", series)
    traced = tf.function(lambda x: tf.math.special.dawsn(x) + 1)
    report = tfcl.explain(traced, x)
    assert_same(report.result, expected + 1, 1e-3)
    assert len(labels_of(report)) == 1
    assert "power" in labels_of(report)[0]
    assert_same(value_and_grad(tf.math.special.dawsn, x)[1], 1 - 2 * x * expected, 1e-3)
    tfcl.implement("Dawsn", lambda x: x)
    assert_same([tf.math.special.dawsn(x), traced(x)], [x, x + 1])


def test_a_faulty_implementation_is_an_error_when_the_op_runs():
    variable = tf.Variable(1.0)
    for fn, message in [
        (lambda x: 1 / 0, "ZeroDivisionError"),
        (lambda x: (x, x), "gives 2 of 1 outputs"),
        (lambda x: x * variable, "uses a variable"),
        (lambda x: x + tf.random.normal([]), "random numbers"),
        (
            lambda x: tf.nn.isotonic_regression(x)[0],
            "IsotonicRegression at node .* cannot be compiled",
        ),
        (lambda x: tf.cond(x[0] > 0, lambda: x, lambda: -x), "If at node .* cannot be compiled"),
        (tf.math.special.spence, "does one use its own op"),
    ]:
        tfcl.implement("Spence", fn)
        with pytest.raises(tf.errors.OpError, match=message):
            tf.math.special.spence(positive(3))


@pytest.mark.parametrize(
    ("op", "options", "message"),
    [
        ("Absent", {}, "TensorFlow has no op 'Absent'"),
        ("TfclCluster", {}, "tfcl's own"),
        ("AsString", {}, "not real-valued"),
        ("Switch", {}, "computes no tensor"),
        ("Expint", {"constants": ["y"]}, "Expint has x"),
    ],
)
def test_unsupported_ops_and_options_are_rejected(op, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tfcl.implement(op, tf.identity, **options)
