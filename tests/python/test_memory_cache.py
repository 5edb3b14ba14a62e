"""The in-memory cache: when executables are shared and released, and how new shapes reuse them."""

import gc
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import CPU, assert_same, new_kernels, normal, run_python, slow
from tensorflow.python.eager import context


def test_the_cache_key_ignores_names_but_not_constants():
    def traced(scope, scale):
        def layer(x):
            with tf.name_scope(scope):
                return tf.sin(x * scale, name=scope) - x

        return tf.function(layer)

    x = tf.constant(normal(7, 11))
    functions = traced("first", 1.5), traced("second", 1.5), traced("first", 2.5)
    reports = [tfcl.explain(f, x) for f in functions]
    assert [report.stats["executables"] for report in reports] == [1, 0, 1]
    assert_same(reports[2].result, np.sin(2.5 * x.numpy()) - x.numpy())


def test_many_threads_compile_once():
    f = tf.function(lambda x: tf.cos(x) * 1.25 + x).get_concrete_function(tf.TensorSpec([13, 17]))
    x = tf.constant(normal(13, 17))
    with ThreadPoolExecutor(8) as pool:
        report = tfcl.explain(lambda: list(pool.map(f, [x] * 8)))
    assert [report.stats["executables"], new_kernels(report.stats)] == [1, 1]
    assert report.stats["launches"] == 8


def released_by(action):
    before = tfcl.stats()["executables_released"]
    action()
    gc.collect()
    return tfcl.stats()["executables_released"] - before


def test_a_deleted_function_releases_what_only_it_used():
    functions = [tf.function(lambda x: tf.atan(x) * 1.75 - x) for _ in range(2)]
    for size in (5, 6, 7):
        assert_same(*(f(tf.constant(np.ones(size, np.float32))) for f in functions))
    gc.collect()
    assert released_by(functions.pop) == 0
    assert released_by(functions.pop) == 3


@pytest.mark.clustered
def test_a_closed_session_releases_what_only_it_used():
    with tf.Graph().as_default():
        x = tf.compat.v1.placeholder(tf.float32, [None])
        y = tf.asinh(x) * 2.75 - x
        session = tf.compat.v1.Session()
        for size in (70, 80):
            session.run(y, {x: normal(size)})
    gc.collect()
    assert released_by(session.close) == 4  # The fetched node stays outside the cluster.


def test_setting_a_seed_keeps_eager_executables():
    x = tf.constant(normal(5, 5))
    tf.tan(x)
    tf.random.set_seed(1)
    assert tfcl.explain(tf.tan, x).stats["executables"] == 0


@pytest.mark.full
def test_debug_names_the_part_of_the_key_that_changed():
    program = """
        import tensorflow as tf

        @tf.function(reduce_retracing=True, input_signature=[
            tf.TensorSpec([None]), tf.TensorSpec([]), tf.TensorSpec([2], tf.int32)])
        def f(x, scale, shape):
            return tf.reshape(x, shape) * tf.guarantee_const(scale)

        for size, scale, shape in [(6, 2, 2), (12, 2, 2), (12, 3, 2), (12, 3, 3)]:
            f([1.0] * size, float(scale), [shape, -1])
    """
    _, lines = run_python(program, TFCL_DEBUG="1")
    assert [line.split(" for ")[1].split(":")[0] for line in lines if "d cluster_" in line] == [
        "a new computation",
        "new shapes",
        "new values of guaranteed constants",
        "new values of shape or axis arguments",
    ]


def transformer_block():
    tokens = keras.Input((None, 64))
    h = keras.layers.LayerNormalization()(tokens)
    x = tokens + keras.layers.MultiHeadAttention(4, 16)(h, h, use_causal_mask=True)
    h = keras.layers.Dense(128, "gelu")(keras.layers.LayerNormalization()(x))
    model = keras.Model(tokens, x + keras.layers.Dense(64)(h))
    positions = tf.Variable(normal(300, 64))

    def block(x):
        length = tf.shape(x)[1]
        return model(x + positions[:length] + tf.gather(positions, tf.range(length)))

    return block, model.trainable_variables


def device_memory():
    context.context()._clear_caches()  # TensorFlow caches a tensor for each Python number.
    return tf.config.experimental.get_memory_info("OCL:0")["current"]


def with_gradients(block, weights):
    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(block(x) ** 2)
        return tape.gradient(loss, weights)

    return step


@pytest.mark.parametrize("training", [False, *slow(True)])
@pytest.mark.parametrize("eager", [False, *slow(True)])
def test_the_last_150_of_200_lengths_compile_only_for_a_new_size_class(eager, training):
    block, weights = transformer_block()
    step_fn = with_gradients(block, weights) if training else block
    f = step_fn if eager else tf.function(step_fn, input_signature=[tf.TensorSpec([2, None, 64])])
    for length in range(1, 51):
        f(tf.constant(normal(2, length, 64)))
    before, memory = tfcl.stats(), device_memory()
    for length in range(51, 201):
        f(tf.constant(normal(2, length, 64)))
    # A bias's gradient enters one more size class, in which it is a split sum of two kernels.
    assert new_kernels(tfcl.stats()) - new_kernels(before) <= (2 if training else 0)
    assert tfcl.stats()["launches"] > before["launches"] + 150
    # After eager gradients one block is in another allocator chunk, and may be rounded up.
    assert device_memory() <= memory + (300 * 64 * 4 if eager and training else 0)
    x = tf.constant(normal(2, 77, 64))
    with tf.device(CPU):
        expected = step_fn(x)
    assert_same(f(x), expected, 1e-4)


def test_a_function_that_is_traced_for_each_shape_stops_compiling():
    f = tf.function(lambda x: tf.reduce_max(tf.reshape(tf.acosh(x * x + 2), [len(x), 2, -1]), 2))
    counts = [new_kernels(tfcl.explain(f, tf.ones([n, 6])).stats) for n in range(2, 22)]
    assert counts[0] == 1
    assert not any(counts[14:])
