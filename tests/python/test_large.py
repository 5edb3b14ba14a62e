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


def stablehlo():
    x, longer, six, byte = (f"tensor<{size}ui8>" for size in (f"{N}x", f"{N + 2}x", "6x", ""))
    program = tfcl.compile(f"""
      func.func @main(%x: {x}, %i: tensor<i64>) -> ({six}, {six}, {byte}) {{
        %zero = stablehlo.constant dense<0> : {byte}
        %0 = stablehlo.pad %x, %zero, low = [2], high = [0], interior = [0]
          : ({x}, {byte}) -> {longer}
        %1 = stablehlo.slice %0 [{N - 4}:{N + 2}] : ({longer}) -> {six}
        %2 = stablehlo.dynamic_slice %x, %i, sizes = [6] : ({x}, tensor<i64>) -> {six}
        %3 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
          : ({x}, {byte}) -> {byte}
        return %1, %2, %3 : {six}, {six}, {byte}
      }}""")
    last = [20, 0, 200, 0, 0, 4]
    expect(on_device(program, marked(), int64(2**40), wrap=eager), [last, last, 225])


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
@pytest.mark.parametrize("case", [positions, moves, matrices, products, stablehlo])
def test_ops_on_huge_tensors_are_right(case):
    run(case, "cpu")


@pytest.mark.full
def test_the_gpu_schedule_reduces_and_transposes_a_huge_matrix():
    run(matrices, "gpu")


@pytest.mark.full
def test_a_huge_tensor_is_copied_both_ways():
    run(copies, "cpu")


def specs(*shapes, dtype=tf.float32):
    return [tf.TensorSpec(shape, dtype) for shape in shapes]


def ctc(times, batch, classes, labels):
    def loss(x, indices, values, lengths):
        return tf.raw_ops.CTCLoss(
            inputs=x, labels_indices=indices, labels_values=values, sequence_length=lengths
        )

    indices = specs([labels, 2], dtype=tf.int64)
    return loss, specs([times, batch, classes]) + indices + specs([labels], [batch], dtype=tf.int32)


def combined_suppression(count, classes, per_class):
    return (
        lambda *x: tf.image.combined_non_max_suppression(*x, per_class, 10),
        specs([1, count, classes, 4], [1, count, classes]),
    )


INT32_POSITIONS = {
    "ctc times": ctc(N, 1, 2, 1),
    "ctc classes": ctc(1, SIDE, SIDE, SIDE),
    "ctc states": ctc(1, 1, 2, N // 2),
    "boxes": (
        lambda *x: tf.raw_ops.NonMaxSuppressionV4(
            **dict(zip(["boxes", "scores"], x, strict=True)),
            **{"max_output_size": 9, "iou_threshold": 0.5, "score_threshold": 0.0},
            pad_to_max_output_size=True,
        ),
        specs([N, 4], [N]),
    ),
    "boxes of all classes": combined_suppression(SIDE, SIDE, 1),
    "classes to draw": (
        lambda x: tf.random.stateless_categorical(x, 1, [1, 2]),
        specs([1, 2**31 - 1]),
    ),
    "histogram": (
        lambda x: tf.histogram_fixed_width(x, [0, 9], 3, tf.int64),
        specs([N], dtype=tf.int32),
    ),
}


@pytest.mark.parametrize("name", INT32_POSITIONS)
def test_a_formula_whose_int32_positions_would_overflow_is_refused(name):
    fn, arguments = INT32_POSITIONS[name]
    with pytest.raises(tf.errors.UnimplementedError, match="too many for the int32 positions"):
        tfcl.compile(fn, arguments)


def test_a_huge_tensors_elements_are_counted_in_int64():
    def summary(x):
        return tf.raw_ops.DebugNumericSummaryV2(
            input=tf.broadcast_to(x, [SIDE, SIDE]), tensor_debug_mode=3
        )

    assert "int64[] reduce" in tfcl.compile(summary, specs([SIDE])).ir


def test_a_stablehlo_module_may_have_a_huge_tensor():
    x, two = f"tensor<{2**33}xi64>", "tensor<2xi64>"
    program = tfcl.compile(f"""func.func @main() -> {two} {{
      %0 = stablehlo.iota dim = 0 : {x}
      %1 = stablehlo.slice %0 [5:{2**33}:{2**32}] : ({x}) -> {two}
      return %1 : {two} }}""")
    expect(program(), [[5, 2**32 + 5]])


def test_compiling_for_an_argument_that_no_memory_holds_is_an_error():
    with pytest.raises(tf.errors.ResourceExhaustedError, match="allocates at most"):
        tfcl.compile(tf.abs, specs([2**40 - 1]))


@pytest.mark.full
def test_what_has_int32_positions_is_refused_or_left_to_the_host():
    run(refusals, "cpu")
