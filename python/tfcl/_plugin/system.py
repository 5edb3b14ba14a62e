"""Everything in the Python package that differs between Linux and Windows."""

import ctypes
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

_PACKAGE = Path(__file__).parents[1]

if sys.platform == "win32":
    _PLUGIN_NAME, _PROGRAM_SUFFIX = "tfcl.dll", ".exe"
    # Without a console a child would open one. With one, the child must share it, to get Ctrl-C.
    _CREATION_FLAGS = 0 if ctypes.windll.kernel32.GetConsoleCP() else subprocess.CREATE_NO_WINDOW
    TENSORFLOW_ADVICE = "install TensorFlow 2.22 or later, or 2.19"
    DRIVER_ADVICE = (
        "install your card's graphics driver, from amd.com/support, intel.com/download "
        "or nvidia.com/drivers; the one from Windows Update may lack OpenCL"
    )

    def lacks_driver(drivers: Mapping[str, str]) -> bool:
        """The only entry is the ICD loader, which may outlive the drivers."""
        return all(result == "0" or "was not found" in result for result in drivers.values())

    def crash_of(status: int) -> str | None:
        """An unhandled exception's code has the two highest bits set."""
        return f"exception {status:#x}" if status >= 0xC0000000 else None

    def become(command: Sequence[str]) -> NoReturn:
        """os.execv() would return to the shell at once, and split arguments at spaces."""
        sys.exit(subprocess.call(command))

    def after_fork(callback: Callable[[], None]) -> None:
        """There is no fork."""

    def after_notebook_interrupt(callback: Callable[[], None]) -> None:
        """A thread of Jupyter's kernel raises KeyboardInterrupt, with no console event."""
        poller: Any = sys.modules.get("ipykernel.parentpoller")
        if original := getattr(poller, "interrupt_main", None):

            def interrupt_main(*args: int) -> None:
                original(*args)
                callback()

            poller.interrupt_main = interrupt_main

else:
    _PLUGIN_NAME, _PROGRAM_SUFFIX = "libtfcl.so", ""
    _CREATION_FLAGS = 0
    TENSORFLOW_ADVICE = "install TensorFlow 2.19 or later, and the newest tfcl"
    DRIVER_ADVICE = "install your GPU's, or pocl-opencl-icd"

    def lacks_driver(drivers: Mapping[str, str]) -> bool:
        """Whether none of these libraries, each with its count of 0 or its error, is a driver."""
        return set(drivers) <= {"libOpenCL.so.1"}

    def crash_of(status: int) -> str | None:
        """What has killed a process with this exit status, if anything."""
        return f"signal {-status}" if status < 0 else None

    def become(command: Sequence[str]) -> NoReturn:
        """Runs a program in place of this one."""
        os.execv(command[0], list(command))

    def after_fork(callback: Callable[[], None]) -> None:
        os.register_at_fork(after_in_child=callback)

    def after_notebook_interrupt(callback: Callable[[], None]) -> None:
        """Jupyter sends SIGINT, as Ctrl-C does."""


PLUGIN = str(_PACKAGE.parent / "tensorflow-plugins" / _PLUGIN_NAME)


def program(name: str) -> str:
    """The path of one of tfcl's own programs."""
    return str(_PACKAGE / (name + _PROGRAM_SUFFIX))


def child_options(**settings: str) -> dict[str, Any]:
    """Arguments for `subprocess`: the child has no window, writes UTF-8, and has these settings."""
    return {
        "env": os.environ | settings | {"PYTHONIOENCODING": "utf-8"},
        "encoding": "utf-8",
        "errors": "replace",
        "creationflags": _CREATION_FLAGS,
    }
