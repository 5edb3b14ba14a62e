"""Lets TensorFlow serialize a dataset that uses device variables, as a snapshot does.

TensorFlow can serialize only CPU variables. So such a dataset records the call that created it, and
each op that serializes it replays that call with host copies of the variables.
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


def _create_dataset(original: Function, *args: Any, **kwargs: Any) -> Any:
    dataset = original(*args, **kwargs)
    if isinstance(dataset, tf.Tensor) and _uses_device([*args, *kwargs.values()]):
        dataset._tfcl_call = functools.partial(original, *args, **kwargs)
    return dataset


def _replay(call: "functools.partial[Any]", copies: dict[int, Any]) -> Any:
    """Calls with host copies. `copies` memoizes them, so a shared variable stays shared."""

    def on_host(x: Any) -> Any:
        if not _uses_device(x):
            return x
        if isinstance(x, list):
            return list(map(on_host, x))
        if id(x) not in copies:
            is_dataset = hasattr(x, "_tfcl_call")
            copies[id(x)] = _replay(x._tfcl_call, copies) if is_dataset else host_copy.to_host(x)
        return copies[id(x)]

    return call.func(*map(on_host, call.args), **{k: on_host(x) for k, x in call.keywords.items()})


def _serialize(original: Function, *args: Any, **kwargs: Any) -> Any:
    return _replay(functools.partial(original, *args, **kwargs), {})


def _snapshot(original: Function, dataset: Any, *args: Any, **kwargs: Any) -> Any:
    """Uses the host copies only for the snapshot's hash. Its elements read the live variables."""
    if not _uses_device(dataset) or not tf.executing_eagerly():
        return _serialize(original, dataset, *args, **kwargs)
    fingerprint = int(gen_dataset_ops.dataset_fingerprint(dataset))
    name = (fingerprint >> 1) ^ zlib.crc32(str(kwargs.get("compression")).encode())
    return _create_dataset(original, dataset, *args, **kwargs | {"hash_valid": True, "hash": name})


_SERIALIZING_OPS: dict[str, Function] = {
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
            name: _SERIALIZING_OPS.get(name, _create_dataset)
            for name in vars(module)
            if name in _SERIALIZING_OPS
            or name.rstrip("0123456789").removesuffix("_v").endswith("_dataset")
        }
        for module in (gen_dataset_ops, gen_experimental_dataset_ops)
    }
}
