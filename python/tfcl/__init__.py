"""tfcl runs TensorFlow and Keras programs on OpenCL devices.

Installing it is enough. Import it only to see what it does.
"""

from tfcl._explain import Cluster, Kernel, Report, explain
from tfcl._plugin import devices, ops, stats

__all__ = ["Cluster", "Kernel", "Report", "devices", "explain", "ops", "stats"]
