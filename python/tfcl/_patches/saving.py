"""Keeps the OpenCL devices out of saved graphs, except where the program named them explicitly."""

import functools
from typing import Any

from tensorflow.core.protobuf.config_pb2 import ConfigProto

from tfcl._patches import Function, Group
from tfcl._plugin import host_copy
from tfcl._plugin.graph_pass import all_nodes


@functools.lru_cache(16)
def _strip_ocl_devices(serialized: bytes) -> bytes:
    config = ConfigProto.FromString(serialized)
    if "OCL" not in config.device_count:
        return serialized
    del config.device_count["OCL"]
    if hasattr(config, "pluggable_device_options"):
        options = config.pluggable_device_options
        visible = options.visible_device_list.split(",")
        options.visible_device_list = ",".join(x for x in visible if not x.startswith("OCL:"))
    return bytes(config.SerializeToString(deterministic=True))


def _export_graph(original: Function, *args: Any, **kwargs: Any) -> Any:
    """Strips the devices from the ConfigProto that each function call embeds."""
    graph, version = original(*args, **kwargs)
    for node in all_nodes(graph):
        if node.op.endswith("PartitionedCall") and "config_proto" in node.attr:
            node.attr["config_proto"].s = _strip_ocl_devices(node.attr["config_proto"].s)
    return graph, version


def _build_meta_graph(original: Function, *args: Any, **kwargs: Any) -> Any:
    """Moves nodes colocated with a variable to the CPU, where they would be without tfcl."""
    results = original(*args, **kwargs)
    meta_graph = results[0]
    variables = [x.variable for x in meta_graph.object_graph_def.nodes if x.HasField("variable")]
    for placed in *all_nodes(meta_graph.graph_def), *variables:
        if placed.device.startswith("/job:"):  # A program's explicit placements have no job name.
            placed.device = host_copy.host_device_name(placed.device)
    return results


GROUPS: dict[str, Group] = {
    "saving": {
        "tensorflow.python.framework.ops": {"Graph._as_graph_def": _export_graph},
        "tensorflow.python.saved_model.save": {"_build_meta_graph": _build_meta_graph},
    }
}
