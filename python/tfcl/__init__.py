"""tfcl runs TensorFlow and Keras programs on OpenCL devices.

Installing it is enough. Import it to see what it does, or to compile ahead of time.
"""

from tfcl._explain import Cluster, Kernel, Report, explain
from tfcl._plugin import devices, ops, stats
from tfcl._program import Listing, Program, compile

__all__ = [
    "Cluster",
    "Kernel",
    "Listing",
    "Program",
    "Report",
    "compile",
    "devices",
    "explain",
    "ops",
    "stats",
]
