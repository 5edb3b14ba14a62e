"""Custom ops in saved models: trusting their kernels, and exporting a model without them."""

import os
import shutil
from pathlib import Path
from typing import Any

from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef
from tensorflow.python.saved_model import loader_impl

from tfcl._plugin import calls, custom_node, graph_pass


def trust(model: str | os.PathLike[str] | Any) -> None:
    """Lets this process run the OpenCL C in a SavedModel's folder, a MetaGraphDef or a GraphDef.

    Kernels are native code. Call this before loading the model. It covers only the kernels that the
    model contains now.
    """
    if isinstance(model, GraphDef):
        graphs = [model]
    elif isinstance(model, MetaGraphDef):
        graphs = [model.graph_def]
    else:
        graphs = [m.graph_def for m in loader_impl.parse_saved_model(os.fspath(model)).meta_graphs]
    for graph in graphs:
        for node in map(custom_node.unwrap, graph_pass.all_nodes(graph)):
            if node.op == custom_node.OP:
                calls.call("trust", *calls.with_length(node.SerializeToString())).checked()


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
    fingerprint = shutil.ignore_patterns("fingerprint.pb")
    shutil.copytree(source, destination, ignore=fingerprint, copy_function=shutil.copyfile)
    Path(destination, "saved_model.pb").write_bytes(model.SerializeToString(deterministic=True))
