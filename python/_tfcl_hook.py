"""What tfcl needs of Python in a process that has imported TensorFlow but perhaps not tfcl.

tfcl.pth imports this at start-up. It imports nothing itself, and acts only once TensorFlow is
imported. If TensorFlow's internals change, it does nothing.
"""

import sys

TYPE_CHECKING = False  # Importing `typing` would slow every Python process down.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from ctypes import CDLL
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_PROGRESS_AFTER_SECONDS = 2
_BUILD_ERRORS = ("framework.errors_impl", "CancelledError"), ("eager.core", "_NotOkStatusException")


def _has_device() -> bool:
    config = getattr(sys.modules.get("tensorflow"), "config", None)
    return config is not None and bool(config.get_visible_devices("OCL"))


def _drop_xla(module: "ModuleType") -> None:
    """Makes `jit_compile=True` mean tfcl's compiler while TensorFlow has an OpenCL device.

    Keras asks for XLA whenever it sees a device other than the CPU, and XLA knows no OpenCL device.
    The graph pass repairs nested calls, but a top-level call fails before any plugin sees it.
    """

    # A property, since TensorFlow makes functions of its own before it loads any plugin.
    def read(function: "Any") -> "bool | None":
        asked: bool | None = vars(function).get("_jit_compile")
        return None if asked and _has_device() else asked

    def write(function: "Any", value: "bool | None") -> None:
        vars(function)["_jit_compile"] = value

    if hasattr(module, "Function"):
        module.Function._jit_compile = property(read, write)


def _show(line: str, previous: str) -> None:
    """Writes over the previous line, where a person is watching."""
    try:
        if line != previous and (sys.stderr.isatty() or "ipykernel" in sys.modules):
            sys.stderr.write(f"\r{line:{len(previous)}}" + ("" if line else "\r"))
            sys.stderr.flush()
    except (AttributeError, OSError, ValueError):
        pass  # There is no standard error, or it is closed.


def _set_interrupted(plugin: "CDLL", interrupted: bool) -> int:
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


def _attend(plugin: "CDLL") -> None:
    """Shows the progress of long builds, and ends them at Ctrl-C: see src/base/progress.h."""
    import ctypes
    import signal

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


def _start_attendant(_tensorflow: "ModuleType") -> None:
    import _thread
    import ctypes
    import os

    path = os.path.join(os.path.dirname(__file__), "tensorflow-plugins", "libtfcl.so")
    try:
        plugin = ctypes.CDLL(path, os.RTLD_NOLOAD)
        plugin.tfcl_python_device.restype = ctypes.c_char_p
        if plugin.tfcl_python_device(0) and _PATCHES.pop("tensorflow", None):
            plugin.tfcl_python_attend()
            _thread.start_new_thread(_attend, (plugin,))
    except (OSError, RuntimeError):
        pass  # TensorFlow has not loaded the plugin, or no thread can start.


_PATCHES = {
    "tensorflow.python.eager.polymorphic_function.polymorphic_function": _drop_xla,
    "tensorflow": _start_attendant,
}


class _Finder:
    """Lets the usual finders find each module to patch, and patches it once it has run."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        patch = _PATCHES.get(name)
        if patch is None:
            return None
        apply = patch
        from importlib.machinery import PathFinder, SourceFileLoader

        spec = PathFinder.find_spec(name, path, target)
        if spec is None or spec.origin is None or not isinstance(spec.loader, SourceFileLoader):
            return None

        class Loader(SourceFileLoader):
            def exec_module(self, module: "ModuleType") -> None:
                super().exec_module(module)
                apply(module)

        spec.loader = Loader(name, spec.origin)
        return spec


sys.meta_path.insert(0, _Finder())
