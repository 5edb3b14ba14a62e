"""Lets TensorFlow serialize a dataset that uses variables on the device, as a snapshot does.

It can read only variables on the CPU. So such a dataset keeps the call that made it, and is made
again, with copies of the variables, for each op that serializes it.
"""

import functools
import zlib
from typing import Any

import tensorflow as tf
from tensorflow.python.ops import gen_dataset_ops, gen_experimental_dataset_ops

from tfcl._patches import Function, Group
from tfcl._plugin import host_copy


def _uses_device(x: Any) -> bool:
    if isinstance(x, list):
        return any(map(_uses_device, x))
    return isinstance(x, tf.Tensor) and (
        hasattr(x, "_tfcl_call") or host_copy.is_device_variable(x)
    )


def _make(original: Function, *args: Any, **kwargs: Any) -> Any:
    dataset = original(*args, **kwargs)
    if isinstance(dataset, tf.Tensor) and _uses_device([*args, *kwargs.values()]):
        dataset._tfcl_call = functools.partial(original, *args, **kwargs)
    return dataset


def _call_on_host(call: "functools.partial[Any]", made: dict[int, Any]) -> Any:
    """`made` has the copies so far, so that what was one variable or dataset stays one."""

    def on_host(x: Any) -> Any:
        if not _uses_device(x):
            return x
        if isinstance(x, list):
            return list(map(on_host, x))
        if id(x) not in made:
            is_dataset = hasattr(x, "_tfcl_call")
            made[id(x)] = _call_on_host(x._tfcl_call, made) if is_dataset else host_copy.copy_of(x)
        return made[id(x)]

    return call.func(*map(on_host, call.args), **{k: on_host(x) for k, x in call.keywords.items()})


def _serialize(original: Function, *args: Any, **kwargs: Any) -> Any:
    return _call_on_host(functools.partial(original, *args, **kwargs), {})


def _snapshot(original: Function, dataset: Any, *args: Any, **kwargs: Any) -> Any:
    """Only the snapshot's name needs the copy. Its elements come from the variables themselves."""
    if not _uses_device(dataset) or not tf.executing_eagerly():
        return _serialize(original, dataset, *args, **kwargs)
    fingerprint = int(gen_dataset_ops.dataset_fingerprint(dataset))
    name = (fingerprint >> 1) ^ zlib.crc32(str(kwargs.get("compression")).encode())
    return _make(original, dataset, *args, **kwargs | {"hash_valid": True, "hash": name})


_SERIALIZING: dict[str, Function] = {
    "dataset_fingerprint": _serialize,
    "dataset_to_graph": _serialize,
    "dataset_to_graph_v2": _serialize,
    "distributed_save": _serialize,
    "register_dataset": _serialize,
    "register_dataset_v2": _serialize,
    "snapshot_dataset": _serialize,
    "snapshot_dataset_v2": _snapshot,
}

GROUPS: dict[str, Group] = {
    "dataset-variables": {
        module.__name__: {
            name: _SERIALIZING.get(name, _make)
            for name in vars(module)
            if name in _SERIALIZING
            or name.rstrip("0123456789").removesuffix("_v").endswith("_dataset")
        }
        for module in (gen_dataset_ops, gen_experimental_dataset_ops)
    }
}
