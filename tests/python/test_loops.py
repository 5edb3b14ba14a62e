"""TensorFlow's loops: those that are compiled, those that are left, and those that fall back."""

import signal
import subprocess
import sys
import time

import keras
import numpy as np
import pytest
import tensorflow as tf
import tfcl
from keras import layers
from support import (
    CPU,
    assert_same,
    clusters_of,
    integers,
    normal,
    not_in_wine,
    peak_memory_growth,
    relative_error,
    run_on_both,
    slow,
    value_and_grad,
)
from tensorflow.compiler.tf2xla.python import xla


def explain_against_cpu(fn, *args, **options):
    with tf.device(CPU):
        expected = tf.function(fn, **options)(*map(tf.constant, args))
    report = tfcl.explain(tf.function(fn, **options), *map(tf.constant, args))
    assert_same(report.result, expected)
    return report


def assert_compiled(report):
    """No cluster is called once per iteration, and nothing runs on the host."""
    assert report.uncompiled_loops == report.fallbacks == []
    assert {cluster.calls for cluster in clusters_of(report)} == {1}
    assert report.stats["launches"]


def recurrence(x, w, n):
    for _ in tf.range(n):
        x = tf.tanh(x @ w)
    return x


def swapped(x, w, n):
    y = -x
    for i in tf.range(n):
        x, y = y + tf.cast(i, x.dtype), tf.reverse(x, [1])
    return x, y


def strided(x, w, n):
    i = tf.cast(n, tf.int64) * 3
    while i >= 2:
        x, i = x * 0.5 + tf.cast(i, x.dtype), i - 3
    return x, i


def nested(x, w, n):
    for i in tf.range(n):
        for j in tf.range(i):
            x = tf.sin(x) + w[j]
    return x


def scanned(x, w, n):
    return tf.scan(lambda h, row: tf.tanh(tf.linalg.matvec(w, h) + row), x, reverse=True)


def mapped(x, w, n):
    return tf.map_fn(lambda row: tf.nn.softmax(tf.linalg.matvec(w, row)), x)


def columns(x, w, n):

    total = tf.zeros([9])
    for i in tf.range(n):
        total += x[:, i] * w[i][2:11] + tf.gather(x, i, axis=1)
    return total


def sliced(x, w, n):
    for i in tf.range(n):
        x += tf.slice(w, [i, 0], [1, -1]) * xla.dynamic_slice(w, [i + 8, 0], [1, 12])
        x *= w[i, 2:3]
    return x


def branching(x, w, n):
    for i in tf.range(n):
        if i % 3 == 0:
            x = tf.tanh(x @ w)
        else:
            x = tf.switch_case(i % 4, [lambda x=x: x + 1, lambda x=x: x * 0.5, lambda x=x: -x])
    return x


def written_sometimes(x, w, n):
    array = tf.TensorArray(x.dtype, 7, element_shape=x.shape)
    for i in tf.range(n):
        if i % 2 == 0:
            array = array.write(i, x * tf.cast(i, x.dtype))
    return array.stack()


COUNTED = (
    sliced,
    recurrence,
    swapped,
    strided,
    nested,
    scanned,
    mapped,
    columns,
    branching,
    written_sometimes,
)


@pytest.mark.parametrize("fn", COUNTED)
def test_a_counted_loop_is_compiled_and_never_waits(fn):
    function = tf.function(fn)
    x, w = normal(9, 12), normal(12, 12) / 3
    for n in 7, 0, 1, 4:
        with tf.device(CPU):
            expected = function(x, w, tf.constant(n))
        arguments = tf.constant(x), tf.constant(w), tf.constant(n)
        report = tfcl.explain(function, *arguments)
        assert_same(report.result, expected)
        assert report.stats["copies_to_host"] == 0
        if n == 7:
            assert_compiled(report)
        else:
            assert report.stats["executables"] == 0


@pytest.mark.parametrize("fn", [recurrence, scanned, mapped, columns])
def test_the_gradient_of_a_counted_loop_is_compiled(fn):
    def gradient(x, w, n):
        return value_and_grad(lambda x, w: tf.reduce_sum(fn(x, w, n) ** 2), x, w)

    for n in 7, 1:
        assert_compiled(explain_against_cpu(gradient, normal(9, 12), normal(12, 12) / 3, n))
    explain_against_cpu(gradient, normal(9, 12), normal(12, 12) / 3, 0)


def test_a_loop_and_its_gradient_may_be_in_different_clusters():
    def loss(x, w):
        y = scanned(x, w, None)
        return tf.reduce_sum(tf.boolean_mask(y, y[:, 0] > 0) ** 2)

    spec = [tf.TensorSpec([None, 12]), tf.TensorSpec([12, 12])]
    report = explain_against_cpu(
        lambda x, w: value_and_grad(loss, x, w),
        normal(70, 12),
        normal(12, 12) / 3,
        input_signature=spec,
    )
    assert_compiled(report)
    assert len(clusters_of(report)) > 1


def test_a_loop_that_depends_on_data_reads_one_flag_per_iteration():
    def halve(x):
        steps = 0
        for _ in tf.range(100):
            if tf.reduce_max(x) < 1:
                break
            x, steps = x / 2, steps + 1
        return x, steps

    report = explain_against_cpu(halve, np.abs(normal(100)) * 1000)
    assert_compiled(report)
    assert 5 < report.stats["copies_to_host"] <= report.result[1] + 4


def test_a_branch_that_is_not_taken_does_no_work_and_raises_no_error():
    def fn(x, table, index):
        for i in tf.range(6):
            if i == 4:
                x = tf.tanh(x @ x)
            if index < 5:
                x += tf.gather(table, index)
        return x

    report = explain_against_cpu(fn, normal(128, 128) / 9, normal(5, 128), np.int64(7))
    assert_compiled(report)
    assert [k.launches for k in clusters_of(report)[0].kernels if "MatMul" in k.label] == [1]


def test_a_loop_updates_variables_and_draws_random_numbers():
    def build():
        w, count = tf.Variable(tf.ones([70])), tf.Variable(0, dtype=tf.int64)

        @tf.function
        def train():
            for i in tf.range(9):
                w.assign(w * 0.9 + tf.random.uniform([70], seed=3))
                if i > 5:
                    count.assign_add(2)
            return w + 0, count + 0

        return train

    ours, theirs = run_on_both(build, lambda train: [tfcl.explain(train) for _ in range(2)])
    assert_same([report.result for report in ours], [report.result for report in theirs])
    assert_compiled(ours[1])
    assert ours[1].stats["bytes_on_device"] < 2 * 70 * 4


@pytest.mark.parametrize("counted", [True, False])
def test_an_index_out_of_range_in_a_loop_is_an_error(counted):
    @tf.function
    def search(x):
        i, total = tf.constant(0), tf.constant(0.0)
        while i < 80 if counted else total >= 0:
            i, total = i + 1, total + x[i]
        return total

    with pytest.raises(tf.errors.InvalidArgumentError, match="slice index"):
        search(tf.ones([70])).numpy()


def growing(x):
    return tf.while_loop(
        lambda y: tf.shape(y)[0] < 40,
        lambda y: tf.concat([y, y * 2], 0),
        [x],
        [tf.TensorShape([None, 12])],
    )


def prefixes(x):
    total = tf.zeros([12])
    for i in tf.range(1, 9):
        total += tf.reduce_sum(x[:i], 0)
    return total


def appended(x):
    array = tf.TensorArray(x.dtype, 0, dynamic_size=True)
    for i in tf.range(5):
        array = array.write(i, x + 1)
    return array.stack()


def checked(x):
    for _ in tf.range(5):
        tf.debugging.Assert(tf.reduce_max(x) < 1e6, [x])
        x = x * 2
    return x


def differentiated_until(x):
    def until(x):
        while tf.reduce_max(tf.abs(x)) > 0.1:
            x = tf.sin(x) * 0.5
        return x

    return value_and_grad(until, x)


@pytest.mark.parametrize(
    ("fn", "reason"),
    [
        (growing, "may change the shape"),
        (prefixes, "has a shape or an axis that is computed"),
        (appended, "resizes a list"),
        (checked, "Assert"),
        (differentiated_until, "trip count depends on its own results"),
    ],
)
def test_a_loop_that_cannot_be_compiled_runs_on_the_device_and_says_why(fn, reason):
    report = explain_against_cpu(fn, normal(9, 12))
    assert any(reason in loop for loop in report.uncompiled_loops)
    assert reason in str(report)
    assert report.fallbacks == []
    assert max(cluster.calls for cluster in clusters_of(report)) > 1


def test_a_value_that_takes_its_shape_in_the_first_iteration_is_compiled():
    def fn(x):
        return tf.while_loop(
            lambda i, _: i < 5,
            lambda i, y: (i + 1, y * 2 + x),
            (0, 0.0),
            (tf.TensorShape([]), tf.TensorShape(None)),
        )

    assert_compiled(explain_against_cpu(fn, normal(9, 12)))


def test_a_loop_that_changes_a_shape_unforeseen_falls_back():
    def fn(x):
        def body(i, y, array):
            y = tf.cond(i % 2 == 0, lambda: tf.transpose(y), lambda: y + 1)
            return i + 1, y, array.write(i, tf.reduce_sum(y[0]))

        start = 0, x, tf.TensorArray(x.dtype, 5)
        shapes = tf.TensorShape([]), tf.TensorShape([None, None]), tf.TensorShape(None)
        _, y, array = tf.while_loop(lambda i, *_: i < 5, body, start, shapes)
        return y, array.stack()

    report = explain_against_cpu(fn, normal(9, 12))
    assert report.fallbacks
    assert "different shapes" in report.uncompiled_loops[0]


RECURRENT = {
    "lstm": lambda: layers.LSTM(16),
    "gru": lambda: layers.GRU(16),
    "bidirectional": lambda: layers.Bidirectional(layers.GRU(16, return_sequences=True)),
    "simple": lambda: layers.SimpleRNN(16, return_sequences=True, go_backwards=True),
    "dropout": lambda: layers.LSTM(16, dropout=0.2, recurrent_dropout=0.2, seed=1),
}


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("kind", ["lstm", "gru", "bidirectional", *slow("simple", "dropout")])
def test_recurrent_layers_train_in_a_few_launches_per_step(kind, masked):
    def build():
        tokens = keras.Input((None,), dtype="int64")
        model = keras.Model(
            tokens, RECURRENT[kind]()(layers.Embedding(20, 8, mask_zero=masked)(tokens))
        )

        @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int64)])
        def step(x):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(model(x, training=True) ** 2)
            gradients = tape.gradient(loss, model.trainable_variables)
            return loss, [tf.convert_to_tensor(g) for g in gradients]

        return step

    batches = [integers(0, 20, 5, length, dtype=np.int64) for length in (30, 70)]
    ours, theirs = run_on_both(
        build, lambda step: [tfcl.explain(step, tf.constant(x)) for x in batches]
    )
    for report, expected in zip(ours, theirs, strict=True):
        assert relative_error(report.result, expected.result) < 1e-5
        assert_compiled(report)
    loops = 2 if kind == "bidirectional" else 1
    # With recurrent dropout, Keras gives each of the four gates its own mask and its own product.
    products = 2 * (4 if kind == "dropout" else 1)
    per_step = (ours[1].stats["launches"] - ours[0].stats["launches"]) / 40 / loops
    assert per_step <= products + 6
    in_loops = [k for c in clusters_of(ours[1]) for k in c.kernels if k.launches >= 70]
    # Only the recurrent products and their gradients are left in the loops.
    assert sum(k.launches * k.label.count("MatMul") for k in in_loops) == products * 70 * loops


@pytest.mark.parametrize("compiled", [True, False])
def test_a_cache_is_updated_in_place(compiled):
    @tf.function(jit_compile=True)
    def fill(x):
        cache = tf.zeros([4, 50, 1024])
        for i in tf.range(50):
            cache = xla.dynamic_update_slice(cache, x, [0, i, 0])
            x = tf.tanh(tf.reduce_mean(cache if compiled else cache[:, : i + 1], 1, keepdims=True))
        return cache

    x = normal(4, 1, 1024)
    with tf.device(CPU):
        cache, row = np.zeros([4, 50, 1024], np.float32), x
        for i in range(50):
            cache[:, i] = row[:, 0]
            row = np.tanh((cache if compiled else cache[:, : i + 1]).mean(1, keepdims=True))
    report = tfcl.explain(fill, tf.constant(x))
    assert_same(report.result, cache)
    assert report.fallbacks == []
    assert bool(report.uncompiled_loops) != compiled
    assert report.stats["bytes_on_device"] <= (x.nbytes if compiled else cache.nbytes)


@pytest.mark.parametrize("batch", [1, 3])
def test_caches_that_are_sliced_and_stacked_again_are_updated_in_place(batch):
    def fill(cache, x):
        for i in tf.range(2, 40):
            blocks = []
            for j in range(5):
                block = cache[:, j]
                pair = [xla.dynamic_update_slice(block[:, k], x + k, [0, i, 0]) for k in range(2)]
                x = tf.tanh(tf.reduce_mean(pair[0] * pair[1], 1, keepdims=True))
                blocks.append(tf.stack(pair, 1))
            cache = tf.stack(blocks, 1)
        return cache, x

    cache = normal(batch, 5, 2, 50, 70)
    report = explain_against_cpu(fill, cache, normal(batch, 1, 70))
    assert_compiled(report)
    in_loop = [k for k in clusters_of(report)[0].kernels if k.launches >= 38]
    # The means read the whole cache once.
    assert sum(k.bytes for k in in_loop) + report.stats["bytes_on_device"] < 1.5 * 38 * cache.nbytes


def test_compile_takes_loops_and_conditionals():
    def fn(x, w):
        while tf.reduce_max(tf.abs(x)) > 0.01:
            x = x @ w
        return tf.cond(x[0, 0] > 0, lambda: x + 1, lambda: tf.transpose(x))

    x, w = normal(12, 12), normal(12, 12) / 9
    program = tfcl.compile(fn, [x, w])
    assert " while " in program.ir
    for sign in 1, -1:
        report = tfcl.explain(program, sign * x, w)
        with tf.device(CPU):
            assert_same(report.result, fn(tf.constant(sign * x), w))
        assert report.stats["kernels_built"] == report.stats["executables"] == 0
    with pytest.raises(tf.errors.UnimplementedError, match="may change the shape"):
        tfcl.compile(growing, [normal(9, 12)])


def test_a_long_loop_runs_in_flat_memory():
    @tf.function
    def count(x, n):
        return tf.while_loop(lambda i, _: i < n, lambda i, x: (i + 1, x + 1 - x * 0), (0, x))[1]

    count(tf.zeros([70]), tf.constant(2))
    _, growth = peak_memory_growth(count, tf.zeros([70]), tf.constant(200))
    assert growth < 1 << 16
    assert_same(count(tf.zeros([70]), tf.constant(1_000_000)), np.full(70, 1e6, np.float32))


@pytest.mark.parametrize("condition", ["True", "tf.reduce_sum(x) > -1"])
@not_in_wine("a SIGINT to send to a child")
def test_ctrl_c_ends_an_endless_loop(condition):
    program = f"""if True:
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        import tensorflow as tf
        loop = lambda x: {condition}, lambda x: [tf.abs(x)]
        spin = tf.function(lambda x: tf.while_loop(*loop, [x]))
        try:
            print(flush=True)
            spin(tf.ones([70]))[0].numpy()
        except KeyboardInterrupt:
            print(tf.reduce_sum(tf.ones([70])).numpy())
    """
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            child.stdout.readline()
            time.sleep(4)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == "70.0\n"
        finally:
            child.kill()
