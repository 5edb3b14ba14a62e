"""The one place where tfcl reaches into TensorFlow's Python, with no import of tfcl by the program.

tfcl.pth imports this at start-up. It imports nothing itself, and acts only once TensorFlow has been
imported and has an OpenCL device. The patches are in tfcl/_patches/.
"""

import sys

TYPE_CHECKING = False  # Importing `typing` would slow every Python process down.
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


_awaited: "dict[str, list[Callable[[ModuleType], None]]]" = {}


def after_import(name: str, action: "Callable[[ModuleType], None]") -> None:
    """Calls `action`, which must not raise, once a module that is yet to be imported has run."""
    _awaited.setdefault(name, []).append(action)


def _start(tf: "ModuleType") -> None:
    try:
        from tfcl import _startup
    except ImportError:
        return  # The program has a module of that name, or has taken tfcl off its path.
    _startup.start(tf, after_import)


class _Finder:
    """Lets the usual finders find each awaited module, and acts on it once it has run."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name not in _awaited:
            return None
        from importlib.machinery import PathFinder, SourceFileLoader

        spec = PathFinder.find_spec(name, path, target)
        if spec is None or spec.origin is None or not isinstance(spec.loader, SourceFileLoader):
            return None

        class Loader(SourceFileLoader):
            def exec_module(self, module: "ModuleType") -> None:
                super().exec_module(module)
                for action in _awaited.pop(name, ()):
                    action(module)

        spec.loader = Loader(name, spec.origin)
        return spec


after_import("tensorflow", _start)
sys.meta_path.insert(0, _Finder())
