"""Eager ops go on while their kernels are built, in order and with the same results."""

import textwrap

import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import assert_same, new_kernels, normal, run_python
from workers import IMPORTABLE

# Stops the compile workers, so that whatever waited for a build would hang.
WITH_STOPPED_WORKERS = """
    import os, signal, numpy as np, tensorflow as tf, tfcl
    from workers import workers_of

    def signal_workers(signum):
        for worker in workers_of(os.environ["TFCL_CACHE_DIR"]):
            os.kill(worker, signum)

    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # So there is one worker.
    x = tf.constant(np.linspace(0.1, 0.9, 400, dtype="f").reshape(20, 20))
    (-x).numpy()
    signal_workers(signal.SIGSTOP)
"""


def run_with_stopped_workers(program, tmp_path):
    program = textwrap.dedent(WITH_STOPPED_WORKERS) + textwrap.dedent(program)
    return run_python(program, TFCL_CACHE_DIR=str(tmp_path), **IMPORTABLE)


def test_ops_and_copies_keep_their_order_and_share_programs(tmp_path):
    program = """
        def work():
            v, results = tf.Variable(x), []
            for i, f in enumerate([tf.exp, tf.sqrt, tf.tanh, tf.sin, tf.square, tf.math.erf]):
                v.assign_add(f(x) * tf.constant(np.full(20, i, "f")))
                results.append(v @ x)
            return results

        first = work()
        signal_workers(signal.SIGCONT)
        stats = tfcl.stats()
        print(np.array_equal(first, work()), stats["kernels_built"] >= 10, stats["compiles"] <= 4)
        with tf.device("CPU"):
            np.testing.assert_allclose(first, work(), 1e-5)
    """
    assert run_with_stopped_workers(program, tmp_path) == ("True True True\n", [])


def test_seeds_and_masks_reach_the_host_without_waiting_for_a_build(tmp_path):
    program = """
        import keras
        from keras import layers

        def work():
            keras.utils.set_random_seed(0)
            dense, dropout = layers.Dense(9), layers.Dropout(0.5)
            y = dropout(dropout(dense(x), training=True), training=True)
            return y, tf.cumsum(tf.ones([50, 50], tf.int32), 1)

        first = work()
        signal_workers(signal.SIGCONT)
        print([np.array_equal(*pair) for pair in zip(first, work())], "OCL" in first[0].device)
        with tf.device("CPU"):
            for ours, expected in zip(first, work()):
                np.testing.assert_allclose(ours, expected, 1e-5, 1e-6)
    """
    assert run_with_stopped_workers(program, tmp_path) == ("[True, True] True\n", [])


def test_an_early_read_sees_the_last_write_and_its_errors(tmp_path):
    program = """
        import threading

        def read_while_builds_resume(value):
            threading.Timer(0.5, signal_workers, [signal.SIGCONT]).start()
            try:
                return tf.cast(value, tf.int32).numpy().tolist()
            except tf.errors.InvalidArgumentError as error:
                return "zero" in error.message
            finally:
                tfcl.stats()
                signal_workers(signal.SIGSTOP)

        count = tf.Variable(np.arange(3))
        tf.exp(x)
        count.assign_add(count * 2)
        count.assign_add(tf.cast(x[-1, -3:] * 10, tf.int64))  # The host cannot predict this.
        print(read_while_builds_resume(count + 1))
        tf.sqrt(x)
        print(read_while_builds_resume(count % tf.constant(np.arange(3)) + 1))
        signal_workers(signal.SIGCONT)
    """
    assert run_with_stopped_workers(program, tmp_path) == ("[9, 12, 16]\nTrue\n", [])


def test_the_process_exits_without_waiting_for_a_build(tmp_path):
    program = """
        tf.exp(x)
        print("done")
    """
    assert run_with_stopped_workers(program, tmp_path) == ("done\n", [])


def test_an_op_whose_kernel_fails_to_build_later_loses_nothing(shim, tmp_path):
    fault = {"SHIM_SOURCE": "#undef atan\n#define atan(x) no_such_function(x)\n"}
    program = """
        import numpy as np, tensorflow as tf
        x = tf.constant(np.arange(99, dtype="f"))
        print(np.allclose(tf.atan(x) + x, np.arctan(x) + x.numpy()))
        try:
            tf.atan(x)
        except tf.errors.InternalError as error:
            print("no_such_function" in error.message, (x * x).numpy()[3])
    """
    settings = {"TFCL_CACHE_DIR": str(tmp_path), **shim}
    # The device passes its first-use check before the fault appears.
    run_python("import tensorflow as tf; tf.config.list_physical_devices()", **settings)
    output, lines = run_python(program, **fault, **settings)
    assert output == "True\nTrue 9.0\n"
    assert ["now wait for their kernels" in line for line in lines] == [True]


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (tf.add_n, sum),
        (tf.stack, np.stack),
        (lambda xs: tf.concat(xs, 1), lambda xs: np.concatenate(xs, 1)),
        (lambda xs: tf.unstack(np.stack(xs, 1), axis=1), list),
        (lambda xs: tf.split(np.concatenate(xs), len(xs)), list),
    ],
    ids=["AddN", "Pack", "ConcatV2", "Unpack", "Split"],
)
def test_the_number_of_operands_makes_no_new_kernel(op, expected):
    def run(count):
        xs = [tf.constant(normal(4, 8)) for _ in range(count)]
        report = tfcl.explain(op, xs)
        assert_same(report.result, expected([x.numpy() for x in xs]), 1e-5)
        assert report.stats["launches"]
        return new_kernels(report.stats)

    for count in range(5, 9):  # Operands go in groups of four, so these are all the remainders.
        run(count)
    assert [run(count) for count in (9, 10, 12, 14, 31, 100)] == [0] * 6
