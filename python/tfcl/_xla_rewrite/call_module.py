"""Reads the StableHLO module of an XlaCallModule node, which is what jax2tf makes of a function."""

from typing import Any

import tensorflow as tf

from tfcl._plugin import custom_node
from tfcl._program import stablehlo

OP = "XlaCallModule"


def _text_of(artifact: bytes) -> str:
    from tensorflow.compiler.mlir.stablehlo import stablehlo as portable
    from tensorflow.python import _pywrap_mlir

    bytecode = portable.deserialize_portable_artifact_str(artifact)
    return str(_pywrap_mlir.ExperimentalRunPassPipeline(bytecode, "", False))


def read(node: Any) -> tuple[custom_node.Node, list[int]] | None:
    """Returns an equivalent custom node, and the int32 scalars that go before the node's inputs.

    Returns None if only XLA can run the module, as when its shapes are polymorphic.
    """
    try:
        custom = stablehlo.parse(_text_of(node.attr["module"].s)).node
    except (ImportError, ValueError, tf.errors.OpError):
        return None
    # A module for several platforms first takes the index of the one to run.
    platforms = list(node.attr["platforms"].list.s)
    index = [platforms.index(b"CPU") if b"CPU" in platforms else 0] * (len(platforms) > 1)
    inputs = (*[tf.int32] * len(index), *node.attr["Tin"].list.type)
    matches = custom.Tin == inputs and custom.Tout == tuple(node.attr["Tout"].list.type)
    return (custom, index) if matches else None
