"""tfcl.block(): custom ops that are written as TensorFlow ops on tiles.

Keras files record the module path of `BlockOp`, so the class must stay in this module.
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, overload

import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef

from tfcl._op import CallPlan, Op
from tfcl._op.block import interpreter, tracing
from tfcl._op.gradients import Tensors
from tfcl._op.signature import Attributes, Declaration, Signature, parse_types
from tfcl._plugin import calls, custom_node

Function = Callable[..., Any]


@dataclass(frozen=True)
class _BlockSignature(Signature):
    """Its attributes are the function's keyword-only parameters, and may have any type."""

    tuned: frozenset[str] = frozenset()

    def bind_attributes(self, given: dict[str, Any]) -> Attributes:
        values = {d.name: given.pop(d.name, d.default) for d in self.attributes}
        unset = {name for name, value in values.items() if value is inspect.Parameter.empty}
        for name in unset - self.tuned:
            raise TypeError(f"{self.name} needs the attribute {name}")
        for name, value in values.items():
            if tf.is_tensor(value) or not _is_hashable(value):
                raise TypeError(
                    f"{self.name}: {name} must be hashable, such as a number or a tuple"
                )
        return {name: value for name, value in values.items() if name not in unset}


def _is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


@dataclass
class _Trace:
    node: custom_node.Node
    programs: Sequence[tracing.Program]
    static_sizes: Mapping[tuple[int, int], int]

    def suits(self, inputs: Tensors) -> bool:
        return all(inputs[k].shape[axis] == n for (k, axis), n in self.static_sizes.items())

    def lower(self, inputs: Tensors, fits: bool) -> calls.Reply:
        """Has the plugin lower the programs. An unknown size counts as 1."""
        infos = [
            calls.tensor_info(x.dtype, [n if n is not None else 1 for n in x.shape]) for x in inputs
        ]
        node = calls.with_length(custom_node.serialize(self.node))
        return calls.call("lower_block", *node, *calls.with_count(infos), fits)

    def check(self, inputs: Tensors) -> None:
        reply = self.lower(inputs, True)
        if reply.code:
            steps = [step for program in self.programs for step in program.steps]
            failed = reply.texts.get("node")
            step = steps[int(failed[0])] if failed else self.programs[-1].largest_step()
            raise ValueError(f"{step.location}: {reply.texts['error'][0]}")

    def output_shapes(self, inputs: Tensors) -> list[Any]:
        shapes = [spec.shape.as_list() for spec, _ in self.lower(inputs, False).checked().tensors]
        for d, axes in enumerate(self.programs[0].grid_axes):
            if any(inputs[k].shape[axis] is None for k, axis in axes):
                for shape in shapes:
                    shape[d] = None
        return shapes


class BlockOp(Op):
    """What tfcl.block() makes of a function."""

    def __init__(
        self,
        fn: Function,
        configs: Sequence[Mapping[str, Any]],
        gradient: Function | None,
        fallback: Function | None,
        types: Any,
    ) -> None:
        self._function, self._configs = fn, configs or [{}]
        self._traces: dict[Any, list[_Trace]] = {}
        super().__init__(_signature_of(fn, self._configs, types), self._plan, gradient, fallback)
        self.__doc__ = fn.__doc__

    def __repr__(self) -> str:
        return f"<tfcl.Op {self.name}{inspect.signature(self._function)}>"

    def interpret(self, *args: Any, **kwargs: Any) -> Any:
        """Runs the function as plain TensorFlow, tile by tile, in its first configuration."""
        inputs, attributes = self._signature.bind(args, kwargs)
        with tf.device("/device:CPU:0"):
            outputs = interpreter.interpret(
                self._function, inputs, self.configurations(attributes)[0]
            )
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def configurations(self, attributes: Attributes) -> list[dict[str, Any]]:
        """A parameter that a call gives is not tuned."""
        merged = [{**config, **attributes} for config in self._configs]
        return [config for k, config in enumerate(merged) if config not in merged[:k]]

    def _output_types(self, inputs: Tensors, attributes: Attributes) -> Sequence[Any] | None:
        return (
            None
            if self._signature.type_error(inputs)
            else self._trace(inputs, attributes).node.Tout
        )

    def _trace(self, inputs: Tensors, attributes: Attributes) -> _Trace:
        if any(x.shape.rank is None for x in inputs):
            raise ValueError("a kernel's inputs must have a known rank: use tf.ensure_shape")
        key = (
            *((x.dtype, x.shape.rank) for x in inputs),
            *((k, type(v), v) for k, v in attributes.items()),
        )
        traces = self._traces.setdefault(key, [])
        if found := next((trace for trace in traces if trace.suits(inputs)), None):
            return found
        specs = [tf.TensorSpec(x.shape, x.dtype.base_dtype) for x in inputs]
        programs = [
            tracing.trace(self._function, specs, c) for c in self.configurations(attributes)
        ]
        graph = GraphDef(node=[node for p in programs for node in p.nodes])
        node = custom_node.Node(
            self.name,
            tuple(x.dtype for x in specs),
            tuple(y.dtype for y in programs[0].results),
            "",
            programs=graph.SerializeToString(deterministic=True),
        )
        sizes = {(k, d): specs[k].shape[d] for p in programs for k, d in p.static_axes}
        trace = _Trace(node, programs, sizes)
        trace.check(specs)
        traces.append(trace)
        return trace

    def _plan(self, inputs: Tensors, attributes: Attributes) -> CallPlan:
        trace = self._trace(inputs, attributes)
        return CallPlan(
            trace.node, shapes=() if tf.executing_eagerly() else trace.output_shapes(inputs)
        )


def _signature_of(fn: Function, configs: Sequence[Mapping[str, Any]], types: Any) -> Signature:
    parameters = inspect.signature(fn).parameters.values()
    inputs = [p for p in parameters if p.kind is not p.KEYWORD_ONLY]
    if not 1 <= len(inputs) <= 16 or any(
        p.kind > p.POSITIONAL_OR_KEYWORD or p.default is not p.empty for p in inputs
    ):
        raise TypeError(
            f"{tracing.place_of(fn)}: a block kernel takes 1 to 16 tensors, and after a * its "
            "attributes and tile sizes"
        )
    defaults = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}
    tuned = frozenset(configs[0])
    for config in configs:
        if set(config) != tuned or not tuned <= set(defaults):
            raise TypeError(
                f"{tracing.place_of(fn)}: each config must set the same parameters, and those must "
                "come after a * in the function"
            )
    return _BlockSignature(
        fn.__name__.strip("<>").encode("ascii", "ignore").decode() or "block",
        [Declaration(f"T{k}", p.name) for k, p in enumerate(inputs)],
        (),
        [
            Declaration("", name, default=inspect.Parameter.empty if name in tuned else value)
            for name, value in defaults.items()
        ],
        parse_types(types),
        tuned,
    )


@overload
def block(fn: Function, /) -> BlockOp: ...
@overload
def block(
    *,
    configs: Iterable[Mapping[str, Any]] = (),
    gradient: Function | None = None,
    fallback: Function | None = None,
    types: Any = None,
) -> Callable[[Function], BlockOp]: ...
def block(
    fn: Function | None = None,
    /,
    *,
    configs: Iterable[Mapping[str, Any]] = (),
    gradient: Function | None = None,
    fallback: Function | None = None,
    types: Any = None,
) -> Any:
    """Makes an op of a function that computes one tile of each output, with TensorFlow's ops.

        @tfcl.block
        def add(x, y):
            i = tfcl.grid((x.size(0), 1024))
            return x[i] + y[i]

    docs/block-kernels.md is the tutorial and the reference.
    """
    make = functools.partial(
        BlockOp, configs=list(configs), gradient=gradient, fallback=fallback, types=types
    )
    return make if fn is None else make(fn)
