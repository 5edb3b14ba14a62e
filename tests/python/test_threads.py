"""Threads that run ops concurrently each get their own results and their own errors."""

import concurrent.futures
import contextlib
import sys
import threading

import numpy as np
import pytest
import tensorflow as tf
import tfcl
from support import CPU, DEVICE, assert_same, normal, run_python
from tfcl import _sweep as sweep
from tfcl._sweep.cases import CASES

THREADS = 6


def in_threads(work, times):
    """Calls `work(thread_index)` `times` times in each thread."""
    start, interval = threading.Barrier(THREADS), sys.getswitchinterval()

    def repeat(number):
        start.wait()
        for _ in range(times):
            work(number)

    sys.setswitchinterval(1e-5)
    try:
        with concurrent.futures.ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(repeat, range(THREADS)))
    finally:
        sys.setswitchinterval(interval)


def on_host(x):
    with tf.device(CPU):
        return tf.constant(x)


# Each takes a matrix and the thread's index, which becomes an operand in host memory.
OPS = {
    "slice": lambda x, n: x[n : n + 2],
    "reshape": lambda x, n: tf.reshape(x, [[1, 2, 3, 4, 6, 8][n], -1]),
    "reduction": lambda x, n: tf.reduce_sum(x, n % 2),
    "gather": lambda x, n: tf.gather(x, [n, 0]),
    "fill": lambda x, n: tf.fill([n + 1], 2.0),
    "random": lambda x, n: tf.random.stateless_uniform([3], [n, 1]),
    "int32": lambda x, n: tf.range(n + 1) * n,
    "host tensor": lambda x, n: x + on_host(float(n)),
    "dynamic shape": lambda x, n: tf.where(tf.range(8.0) < n),
    "fallback": lambda x, n: tf.raw_ops.IsotonicRegression(input=x[n]).output,
}


@pytest.mark.parametrize("kind", OPS)
def test_each_thread_gets_its_own_operands(kind):
    x = normal(8, 3)
    with tf.device(CPU):
        expected = [OPS[kind](tf.constant(x), n).numpy() for n in range(THREADS)]
    x, calls = tf.constant(x), tfcl.stats()["op_calls"]

    def work(n):
        actual = OPS[kind](x, n).numpy()
        assert actual.shape == expected[n].shape
        assert np.abs(actual - expected[n]).max(initial=0) < 1e-5

    in_threads(work, 400)
    assert tfcl.stats()["op_calls"] > calls or kind == "reshape"


def test_long_chains_compile_on_a_stack_of_a_megabyte():
    program = """
        import threading, numpy as np, tfcl

        def run(op, count):
            lines = [f"%x{i + 1} = {op.replace('X', f'%x{i}')}" for i in range(count)]
            lines.append(f"return %x{count} : T")
            module = "func.func @main(%x0: T) -> T {" + "\\n".join(lines) + "}"
            program = tfcl.compile(module.replace("T", "tensor<9x9xf32>"))
            print(np.ravel(program(np.ones([9, 9], "f")))[0])

        threading.stack_size(1 << 20)
        for chain in ("stablehlo.abs X : T", 4000), ("stablehlo.reverse X, dims = [0] : T", 4000):
            thread = threading.Thread(target=run, args=chain)
            thread.start(), thread.join()
    """
    assert run_python(program)[0].split() == ["1.0", "1.0"]


def is_deterministic(op):
    arguments = CASES[op][0].arguments
    return not sweep.takes_ref_variables(op) and "seed2" not in arguments and op != "Empty"


@pytest.mark.full
def test_every_op_gives_the_same_result_in_threads_as_serially(subtests):
    def varied(x, n):
        return np.roll(x, n) if isinstance(x, np.ndarray) and x.dtype.kind == "f" else x

    for op in filter(is_deterministic, sorted(CASES)):
        case = sweep.typed_cases(op, sweep.supported_types(op)[0])[0]
        cases = [{name: varied(x, n) for name, x in case.items()} for n in range(THREADS)]
        serial = [sweep.run(op, [own], DEVICE) for own in cases]

        def work(n, op=op, cases=cases, serial=serial):
            assert_same(sweep.run(op, [cases[n]], DEVICE), serial[n], 0)

        with subtests.test(op):
            in_threads(work, 2)


def test_each_thread_gets_its_own_errors(wrap):
    table = tf.Variable(np.arange(THREADS, dtype=np.float32))
    embed = wrap(lambda ids: tf.gather(table, ids) * 2)
    # From Python 3.12, TensorFlow runs an error's constructor under a mutex of its own, and so
    # deadlocks if two threads raise at once.
    one = threading.Lock() if sys.version_info >= (3, 12) else contextlib.nullcontext()

    def work(n):
        if n % 3 == 0:
            assert (embed(tf.constant([n], tf.int64)) + 1)[0].numpy() == 2 * n + 1
        elif n % 3 == 1:
            with one, pytest.raises(tf.errors.InvalidArgumentError, match=f"index {100 + n} "):
                (embed(tf.constant([100 + n], tf.int64)) + 1)[0].numpy()
        else:
            with one, pytest.raises(tf.errors.InvalidArgumentError, match=f"shape has {100 + n}"):
                tf.reshape(table, [100 + n])

    launches = tfcl.stats()["launches"]
    in_threads(work, 200)
    assert tfcl.stats()["launches"] > launches
