"""`tfcl doctor`, on systems that are made to look broken."""

import os

import pytest
from support import command
from tfcl import _doctor


def test_a_working_system_passes(file):
    done = command(file, "doctor")
    assert done.returncode == 0
    for expected in "tensorflow", ".icd: ", ", chosen", "programs: ", "differs from the CPU's by":
        assert expected in done.stdout
    assert done.stdout.endswith("tfcl works.\n")


def test_a_driver_that_crashes_is_named(file, shim):
    done = command(file, "doctor", SHIM_CRASH="1", **shim)
    assert done.returncode == 1
    assert ".icd crashes with signal 11 when it is listed.\n     CURE: update" in done.stdout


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
    ("setting", "name", "cause"),
    [
        ("LD_LIBRARY_PATH", "libOpenCL.so.1", "No usable OpenCL loader"),
        ("OCL_ICD_VENDORS", "readme", "No OpenCL driver is installed"),
        ("OCL_ICD_VENDORS", "rusticl.icd", "set RUSTICL_ENABLE"),
    ],
)
def test_missing_parts_are_named(setting, name, cause, tmp_path, monkeypatch):
    (tmp_path / name).write_text("nothing.so")
    monkeypatch.setenv(setting, str(tmp_path))
    assert cause in causes(_doctor._drivers(_doctor._survey()))


def test_a_gpu_that_goes_unused_is_named(tmp_path, monkeypatch):
    card, nodes = tmp_path / "sys/bus/pci/devices/0", tmp_path / "dev/dri"
    card.mkdir(parents=True), nodes.mkdir(parents=True)
    (card / "vendor").write_text("0x1002\n")
    (card / "class").write_text("0x030000\n")
    (nodes / "renderD128").touch()
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root may open anything.
    parts = [("processor", "a core"), ("chosen", "a core")]
    found = causes(_doctor._devices(_doctor._Survey(parts), tmp_path))
    assert "renderD128: join that file's group" in found
    assert "An AMD GPU is present, but no driver offers it" in found
    found = causes(_doctor._devices(_doctor._Survey([("gpu", "Radeon"), *parts]), tmp_path))
    assert "Radeon is present, but a processor was chosen" in found
