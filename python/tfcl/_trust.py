"""Lets the kernels in a saved model run."""

import os
from typing import Any

import tensorflow as tf
from tensorflow.python.saved_model import loader_impl

from tfcl import _calls, _graph, _node


def trust(model: str | os.PathLike[str] | Any) -> None:
    """Lets this process run the OpenCL C in a SavedModel's folder, a MetaGraphDef or a GraphDef.

    That is native code. Call this before loading the model; it covers the kernels that are in the
    model now, and none that are put there later.
    """
    if isinstance(model, tf.compat.v1.GraphDef):
        graphs = [model]
    elif isinstance(model, tf.compat.v1.MetaGraphDef):
        graphs = [model.graph_def]
    else:
        graphs = [m.graph_def for m in loader_impl.parse_saved_model(os.fspath(model)).meta_graphs]
    for graph in graphs:
        for node in map(_node.carried_by, _graph.all_nodes(graph)):
            if node.op == _node.OP:
                _calls.ask("admit", *_calls.measured(node.SerializeToString())).checked()
