"""The build monitor: a thread that shows the progress of long builds and cancels them on Ctrl-C."""

import ctypes
import signal
import sys

from tfcl._plugin import system

_PROGRESS_AFTER_SECONDS = 2
_BUILD_ERRORS = ("framework.errors_impl", "CancelledError"), ("eager.core", "_NotOkStatusException")


def _show_progress(line: str, previous: str) -> None:
    """Overwrites the previous progress line, but only in a terminal or a notebook."""
    try:
        if line != previous and (sys.stderr.isatty() or "ipykernel" in sys.modules):
            sys.stderr.write(f"\r{line:{len(previous)}}" + ("" if line else "\r"))
            sys.stderr.flush()
    except (AttributeError, OSError, ValueError):
        pass  # There is no standard error, or it is closed.


def _set_interrupted(plugin: ctypes.CDLL, interrupted: bool) -> int:
    """Sets or clears the flag that cancels builds. Returns 0, as Py_AddPendingCall requires.

    Before Python 3.12, KeyboardInterrupt is raised while TensorFlow constructs its error for the
    failed build. pybind11 merges the two into a RuntimeError, unless their class names match.
    """
    for module, name in _BUILD_ERRORS if sys.version_info < (3, 12) else ():
        error = getattr(sys.modules.get(f"tensorflow.python.{module}"), name, None)
        if error:
            error.__name__ = "KeyboardInterrupt" if interrupted else name
    plugin.tfcl_python_set_interrupted(interrupted)
    return 0


def run(plugin: ctypes.CDLL) -> None:
    """The thread's main loop. The C side is in progress.h."""
    built, kernels, seconds = ctypes.c_int(), ctypes.c_int(), ctypes.c_double()
    out_arguments = ctypes.byref(built), ctypes.byref(kernels), ctypes.byref(seconds)
    plugin.tfcl_python_await_build_progress.restype = ctypes.c_bool
    pending_call = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
    resume = pending_call(lambda _: _set_interrupted(plugin, False))

    def cancel_builds() -> None:
        # A program with its own SIGINT handler expects its step to finish.
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            # Cleared once the main thread is back in Python, and so has seen KeyboardInterrupt.
            _set_interrupted(plugin, True)
            if ctypes.pythonapi.Py_AddPendingCall(resume, None):
                resume(None)

    system.after_notebook_interrupt(cancel_builds)
    line = ""
    while True:
        if plugin.tfcl_python_await_build_progress(*out_arguments):
            cancel_builds()
        previous, line = line, ""
        if built.value < kernels.value and seconds.value > _PROGRESS_AFTER_SECONDS:
            done = f"{built.value} of {kernels.value}"
            line = f"tfcl: compiling, {done} kernels done, {seconds.value:.0f} s"
        _show_progress(line, previous)
