"""Prints docs/architecture.md with its generated blocks brought up to date. `make docs` runs it."""

import os
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

PAGE = Path(__file__).resolve().parent.parent / "docs" / "architecture.md"
SHAPES = {"x": [256, 32], "w": [32, 64], "b": [64]}


def graph_text(nodes: Iterable[Any]) -> str:
    """Leaves out the nodes for arguments and results."""
    return "\n".join(
        f"{node.name} = {node.op}({', '.join(node.input)})"
        for node in nodes
        if node.op not in ("Placeholder", "Identity", "_Arg", "_Retval")
    )


def stages() -> dict[str, str]:
    import tensorflow as tf
    import tfcl
    from tensorflow.python.eager import context

    def layer(x: Any, w: Any, b: Any) -> Any:
        return tf.nn.relu(x @ w + b)

    arguments = [tf.ones(shape) for shape in SHAPES.values()]
    function = tf.function(layer).get_concrete_function(*arguments)
    with context.collect_graphs(optimized=True) as optimized:
        report = tfcl.explain(function, *arguments)
    program = tfcl.compile(layer, arguments)
    return {
        "graph": graph_text(function.graph.as_graph_def().node),
        "cluster": re.sub(r"cluster_\w+", "cluster_HASH", graph_text(optimized[0].node)),
        "ir": program.ir,
        "fusion": "\n".join(kernel.label for c in report.clusters for kernel in c.kernels),
        "kernel": re.sub(r"\bk[0-9a-f]{32}", "kHASH", program.source),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:  # The user's cache may hold tuned tile configs.
        os.environ.update(TFCL_SCHEDULE="gpu", TFCL_CACHE_DIR=cache)
        texts = stages()
    block = re.compile(r"(<!-- generated: (\w+) -->\n```\w+\n).*?^```", re.DOTALL | re.MULTILINE)
    print(block.sub(lambda m: f"{m[1]}{texts[m[2]].strip()}\n```", PAGE.read_text()), end="")


if __name__ == "__main__":
    main()
