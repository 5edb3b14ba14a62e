"""Lets `tf.config.set_visible_devices` hide all the devices."""

from typing import Any

from tfcl._patches import Function, Group


def _get_config(original: Function, context: Any) -> Any:
    """TensorFlow omits the count for a plugin with no visible device, which would enable all."""
    config = original(context)
    config.device_count["OCL"] += 0
    return config


GROUPS: dict[str, Group] = {
    "visible-devices": {"tensorflow.python.eager.context": {"Context.config": _get_config}}
}
