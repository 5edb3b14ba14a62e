"""Exports tensors through DLPack from a host copy, since consumers cannot read device memory."""

from typing import Any

from tensorflow.python import pywrap_tfe

from tfcl._patches import Function, Group
from tfcl._plugin import host_copy

_CPU = 1, 0  # DLPack's device type and index.


def _export(original: Function, tensor: Any) -> Any:
    return original(host_copy.to_host(tensor))


def _device(original: Function, tensor: Any) -> Any:
    return _CPU if "device:OCL" in tensor.device else original(tensor)


_WRAPPERS: dict[str, Function] = {"TFE_ToDlpackCapsule": _export}
if hasattr(pywrap_tfe, "TFE_DlpackDevice"):  # Older tensors have no __dlpack_device__.
    _WRAPPERS["TFE_DlpackDevice"] = _device

GROUPS: dict[str, Group] = {"dlpack": {"tensorflow.python.pywrap_tfe": _WRAPPERS}}
