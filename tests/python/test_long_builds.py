"""Long builds: progress, signals, and compile workers that fail.

The processes here use an empty driver cache, so that builds do take long.
"""

import contextlib
import os
import pty
import select
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from support import run_python, sql, tfcl_run
from workers import IMPORTABLE, workers_of

PRELUDE = """
    import os, signal, sys
    import numpy as np, tensorflow as tf, tfcl

    def slow(kernels):
        # Too large for horizontal fusion.
        xs = [tf.constant(np.ones((700 + i, 20), "f")) for i in range(kernels)]
        f = tf.function(lambda xs: [tf.matmul(x, x, transpose_b=True) for x in xs])
        return lambda: float(f(xs)[0].numpy()[0, 0])
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def builds_begun(tmp_path):
    """PoCL writes a program's source to its cache first, and later its bitcode."""
    return {*(tmp_path / "driver").glob("*.cl"), *(tmp_path / "driver").rglob("*.bc")}


@pytest.fixture
def checked(tmp_path):
    """Runs the conformance check, so that the next build and its workers are the program's own."""
    module = Path(__file__).parents[1] / "stablehlo" / "views.mlir"
    tfcl_run(module, TFCL_CACHE_DIR=str(tmp_path))


@pytest.fixture
def start(checked, tmp_path):
    children = []

    def start(program, **streams):
        settings = {"TFCL_CACHE_DIR": str(tmp_path), "POCL_CACHE_DIR": str(tmp_path / "driver")}
        children.append(
            subprocess.Popen(
                [sys.executable, "-c", textwrap.dedent(PRELUDE) + textwrap.dedent(program)],
                env={**os.environ, **settings},
                text=True,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
                **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams},
            )
        )
        wait_until(lambda: builds_begun(tmp_path) or children[-1].poll() is not None)
        return children[-1]

    yield start
    for child in children:
        child.kill()


def test_ctrl_c_raises_keyboard_interrupt_and_leaves_the_process_usable(start):
    child = start("""
        signal.signal(signal.SIGINT, signal.default_int_handler)  # As notebooks do for each cell.
        try:
            slow(100)()
        except KeyboardInterrupt:
            print(tfcl.stats()["kernels_built"] < 50, slow(2)(), tf.errors.CancelledError.__name__)
    """)
    os.killpg(child.pid, signal.SIGINT)
    assert child.communicate()[0] == "True 20.0 CancelledError\n"
    assert child.returncode == 0


@pytest.mark.full
def test_ctrl_c_stops_an_eager_ops_build(start, tmp_path):
    child = start(
        """
        x = tf.exp(tf.constant([[0.0] * 9] * 9))
        x.numpy()
        print(flush=True)
        input()
        try:
            y = x @ x
            y.numpy()
        except KeyboardInterrupt:
            print(y.numpy()[0, 0])
        """,
        stdin=subprocess.PIPE,
    )
    child.stdout.readline()
    for worker in workers_of(tmp_path):
        os.kill(worker, signal.SIGSTOP)
    print(file=child.stdin, flush=True)
    time.sleep(2)
    child.send_signal(signal.SIGINT)
    assert child.stdout.readline() == "9.0\n"
    for worker in workers_of(tmp_path):
        os.kill(worker, signal.SIGKILL)


@pytest.mark.full
def test_a_custom_sigint_handler_lets_the_step_finish(start):
    child = start("""
        signal.signal(signal.SIGINT, lambda *_: print("asked to stop"))
        print(slow(12)())
    """)
    os.killpg(child.pid, signal.SIGINT)
    assert child.communicate()[0] == "asked to stop\n20.0\n"


@pytest.mark.full
def test_a_handled_ctrl_c_does_not_cancel_a_later_build(start):
    child = start("""
        import time
        slow(1)()
        try:
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(60)
        except KeyboardInterrupt:
            print(slow(3)())
    """)
    assert child.communicate()[0] == "20.0\n"


@pytest.mark.full
@pytest.mark.parametrize("signum", [signal.SIGTERM, signal.SIGKILL, signal.SIGINT])
def test_a_signal_ends_the_process_and_its_workers_and_leaves_the_cache_intact(
    signum, start, tmp_path
):
    child = start("slow(100)()")
    file = tmp_path / "tfcl-programs.sqlite"
    wait_until(file.exists)
    assert workers_of(tmp_path)
    child.send_signal(signum)
    child.communicate()
    assert child.returncode == -signum
    wait_until(lambda: not workers_of(tmp_path))
    assert sql(file, "PRAGMA integrity_check") == [("ok",)]


def test_the_workers_that_checked_the_device_build_for_their_process_alone(tmp_path):
    program = f"""{PRELUDE}
    import multiprocessing
    from workers import workers_of

    def starts_a_worker(op):
        before = workers_of("{tmp_path}")
        getattr(tf, op)(tf.constant([1.0] * 99)).numpy()
        return bool(set(workers_of("{tmp_path}")) - set(before))

    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(starts_a_worker("exp"), pool.apply(starts_a_worker, ["sqrt"]))
    """
    assert run_python(program, TFCL_CACHE_DIR=str(tmp_path), **IMPORTABLE)[0] == "False True\n"


def kill_workers(tmp_path):
    for worker in workers_of(tmp_path):
        with contextlib.suppress(ProcessLookupError):
            os.kill(worker, signal.SIGKILL)


@pytest.mark.full
def test_a_worker_that_dies_while_busy_or_idle_is_replaced(start, tmp_path):
    child = start(
        """
        print(slow(12)(), flush=True)
        input()
        print(slow(13)())
        """,
        stdin=subprocess.PIPE,
    )
    kill_workers(tmp_path)
    assert child.stdout.readline() == "20.0\n"
    kill_workers(tmp_path)
    wait_until(lambda: not workers_of(tmp_path))
    assert child.communicate("\n")[0] == "20.0\n"


@pytest.mark.full
def test_a_build_that_kills_two_workers_is_an_error(start, tmp_path):
    child = start("""
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # So there is one worker.
        try:
            slow(100)()
        except tf.errors.InternalError as error:
            print("crashed or was killed" in error.message, flush=True)
    """)

    def has_output():
        return select.select([child.stdout], [], [], 0)[0]

    while not has_output():
        kill_workers(tmp_path)
        begun = builds_begun(tmp_path)
        wait_until(lambda old=begun: builds_begun(tmp_path) - old or has_output())
    assert child.stdout.readline() == "True\n"


@pytest.mark.full
def test_builds_run_in_process_if_no_worker_can_open_the_device(checked, tmp_path):
    program = f"""{PRELUDE}
    os.environ["POCL_DEVICES"] = "none"
    print(slow(1)(), tfcl.stats()["compiles"])
    """
    output, lines = run_python(program, TFCL_CACHE_DIR=str(tmp_path), TFCL_DEBUG="1")
    assert output == "20.0 1\n"
    assert any("building in this process" in line for line in lines)
    assert run_python(program, TFCL_CACHE_DIR=str(tmp_path))[0] == "20.0 0\n"


@pytest.mark.full
@pytest.mark.parametrize("where", ["terminal", "notebook", "pipe", "turned off"])
def test_progress_shows_only_in_a_terminal_or_notebook(where, start, tmp_path, monkeypatch):
    visible = where in ("terminal", "notebook")
    if where == "turned off":
        monkeypatch.setenv("TFCL_PROGRESS", "0")
    reader, writer = os.pipe() if where in ("notebook", "pipe") else pty.openpty()
    notebook = "sys.modules['ipykernel'] = sys" if where == "notebook" else ""
    child = start(f"{notebook}\nslow(12)()", stderr=writer)
    os.close(writer)
    workers = workers_of(tmp_path)
    for signum, pause in ((signal.SIGSTOP, 2.5), (signal.SIGCONT, 0)):
        for worker in workers:
            os.kill(worker, signum)
        time.sleep(pause)
    shown = b""
    with contextlib.suppress(OSError), open(reader, "rb", buffering=0) as stream:
        while chunk := stream.read(4096):
            shown += chunk
    assert child.wait() == 0
    assert (b"\rtfcl: compiling, 0 of 12 kernels done, 2 s" in shown) == visible
    assert shown.endswith(b" \r") == visible
