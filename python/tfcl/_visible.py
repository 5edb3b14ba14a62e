"""Lets `tf.config.set_visible_devices` hide all the devices. python/_tfcl_hook.py applies this."""

from collections.abc import Callable
from typing import Any


def _count_devices(original: Callable[..., Any], context: Any) -> Any:
    """TensorFlow gives no count for a plugin with no visible device, which then means them all."""
    config = original(context)
    config.device_count["OCL"] += 0
    return config


WRAPPERS = {"tensorflow.python.eager.context": {"Context.config": _count_devices}}
