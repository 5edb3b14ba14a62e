"""tfcl runs TensorFlow and Keras programs on OpenCL devices.

Installing it is enough. Import it to see what it does, to compile ahead of time, or to add ops.
"""

import importlib
from typing import TYPE_CHECKING, Any

from tfcl._explain import Cluster, Kernel, Report, explain
from tfcl._plugin import devices, ops, stats
from tfcl._program import Listing, Program
from tfcl._program.compile import compile

if TYPE_CHECKING:
    from tfcl import testing
    from tfcl._op import Op
    from tfcl._op.block import block
    from tfcl._op.block.language import grid, tiles
    from tfcl._op.implement import implement
    from tfcl._op.library import Library, load_library
    from tfcl._op.opencl import elementwise, kernel
    from tfcl._op.saved_model import export_fallbacks, trust

__all__ = [
    "Cluster",
    "Kernel",
    "Library",
    "Listing",
    "Op",
    "Program",
    "Report",
    "block",
    "compile",
    "devices",
    "elementwise",
    "explain",
    "export_fallbacks",
    "grid",
    "implement",
    "kernel",
    "load_library",
    "ops",
    "stats",
    "testing",
    "tiles",
    "trust",
]

# Imported on first use: they import TensorFlow, which takes seconds and freezes tfcl's settings.
_LAZY_EXPORTS = {
    "Library": "_op.library",
    "Op": "_op",
    "block": "_op.block",
    "elementwise": "_op.opencl",
    "export_fallbacks": "_op.saved_model",
    "grid": "_op.block.language",
    "implement": "_op.implement",
    "kernel": "_op.opencl",
    "load_library": "_op.library",
    "tiles": "_op.block.language",
    "trust": "_op.saved_model",
}


def __getattr__(name: str) -> Any:
    if name == "testing":
        return importlib.import_module("tfcl.testing")
    if name in _LAZY_EXPORTS:
        return getattr(importlib.import_module(f"tfcl.{_LAZY_EXPORTS[name]}"), name)
    raise AttributeError(f"module 'tfcl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
