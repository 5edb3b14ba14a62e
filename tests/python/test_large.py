"""Tensors of 2^31 elements and more. A case has a process of its own, which frees its gigabytes."""

from pathlib import Path

import pytest
import tensorflow as tf
import tfcl
from support import run_python, slow

N = 2**31 + 5
SIDE = 46400  # Its square is a little over N.
MARKS = {3: 1, 2**31 - 1: 20, 2**31 + 1: 200, N - 1: 4}


def on_device(fn, *args, wrap=tf.function):
    """Returns `fn(*args)`, and checks that kernels computed it and no tensor went to the host."""
    report = tfcl.explain(wrap(fn), *args)
    assert report.stats["launches"]
    assert not report.fallbacks
    assert report.stats["bytes_to_host"] < 1000
    return report.result


def eager(fn):
    return fn


def int64(values):
    return tf.constant(values, tf.int64)


def marked():
    """A vector of N bytes, which are zero but for MARKS."""
    values = tf.constant(list(MARKS.values()), tf.uint8)
    return on_device(tf.scatter_nd, int64([[i] for i in MARKS]), values, int64([N]), wrap=eager)


def expect(actual, expected):
    assert [x.numpy().tolist() for x in tf.nest.flatten(actual)] == expected


def sum_and_slice():
    x = marked()
    for wrap in eager, tf.function:
        results = on_device(lambda x: (tf.reduce_sum(x), x[-6:], x[3 :: 2**31 - 2]), x, wrap=wrap)
        expect(results, [225, [20, 0, 200, 0, 0, 4], [1, 200]])


def positions():
    def find(x):
        return tf.argmax(x), tf.gather(x, int64(list(MARKS))), tf.where(x)[:, 0]

    x = marked()
    for wrap in eager, tf.function:
        expect(on_device(find, x, wrap=wrap), [2**31 + 1, list(MARKS.values()), list(MARKS)])


def moves():
    x, tail = marked(), tf.constant([7, 8], tf.uint8)
    for fn, last in [
        (lambda x: x + x, [144, 0, 0, 8]),
        (lambda x: tf.reverse(x, [0]), [1, 0, 0, 0]),
        (lambda x: tf.pad(x, int64([[2, 1]])), [0, 0, 4, 0]),
        (lambda x: tf.concat([x, tail], 0), [0, 4, 7, 8]),
        (tf.cumsum, [221, 221, 221, 225]),
    ]:
        for wrap in eager, tf.function:
            expect(on_device(fn, x, wrap=wrap)[-4:], [last])


def matrices():
    def outer_sum(v):
        return v[:, None] + v * 3

    def reduce(m):
        return tf.reduce_sum(m, 0), tf.reduce_sum(m, 1), tf.linalg.diag_part(m)

    v = tf.cast(tf.range(SIDE) % 251, tf.uint8)
    with tf.device("CPU"):
        total, times = tf.reduce_sum(v), tf.constant(SIDE % 256, tf.uint8)
        expected = [total + v * 3 * times, v * times + total * 3, v * 4]
    m = on_device(outer_sum, v)
    for wrap in eager, tf.function:
        expect(on_device(reduce, m, wrap=wrap), [x.numpy().tolist() for x in expected])
    expect(on_device(tf.transpose, m)[-1], [m[:, -1].numpy().tolist()])


def products():
    def outer(a):
        return tf.cast(tf.matmul(a, a, transpose_b=True), tf.uint8)

    def project(m, a):
        return tf.matmul(tf.cast(m, tf.float32), a)[-9:]

    a = tf.cast(tf.reshape(tf.range(2 * SIDE) % 7, [SIDE, 2]), tf.float32)
    rows = a.numpy()[-9:] @ a.numpy().T
    m = on_device(outer, a)
    expect([m[-9:], on_device(project, m, a)], [rows.tolist(), (rows @ a.numpy()).tolist()])


def copies():
    x = marked()
    with tf.device("CPU"):
        x = tf.identity(x)
        expect(tf.gather(x, int64(list(MARKS))), [list(MARKS.values())])
    before = tfcl.stats()["bytes_to_device"]
    expect(on_device(tf.reduce_sum, x, wrap=eager), [225])
    assert tfcl.stats()["bytes_to_device"] >= before + N


def refusals():
    x = marked()
    copy = tfcl.kernel("copy", "T x", "T y", "y[0] = x[x_size - 1];", shapes=lambda x: [1])

    @tfcl.block
    def head(x):
        return x[tfcl.grid((16, 8))]

    for kernel, error in (copy, tf.errors.UnimplementedError), (head, ValueError):
        with pytest.raises(error, match="too many for the int32 positions"):
            kernel(x)
    before = tfcl.stats()["bytes_to_host"]
    with pytest.raises(tf.errors.InvalidArgumentError, match="too large for int32 indexing"):
        tf.gather(x, [3])
    assert tfcl.stats()["bytes_to_host"] >= before + N


def run(case, schedule):
    run_python(
        f"import test_large; test_large.{case.__name__}()",
        TFCL_SCHEDULE=schedule,
        PYTHONPATH=str(Path(__file__).parent),
    )


@pytest.mark.parametrize("schedule", ["cpu", *slow("gpu")])
def test_a_huge_vector_is_summed_and_sliced(schedule):
    run(sum_and_slice, schedule)


@pytest.mark.full
@pytest.mark.parametrize("case", [positions, moves, matrices, products])
def test_ops_on_huge_tensors_are_right(case):
    run(case, "cpu")


@pytest.mark.full
def test_the_gpu_schedule_reduces_and_transposes_a_huge_matrix():
    run(matrices, "gpu")


@pytest.mark.full
def test_a_huge_tensor_is_copied_both_ways():
    run(copies, "cpu")


@pytest.mark.full
def test_what_has_int32_positions_is_refused_or_left_to_the_host():
    run(refusals, "cpu")
