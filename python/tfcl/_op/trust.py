"""Lets the kernels in a saved model run."""

import os
from typing import Any

import tensorflow as tf
from tensorflow.python.saved_model import loader_impl

from tfcl._plugin import calls, custom_node, graph_pass


def trust(model: str | os.PathLike[str] | Any) -> None:
    """Lets this process run the OpenCL C in a SavedModel's folder, a MetaGraphDef or a GraphDef.

    Kernels are native code. Call this before loading the model. It covers only the kernels that the
    model contains now.
    """
    if isinstance(model, tf.compat.v1.GraphDef):
        graphs = [model]
    elif isinstance(model, tf.compat.v1.MetaGraphDef):
        graphs = [model.graph_def]
    else:
        graphs = [m.graph_def for m in loader_impl.parse_saved_model(os.fspath(model)).meta_graphs]
    for graph in graphs:
        for node in map(custom_node.unwrap, graph_pass.all_nodes(graph)):
            if node.op == custom_node.OP:
                calls.call("admit", *calls.with_length(node.SerializeToString())).checked()
