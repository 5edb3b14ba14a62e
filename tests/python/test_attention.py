"""Unchanged attention programs are fused, and give the CPU's results."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import CPU, labels_of, normal, peak_memory_growth, relative_error, run_on_both

LENGTH = 530
PADDING = np.arange(LENGTH) < [[[300]], [[LENGTH]]]


def count_fused(report):
    return sum(
        kernel.launches
        for cluster in report.clusters
        for kernel in cluster.kernels
        if "Attention" in kernel.label
    )


def step_of(layer, **options):
    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x, x, training=True, **options)
            loss = tf.reduce_sum(tf.sin(tf.cast(tf.nest.flatten(y)[0], tf.float32)))
        return y, tape.gradient(loss, [x, *(w.value for w in layer.trainable_weights)])

    return tf.function(step)


LAYERS = {
    "plain": (lambda: keras.layers.MultiHeadAttention(2, 8), {}),
    "causal": (lambda: keras.layers.MultiHeadAttention(2, 8, 12), {"use_causal_mask": True}),
    "padded with dropout": (
        lambda: keras.layers.MultiHeadAttention(2, 8, dropout=0.3, seed=5),
        {"use_causal_mask": True, "attention_mask": PADDING},
    ),
    "grouped": (lambda: keras.layers.GroupQueryAttention(8, 4, 2), {"use_causal_mask": True}),
    "grouped with dropout": (lambda: keras.layers.GroupQueryAttention(8, 2, 1, 0.2, seed=5), {}),
    "bfloat16": (  # Without biases, whose gradients the CPU sums in bfloat16, and so stop at 256.
        lambda: keras.layers.MultiHeadAttention(
            2, 8, dropout=0.3, seed=5, use_bias=False, dtype="mixed_bfloat16"
        ),
        {"use_causal_mask": True},
    ),
    "float16": (
        lambda: keras.layers.MultiHeadAttention(2, 8, dtype="mixed_float16"),
        {"attention_mask": PADDING},
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_keras_layer_trains_in_three_kernels(name):
    (make, options), x = LAYERS[name], normal(2, LENGTH, 16)

    def build():
        layer = make()
        layer.build(x.shape, x.shape)
        return step_of(layer, **options)

    report, expected = run_on_both(build, lambda step: tfcl.explain(step, tf.constant(x)))
    assert count_fused(report) == 3
    assert not any(f"{LENGTH},{LENGTH}]" in label for label in labels_of(report))
    for actual, wanted in zip(report.result, expected.result, strict=True):
        assert relative_error(actual, wanted) < (3e-2 if "16" in name else 1e-5)


def by_einsum(q, k, v):
    return tf.einsum("bhts,bshd->bthd", tf.nn.softmax(tf.einsum("bthd,bshd->bhts", q, k)), v)


def by_matmul(q, k, v):
    """With the heads merged into the batch, a bias, and an additive mask."""
    q, k, v = (tf.reshape(tf.transpose(x, [0, 2, 1, 3]), [-1, LENGTH, 8]) for x in (q, k, v))
    scores = tf.reshape(tf.matmul(q, k, transpose_b=True) / 3, [1, 2, LENGTH, LENGTH])
    scores += (1 - tf.linalg.band_part(tf.ones([LENGTH, LENGTH]), 40, 3)) * -1e9
    scores += tf.range(LENGTH, dtype=tf.float32) * tf.constant([0.01, 0.02])[:, None, None]
    return tf.reshape(tf.nn.softmax(scores), [2, LENGTH, LENGTH]) @ v


def by_hand(q, k, v):
    """With the keys along the rows."""
    scores = 5 * tf.tanh(tf.einsum("bshd,bthd->bhst", k, q) / 5)
    e = tf.exp(scores - tf.stop_gradient(tf.reduce_max(scores, 2, keepdims=True)))
    return tf.einsum("bshd,bhst->bhdt", v, e / tf.reduce_sum(e, 2, keepdims=True))


def by_keras(q, k, v):
    bias = tf.sin(tf.reshape(tf.range(2.0 * LENGTH**2), [1, 2, LENGTH, LENGTH]) % 7)
    return keras.ops.dot_product_attention(q, k, v, bias, is_causal=True)


@pytest.mark.parametrize("attend", [by_einsum, by_matmul, by_hand, by_keras])
def test_any_spelling_is_fused(attend):
    def step(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            y = attend(*inputs)
        return y, tape.gradient(y, inputs, tf.cos(y))

    inputs = [tf.constant(normal(1, LENGTH, 2, 8)) for _ in range(3)]
    with tf.device(CPU):
        expected = step(*inputs)
    inference, training = (tfcl.explain(tf.function(f), *inputs) for f in (attend, step))
    assert count_fused(inference) == 1
    # The gradient of a division has its own sum over the scores, which the others must wait for.
    assert count_fused(training) == (5 if attend is by_hand else 3)
    assert not any(
        f"{LENGTH},{LENGTH}]" in label for label in labels_of(training) if attend is not by_keras
    )
    assert relative_error(inference.result, expected[0]) < 1e-5
    assert relative_error(training.result, expected) < 1e-5


def test_scores_that_are_returned_take_the_plain_path():
    layer, x = keras.layers.MultiHeadAttention(2, 8), tf.constant(normal(1, LENGTH, 16))
    report = tfcl.explain(step_of(layer, return_attention_scores=True), x)
    assert count_fused(report) == 0
    assert np.allclose(np.sum(report.result[0][1], -1), 1)


def test_attention_in_a_compiled_loop_is_fused():
    @tf.function
    def repeat(x):
        for _ in tf.range(3):
            x = by_einsum(x, x, x)
        return x

    x = tf.constant(normal(1, LENGTH, 2, 8))
    with tf.device(CPU):
        expected = repeat(x)
    report = tfcl.explain(repeat, x)
    assert count_fused(report) == 3
    assert relative_error(report.result, expected) < 1e-5


@pytest.mark.parametrize("dropout", [0, 0.1])
def test_training_holds_no_tensor_of_all_scores(dropout):
    length, layer = 2048, keras.layers.MultiHeadAttention(2, 8, dropout=dropout)
    x = tf.constant(normal(2, length, 16))
    layer.build(x.shape, x.shape)
    report, growth = peak_memory_growth(step_of(layer, use_causal_mask=True), x)
    assert count_fused(report) == 3
    assert growth < length**2


def test_a_long_sequence_gives_the_cpus_results():
    x = normal(1, 1600, 16)

    def build():
        layer = keras.layers.MultiHeadAttention(2, 8)
        layer.build(x.shape, x.shape)
        return step_of(layer, use_causal_mask=True)

    report, expected = run_on_both(build, lambda step: tfcl.explain(step, tf.constant(x)))
    assert count_fused(report) == 3
    assert relative_error(report.result, expected.result) < 1e-5


@pytest.mark.parametrize("bounds", [(-1, 0), (3, -1), (0, 400), (-1, -1)])
@pytest.mark.parametrize("dtype", [tf.bool, tf.int32, tf.float32])
def test_a_large_band_of_ones_keeps_its_value(bounds, dtype):
    def band():
        return tf.linalg.band_part(tf.ones([2, 400, 410], dtype), *bounds)

    with tf.device(CPU):
        expected = band()
    np.testing.assert_array_equal(tf.function(band)(), expected)


@pytest.mark.parametrize("axis", [0, 1, -1, -2])
def test_a_large_cumsum_of_one_value_keeps_its_value(axis):
    def sums():
        return tf.math.cumsum(tf.fill([2, 400, 410], -3), axis)

    with tf.device(CPU):
        expected = sums()
    np.testing.assert_array_equal(tf.function(sums)(), expected)
