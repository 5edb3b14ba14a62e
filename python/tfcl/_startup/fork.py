"""Runs a forked child's eager ops on the CPU, if its parent has already initialized the devices."""

import sys

from tfcl._plugin import system


def _enter_cpu_scope() -> None:
    """Neither an OpenCL driver nor the threads that run TensorFlow's copies survive a fork."""
    context = sys.modules["tensorflow.python.eager.context"].context_safe()
    if getattr(context, "_initialized", False) and context.executing_eagerly():
        context.device("/device:CPU:0").__enter__()


def register_handler() -> None:
    system.after_fork(_enter_cpu_scope)
