"""Runs a forked child's eager ops on the CPU, if its parent has already initialized the devices."""

import os
import sys


def _enter_cpu_scope() -> None:
    """Neither an OpenCL driver nor the threads that run TensorFlow's copies survive a fork."""
    context = sys.modules["tensorflow.python.eager.context"].context_safe()
    if getattr(context, "_initialized", False) and context.executing_eagerly():
        context.device("/device:CPU:0").__enter__()


def register_handler() -> None:
    os.register_at_fork(after_in_child=_enter_cpu_scope)
