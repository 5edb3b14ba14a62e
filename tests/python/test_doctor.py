"""`tfcl doctor`, on simulated broken systems."""

import os
from pathlib import Path

import pytest
from support import tfcl_command
from tfcl import _doctor
from tfcl._doctor import full_report


def test_a_working_system_passes(cache_file):
    proc = tfcl_command(cache_file, "doctor")
    assert proc.returncode == 0
    for expected in "tensorflow", ".icd: ", ", chosen", "programs: ", "differs from the CPU's by":
        assert expected in proc.stdout
    assert "patch group visible-devices: applied" in proc.stdout
    assert proc.stdout.endswith("tfcl works.\n")


def test_a_driver_that_crashes_is_reported(drivers):
    text = problems(_doctor._check_drivers(_doctor._probe(**drivers("crash"))))
    assert "crash.icd crashes when it is listed: update" in text


def test_the_sweep_finds_a_bug_that_conformance_misses(shim, cache_file, monkeypatch):
    source = "#undef sinh\n#define sinh(x) (fabs(x) > 20 ? x : (exp(x) - exp(-x)) / 2)\n"
    for name, value in (
        shim | {"SHIM_SOURCE": source, "TFCL_CACHE_DIR": cache_file.parent}
    ).items():
        monkeypatch.setenv(name, str(value))
    progress = []
    passed, (count, wrong) = full_report.sweep(0, progress.append, ["Sinh", "Cosh"])
    assert (passed, count) == (False, "elementwise: 1 of 2 agree with the CPU")
    assert wrong.startswith("WRONG: Sinh: ")
    assert progress == ["op 1 of 2: Sinh", "op 2 of 2: Cosh"]


@pytest.mark.full
def test_the_full_report_has_every_family_and_the_benchmark():
    proc = tfcl_command(Path(os.environ["TFCL_CACHE_DIR"], "shared"), "doctor", "--full")
    report = proc.stdout.split("```")[1]
    assert proc.returncode == 0, report
    for expected in "images: ", "state: ", "ceilings: ", "product 1024", "tfcl works.":
        assert expected in report


def test_an_unsupported_tensorflow_is_reported(cache_file, tmp_path):
    (tmp_path / "tensorflow.py").write_text(
        "import sys; sys.exit('tfcl: this TensorFlow lacks TF_GetStream.')"
    )
    proc = tfcl_command(cache_file, "doctor", PYTHONPATH=str(tmp_path))
    assert proc.returncode == 1
    assert "PROBLEM: tfcl does not support this TensorFlow" in proc.stdout


def problems(findings):
    return " ".join(f"{f.cause}: {f.fix}" for f in findings if isinstance(f, _doctor.Problem))


@pytest.mark.parametrize(
    ("name", "cause"), [("readme", "No OpenCL driver is installed"), ("a.icd", "cannot be loaded")]
)
def test_a_missing_driver_is_reported(name, cause, tmp_path):
    (tmp_path / name).write_text("nothing.so")
    assert cause in problems(_doctor._check_drivers(_doctor._probe(OCL_ICD_VENDORS=str(tmp_path))))


def test_a_disabled_rusticl_is_reported():
    assert "set RUSTICL_ENABLE" in problems(
        _doctor._check_drivers(_doctor._Probe({"rusticl.icd": "0"}))
    )


def test_an_unused_gpu_is_reported(tmp_path, monkeypatch):
    card, nodes = tmp_path / "sys/bus/pci/devices/0", tmp_path / "dev/dri"
    card.mkdir(parents=True), nodes.mkdir(parents=True)
    (card / "vendor").write_text("0x1002\n")
    (card / "class").write_text("0x030000\n")
    (nodes / "renderD128").touch()
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root may open anything.
    cpu, gpu = _doctor._Device("a CPU", False, state="chosen"), _doctor._Device("Radeon", True)
    text = problems(_doctor._check_devices(_doctor._Probe({}, [cpu]), tmp_path))
    assert "renderD128: join that file's group" in text
    assert "An AMD GPU is present, but no driver offers it" in text
    text = problems(_doctor._check_devices(_doctor._Probe({}, [gpu, cpu]), tmp_path))
    assert "Radeon is present, but a CPU was chosen" in text
