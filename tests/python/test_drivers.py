"""Driver selection, and simulated drivers that crash, miscompute or have limits."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import tfcl
from support import run_python, sql, tfcl_command, tfcl_run
from tfcl import _doctor

MODULE = Path(__file__).parents[1] / "stablehlo" / "dots.mlir"
WRONG_SINH = {"SHIM_SOURCE": "#undef sinh\n#define sinh tanh\n"}


def chosen(probe):
    return [device.name for device in probe.devices if device.state == "chosen"]


def test_each_card_is_chosen_once_under_its_best_driver(drivers):
    probe = _doctor._probe(**drivers("clover", "iris", "mesa", "pocl", "rocm"))
    assert chosen(probe) == ["gfx1100", "Iris Xe"]
    details = {device.name: device.details for device in probe.devices}
    assert "\n96 units" in details["gfx1100"]
    assert "\n6 units" in details["Iris Xe"]
    assert "corrected division, mad for fma" in details["Navi 31"]


@pytest.mark.parametrize(
    ("selector", "expected"),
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
def test_devices_are_chosen_by_type_vendor_board_or_platform(selector, expected, drivers):
    bench = Path(tfcl.__file__).with_name("tfcl-bench")
    settings = drivers("geforce", "iris", "mesa", "pocl", "rocm") | {"TFCL_DEVICES": selector}
    with subprocess.Popen(
        [bench], env=os.environ | settings, stdout=subprocess.PIPE, text=True
    ) as child:
        first_line = child.stdout.readline()
        child.kill()
    assert first_line.startswith(expected)


def test_a_driver_with_too_old_an_opencl_c_is_rejected(drivers):
    proc = tfcl_run(MODULE, "--check", **drivers("clover", "pocl"))
    assert proc.returncode == 0
    (line,) = proc.stderr.splitlines()
    assert "NAVI31 under Clover (Mesa) is not used: it has only OpenCL C 1.1" in line


def test_drivers_that_crash_or_hang_warn_once_and_do_not_break_the_import(drivers):
    program = "import tensorflow as tf; print(tf.exp(tf.zeros(99)).device[-5:])"
    output, (crash, hang) = run_python(program, **drivers("crash", "hang", "pocl"))
    assert output == "OCL:0\n"
    assert "crash.icd crashes when it is listed" in crash
    assert "hang.icd hangs when it is listed" in hang


def test_a_driver_that_miscomputes_is_rejected_and_the_result_cached(shim, cache_file):
    settings = shim | {"TFCL_CACHE_DIR": str(cache_file.parent), "TFCL_DEBUG": "1"}
    first = tfcl_run(MODULE, "--check", **settings, **WRONG_SINH)
    assert "checked " in first.stderr
    again = tfcl_run(MODULE, "--check", **settings)
    (line,) = again.stderr.splitlines()
    assert (first.returncode, again.returncode) == (1, 1)
    assert "is not used: it computes wrongly (in sinh of float32, an element is " in line
    assert sql(cache_file, "PRAGMA user_version") == [(1,)]
    ((opened,),) = sql(cache_file, "SELECT libraries FROM verdicts")
    assert [Path(path).name for path in opened.splitlines()[:2]] == ["shim.so", "libpocl.so.2"]

    doctor = tfcl_command(cache_file, "doctor", **shim, **WRONG_SINH)
    assert (doctor.returncode, "in sinh of float32" in doctor.stdout) == (1, True)
    assert chosen(_doctor._probe(**settings))  # The doctor ignores cached conformance results.
    repaired = tfcl_run(MODULE, "--check", **settings)
    assert (repaired.returncode, "checked " in repaired.stderr) == (0, False)


# The conformance check uses every primitive. tfcl defines the header's guard as 1.
@pytest.mark.parametrize(("schedule", "guard"), [("cpu", 1), ("gpu", 1), ("cpu", 0)])
def test_pocl_builds_without_its_header_and_else_with_it(schedule, guard, shim, tmp_path):
    source = f"#if _OPENCL_H_ + 0 != {guard}\n#error\n#endif\n"
    settings = {"SHIM_SOURCE": source, "TFCL_SCHEDULE": schedule, "TFCL_CACHE_DIR": str(tmp_path)}
    proc = tfcl_run(MODULE, "--check", **settings, **shim)
    assert (proc.returncode, proc.stderr) == (0, "")


def test_a_kernels_work_group_limit_is_respected(shim):
    settings = {"SHIM_GROUP": "32", "TFCL_SCHEDULE": "gpu"}
    proc = tfcl_run(MODULE, "--check", **settings, **shim)
    assert (proc.returncode, proc.stderr) == (0, "")


def test_out_of_memory_is_recoverable_and_only_a_hang_loses_the_device(shim):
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


def test_a_device_without_float64_does_not_disable_it_on_others(drivers):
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


def test_without_tfcl_build_devices_are_listed_and_kernels_built_in_process(tmp_path):
    (tmp_path / "bin").mkdir()
    program = shutil.copy(Path(tfcl.__file__).with_name("tfcl-run"), tmp_path / "bin")
    assert os.spawnv(os.P_WAIT, program, [program, MODULE, "--check"]) == 0
