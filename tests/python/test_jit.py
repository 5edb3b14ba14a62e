"""jit_compile=True, which means tfcl's compiler on the device and XLA elsewhere."""

import gc
import pickle
import re

import keras
import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import CPU, assert_same, clusters_of, normal, run_python, slow
from tensorflow.python.eager import context
from tensorflow.python.saved_model import loader_impl


def unsupported_by_xla(x):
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
    def unsupported(self, x):
        return unsupported_by_xla(x)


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


def test_a_cpu_scope_uses_xla():
    x = tf.ones([3])
    for fn in tf.function(unsupported_by_xla, jit_compile=True), Model().unsupported:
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


# Writes a SavedModel, and the results of programs that need XLA.
PROGRAM = """
import pickle
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

model = tf.Module()
model.w = tf.Variable(2.0)

def power(x):
    loop = lambda i, _: i < 3, lambda i, x: (i + 1, x * model.w)
    return tf.while_loop(*loop, (0, x), maximum_iterations=9)[1]

model.power = tf.function(power, [tf.TensorSpec([100])], jit_compile=True)
model.concrete = model.power.get_concrete_function()
model.power(tf.ones([100]))
tf.saved_model.save(model, folder, model.power)
generators = [tf.random.Generator.from_seed(7, alg) for alg in ("threefry", "philox")]

@tf.function(jit_compile=True)
def draw(seed):
    return [
        [g.normal([5]) for g in generators],
        tf.random.stateless_uniform([3], seed, alg="threefry"),
        tf.random.stateless_uniform([3], seed, dtype=tf.float64),
        tf.random.stateless_uniform([3], [1, 2], alg="philox"),
        tf.random.stateless_categorical([[0.0, 1.0, 0.5]], 8, seed),
        tf.random.stateless_uniform([3], seed, dtype=tf.bfloat16),
        tf.random.stateless_truncated_normal([3], seed),
        [tf.random.stateless_normal(shape, seed) for shape in ([], [3, 5], [3, 4, 2])],
    ]

@tf.function(jit_compile=True)
def edge_cases(x):
    tf.debugging.assert_negative(x)
    x = tf.debugging.check_numerics(x * model.w, "")
    cholesky = tf.linalg.cholesky(tf.cast(tf.linalg.diag(x * x), tf.float16))
    bad = tf.cast([9 * x[0], -x[0]], tf.int64)
    loss = tf.nn.sparse_softmax_cross_entropy_with_logits(bad, [x, x])
    outside = tf.gather(x, bad), tf.gather_nd(x, bad[:, None]), loss
    return cholesky, outside, xla.dynamic_update_slice(x, x[:1] * 5, [1])

seed, x = tf.constant([1, 2]), tf.constant([1.0, 2.0])
data = tf.data.Dataset.from_tensors(tf.ones([100])).map(model.power)
results = [draw(seed), draw(seed), generators[0].state.numpy(), edge_cases(x), list(data)]
results += tf.xla.experimental.compile(lambda x: x * model.w, [x])
with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    results.append(session.run(tf.function(lambda: tf.ones([2]) * 2, jit_compile=True)()))
with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    v = tf.Variable(3.0)
    session.run(v.initializer)
    results += session.run(tf.xla.experimental.compile(lambda x: x * v, [2.0]))
with open(f"{folder}/results", "wb") as file:
    pickle.dump(results, file)
"""


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stock")
    run_python(f"folder = {str(folder)!r}{PROGRAM}", TFCL_DISABLE="1")
    return folder


def functions_in(folder):
    """Returns a SavedModel's functions as text, without their unique name suffixes."""
    library = loader_impl.parse_saved_model(folder).meta_graphs[0].graph_def.library
    return sorted(re.sub(r'[_"]\d+', "", str(function)) for function in library.function)


def test_results_and_saved_functions_match_stock_tensorflow(stock, tmp_path):
    launches = tfcl.stats()["launches"]
    exec(PROGRAM, {"folder": str(tmp_path)})
    assert tfcl.stats()["launches"] > launches
    assert_same(*(pickle.loads((folder / "results").read_bytes()) for folder in (tmp_path, stock)))
    assert functions_in(tmp_path) == functions_in(stock)
    assert b"OCL" not in (tmp_path / "saved_model.pb").read_bytes()


def test_a_saved_model_with_jit_compile_runs_on_the_device(stock, tmp_path):
    model = tf.saved_model.load(stock)
    for fn in model.power, model.concrete, model.signatures["serving_default"]:
        report = tfcl.explain(fn, tf.ones([100]))
        assert tf.nest.flatten(report.result)[0][0] == 8
        assert any(cluster.kernels for cluster in clusters_of(report))
    tf.saved_model.save(model, tmp_path)
    assert any("_XlaMustCompile" in function for function in functions_in(tmp_path))
    with tf.GradientTape() as tape:
        y = model.power(tf.ones([100]))
    assert tape.gradient(y, model.w) == 100 * 3 * 2**2


def test_dropout_stays_on_the_device():
    drop = tf.function(keras.layers.Dropout(0.5), jit_compile=True)
    report = tfcl.explain(drop, tf.ones([1000]), training=True)
    assert 400 < np.count_nonzero(report.result) < 600
    assert clusters_of(report)
    assert not report.fallbacks


@pytest.mark.parametrize("stage", ["hlo", "optimized_hlo"])
def test_compiler_ir_is_available_with_variables_on_the_device(stage):
    gain = tf.Variable([2.0, 3.0])
    scale = tf.function(lambda x: x * gain, jit_compile=True)
    for x in tf.exp(gain), tf.TensorSpec([2]):
        assert "multiply" in scale.experimental_get_compiler_ir(x)(stage=stage)


def test_deleting_a_function_removes_its_rewritten_copies():
    double = tf.function(lambda x: 2 * x, jit_compile=True)
    name = double.get_concrete_function(tf.TensorSpec([])).name.decode()
    double(tf.constant(1.0))
    assert sum(name in listed for listed in context.context().list_function_names()) == 2
    del double
    gc.collect()
    assert not any(name in listed for listed in context.context().list_function_names())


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


@pytest.mark.parametrize("name", slow("ConvNeXtTiny", "ResNet50"))
def test_a_stock_application_takes_a_step_with_default_settings(name):
    model = getattr(keras.applications, name)(weights=None, input_shape=(32, 32, 3), classes=4)
    model.compile("adam", "mse")
    report = tfcl.explain(model.train_on_batch, normal(2, 32, 32, 3), normal(2, 4))
    assert np.isfinite(report.result)
    assert clusters_of(report)
    assert not report.fallbacks
