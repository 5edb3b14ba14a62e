"""Aliases the OpenCL devices as "GPU".

Names passed to TensorFlow have "GPU" replaced by "OCL", and device lists and graphs that it returns
are renamed back. Its runtime never sees "GPU", so it cannot mistake the devices for CUDA devices.
"""

import ctypes
import re
from collections.abc import Iterator
from typing import Any

from tfcl import _plugin
from tfcl._patches import Function, Group
from tfcl._plugin.graph_pass import all_nodes

_GPU = re.compile(r"(?<![^/])((?:physical_)?device:)?GPU(?![^:/])", re.IGNORECASE)


def _to_ocl(x: Any) -> Any:
    """Maps a device name, type or object, or a list of those. Returns anything else unchanged."""
    if isinstance(x, str):
        return _GPU.sub(r"\1OCL", x)
    if isinstance(x, list):
        return list(map(_to_ocl, x))
    if hasattr(x, "_replace") and getattr(x, "device_type", None) == "GPU":
        return x._replace(name=_to_ocl(x.name), device_type="OCL")
    return x


def _to_gpu(name: str) -> str:
    return name.replace("device:OCL", "device:GPU")


def _map_arguments(original: Function, *args: Any, **kwargs: Any) -> Any:
    return original(*map(_to_ocl, args), **{key: _to_ocl(x) for key, x in kwargs.items()})


def _map_result(original: Function, *args: Any) -> Any:
    return _to_ocl(original(*args))


def _list_devices(original: Function, context: Any, device_type: str | None = None) -> Any:
    if device_type not in (None, "GPU"):
        return original(context, device_type)
    return [
        d._replace(name=_to_gpu(d.name), device_type="GPU") if d.device_type == "OCL" else d
        for d in original(context, _to_ocl(device_type))
        if d.device_type != "GPU"
    ]


def _list_local_devices(original: Function, session_config: Any = None) -> Any:
    devices = [d for d in original(_map_config(session_config)) if d.device_type != "GPU"]
    for device in devices:
        if device.device_type == "OCL":
            device.name, device.device_type = _to_gpu(device.name), "GPU"
    return devices


def _count_gpus(_original: Function, context: Any) -> int:
    context.ensure_initialized()
    return len(context.get_visible_devices("OCL"))


def _device_index(device: Any) -> int:
    return int(device.name.rpartition(":")[2])


def _get_device_details(original: Function, context: Any, device: Any) -> Any:
    if (device := _to_ocl(device)) in context.list_physical_devices("OCL"):
        return {"device_name": _plugin.devices()[_device_index(device)]}
    return original(context, device)


def _configure_device(original: Function, context: Any, device: Any, configs: Any) -> None:
    """Supports one logical device with a memory limit, which is how scripts cap a GPU's memory."""
    device = _to_ocl(device)
    if device not in context.list_physical_devices("OCL"):
        return original(context, device, configs)  # type: ignore[no-any-return]
    if len(configs) != 1 or configs[0].memory_limit is None:
        raise ValueError("An OpenCL device can be given one memory limit, but cannot be divided")
    if context._context_handle is not None and context._virtual_device_map.get(device) != configs:
        raise RuntimeError("Virtual devices cannot be modified after being initialized")
    context._virtual_device_map[device] = configs
    limit = ctypes.c_int64(int(configs[0].memory_limit * 2**20))
    _plugin.library().tfcl_python_limit_memory(_device_index(device), limit)


def _map_config(config: Any) -> Any:
    if not hasattr(config, "gpu_options") or "OCL" in config.device_count:
        return config
    mapped = type(config)()
    mapped.CopyFrom(config)
    if "GPU" in config.device_count:
        mapped.device_count["OCL"] = config.device_count["GPU"]
    if config.HasField("gpu_options") and hasattr(config, "pluggable_device_options"):
        indices = re.findall(r"\d+", config.gpu_options.visible_device_list)
        mapped.pluggable_device_options.CopyFrom(config.gpu_options)
        mapped.pluggable_device_options.visible_device_list = ",".join(f"OCL:{i}" for i in indices)
        mapped.ClearField("gpu_options")
    return mapped


def _init_session(
    original: Function, session: Any, target: Any = "", graph: Any = None, config: Any = None
) -> Any:
    return original(session, target, graph, _map_config(config))


def _import_graph(original: Function, graph_def: Any) -> Any:
    def gpu_nodes(graph: Any) -> Iterator[Any]:
        return (node for node in all_nodes(graph) if _GPU.search(node.device))

    graph = original(graph_def)
    if any(gpu_nodes(graph)):
        graph = type(graph).FromString(graph.SerializeToString())
        for node in gpu_nodes(graph):
            node.device = _to_ocl(node.device)
    return graph


def _export_graph(original: Function, *args: Any, **kwargs: Any) -> Any:
    graph, version = original(*args, **kwargs)
    for node in all_nodes(graph):
        if "device:OCL" in node.device:
            node.device = _to_gpu(node.device)
    return graph, version


def _export_object_graph(original: Function, *args: Any, **kwargs: Any) -> Any:
    objects = original(*args, **kwargs)
    for node in objects.nodes:
        if node.variable.device:
            node.variable.device = _to_gpu(node.variable.device)
    return objects


def _parse_device(original: Function, *args: Any) -> Any:
    job, replica, task, device_type, index = original(*args)
    return job, replica, task, _to_ocl(device_type), index


def _sum_without_nccl(_original: Function, tensors: Any) -> Any:
    import tensorflow as tf

    with tf.device(tensors[0].device):
        total = tf.add_n(tensors)
    copies = []
    for x in tensors:
        with tf.device(x.device):
            copies.append(tf.identity(total))
    return copies


def _scope_type_or_ocl(original: Function) -> Any:
    return original() or "OCL"


_GPU_ALIAS: Group = {
    "tensorflow.python.framework.device_spec": {
        "_as_device_str_or_none": _map_result,
        "DeviceSpecV2._string_to_components": _parse_device,
    },
    "tensorflow.python.framework.ops": {
        "_UserDeviceSpec.string_merge": _map_result,
        "Graph._as_graph_def": _export_graph,
        "_EagerTensorBase._copy_nograd": _map_arguments,
    },
    "tensorflow.python.framework.importer": {"_ProcessGraphDefParam": _import_graph},
    "tensorflow.python.saved_model.save": {"_serialize_object_graph": _export_object_graph},
    "tensorflow.python.eager.context": {
        "Context.list_physical_devices": _list_devices,
        "Context.list_logical_devices": _list_devices,
        "Context.get_visible_devices": _list_devices,
        "Context.num_gpus": _count_gpus,
        "Context.set_logical_device_configuration": _configure_device,
        "Context.get_logical_device_configuration": _map_arguments,
        "Context.set_visible_devices": _map_arguments,
        "Context.get_memory_growth": _map_arguments,
        "Context.set_memory_growth": _map_arguments,
        "Context.get_device_details": _get_device_details,
        "Context.get_memory_info": _map_arguments,
        "Context.reset_memory_stats": _map_arguments,
    },
    "tensorflow.python.client.device_lib": {"list_local_devices": _list_local_devices},
    "tensorflow.python.client.session": {"BaseSession.__init__": _init_session},
    # These would infer from "GPU" that NCCL or cuDNN is available.
    "tensorflow.python.ops.nccl_ops": {"all_sum": _sum_without_nccl},
    "tensorflow.python.ops.ctc_ops": {"_get_context_device_type": _scope_type_or_ocl},
}

GROUPS: dict[str, Group] = {
    "gpu-name": _GPU_ALIAS,
    "keras-cudnn": {"keras.src.backend.tensorflow.rnn": {"_is_gpu_available": lambda _: False}},
    "tf-keras-cudnn": {
        "tf_keras.src.layers.rnn.gru_lstm_utils": {"get_context_device_type": _scope_type_or_ocl}
    },
}
