"""Makes `jit_compile=True` mean tfcl's compiler while TensorFlow has an OpenCL device.

Keras asks for XLA whenever it sees a device other than the CPU, and XLA knows no OpenCL device.
The graph pass repairs nested calls, but a top-level call fails before any plugin sees it. So the
request is dropped here, and the function then reaches the graph pass like any other.

tfcl.pth imports this at start-up. It imports nothing itself, and acts only once TensorFlow is
imported. If TensorFlow's internals change, it does nothing.
"""

import sys

TYPE_CHECKING = False  # Importing `typing` would slow every Python process down.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_TARGET = "tensorflow.python.eager.polymorphic_function.polymorphic_function"


def _has_device() -> bool:
    config = getattr(sys.modules.get("tensorflow"), "config", None)
    return config is not None and bool(config.get_visible_devices("OCL"))


def _patch(module: "ModuleType") -> None:
    # A property, since TensorFlow makes functions of its own before it loads any plugin.
    def read(function: "Any") -> "bool | None":
        asked: bool | None = vars(function).get("_jit_compile")
        return None if asked and _has_device() else asked

    def write(function: "Any", value: "bool | None") -> None:
        vars(function)["_jit_compile"] = value

    if hasattr(module, "Function"):
        module.Function._jit_compile = property(read, write)


class _Finder:
    """Lets the usual finders find the target, and patches it once it has run."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name != _TARGET:
            return None
        from importlib.machinery import PathFinder, SourceFileLoader

        spec = PathFinder.find_spec(name, path, target)
        if spec is None or spec.origin is None or not isinstance(spec.loader, SourceFileLoader):
            return None

        class Loader(SourceFileLoader):
            def exec_module(self, module: "ModuleType") -> None:
                super().exec_module(module)
                _patch(module)

        spec.loader = Loader(name, spec.origin)
        return spec


sys.meta_path.insert(0, _Finder())
