"""`tfcl doctor`, on systems that are made to look broken."""

import os
from pathlib import Path

import pytest
from support import command
from tfcl import _doctor
from tfcl._doctor import full_report


def test_a_working_system_passes(file):
    done = command(file, "doctor")
    assert done.returncode == 0
    for expected in "tensorflow", ".icd: ", ", chosen", "programs: ", "differs from the CPU's by":
        assert expected in done.stdout
    assert "patch group visible-devices: applied" in done.stdout
    assert done.stdout.endswith("tfcl works.\n")


def test_a_driver_that_crashes_is_named(drivers):
    found = causes(_doctor._drivers(_doctor._survey(**drivers("crash"))))
    assert "crash.icd crashes when it is listed: update" in found


def test_the_sweep_names_a_wrong_op_that_the_first_check_lets_through(shim, file, monkeypatch):
    source = "#undef sinh\n#define sinh(x) (fabs(x) > 20 ? x : (exp(x) - exp(-x)) / 2)\n"
    for name, value in (shim | {"SHIM_SOURCE": source, "TFCL_CACHE_DIR": file.parent}).items():
        monkeypatch.setenv(name, str(value))
    progress = []
    passed, (count, wrong) = full_report.sweep(0, progress.append, ["Sinh", "Cosh"])
    assert (passed, count) == (False, "elementwise: 1 of 2 agree with the CPU")
    assert wrong.startswith("WRONG: Sinh: ")
    assert progress == ["op 1 of 2: Sinh", "op 2 of 2: Cosh"]


@pytest.mark.full
def test_the_full_report_has_every_family_and_the_benchmark():
    done = command(Path(os.environ["TFCL_CACHE_DIR"], "shared"), "doctor", "--full")
    report = done.stdout.split("```")[1]
    assert done.returncode == 0, report
    for expected in "images: ", "state: ", "ceilings: ", "product 1024", "tfcl works.":
        assert expected in report


def test_a_tensorflow_that_cannot_be_served_is_named(file, tmp_path):
    (tmp_path / "tensorflow.py").write_text(
        "import sys; sys.exit('tfcl: this TensorFlow lacks TF_GetStream.')"
    )
    done = command(file, "doctor", PYTHONPATH=str(tmp_path))
    assert done.returncode == 1
    assert "PROBLEM: tfcl cannot serve this TensorFlow" in done.stdout


def causes(findings):
    return " ".join(f"{f.cause}: {f.cure}" for f in findings if isinstance(f, _doctor.Problem))


@pytest.mark.parametrize(
    ("name", "cause"), [("readme", "No OpenCL driver is installed"), ("a.icd", "cannot be loaded")]
)
def test_missing_parts_are_named(name, cause, tmp_path):
    (tmp_path / name).write_text("nothing.so")
    assert cause in causes(_doctor._drivers(_doctor._survey(OCL_ICD_VENDORS=str(tmp_path))))


def test_a_rusticl_that_is_not_enabled_is_named():
    assert "set RUSTICL_ENABLE" in causes(_doctor._drivers(_doctor._Survey({"rusticl.icd": "0"})))


def test_a_gpu_that_goes_unused_is_named(tmp_path, monkeypatch):
    card, nodes = tmp_path / "sys/bus/pci/devices/0", tmp_path / "dev/dri"
    card.mkdir(parents=True), nodes.mkdir(parents=True)
    (card / "vendor").write_text("0x1002\n")
    (card / "class").write_text("0x030000\n")
    (nodes / "renderD128").touch()
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root may open anything.
    core, gpu = _doctor._Device("a core", False, state="chosen"), _doctor._Device("Radeon", True)
    found = causes(_doctor._devices(_doctor._Survey({}, [core]), tmp_path))
    assert "renderD128: join that file's group" in found
    assert "An AMD GPU is present, but no driver offers it" in found
    found = causes(_doctor._devices(_doctor._Survey({}, [gpu, core]), tmp_path))
    assert "Radeon is present, but a processor was chosen" in found
