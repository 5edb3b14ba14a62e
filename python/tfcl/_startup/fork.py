"""Keeps a forked child's ops on the CPU, where stock TensorFlow would run them, if need be."""

import os
import sys


def _leave_the_device() -> None:
    """Neither a driver nor the threads that carry TensorFlow's copies survive a fork."""
    context = sys.modules["tensorflow.python.eager.context"].context_safe()
    if getattr(context, "_initialized", False) and context.executing_eagerly():
        context.device("/device:CPU:0").__enter__()


def watch() -> None:
    os.register_at_fork(after_in_child=_leave_the_device)
