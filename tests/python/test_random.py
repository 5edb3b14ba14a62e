"""Random numbers match the CPU's for the same seeds, and differ from call to call."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import CPU, DEVICE, assert_same, clusters_of, new_kernels


@pytest.fixture(autouse=True)
def _unseeded():
    tf.random.set_seed(None)
    yield
    tf.random.set_seed(None)


def draws(n):
    return [
        tf.random.uniform([n]) * 2,
        tf.random.uniform([n]) * 2,
        tf.random.normal([n]),
        tf.random.truncated_normal([n]),
        tf.nn.dropout(tf.ones([n]), 0.5),
    ]


def test_without_a_seed_no_two_draws_are_equal(wrap):
    draw = wrap(lambda: draws(70))
    draw()
    report = tfcl.explain(lambda: [x.numpy().tobytes() for _ in range(10) for x in draw()])
    assert len(set(report.result)) == 50
    assert report.fallbacks == []
    assert new_kernels(report.stats) == 0
    assert bool(clusters_of(report)) == (wrap is tf.function)


def test_reseeding_replays_the_cpus_numbers(wrap):
    def sequences(device):
        draw = wrap(lambda n: draws(n))
        for _ in range(2):
            tf.random.set_seed(3)
            with tf.device(device):
                yield [draw(tf.constant(n)) for n in (70, 3, 70)]

    first, second = sequences(DEVICE)
    assert first[0][0].device.endswith(DEVICE)
    assert not np.array_equal(first[0][0], first[2][0])
    assert_same(first, second, 0)
    assert_same([first, second], list(sequences(CPU)))


def test_a_new_seed_needs_no_new_executable():
    tf.random.uniform([70], seed=1)
    assert tfcl.explain(tf.random.uniform, [70], seed=2).stats["executables"] == 0


@pytest.mark.clustered
def test_a_loop_draws_new_numbers_in_each_iteration():
    rows = tf.function(lambda: tf.map_fn(lambda x: x + tf.random.uniform([]), tf.zeros([10])))()
    assert len(set(rows.numpy().tolist())) == 10


@pytest.mark.clustered
def test_a_random_size_ends_a_cluster():
    grow = tf.function(lambda: tf.ones([tf.random.uniform([], 1, 1000, tf.int32)]) * 2)
    assert len({len(grow()) for _ in range(6)}) > 1


@pytest.mark.clustered
def test_threads_never_share_a_draw():
    draw = tf.function(lambda: tf.random.uniform([4]) * 2).get_concrete_function()
    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(lambda _: draw().numpy().tobytes(), range(600)))) == 600


@pytest.mark.clustered
def test_a_session_gives_a_seeded_node_one_stream():
    def sequence(device):
        with tf.Graph().as_default(), tf.device(device), tf.compat.v1.Session() as session:
            x = tf.random.uniform([70], seed=1)
            return [session.run(y) for y in (x * 2 + 1, x * 4 + 1, x * 2 + 1)]

    assert_same(sequence(DEVICE), sequence(CPU))


def test_a_generator_gives_the_cpus_numbers(wrap):
    def sequence():
        g = tf.random.Generator.from_seed(7)
        draw = wrap(
            lambda: (
                g.normal([70]),
                g.uniform([70], dtype=tf.float16),
                g.truncated_normal([70]),
                g.uniform([70], 3, 99, tf.int64),
                g.uniform_full_int([70]),
            )
        )
        return draw(), draw(), g.split(2)[1].uniform([3]), g.binomial([3], 9.0, 0.5), g.state

    with tf.device(CPU):
        expected = sequence()
    report = tfcl.explain(sequence)
    assert_same(report.result, expected)
    assert report.stats["launches"] > 0
    assert report.fallbacks == []


def test_a_large_truncated_normal_matches_the_cpu():
    with tf.device(CPU):
        expected = tf.random.stateless_truncated_normal([100_001], [1, 2])
    assert_same(tf.random.stateless_truncated_normal([100_001], [1, 2]), expected)
