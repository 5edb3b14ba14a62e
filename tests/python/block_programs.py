"""The tutorial's kernels and random ones, for tests in this process and on other devices."""

import runpy
from pathlib import Path

import numpy as np
import tensorflow as tf
import tfcl

TUTORIAL = runpy.run_path(str(Path(__file__).parents[2] / "bench" / "tutorial.py"))


def assert_ran_and_matches(run, expected, tolerance=2e-5):
    launches = tfcl.stats()["launches"]
    actual = run()
    assert tfcl.stats()["launches"] > launches
    for got, want in zip(tf.nest.flatten(actual), tf.nest.flatten(expected), strict=True):
        got, want = np.asarray(got, float), np.asarray(want, float)
        assert got.shape == want.shape
        np.testing.assert_allclose(got, want, tolerance, tolerance * np.abs(want).max(initial=0))


def layer_norm(x, scale, shift):
    mean, variance = tf.nn.moments(x, 1, keepdims=True)
    return tf.nn.batch_normalization(x, mean, variance, shift, scale, 1e-5)


def with_gradient(fn):
    def run(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            y = fn(*inputs)
        return y, tape.gradient(y, inputs, inputs[0])

    return run


def dense_4bit(x, packed, scales):
    nibbles = tf.reshape(tf.stack([packed % 16, packed // 16], 1), [-1, packed.shape[1]])
    weights = (tf.cast(nibbles, tf.float32) - 8) * tf.repeat(scales, 32, 0)[: len(nibbles)]
    return x @ weights[: x.shape[1]]


def causal_attention(q, k, v):
    scores = tf.einsum("htd,hsd->hts", q, k) / q.shape[2] ** 0.5
    return tf.nn.softmax(tf.where(np.tri(q.shape[1], dtype=bool), scores, -np.inf)) @ v


def check_tutorial():
    """No size is a multiple of a tile's."""
    kernels, random = TUTORIAL["load"](), np.random.default_rng(0)

    def normal(*shape):
        return random.standard_normal(shape, np.float32)

    packed = random.integers(0, 256, (19, 70), np.uint8)
    cases = [
        (kernels["add"], tf.add, normal(1500), normal(1500)),
        (kernels["softmax"], tf.nn.softmax, normal(7, 131)),
        (
            kernels["dense"],
            lambda x, w, b: tf.nn.relu(x @ w + b),
            *(normal(67, 37), normal(37, 70), normal(70)),
        ),
        (
            with_gradient(kernels["layer_norm"]),
            with_gradient(layer_norm),
            *(normal(9, 45), normal(45), normal(45)),
        ),
        (kernels["dense_4bit"], dense_4bit, normal(17, 37), packed, normal(2, 70)),
        (kernels["causal_attention"], causal_attention, *normal(3, 2, 70, 12)),
    ]
    for kernel, plain, *arrays in cases:
        with tf.device("CPU"):
            expected = plain(*map(tf.constant, arrays))
        assert_ran_and_matches(lambda: kernel(*map(tf.constant, arrays)), expected)  # noqa: B023


# Each is continuous and keeps values near 1, so that rounding cannot make results diverge.
STEPS = [
    lambda x, y: tf.tanh(x) + y / 2,
    lambda x, y: tf.maximum(x, -y),
    lambda x, y: tf.transpose(x),
    lambda x, y: x @ tf.tanh(y) / x.shape[0],
    lambda x, y: tf.matmul(x, tf.tanh(y), transpose_b=True) / x.shape[0] + y,
    lambda x, y: tf.matmul(tf.tanh(x), y, transpose_a=True) / x.shape[0],
    lambda x, y: tf.nn.softmax(x) + y,
    lambda x, y: x - tf.reduce_max(y, 0),
    lambda x, y: x + tf.reduce_min(y, 1),
    lambda x, y: x * tf.tanh(tf.reduce_mean(y)),
    lambda x, y: x[::-1] * tf.tanh(y[1]),
    lambda x, y: tf.concat([x[:, 2:], y[:, :2]], 1),
    lambda x, y: tf.pad(x[1:], [[0, 1], [0, 0]]),
    lambda x, y: tf.gather(x, tf.minimum(tf.range(x.shape[0]) * 2, x.shape[0] - 1)),
    lambda x, y: tf.where(tf.range(x.shape[0])[:, None] < tf.range(x.shape[0]), x, y),
    lambda x, y: x + tf.linalg.matvec(y, tf.tanh(x[0])) / x.shape[0],
]


def random_kernel(random):
    side = int(random.choice([3, 8, 12, 16, 21, 32]))
    shift, stop_at_diagonal = int(random.integers(-2, 3)), bool(random.integers(2))
    stages = [random.integers(0, 1 << 20, (random.integers(1, 5), 3)).tolist() for _ in range(3)]

    def mix(stage, *tiles):
        tiles = list(tiles)
        for step, x, y in stages[stage]:
            tiles.append(STEPS[step % len(STEPS)](tiles[-1 - x % 2], tiles[y % len(tiles)]))
        return tiles[-1]

    @tfcl.block
    def kernel(x, y, rows):
        i, j = tfcl.grid((x.size(0), side), (x.size(1), side))
        first = mix(0, x[i, j], y[rows[i], j + shift])
        total, previous = first, tf.zeros_like(first)
        for k in tfcl.tiles(shift, i[0] if stop_at_diagonal else y.size(0), side):
            total, previous = tf.tanh(mix(1, first, previous, y[k, j], total)) + previous / 2, total
        return mix(2, previous, total), tf.reduce_sum(total, 1, keepdims=True)

    return kernel


def check_random_kernel(seed):
    random = np.random.default_rng(seed)
    kernel, shape = random_kernel(random), random.integers(1, 50, 2)
    x, y = random.standard_normal((2, *shape), np.float32)
    inputs = x, y, random.integers(-2, shape[0] + 2, shape[0], np.int32)
    assert_ran_and_matches(lambda: kernel(*inputs), kernel.interpret(*inputs), 1e-4)
