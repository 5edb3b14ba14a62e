"""Runs the graph pass on a traced function and executes the result. Also has GraphDef helpers."""

import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any, cast

import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.protobuf import device_properties_pb2
from tensorflow.core.protobuf.config_pb2 import ConfigProto
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef
from tensorflow.python.eager import context
from tensorflow.python.grappler import cluster, tf_optimizer

from tfcl._plugin.custom_node import NODE_ATTR

CLUSTER_OP = "TfclCluster"
_LOWER = "_lower_using_switch_merge"


@tf.custom_gradient  # type: ignore[untyped-decorator]
def as_const(x: Any) -> Any:
    """`tf.guarantee_const`, with a gradient."""
    return tf.raw_ops.GuaranteeConst(input=x), lambda gradient: gradient


def parse_input(tensor: str) -> tuple[str, int]:
    """Splits a node's input, such as "add:1" or "^add", into a node name and an output index."""
    node, _, output = tensor.lstrip("^").partition(":")
    return node, int(output or 0)


def all_nodes(graph: Any) -> Iterator[Any]:
    """Yields the nodes of a GraphDef, including those in its function library."""
    yield from graph.node
    for function in graph.library.function:
        yield from function.node_def


def _full_device_name(device: str, default: Any) -> str:
    spec = default.make_merged_spec(tf.DeviceSpec.from_string(device))
    if "device:" in device.lower() and tf.DeviceSpec.from_string(device).device_index is None:
        spec = spec.replace(device_index=0)
    return str(spec.to_string())


def _default_device() -> Any:
    scope = tf.DeviceSpec.from_string(context.context().device_name)
    index = scope.device_index if scope.device_type == "OCL" else None
    return tf.DeviceSpec("localhost", 0, 0, "OCL", index or 0)


def lower_control_flow(node: Any) -> bool:
    """Marks a loop or a conditional for lowering to the dataflow form that the graph pass reads.

    Returns whether the node is one. The conditional around a custom op's fallback is left alone.
    """
    is_control_flow = node.op.removeprefix("Stateless") in ("If", "While", "Case")
    if is_control_flow and NODE_ATTR not in node.attr:
        node.attr[_LOWER].b = True
    return is_control_flow


def _prepare_for_grappler(graph: Any, default: Any) -> None:
    """Places the nodes, and drops XLA marks."""
    devices: dict[str, str] = {}
    for node in graph.node:
        if not node.device and node.op in ("Identity", "_Retval"):
            node.device = devices.get(node.input[0].partition(":")[0], "")
        node.device = devices[node.name] = _full_device_name(node.device, default)
    for proto in *graph.library.function, *all_nodes(graph):
        if "_XlaMustCompile" in proto.attr and proto.attr["_XlaMustCompile"].b:
            del proto.attr["_XlaMustCompile"]
            proto.attr.pop("_noinline", None)


def _replace_placeholders(graph: Any) -> dict[str, Any]:
    """Makes each Placeholder of a tensor an _Arg, and returns the originals by name.

    Grappler would fill a tensor of each one's shape, and crashes if that does not fit in memory.
    """
    originals = {}
    for index, node in enumerate(graph.node):
        if node.op == "Placeholder" and node.attr["dtype"].type != tf.resource:
            original = originals[node.name] = copy.deepcopy(node)
            node.op = "_Arg"
            node.ClearField("attr")
            node.attr["T"].type, node.attr["index"].i = original.attr["dtype"].type, index
            node.attr["_output_shapes"].list.shape.append(original.attr["shape"].shape)
    return originals


def _run_grappler(graph: Any, fetches: list[str], optimizer: str, with_graph_pass: bool) -> Any:
    meta_graph = MetaGraphDef(graph_def=graph)
    placeholders = _replace_placeholders(meta_graph.graph_def)
    meta_graph.collection_def["train_op"].node_list.value.extend([*fetches, *placeholders])
    config = ConfigProto()
    options = config.graph_options.rewrite_options
    options.optimizers.append(optimizer)
    options.min_graph_nodes = -1
    options.meta_optimizer_iterations = options.ONE
    options.use_plugin_optimizers = options.ON if with_graph_pass else options.OFF
    options.fail_on_optimizer_errors = True
    options.disable_tfg_optimizer = True  # It would rewrite the calls that wrap custom ops.
    config.graph_options.optimizer_options.opt_level = -1
    devices = [
        device_properties_pb2.NamedDevice(
            name=f"/job:localhost/replica:0/task:0{device.name}",
            properties={"type": device.device_type},
        )
        for device in tf.config.list_logical_devices()
    ]
    graph = tf_optimizer.OptimizeGraph(config, meta_graph, cluster=cluster.Cluster(devices=devices))
    for node in graph.node:
        if node.name in placeholders:
            node.CopyFrom(placeholders[node.name])
        # An argument is ready from the start, and importing a graph keeps any that a node awaits.
        node.input[:] = [x for x in node.input if x[0] != "^" or x[1:] not in placeholders]
    return graph


def inline_calls(graph: Any, fetches: list[str], with_control_flow: bool = False) -> Any:
    """Without `with_control_flow`, loops and conditionals stay whole, for error messages."""
    for node in all_nodes(graph):
        node.attr.pop(_LOWER, None)
        if with_control_flow:
            lower_control_flow(node)
    _prepare_for_grappler(graph, _default_device())
    return _run_grappler(graph, fetches, "function", with_graph_pass=False)


class ClusteredGraph:
    """A function's nodes after the graph pass. `inputs` and `outputs` name tensors in them.

    The inputs are the function's arguments, followed by its captures.
    """

    def __init__(self, traced: Any, dynamic: bool) -> None:
        self.captured = list(traced.captured_inputs)
        self.variables = {id(variable.handle): variable for variable in traced.variables}
        arguments = traced.inputs[: len(traced.inputs) - len(self.captured)]
        self.input_specs = [tf.TensorSpec(x.shape, x.dtype) for x in arguments]
        self.inputs = [x.op.name for x in traced.inputs]

        graph = traced.graph.as_graph_def(add_shapes=True)
        # _Retval nodes also tell the pass that this is a function, so only its arguments are fed.
        results = traced.outputs or traced.inputs[:1]
        fetches = [op.name for op in traced.graph.control_outputs]
        for i, x in enumerate(results):
            retval = graph.node.add(name=f"tfcl_result/{i}", op="_Retval", input=[x.name])
            retval.attr["T"].type, retval.attr["index"].i = x.dtype.as_datatype_enum, i
            retval.attr["_tfcl_whole"].b = True  # The pass then takes conditionals too.
            fetches.append(retval.name)
        graph = inline_calls(graph, fetches, with_control_flow=True)
        _prepare_for_grappler(graph, _default_device())
        graph = _run_grappler(graph, fetches, "dependency", with_graph_pass=True)

        retvals = {node.name: node.input[0] for node in graph.node if node.op == "_Retval"}
        self.outputs = [retvals[f"tfcl_result/{i}"] for i in range(len(traced.outputs))]
        self.nodes = [node for node in graph.node if node.op != "_Retval"]
        for node in self.nodes:
            if node.op == CLUSTER_OP:
                node.attr["dynamic"].b = dynamic
        self._versions = graph.versions

    @functools.cached_property
    def run(self) -> Callable[..., list[Any]]:
        """A concrete function that runs the clustered graph on the flattened arguments."""
        graph = GraphDef(node=self.nodes, versions=self._versions)
        names = {node.name for node in self.nodes}
        inputs, captured = self.inputs, self.captured
        outputs = [name if ":" in name else f"{name}:0" for name in self.outputs]

        def imported(*arguments: Any) -> Any:
            feeds = zip(inputs, [*arguments, *captured], strict=True)
            input_map = {f"{name}:0": tf.convert_to_tensor(x) for name, x in feeds if name in names}
            return tf.graph_util.import_graph_def(graph, input_map, outputs, name="program") or []

        function = tf.function(imported, autograph=False).get_concrete_function(*self.input_specs)
        return cast(Callable[..., list[Any]], function)
