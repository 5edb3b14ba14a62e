"""The start-up hook, which lets tfcl patch TensorFlow in a program that never imports tfcl.

tfcl.pth imports this module in every Python process, so it loads no other module. Once TensorFlow
has been imported it runs tfcl/_startup/, which applies tfcl/_patches/ if there is an OpenCL device.
"""

import sys

TYPE_CHECKING = False  # Importing `typing` would slow every Python process down.
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


_callbacks: "dict[str, list[Callable[[ModuleType], None]]]" = {}


def after_import(name: str, callback: "Callable[[ModuleType], None]") -> None:
    """Calls `callback`, which must not raise, after the module `name` is first imported."""
    _callbacks.setdefault(name, []).append(callback)


def _start(tf: "ModuleType") -> None:
    try:
        from tfcl import _startup
    except ImportError:
        return  # The program has its own module named tfcl, or has removed tfcl from sys.path.
    _startup.start(tf, after_import)


class _PostImportFinder:
    """Wraps the loader of each module that has callbacks, to call them after the module has run."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name not in _callbacks:
            return None
        from importlib.machinery import PathFinder, SourceFileLoader

        spec = PathFinder.find_spec(name, path, target)
        if spec is None or spec.origin is None or not isinstance(spec.loader, SourceFileLoader):
            return None

        class Loader(SourceFileLoader):
            def exec_module(self, module: "ModuleType") -> None:
                super().exec_module(module)
                for callback in _callbacks.pop(name, ()):
                    callback(module)

        spec.loader = Loader(name, spec.origin)
        return spec


after_import("tensorflow", _start)
sys.meta_path.insert(0, _PostImportFinder())
