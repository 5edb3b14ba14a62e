"""Seeded random loop bodies against the CPU. They exercise aliasing, ordering and the rewrites."""

import random

import pytest
import tensorflow as tf
import tfcl
from support import CPU, assert_same, normal, slow, value_and_grad
from tensorflow.compiler.tf2xla.python import xla

SIDE, COUNT = 12, 5

# Each makes a square matrix of two others, a stack of invariant ones and the counter.
DIFFERENTIABLE = [
    lambda a, b, stack, i: tf.tanh(a @ b / 4),
    lambda a, b, stack, i: tf.matmul(a, b, transpose_a=True) / 16,
    lambda a, b, stack, i: stack[i] @ stack[0] / 4,
    lambda a, b, stack, i: a + b,
    lambda a, b, stack, i: a + tf.sin(stack[COUNT - 1 - i]),
    lambda a, b, stack, i: tf.sigmoid(a) * b,
    lambda a, b, stack, i: tf.transpose(a),
    lambda a, b, stack, i: a[::-1] - b[i],
    lambda a, b, stack, i: tf.nn.softmax(a) + tf.reduce_mean(b, 0),
    lambda a, b, stack, i: tf.concat([a[:, 6:], tf.cos(b[:, :6])], 1),
    lambda a, b, stack, i: a * tf.cast(i, a.dtype) / COUNT,
]
OTHERS = [
    lambda a, b, stack, i: xla.dynamic_update_slice(a, b[3:5] * 0.5, [i, 0]),
    lambda a, b, stack, i: xla.dynamic_update_slice(a, tf.tanh(b[:3, :4]), [2, 2 * i]),
    lambda a, b, stack, i: tf.concat(
        [xla.dynamic_update_slice(a[:6], b[:1], [i, 0]), a[6:] * 0.5], 0
    ),
    lambda a, b, stack, i: tf.tensor_scatter_nd_add(a, [[i]], b[:1]),
    lambda a, b, stack, i: tf.cumsum(a) / SIDE,
    lambda a, b, stack, i: tf.cond(i % 2 == 0, lambda: a, lambda: tf.tanh(b @ a)),
    lambda a, b, stack, i: tf.cond(stack[i][0][0] > 0, lambda: b, lambda: a + 1),
    lambda a, b, stack, i: tf.while_loop(
        lambda j, _: j < i, lambda j, x: (j + 1, tf.tanh(x + b[j])), (0, a)
    )[1],
]


def random_loop(seed, ops):
    def run(stack, start, count):
        def body(i, carried, outputs):
            rng, values = random.Random(seed), list(carried)
            for _ in range(rng.randint(2, 7)):
                values.append(rng.choice(ops)(*rng.choices(values[-4:], k=2), stack, i))
            following = [rng.choice(values[-3:]), rng.choice(values), carried[2] + values[-2]]
            return i + 1, following, outputs.write(i, rng.choice(values))

        outputs = tf.TensorArray(stack.dtype, COUNT, element_shape=[SIDE, SIDE])
        state = 0, tf.unstack(start), outputs
        _, carried, outputs = tf.while_loop(lambda i, *_: i < count, body, state)
        return tf.concat([tf.stack(carried), outputs.stack()], 0)

    return run


@pytest.mark.parametrize("seed", [*range(9), *slow(*range(9, 60))])
def test_a_random_loop_agrees_with_the_cpu(seed):
    differentiated, is_constant = seed % 3 == 0, seed % 3 < 2
    run = random_loop(seed, DIFFERENTIABLE + ([] if differentiated else OTHERS))

    def fn(stack, start, count):
        count = COUNT if is_constant else count
        if differentiated:
            return value_and_grad(lambda *args: tf.sin(run(*args, count)), stack, start)
        return run(stack, start, count)

    args = normal(COUNT, SIDE, SIDE), normal(3, SIDE, SIDE), COUNT - seed % 2
    with tf.device(CPU):
        expected = tf.function(fn, autograph=False)(*map(tf.constant, args))
    report = tfcl.explain(tf.function(fn, autograph=False), *map(tf.constant, args))
    assert report.uncompiled_loops == report.fallbacks == []
    assert report.stats["launches"]
    assert_same(report.result, expected, 1e-3)  # A gradient amplifies rounding errors.
