"""`tfcl doctor`. Anything that loads a driver or TensorFlow runs in a subprocess."""

import json
import os
import platform
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

from tfcl import _plugin
from tfcl._doctor import full_report
from tfcl._plugin import system

_PROBE_SCRIPT = "import json, tfcl._plugin as p; print(json.dumps(p.probe_devices()))"
_ENV_PREFIXES = "TFCL_", "OCL_ICD_", "OPENCL_", "POCL_", "RUSTICL_"
_TIMEOUT_SECONDS = 300

# Keyed by PCI vendor id.
_DRIVER_ADVICE = {
    "0x10de": ("An NVIDIA", "install NVIDIA's driver with its OpenCL part (nvidia-opencl-icd)"),
    "0x1002": ("An AMD", "install ROCm's OpenCL runtime, or mesa-opencl-icd 23.1 or later"),
    "0x8086": ("An Intel", "install intel-opencl-icd"),
}


@dataclass
class Problem:
    cause: str
    fix: str


Findings = Iterator[str | Problem]


@dataclass
class _Device:
    name: str
    is_gpu: bool
    details: str = ""
    state: str = ""  # "chosen", empty, or why the device was rejected.


@dataclass
class _Probe:
    drivers: dict[str, str] = field(default_factory=dict)  # Each one's device count, or an error.
    devices: list[_Device] = field(default_factory=list)
    error: str = ""


def _python(
    *arguments: str, **settings: str
) -> tuple[subprocess.CompletedProcess[str], str | None]:
    """Runs Python in a subprocess. Also returns a description of any crash or hang."""
    command, options = [sys.executable, *arguments], system.child_options(**settings)
    try:
        child = subprocess.run(command, capture_output=True, timeout=_TIMEOUT_SECONDS, **options)
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, "", ""), "hangs"
    crash = system.crash_of(child.returncode)
    return child, crash and f"crashes with {crash}"


def _probe(**settings: str) -> _Probe:
    child, crash = _python("-c", _PROBE_SCRIPT, **settings)
    if child.returncode:
        return _Probe(error=f"Listing {crash or f'fails ({child.stderr.strip()[-200:]})'}")
    fields = json.loads(child.stdout.splitlines()[-1])
    probe = _Probe(error=dict(fields).get("error", ""))
    for i, (key, text) in enumerate(fields):
        if key == "driver":
            probe.drivers[text] = fields[i + 1][1]
        elif key in ("gpu", "processor"):
            probe.devices.append(_Device(text, key == "gpu", fields[i + 1][1], fields[i + 2][1]))
    return probe


def _report_versions() -> Findings:
    yield f"tfcl {metadata.version('tfcl')}, Python {platform.python_version()}"
    yield platform.platform()
    names = "tensorflow", "tensorflow-cpu", "tf-nightly", "tf-nightly-cpu", "keras"
    for name in names:
        yield from (f"{name} {package.version}" for package in metadata.distributions(name=name))
    yield from (
        f"{name}={value}" for name, value in os.environ.items() if name.startswith(_ENV_PREFIXES)
    )


def _check_drivers(probe: _Probe) -> Findings:
    if not probe.devices and system.lacks_driver(probe.drivers):
        yield Problem("No OpenCL driver is installed", system.DRIVER_ADVICE)
        return
    for source, count_or_error in probe.drivers.items():
        if not count_or_error.isdigit():
            yield Problem(f"The driver in {source} {count_or_error}", "update or remove it")
        elif count_or_error == "0" and "rusticl" in source and not os.environ.get("RUSTICL_ENABLE"):
            yield Problem(
                "Mesa's rusticl is installed, but not enabled",
                "to use it, set RUSTICL_ENABLE to radeonsi for AMD, or to iris for Intel",
            )
        else:
            yield f"{source}: {count_or_error} device{'s' * (count_or_error != '1')}"


def _check_devices(probe: _Probe, root: Path) -> Findings:
    for index, device in enumerate(probe.devices):
        passed = ", chosen; it passes the conformance check" * (device.state == "chosen")
        yield f"{index}: {device.name}, a {'GPU' if device.is_gpu else 'CPU'}{passed}"
        yield from (f"   {line}" for line in device.details.splitlines())
        if device.state and not passed:
            yield Problem(device.state, "update its driver, or install another for that device")
    if "TFCL_DEVICES" in probe.error:
        yield Problem(probe.error, "correct TFCL_DEVICES, or unset it")
    elif probe.error.startswith("Listing"):
        yield Problem(probe.error, "install tfcl again")
    gpus = [device for device in probe.devices if device.is_gpu]
    if any(gpu.state == "chosen" for gpu in gpus):
        return
    if gpus and not probe.error and not any(gpu.state for gpu in gpus):
        yield Problem(f"{gpus[0].name} is present, but a CPU was chosen", "unset TFCL_DEVICES")
    for node in sorted(root.glob("dev/dri/renderD*")):
        if not os.access(node, os.R_OK | os.W_OK):
            yield Problem(
                f"This user may not open {node}", "join that file's group, and log in again"
            )
    for card in sorted(root.glob("sys/bus/pci/devices/*")):
        advice = _DRIVER_ADVICE.get((card / "vendor").read_text().strip())
        if advice and not gpus and (card / "class").read_text().startswith("0x03"):
            yield Problem(f"{advice[0]} GPU is present, but no driver offers it", advice[1])


def _check_cache() -> Findings:
    ok, text = _plugin.cache(clear=False)
    if ok:
        yield from text.splitlines()
    else:
        yield Problem(text, "run `tfcl cache clear`, or set TFCL_CACHE_DIR")


def _run_self_test() -> tuple[bool, list[str | Problem]]:
    child, crash = _python("-m", "tfcl._doctor.self_test")
    messages = [line[6:] for line in child.stderr.splitlines() if line.startswith("tfcl: ")]
    findings: list[str | Problem] = [*child.stdout.splitlines(), *messages]
    if not child.returncode:
        return True, findings
    if "No module named" in child.stderr:
        problem = Problem(child.stderr.splitlines()[-1], "pip install tensorflow-cpu")
    elif any("TensorFlow lacks" in line or "bridge" in line for line in messages):
        problem = Problem("tfcl does not support this TensorFlow", system.TENSORFLOW_ADVICE)
    elif crash or "Traceback" in child.stderr or "differs" in child.stdout:
        raised = "Traceback" in child.stderr
        last = child.stderr.splitlines()[-1] if raised else "gives wrong results"
        problem = Problem(
            f"The self-test {crash or 'fails: ' + last}",
            "update the driver, or choose another device in TFCL_DEVICES",
        )
    else:
        problem = Problem(
            "TensorFlow has no OpenCL device",
            "see above; also unset TFCL_DISABLE, and beside a CUDA GPU set TFCL_DEVICES",
        )
    return False, [*findings, problem]


def _format_section(title: str, findings: Iterable[str | Problem]) -> str:
    lines = (
        item if isinstance(item, str) else f"PROBLEM: {item.cause}.\n     FIX: {item.fix}."
        for item in findings
    )
    return "\n  ".join([title, *lines])


def _run_checks(full: bool, progress: full_report.Progress, show: Callable[[str], None]) -> bool:
    probe = _probe()
    show(_format_section("Versions and settings", _report_versions()))
    show(_format_section("Drivers", _check_drivers(probe)))
    show(_format_section("Devices", _check_devices(probe, Path("/"))))
    show(_format_section("Disk cache", _check_cache()))
    trains, findings = _run_self_test()
    show(_format_section("Self-test", findings))
    # A device that miscomputes is a failure, even if another device is used instead.
    works = trains and not any("computes wrongly" in device.state for device in probe.devices)
    checks: dict[str, Callable[[int, full_report.Progress], tuple[bool, list[str]]]] = {
        "Op sweep": full_report.sweep,
        "Kernel benchmark": full_report.benchmark,
    }
    for index, device in enumerate(probe.devices):
        for title, check in checks.items() if full and trains and device.state == "chosen" else ():
            passed, lines = check(index, progress)
            show(_format_section(f"{title} on {device.name}", lines))
            works &= passed
    show("tfcl works." if works else "tfcl does not work.")
    return works


def diagnose(full: bool, progress: full_report.Progress) -> bool:
    """Prints the findings. Returns whether tfcl works, on any device."""
    if not full:
        return _run_checks(full, progress, lambda text: print(text, flush=True))
    sections: list[str] = []
    progress("checking the drivers and TensorFlow")
    works = _run_checks(full, progress, sections.append)
    progress("")
    report = "\n".join(sections).replace(f"{Path.home()}{os.sep}", f"~{os.sep}")
    print(f"Paste this into a bug report:\n\n```text\n{report}\n```")
    return works
