"""A thread that looks after long builds."""

import ctypes
import signal
import sys

_PROGRESS_AFTER_SECONDS = 2
_BUILD_ERRORS = ("framework.errors_impl", "CancelledError"), ("eager.core", "_NotOkStatusException")


def _show(line: str, previous: str) -> None:
    """Writes over the previous line, where a person is watching."""
    try:
        if line != previous and (sys.stderr.isatty() or "ipykernel" in sys.modules):
            sys.stderr.write(f"\r{line:{len(previous)}}" + ("" if line else "\r"))
            sys.stderr.flush()
    except (AttributeError, OSError, ValueError):
        pass  # There is no standard error, or it is closed.


def _set_interrupted(plugin: ctypes.CDLL, interrupted: bool) -> int:
    """Makes builds fail, or stops that. Returns 0, as a pending call must.

    Before Python 3.12, KeyboardInterrupt arises while TensorFlow constructs its error for the
    failed build. pybind11 makes a RuntimeError of the two, unless their classes have one name.
    """
    for module, name in _BUILD_ERRORS if sys.version_info < (3, 12) else ():
        error = getattr(sys.modules.get(f"tensorflow.python.{module}"), name, None)
        if error:
            error.__name__ = "KeyboardInterrupt" if interrupted else name
    plugin.tfcl_python_set_interrupted(interrupted)
    return 0


def attend(plugin: ctypes.CDLL) -> None:
    """Shows the progress of long builds, and ends them at Ctrl-C: see src/base/progress.h."""
    built, kernels, seconds = ctypes.c_int(), ctypes.c_int(), ctypes.c_double()
    places = ctypes.byref(built), ctypes.byref(kernels), ctypes.byref(seconds)
    plugin.tfcl_python_await_news.restype = ctypes.c_bool
    pending_call = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
    resume = pending_call(lambda _: _set_interrupted(plugin, False))
    line = ""
    while True:
        signalled = plugin.tfcl_python_await_news(*places)
        # A program with a handler of its own expects its step to finish.
        if signalled and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            # This lasts until the main thread is back in Python, and so has had its exception.
            _set_interrupted(plugin, True)
            if ctypes.pythonapi.Py_AddPendingCall(resume, None):
                resume(None)
        previous, line = line, ""
        if built.value < kernels.value and seconds.value > _PROGRESS_AFTER_SECONDS:
            done = f"{built.value} of {kernels.value}"
            line = f"tfcl: compiling, {done} kernels done, {seconds.value:.0f} s"
        _show(line, previous)
