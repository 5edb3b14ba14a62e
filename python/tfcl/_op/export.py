"""Copies a SavedModel without its kernels."""

import os
import shutil
from pathlib import Path

from tensorflow.core.protobuf import saved_model_pb2

from tfcl._plugin import custom_node, graph_pass


def export_fallbacks(source: str | os.PathLike[str], destination: str | os.PathLike[str]) -> None:
    """Copies a SavedModel to a new folder, with each custom op's fallback and no OpenCL C.

    Raises ValueError, and writes nothing, if an op has no fallback.
    """
    model = saved_model_pb2.SavedModel.FromString(Path(source, "saved_model.pb").read_bytes())
    missing = set()
    for meta_graph in model.meta_graphs:
        for node in graph_pass.all_nodes(meta_graph.graph_def):
            node.attr.pop(custom_node.NODE_ATTR, None)
            if node.op == custom_node.OP:
                missing.add(node.attr["op"].s.decode(errors="replace"))
    if missing:
        raise ValueError(f"these ops were saved with no fallback: {', '.join(sorted(missing))}")
    # The original's fingerprint would not match the copy.
    shutil.copytree(source, destination, ignore=shutil.ignore_patterns("fingerprint.pb"))
    Path(destination, "saved_model.pb").write_bytes(model.SerializeToString(deterministic=True))
