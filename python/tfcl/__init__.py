"""tfcl runs TensorFlow and Keras programs on OpenCL devices.

Installing it is enough. Import it to see what it does, to compile ahead of time, or to add ops.
"""

import importlib
from typing import TYPE_CHECKING, Any

from tfcl._explain import Cluster, Kernel, Report, explain
from tfcl._plugin import devices, ops, stats
from tfcl._program import Listing, Program, compile

if TYPE_CHECKING:
    from tfcl import testing
    from tfcl._export import export_fallbacks
    from tfcl._implement import implement
    from tfcl._library import Library, load_library
    from tfcl._op import Op
    from tfcl._source import elementwise, kernel
    from tfcl._trust import trust

__all__ = [
    "Cluster",
    "Kernel",
    "Library",
    "Listing",
    "Op",
    "Program",
    "Report",
    "compile",
    "devices",
    "elementwise",
    "explain",
    "export_fallbacks",
    "implement",
    "kernel",
    "load_library",
    "ops",
    "stats",
    "testing",
    "trust",
]

# These import TensorFlow, which takes seconds and fixes tfcl's settings.
_ON_DEMAND = {
    "Library": "_library",
    "Op": "_op",
    "elementwise": "_source",
    "export_fallbacks": "_export",
    "implement": "_implement",
    "kernel": "_source",
    "load_library": "_library",
    "trust": "_trust",
}


def __getattr__(name: str) -> Any:
    if name == "testing":
        return importlib.import_module("tfcl.testing")
    if name in _ON_DEMAND:
        return getattr(importlib.import_module(f"tfcl.{_ON_DEMAND[name]}"), name)
    raise AttributeError(f"module 'tfcl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
