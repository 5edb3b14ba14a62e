"""Choosing among drivers, and drivers that crash, miscompute or differ as real ones do."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import tfcl
from support import command, run_python, sql, tfcl_run
from tfcl import _doctor

MODULE = Path(__file__).parents[1] / "stablehlo" / "products.mlir"
WRONG_SINH = {"SHIM_SOURCE": "#undef sinh\n#define sinh tanh\n"}


def chosen(found):
    return [device.name for device in found.devices if device.state == "chosen"]


def test_each_card_is_chosen_once_under_its_best_driver(drivers):
    found = _doctor._survey(**drivers("clover", "iris", "mesa", "pocl", "rocm"))
    assert chosen(found) == ["gfx1100", "Iris Xe"]
    details = {device.name: device.details for device in found.devices}
    assert "\n96 units" in details["gfx1100"]
    assert "\n6 units" in details["Iris Xe"]
    assert "corrected division, mad for fma" in details["Navi 31"]


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ("amd", "gfx1100"),
        ("7900 xtx", "gfx1100"),
        ("rusticl", "Navi 31"),
        ("Intel", "Iris Xe"),
        ("nvidia", "GeForce"),
        ("gpu", "GeForce"),
        ("cpu", "pthread"),
    ],
)
def test_devices_are_chosen_by_kind_maker_board_or_platform(wanted, expected, drivers):
    bench = Path(tfcl.__file__).with_name("tfcl-bench")
    settings = drivers("geforce", "iris", "mesa", "pocl", "rocm") | {"TFCL_DEVICES": wanted}
    with subprocess.Popen(
        [bench], env=os.environ | settings, stdout=subprocess.PIPE, text=True
    ) as child:
        introduction = child.stdout.readline()
        child.kill()
    assert introduction.startswith(expected)


def test_a_driver_with_too_old_a_language_is_declined(drivers):
    done = tfcl_run(MODULE, "--check", **drivers("clover", "pocl"))
    assert done.returncode == 0
    (line,) = done.stderr.splitlines()
    assert "NAVI31 under Clover (Mesa) is not used: it has only OpenCL C 1.1" in line


def test_drivers_that_crash_or_hang_cost_a_line_each_and_never_the_import(drivers):
    program = "import tensorflow as tf; print(tf.exp(tf.zeros(99)).device[-5:])"
    output, (crash, hang) = run_python(program, **drivers("crash", "hang", "pocl"))
    assert output == "OCL:0\n"
    assert "crash.icd crashes when it is listed" in crash
    assert "hang.icd hangs when it is listed" in hang


def test_a_driver_that_miscomputes_one_operation_is_declined_and_remembered(shim, file):
    settings = shim | {"TFCL_CACHE_DIR": str(file.parent), "TFCL_DEBUG": "1"}
    first = tfcl_run(MODULE, "--check", **settings, **WRONG_SINH)
    assert "checked " in first.stderr
    again = tfcl_run(MODULE, "--check", **settings)
    (line,) = again.stderr.splitlines()
    assert (first.returncode, again.returncode) == (1, 1)
    assert "is not used: it computes wrongly (in sinh of float32, an element is " in line
    assert sql(file, "PRAGMA user_version") == [(1,)]
    ((opened,),) = sql(file, "SELECT libraries FROM verdicts")
    assert [Path(path).name for path in opened.splitlines()[:2]] == ["shim.so", "libpocl.so.2"]

    doctor = command(file, "doctor", **shim, **WRONG_SINH)
    assert (doctor.returncode, "in sinh of float32" in doctor.stdout) == (1, True)
    assert chosen(_doctor._survey(**settings))  # The doctor checks afresh.
    mended = tfcl_run(MODULE, "--check", **settings)
    assert (mended.returncode, "checked " in mended.stderr) == (0, False)


def test_kernels_that_are_allowed_only_small_groups_get_them(shim):
    settings = {"SHIM_GROUP": "32", "TFCL_SCHEDULE": "gpu"}
    done = tfcl_run(MODULE, "--check", **settings, **shim)
    assert (done.returncode, done.stderr) == (0, "")


def test_full_memory_is_an_error_and_only_a_hang_loses_the_device(shim):
    program = """
        import ctypes, os, tensorflow as tf
        shim, x = ctypes.CDLL(os.environ["OCL_ICD_VENDORS"]), tf.zeros(99) + 1
        for full, hung in (True, False), (False, False), (False, True), (False, False):
            shim.shim_exhaust(full, hung)
            try:
                print(tf.reduce_sum(x + x).numpy())
            except tf.errors.OpError as error:
                print("lost" if "is lost" in error.message else type(error).__name__)
    """
    output, _ = run_python(program, SHIM_LIMITS="1", **shim)
    assert output.split() == ["ResourceExhaustedError", "198.0", "InternalError", "lost"]


def test_a_device_without_float64_takes_it_from_no_other(drivers):
    program = """
        import numpy as np, tensorflow as tf, tfcl
        x = np.linspace(0, 1, 99)
        for device in "OCL:0", "OCL:1":
            with tf.device(device):
                v, before = tf.Variable(x), tfcl.stats()["launches"]
                y = tf.function(lambda: tf.exp(v.assign_add(x)))()
            right = np.allclose([y, v], [np.exp(2 * x), 2 * x], 1e-13, 0)
            print(y.device[-5:], right, tfcl.stats()["launches"] > before)
    """
    output = run_python(program, POCL_DEVICES="pthread pthread", **drivers("geforce+iris"))
    assert output == ("OCL:0 True True\nOCL:1 True True\n", [])


def test_a_selector_that_is_set_after_the_import_hides_no_device():
    program = """
        import os, tensorflow as tf, tfcl
        os.environ["POCL_DEVICES"] = "none"
        print(tf.reduce_sum(tf.ones(99) + 1).numpy(), tfcl.stats()["launches"] > 0)
    """
    assert run_python(program, OCL_ICD_VENDORS="pocl.icd") == ("198.0 True\n", [])


def test_the_package_without_its_helper_lists_and_builds_by_itself(tmp_path):
    (tmp_path / "bin").mkdir()
    program = shutil.copy(Path(tfcl.__file__).with_name("tfcl-run"), tmp_path / "bin")
    assert os.spawnv(os.P_WAIT, program, [program, MODULE, "--check"]) == 0
