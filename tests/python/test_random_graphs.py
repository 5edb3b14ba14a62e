"""Seeded random graphs give the CPU's results when they are fused."""

import numpy as np
import pytest
import tensorflow as tf
from support import compare_with_cpu, normal, slow

SIDE = 12
ORDER = np.random.default_rng(0).integers(0, SIDE, SIDE)


def on_image(op):
    return lambda x: tf.reshape(op(tf.reshape(x, [1, 6, 6, 4])), [SIDE, SIDE])


# Each op is continuous, so that rounding differences cannot make the two devices diverge.
UNARY = [
    tf.tanh,
    tf.abs,
    tf.nn.softmax,
    tf.transpose,
    tf.sort,
    lambda x: x[::-1],
    lambda x: x * 0.5,
    lambda x: tf.cumsum(x, 1) / 4,
    lambda x: tf.roll(x, 5, 0),
    lambda x: tf.gather(x, ORDER, axis=1),
    lambda x: tf.linalg.band_part(x, 2, 3),
    lambda x: tf.math.unsorted_segment_sum(x, ORDER, SIDE),
    lambda x: tf.reshape(tf.transpose(tf.reshape(x, [8, 18])), [SIDE, SIDE]),
    lambda x: tf.pad(x[1:, :-2], [[0, 1], [2, 0]]),
    lambda x: tf.pad(x[2:, 1:-1], [[1, 1], [0, 2]], "REFLECT"),
    *(lambda x, a=a: x - tf.reduce_mean(x, a, keepdims=True) for a in (0, 1, None)),
    on_image(lambda x: tf.nn.max_pool2d(x, 2, 1, "SAME")),
    on_image(lambda x: tf.image.resize(x[:, :4, 1:], [6, 6])),
    on_image(lambda x: tf.nn.depth_to_space(x, 2)),
    on_image(lambda x: tf.nn.depthwise_conv2d(x, x[0, :3, :3, :, None] / 4, [1] * 4, "SAME")),
]
BINARY = [
    tf.add,
    tf.maximum,
    lambda x, y: x * tf.tanh(y[3]),
    lambda x, y: x @ tf.tanh(y) / 4,
    lambda x, y: tf.einsum("ki,jk->ij", x, tf.tanh(y)) / 4,
    lambda x, y: tf.concat([x[:, :5], y[:, 5:]], 1),
    lambda x, y: tf.tensor_scatter_nd_add(x, ORDER[:4, None], y[:4]),
    lambda x, y: tf.tensor_scatter_nd_update(x, [[7], [2]], y[5:7]),
]


@pytest.mark.parametrize("seed", [*range(6), *slow(*range(6, 60))])
def test_a_random_graph_matches_the_cpu(seed):
    def graph(x, y, start):
        rng, values = np.random.default_rng(seed), [x, y]
        shifted = [lambda x: tf.tile(x[start : start + 4], [3, 1])]
        for _ in range(25):
            x, y = (values[i] for i in rng.integers(max(0, len(values) - 6), len(values), 2))
            unary = rng.random() < 0.55
            values.append(rng.choice(UNARY + shifted)(x) if unary else rng.choice(BINARY)(x, y))
        return values[-4:]

    report = compare_with_cpu(
        graph, normal(SIDE, SIDE), normal(SIDE, SIDE), np.int32(seed % 8), autograph=False
    )
    assert (report.stats["cluster_calls"], report.stats["op_calls"]) == (1, 0)
    assert report.stats["launches"] > 0
