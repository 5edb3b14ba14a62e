"""Rewrites functions that were traced for XLA into ones that the graph pass can compile.

Their calls are inlined and their control flow is lowered, as in any tf.function. An op that only
XLA can run becomes a call of its own, which XLA compiles for the CPU. In any function, a StableHLO
module that tfcl can read becomes a custom op.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.core.framework import function_pb2, op_def_pb2
from tensorflow.python.framework import kernels, op_def_registry

from tfcl._plugin import custom_node
from tfcl._plugin.graph_pass import lower_control_flow
from tfcl._xla_rewrite import call_module, xla_random

XLA_CLUSTER_ATTR = "_xla_compile_id"
"""The attribute that marks the nodes created by tf.xla.experimental.compile."""
_MUST_COMPILE = "_XlaMustCompile"
_PHILOX, _THREEFRY, _AUTO_SELECT = 1, 2, 3  # Values of tf.random.Algorithm.


def _requires_xla(function_or_node: Any) -> bool:
    return _MUST_COMPILE in function_or_node.attr and bool(function_or_node.attr[_MUST_COMPILE].b)


@functools.cache
def _function_attrs(op: str) -> list[str]:
    op_def = op_def_registry.get(op)
    return [a.name for a in op_def.attr if a.type.endswith(("func", "func)"))] if op_def else []


@functools.cache
def _takes_indices(op: str) -> bool:
    inputs = getattr(op_def_registry.get(op), "input_arg", ())
    return any(arg.name in ("indices", "labels", "segment_ids") for arg in inputs)


def _callees(node: Any) -> Iterator[Any]:
    for key in _function_attrs(node.op):
        if key in node.attr:
            value = node.attr[key]
            yield from (f for f in (value.func, *value.list.func) if f.name)


@functools.cache
def _kernels(op: str) -> Any:
    return kernels.get_registered_kernels_for_op(op).kernel


def _has_non_xla_kernel(node: Any) -> bool:
    def allows(constraint: Any) -> bool:
        if constraint.name not in node.attr:
            return True
        value = node.attr[constraint.name]
        return {value.type, *value.list.type} <= {0, *constraint.allowed_values.list.type}

    candidates = (k for k in _kernels(node.op) if k.device_type in ("CPU", "OCL", "DEFAULT"))
    return any(all(map(allows, kernel.constraint)) for kernel in candidates)


def _attr(node: Any, name: str) -> Any:
    """Returns a node's attribute, or else its default, which a SavedModel omits."""
    if name in node.attr:
        return node.attr[name]
    return next(a.default_value for a in op_def_registry.get(node.op).attr if a.name == name)


def _arg_types(arg: Any, node: Any) -> list[int]:
    """Returns the dtypes of the tensors that make up one argument of a node."""
    if arg.type_list_attr:
        return list(_attr(node, arg.type_list_attr).list.type)
    count: int = _attr(node, arg.number_attr).i if arg.number_attr else 1
    return [arg.type or _attr(node, arg.type_attr).type] * count


def _rng_algorithm(node: Any, nodes: dict[str, Any]) -> int | None:
    """Returns the `alg` input of a random op, if it is a constant."""
    for arg, name in zip(op_def_registry.get(node.op).input_arg, node.input, strict=False):
        if arg.name == "alg":
            source = nodes.get(name.partition(":")[0])
            while source is not None and source.op in ("Cast", "Identity"):
                source = nodes.get(source.input[0].partition(":")[0])
            if source is not None and source.op == "Const":
                return int(tf.make_ndarray(source.attr["value"].tensor).flat[0])
    return None


def _is_constant_folded(node: Any, nodes: dict[str, Any]) -> bool:
    """Whether TensorFlow would constant-fold the node, with its own kernels, before XLA sees it."""
    pending = [node]
    seen: set[str] = set()
    while pending:
        node = pending.pop()
        op_def = node and op_def_registry.get(node.op)
        if not op_def or op_def.is_stateful or node.op.startswith("StatelessRandomGet"):
            return False
        sources = {name.partition(":")[0] for name in node.input if name[0] != "^"} - seen
        seen |= sources
        pending += map(nodes.get, sources)
    return True


def _is_philox_float_op(node: Any, nodes: dict[str, Any]) -> bool:
    """Whether XLA would convert Philox bits to floats for this node."""
    return (
        node.op in xla_random.OPS
        and _attr(node, "dtype").type in xla_random.TYPES
        and _rng_algorithm(node, nodes) in (_PHILOX, _AUTO_SELECT)
        and not _is_constant_folded(node, nodes)
    )


def _is_xla_only(node: Any, nodes: dict[str, Any]) -> bool:
    op_def = op_def_registry.get(node.op)
    if not op_def or not _kernels(node.op) or any(a.type == tf.resource for a in op_def.input_arg):
        return False
    if node.op == "StatelessMultinomial":  # Its non-XLA kernel draws different numbers.
        return not _is_constant_folded(node, nodes)
    return not _has_non_xla_kernel(node) or _rng_algorithm(node, nodes) == _THREEFRY


def _replace_with_call(node: Any, signature: Any, renamed: dict[str, str]) -> None:
    for k, tensor in enumerate(_output_types(node)):
        renamed[tensor] = f"{node.name}:output:{k}"
    node.op = "StatefulPartitionedCall" if signature.is_stateful else "PartitionedCall"
    node.ClearField("attr")
    node.attr["f"].func.name = signature.name
    for key, args in ("Tin", signature.input_arg), ("Tout", signature.output_arg):
        node.attr[key].list.type.extend(arg.type for arg in args)


def _output_types(node: Any) -> dict[str, int]:
    """Maps the names that a node's outputs have in a FunctionDef to their dtypes."""
    return {
        f"{node.name}:{arg.name}:{i}": dtype
        for arg in op_def_registry.get(node.op).output_arg
        for i, dtype in enumerate(_arg_types(arg, node))
    }


def _outline(node: Any, name: str) -> Any:
    """Returns a function that runs a copy of the node."""
    op_def = op_def_registry.get(node.op)
    function = function_pb2.FunctionDef(node_def=[node])
    signature, inner = function.signature, function.node_def[0]
    signature.name, signature.is_stateful, inner.device = name, op_def.is_stateful, ""
    for k, dtype in enumerate(t for arg in op_def.input_arg for t in _arg_types(arg, node)):
        signature.input_arg.add(name=f"tfcl_input_{k}", type=dtype)
    inner.input[:] = [arg.name for arg in signature.input_arg]
    for k, (tensor, dtype) in enumerate(_output_types(node).items()):
        function.ret[signature.output_arg.add(name=f"tfcl_output_{k}", type=dtype).name] = tensor
    return function


def _outline_for_xla(node: Any, name: str, renamed: dict[str, str]) -> Any:
    """Replaces the node with a call that XLA compiles for the CPU. Returns the new callee."""
    function = _outline(node, name)
    _replace_with_call(node, function.signature, renamed)
    node.device = "/device:CPU:0"
    node.attr[_MUST_COMPILE].b = True
    function.attr[_MUST_COMPILE].b = function.attr["_noinline"].b = True
    return function


def _add_int32(function: Any, name: str, value: Any) -> str:
    constant = function.node_def.add(name=name, op="Const")
    constant.attr["dtype"].type = tf.int32.as_datatype_enum
    constant.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value, tf.int32))
    return f"{name}:output:0"


def _replace_with_custom_op(
    function: Any, node: Any, name: str, custom: custom_node.Node, leading: list[int]
) -> Any:
    """Gives the node the form of custom_node.apply_with_fallback(). Returns the new fallback."""
    fallback = _outline(node, name)
    arguments, int32 = fallback.signature.input_arg, tf.int32.as_datatype_enum
    first = [_add_int32(function, f"{node.name}/tfcl_{k}", x) for k, x in enumerate([0, *leading])]
    sizes = _add_int32(function, f"{node.name}/tfcl_sizes", [])
    node.input[:] = [*first, *node.input[: len(arguments)], sizes, *node.input[len(arguments) :]]
    for k in range(len(leading)):
        arguments.insert(0, op_def_pb2.OpDef.ArgDef(name=f"tfcl_unused_{k}", type=int32))
    arguments.add(name="tfcl_sizes", type=int32)
    shapes = list(node.attr["Sout"].list.shape)
    node.op = "StatelessCase"
    node.ClearField("attr")
    node.attr["Tin"].list.type.extend(arg.type for arg in arguments)
    node.attr["Tout"].list.type.extend(arg.type for arg in fallback.signature.output_arg)
    node.attr["branches"].list.func.add(name=name)
    node.attr["output_shapes"].list.shape.extend(shapes)
    node.attr[custom_node.NODE_ATTR].s = custom_node.serialize(custom)
    return fallback


def _replace_with_identity(node: Any, renamed: dict[str, str]) -> None:
    renamed.update(dict.fromkeys(_output_types(node), f"{node.name}:output:0"))
    node.op = "Identity"
    node.attr.pop("message", None)


def _replace_with_no_op(node: Any) -> None:
    node.op = "NoOp"
    node.input[:] = [name for name in node.input if name.startswith("^")]
    node.ClearField("attr")


def _stays_with_xla(call: Any) -> bool:
    """Whether an XLA call is pinned to the CPU and takes no variable that might be elsewhere."""
    on_cpu = "device:CPU" in call.device and _requires_xla(call)
    return on_cpu and "Tin" in call.attr and tf.resource not in call.attr["Tin"].list.type


class _Rewriter:
    def __init__(self, root: str, get_function_def: Callable[[str], Any]) -> None:
        self.root, self.get_function_def = root, get_function_def
        self.new_functions: list[Any] = []
        self.names: dict[tuple[str, bool], str] = {}

    def new_name(self, name: str) -> str:
        return f"{name}_copy_{len(self.new_functions)}_for{self.root}"

    def rewritten_name(self, name: str, in_xla: bool) -> str:
        """Returns the function to call instead of `name`. `in_xla` describes the call site."""
        if (name, in_xla) not in self.names:
            self.names[name, in_xla] = name  # A function may call itself.
            function = self.get_function_def(name)
            if "_tf_data_function" not in function.attr and self.rewrite(function, in_xla):
                function.signature.name = self.names[name, in_xla] = self.new_name(name)
                self.new_functions.append(function)
        return self.names[name, in_xla]

    def rewrite(self, function: Any, in_xla: bool) -> bool:
        """Rewrites the function in place, and returns whether it changed."""
        if _requires_xla(function):
            in_xla = True
            del function.attr[_MUST_COMPILE]
            function.attr.pop("_noinline", None)
        nodes = {node.name: node for node in function.node_def}
        renamed: dict[str, str] = {}
        changed = in_xla
        for node in list(function.node_def):
            for_xla = in_xla or XLA_CLUSTER_ATTR in node.attr or node.op == "XlaClusterOutput"
            for callee in _callees(node):
                if not _stays_with_xla(node):
                    before = callee.name
                    callee.name = self.rewritten_name(before, for_xla or _requires_xla(node))
                    changed |= callee.name != before
                    node.attr.pop(_MUST_COMPILE, None)
            if node.op == call_module.OP and (module := call_module.read(node)):
                name = self.new_name(node.op)
                self.new_functions.append(_replace_with_custom_op(function, node, name, *module))
                changed = True
            elif for_xla:
                self.rewrite_node(node, nodes, renamed)
                changed = True
        for node in function.node_def if renamed else ():
            node.input[:] = [renamed.get(name, name) for name in node.input]
        for key, name in list(function.ret.items()):
            function.ret[key] = renamed.get(name, name)
        return changed

    def rewrite_node(self, node: Any, nodes: dict[str, Any], renamed: dict[str, str]) -> None:
        node.attr.pop(XLA_CLUSTER_ATTR, None)
        if lower_control_flow(node):
            return
        if node.op == "Assert":  # XLA ignores Assert and CheckNumerics.
            _replace_with_no_op(node)
        elif node.op in ("CheckNumerics", "CheckNumericsV2", "XlaClusterOutput"):
            _replace_with_identity(node, renamed)
        elif _is_philox_float_op(node, nodes):
            types = (tf.as_dtype(_attr(node, key).type) for key in ("dtype", "Tshape"))
            draw = xla_random.function_for(node.op, *types)
            _replace_with_call(node, draw.function_def.signature, renamed)
        elif _is_xla_only(node, nodes):
            self.new_functions.append(_outline_for_xla(node, self.new_name(node.op), renamed))
        elif _takes_indices(node.op):  # XLA does not report out-of-range indices.
            node.attr["_tfcl_unchecked"].b = True


def rewrite_functions(name: str, get_function_def: Callable[[str], Any]) -> list[Any]:
    """Returns the FunctionDefs that replace a function and its callees, its own being the last.

    The list is empty if none of them involves XLA. `get_function_def` must return a fresh copy.
    """
    rewriter = _Rewriter(name, get_function_def)
    rewriter.rewritten_name(name, in_xla=False)
    return rewriter.new_functions
