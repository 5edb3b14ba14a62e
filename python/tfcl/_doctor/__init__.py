"""`tfcl doctor`. Whatever touches a driver or TensorFlow runs in a process of its own."""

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

_SURVEY = "import json, tfcl._plugin as p; print(json.dumps(p.survey()))"
_SETTINGS = "TFCL_", "OCL_ICD_", "OPENCL_", "POCL_", "RUSTICL_"
_PATIENCE = 300  # Seconds.

# By PCI vendor.
_DRIVERS = {
    "0x10de": ("An NVIDIA", "install NVIDIA's driver with its OpenCL part (nvidia-opencl-icd)"),
    "0x1002": ("An AMD", "install ROCm's OpenCL runtime, or mesa-opencl-icd 23.1 or later"),
    "0x8086": ("An Intel", "install intel-opencl-icd"),
}


@dataclass
class Problem:
    cause: str
    cure: str


Findings = Iterator[str | Problem]


@dataclass
class _Device:
    name: str
    is_gpu: bool
    details: str = ""
    state: str = ""  # "chosen", empty, or why it is declined.


@dataclass
class _Survey:
    drivers: dict[str, str] = field(default_factory=dict)  # A number of devices, or a problem.
    devices: list[_Device] = field(default_factory=list)
    error: str = ""


def _run(*arguments: str, **settings: str) -> tuple[subprocess.CompletedProcess[str], str | None]:
    """Runs Python. Also returns how it ended, if that was a crash or a hang."""
    command, environment = [sys.executable, *arguments], {**os.environ, **settings}
    try:
        child = subprocess.run(
            command,
            env=environment,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PATIENCE,
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, "", ""), "hangs"
    return child, f"crashes with signal {-child.returncode}" if child.returncode < 0 else None


def _survey(**settings: str) -> _Survey:
    child, crash = _run("-c", _SURVEY, **settings)
    if child.returncode:
        return _Survey(error=f"Listing {crash or f'fails ({child.stderr.strip()[-200:]})'}")
    parts = json.loads(child.stdout.splitlines()[-1])
    found = _Survey(error=dict(parts).get("error", ""))
    for i, (what, text) in enumerate(parts):
        if what == "driver":
            found.drivers[text] = parts[i + 1][1]
        elif what in ("gpu", "processor"):
            found.devices.append(_Device(text, what == "gpu", parts[i + 1][1], parts[i + 2][1]))
    return found


def _versions() -> Findings:
    yield f"tfcl {metadata.version('tfcl')}, Python {platform.python_version()}"
    yield platform.platform()
    names = "tensorflow", "tensorflow-cpu", "tf-nightly", "tf-nightly-cpu", "keras"
    for name in names:
        yield from (f"{name} {found.version}" for found in metadata.distributions(name=name))
    yield from (
        f"{name}={value}" for name, value in os.environ.items() if name.startswith(_SETTINGS)
    )


def _drivers(whole: _Survey) -> Findings:
    if set(whole.drivers) <= {"libOpenCL.so.1"} and not whole.devices:
        yield Problem("No OpenCL driver is installed", "install your GPU's, or pocl-opencl-icd")
        return
    for source, listing in whole.drivers.items():
        if not listing.isdigit():
            yield Problem(f"The driver in {source} {listing}", "update or remove it")
        elif listing == "0" and "rusticl" in source and not os.environ.get("RUSTICL_ENABLE"):
            yield Problem(
                "Mesa's rusticl is installed, but not enabled",
                "to use it, set RUSTICL_ENABLE to radeonsi for AMD, or to iris for Intel",
            )
        else:
            yield f"{source}: {listing} device{'s' * (listing != '1')}"


def _devices(whole: _Survey, root: Path) -> Findings:
    for index, device in enumerate(whole.devices):
        passed = ", chosen; it passes the conformance check" * (device.state == "chosen")
        yield f"{index}: {device.name}, a {'GPU' if device.is_gpu else 'processor'}{passed}"
        yield from (f"   {line}" for line in device.details.splitlines())
        if device.state and not passed:
            yield Problem(device.state, "update its driver, or install another for that device")
    if "TFCL_DEVICES" in whole.error:
        yield Problem(whole.error, "correct TFCL_DEVICES, or unset it")
    elif whole.error.startswith("Listing"):
        yield Problem(whole.error, "install tfcl again")
    gpus = [device for device in whole.devices if device.is_gpu]
    if any(gpu.state == "chosen" for gpu in gpus):
        return
    if gpus and not whole.error and not any(gpu.state for gpu in gpus):
        yield Problem(
            f"{gpus[0].name} is present, but a processor was chosen", "unset TFCL_DEVICES"
        )
    for node in sorted(root.glob("dev/dri/renderD*")):
        if not os.access(node, os.R_OK | os.W_OK):
            yield Problem(
                f"This user may not open {node}", "join that file's group, and log in again"
            )
    for card in sorted(root.glob("sys/bus/pci/devices/*")):
        known = _DRIVERS.get((card / "vendor").read_text().strip())
        if known and not gpus and (card / "class").read_text().startswith("0x03"):
            yield Problem(f"{known[0]} GPU is present, but no driver offers it", known[1])


def _cache() -> Findings:
    done, text = _plugin.cache(clear=False)
    yield from (
        text.splitlines()
        if done
        else [Problem(text, "run `tfcl cache clear`, or set TFCL_CACHE_DIR")]
    )


def _self_test() -> tuple[bool, list[str | Problem]]:
    child, crash = _run("-m", "tfcl._doctor.self_test")
    said = [line[6:] for line in child.stderr.splitlines() if line.startswith("tfcl: ")]
    findings: list[str | Problem] = [*child.stdout.splitlines(), *said]
    if not child.returncode:
        return True, findings
    if "No module named" in child.stderr:
        problem = Problem(child.stderr.splitlines()[-1], "pip install tensorflow-cpu")
    elif any("TensorFlow lacks" in line or "bridge" in line for line in said):
        problem = Problem(
            "tfcl cannot serve this TensorFlow",
            "install TensorFlow 2.19 or later, and the newest tfcl",
        )
    elif crash or "Traceback" in child.stderr or "differs" in child.stdout:
        last = (
            (child.stderr.splitlines() or [""])[-1]
            if "Traceback" in child.stderr
            else "gives wrong results"
        )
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


def _section(title: str, findings: Iterable[str | Problem]) -> str:
    lines = (
        found if isinstance(found, str) else f"PROBLEM: {found.cause}.\n     CURE: {found.cure}."
        for found in findings
    )
    return "\n  ".join([title, *lines])


def _examine(full: bool, progress: full_report.Progress, show: Callable[[str], None]) -> bool:
    whole = _survey()
    show(_section("Versions and settings", _versions()))
    show(_section("Drivers", _drivers(whole)))
    show(_section("Devices", _devices(whole, Path("/"))))
    show(_section("Disk cache", _cache()))
    starts, findings = _self_test()
    show(_section("Self-test", findings))
    # That another device serves in its place does not make up for one that is wrong.
    works = starts and not any("computes wrongly" in device.state for device in whole.devices)
    parts: dict[str, Callable[[int, full_report.Progress], tuple[bool, list[str]]]] = {
        "Op sweep": full_report.sweep,
        "Kernel benchmark": full_report.benchmark,
    }
    for index, device in enumerate(whole.devices):
        for title, part in parts.items() if full and starts and device.state == "chosen" else ():
            passed, lines = part(index, progress)
            show(_section(f"{title} on {device.name}", lines))
            works &= passed
    show("tfcl works." if works else "tfcl does not work.")
    return works


def examine(full: bool, progress: full_report.Progress) -> bool:
    """Prints its findings. Returns whether tfcl works, on whatever device."""
    if not full:
        return _examine(full, progress, lambda text: print(text, flush=True))
    sections: list[str] = []
    progress("checking the drivers and TensorFlow")
    works = _examine(full, progress, sections.append)
    progress("")
    report = "\n".join(sections).replace(f"{Path.home()}/", "~/")
    print(f"Paste this into a bug report:\n\n```text\n{report}\n```")
    return works
