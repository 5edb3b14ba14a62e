"""`tfcl doctor`. Whatever touches a driver or TensorFlow runs in a process of its own."""

import json
import os
import platform
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from tfcl import _plugin

_SURVEY = "import json, tfcl._plugin as p; print(json.dumps(p.survey()))"
_PATIENCE = 300  # Seconds.

# By PCI vendor.
_DRIVERS = {
    "0x10de": ("An NVIDIA", "install NVIDIA's driver with its OpenCL part (nvidia-opencl-icd)"),
    "0x1002": ("An AMD", "install ROCm's OpenCL runtime, or mesa-opencl-icd"),
    "0x8086": ("An Intel", "install intel-opencl-icd"),
}


@dataclass
class Problem:
    cause: str
    cure: str


Findings = Iterator[str | Problem]


@dataclass
class _Survey:
    parts: list[tuple[str, str]]
    crash: str | None = None

    def all(self, what: str) -> list[str]:
        return [text for name, text in self.parts if name == what]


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
        return _Survey([], crash or f"fails ({child.stderr.strip()[-200:]})")
    return _Survey(json.loads(child.stdout.splitlines()[-1]))


def _versions() -> Findings:
    yield f"tfcl {metadata.version('tfcl')}, Python {platform.python_version()}"
    yield platform.platform()
    names = "tensorflow", "tensorflow-cpu", "tf-nightly", "tf-nightly-cpu", "keras"
    for name in names:
        yield from (f"{name} {found.version}" for found in metadata.distributions(name=name))
    yield from (f"{name}={value}" for name, value in os.environ.items() if "TFCL_" in name)


def _vendor_files() -> list[Path]:
    folder = Path(os.environ.get("OPENCL_VENDOR_PATH") or "/etc/OpenCL/vendors")
    chosen = os.environ.get("OCL_ICD_VENDORS", "")
    if chosen.endswith(".icd"):
        return [path for path in (folder / chosen, Path(chosen)) if path.exists()][:1]
    return sorted((Path(chosen) if chosen else folder).glob("*.icd"))


def _drivers(whole: _Survey) -> Findings:
    if any("OpenCL loader" in error for error in whole.all("error")):
        yield Problem("No usable OpenCL loader is installed", "install ocl-icd-libopencl1")
        return
    files = _vendor_files()
    if not files and not whole.all("driver"):
        yield Problem("No OpenCL driver is installed", "install your GPU's, or pocl-opencl-icd")
    for file in files:
        alone = _survey(OCL_ICD_VENDORS=str(file.absolute()), TFCL_DEVICES="")
        versions = alone.all("driver")
        if alone.crash:
            yield Problem(
                f"The driver in {file} {alone.crash} when it is listed",
                "update or remove it, or name the others in OCL_ICD_VENDORS",
            )
        elif versions:
            yield f"{file}: {versions[0][:70]}"
        elif "rusticl" in file.name and not os.environ.get("RUSTICL_ENABLE"):
            yield Problem(
                "Mesa's rusticl is installed, but not enabled",
                "to use it, set RUSTICL_ENABLE to radeonsi for AMD, or to iris for Intel",
            )
        else:
            yield f"{file}: offers no device"


def _devices(whole: _Survey, root: Path) -> Findings:
    chosen, gpus = whole.all("chosen"), whole.all("gpu")
    for index, name in enumerate(gpus + whole.all("processor")):
        kind = "GPU" if name in gpus else "processor"
        yield f"{index}: {name}, a {kind}{', chosen' * (name in chosen)}"
    for error in whole.all("error"):
        if "TFCL_DEVICES" in error:
            yield Problem(error, "correct TFCL_DEVICES, or unset it")
    if set(gpus) & set(chosen):
        return
    if gpus and chosen:
        yield Problem(f"{gpus[0]} is present, but a processor was chosen", "unset TFCL_DEVICES")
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
    child, crash = _run("-m", "tfcl._self_test")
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
    elif crash or "Traceback" in child.stderr or child.stdout:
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


def _show(title: str, findings: Findings) -> None:
    print(title, flush=True)
    for found in findings:
        text = (
            found
            if isinstance(found, str)
            else f"PROBLEM: {found.cause}.\n     CURE: {found.cure}."
        )
        print(f"  {text}", flush=True)


def examine(root: Path = Path("/")) -> bool:
    """Prints its findings. Returns whether tfcl works, on whatever device."""
    whole = _survey()
    _show("Versions and settings", _versions())
    _show("Drivers", _drivers(whole))
    _show("Devices", _devices(whole, root))
    _show("Disk cache", _cache())
    works, findings = _self_test()
    _show("Self-test", iter(findings))
    print("tfcl works." if works else "tfcl does not work.")
    return works
