"""Traces a block kernel's function, and writes the program that docs/formats.md describes.

In the traced graph, placeholders stand for the results of tfcl's own nodes.
"""

import linecache
import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.python.autograph.core import ag_ctx
from tensorflow.python.autograph.operators import variables
from tensorflow.python.framework.ops import get_default_graph
from tensorflow.python.ops import array_ops

from tfcl._op.block.language import Backend, Tiles, unconverted

_MAX_CONSTANT = 64
_LIBRARIES = {"tensorflow", "keras", "tf_keras"}
_PACKAGE = Path(__file__).parents[2]
_ADVICE = {
    "If": "a kernel has no `if` on a tensor; use tf.where",
    "While": "a kernel's loops run over tfcl.tiles() or a Python range",
    "PrintV2": "to print tiles, call the kernel's interpret()",
    "PartitionedCall": "a kernel cannot call a tf.function; call its python_function",
    "Case": "a kernel cannot call a custom op",
    "TfclCustom": "a kernel cannot call a custom op",
    "Placeholder": "a kernel cannot use a variable, or a tensor from outside; make it an input",
}


@dataclass(eq=False)
class Step:
    """A node of the program."""

    op: str
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    attributes: dict[str, Any]
    location: str
    start: "Step | None" = None
    """For the end of a loop."""


@dataclass
class Program:
    steps: list[Step]
    nodes: list[Any]
    results: list[Any]
    grid_steps: list[int]
    static_axes: set[tuple[int, int]]
    grid_axes: list[set[tuple[int, int]]] = field(default_factory=list)
    """Per axis of the grid: the inputs' axes whose sizes its length depends on."""

    def largest_step(self) -> Step:
        def weight(step: Step) -> int:
            tiles = (*step.inputs, *step.outputs)
            return sum(x.shape.num_elements() for x in tiles) * (4 if "MatMul" in step.op else 1)

        return max(self.steps, key=weight)


def place_of(fn: Callable[..., Any]) -> str:
    code = getattr(fn, "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else repr(fn)


def _location(op: Any) -> str:
    """The user's line that made the op."""
    for frame in reversed(list(op.traceback or ())):
        path = Path(frame.filename)
        if not (_LIBRARIES & set(path.parts) or path.is_relative_to(_PACKAGE)):
            line = linecache.getline(frame.filename, frame.lineno).strip()
            quoted = f": `{line}`" if line else ""
            return f"{frame.filename}:{frame.lineno}{quoted}"
    return str(op.name)


class _Tracer(Backend):
    def __init__(self, specs: Sequence[Any]) -> None:
        super().__init__(specs)
        self.graph = get_default_graph()
        self.own: dict[str, Step] = {}  # By the name of each placeholder.

    def _add(self, op: str, inputs: Sequence[Any], like: Sequence[Any], **attributes: Any) -> Step:
        if get_default_graph() is not self.graph:
            raise ValueError(f"{_ADVICE['If']}, and {_ADVICE['While']}")
        outputs = [array_ops.placeholder(x.dtype, x.shape) for x in like]
        step = Step(op, inputs, outputs, attributes, _location(outputs[0].op) if outputs else "")
        self.own.update((x.op.name, step) for x in outputs)
        return step

    def size(self, tensor: int, axis: int) -> Any:
        like = tf.TensorSpec([], tf.int32)
        return self._add("TfclSize", [], [like], input=tensor, axis=axis).outputs[0]

    def grid(self, extents: Sequence[Any]) -> list[Any]:
        like = [tf.TensorSpec([step] if step else [], tf.int32) for step in self.steps]
        self.grid_step = self._add("TfclGrid", extents, like, steps=self.steps)
        return list(self.grid_step.outputs)

    def load(self, tensor: int, indices: Sequence[Any]) -> Any:
        if not all(index.shape.is_fully_defined() for index in indices):
            raise ValueError("a tile's shape must be static; take its sizes from Python ints")
        like = tf.TensorSpec([n for x in indices for n in x.shape], self.specs[tensor].dtype)
        return self._add("TfclLoad", indices, [like], input=tensor).outputs[0]

    def iterate(self, _tiles: Tiles) -> Iterator[Any]:
        raise TypeError(
            "tfcl.tiles() must be the whole iterable of a `for` statement, in a function whose "
            "source Python can read: one in a file or a notebook"
        )

    def loop(self, tiles: Tiles, *statement: Any) -> None:
        extra_test, body, get_state, set_state, names, _ = statement
        if extra_test is not None:
            raise ValueError(
                "a loop over tiles has no `break` or `return`; compute its stop instead"
            )
        initial = list(get_state())
        for name, x in zip(names, initial, strict=True):
            if isinstance(x, variables.Undefined):
                raise ValueError(f"set {name} before the loop, which changes it")
        indices = tf.TensorSpec([tiles.size], tf.int32)
        if any(isinstance(x, numbers.Number) for x in initial):
            # A number takes the shape and type that one iteration gives it. This one is dropped.
            body(tf.zeros(indices.shape, tf.int32))
            for k, (x, y) in enumerate(zip(initial, get_state(), strict=True)):
                if isinstance(x, numbers.Number) and tf.is_tensor(y):
                    initial[k] = tf.constant(x, y.dtype, y.shape)
        flat = [tf.convert_to_tensor(x) for x in tf.nest.flatten(initial)]
        start = self._add(
            "TfclLoop", [tiles.start, tiles.stop, *flat], [indices, *flat], step=tiles.size
        )
        set_state(tf.nest.pack_sequence_as(initial, list(start.outputs[1:])))
        body(start.outputs[0])
        updated = [tf.convert_to_tensor(y) for y in tf.nest.flatten(list(get_state()))]
        labels = [name for name, x in zip(names, initial, strict=True) for _ in tf.nest.flatten(x)]
        for name, x, y in zip(labels, flat, updated, strict=True):
            if x.dtype != y.dtype or x.shape != y.shape:
                raise ValueError(
                    f"the loop turns {name} from {x.dtype.name}{x.shape} into "
                    f"{y.dtype.name}{y.shape}; start it as the latter, or as a Python number"
                )
        end = self._add("TfclEndLoop", updated, flat)
        end.start = start
        set_state(tf.nest.pack_sequence_as(initial, list(end.outputs)))

    def _step_of(self, op: Any) -> Step:
        if op.name not in self.own:
            attributes = {k: v for k, v in op.node_def.attr.items() if not k.startswith("_")}
            self.own[op.name] = Step(op.type, op.inputs, op.outputs, attributes, _location(op))
        return self.own[op.name]

    def steps_behind(self, tensors: Sequence[Any]) -> list[Step]:
        """In the order of tracing, in which loops nest."""
        needed: set[Step] = set()
        pending = list(tensors)
        while pending:
            step = self._step_of(pending.pop().op)
            if step not in needed:
                needed.add(step)
                pending += [*step.inputs, *(step.start.outputs if step.start else ())]
        ordered = (self.own.get(op.name) for op in self.graph.get_operations())
        return [step for step in dict.fromkeys(ordered) if step in needed]

    def inline_captures(self) -> None:
        for value, placeholder in self.graph.captures:
            if value.dtype != tf.resource and not tf.is_symbolic_tensor(value):
                step = self._step_of(placeholder.op)
                step.op = "Const"
                step.attributes = {
                    "dtype": step.attributes["dtype"],
                    "value": AttrValue(tensor=tf.make_tensor_proto(value.numpy())),
                }


def _problem_with(step: Step) -> str | None:
    if advice := _ADVICE.get(step.op.removeprefix("Stateless").removeprefix("Stateful")):
        return advice
    if not all(x.shape.is_fully_defined() for x in step.outputs):
        return "a tile's shape must be static; take its sizes from Python ints"
    if step.op == "Const" and step.outputs[0].shape.num_elements() > _MAX_CONSTANT:
        tensor = step.attributes["value"].tensor
        elements = tf.make_ndarray(tensor)
        if elements.tobytes() != elements.flat[0].tobytes() * elements.size:
            return f"a constant has over {_MAX_CONSTANT} different elements; make it an input"
        tensor.CopyFrom(
            tf.make_tensor_proto(elements.flat[0], step.outputs[0].dtype, elements.shape)
        )
    return None


def _node_defs(steps: Sequence[Step]) -> list[Any]:
    sources = {x.name: f"{n}:{k}" for n, s in enumerate(steps) for k, x in enumerate(s.outputs)}
    nodes = []
    for step in steps:
        if problem := _problem_with(step):
            raise ValueError(f"{step.location}: {problem}")
        node = NodeDef(op=step.op, input=[sources[x.name] for x in step.inputs])
        for name, value in step.attributes.items():
            if isinstance(value, int):
                node.attr[name].i = value
            elif isinstance(value, list):
                node.attr[name].list.i.extend(value)
            else:
                node.attr[name].CopyFrom(value)
        nodes.append(node)
    return nodes


def check_results(fn: Callable[..., Any], steps: Sequence[int], results: Sequence[Any]) -> None:
    if not steps:
        raise ValueError(f"{place_of(fn)}: a block kernel must call tfcl.grid()")
    sizes = [step for step in steps if step]
    for k, y in enumerate(results):
        shape = list(y.shape)
        if (
            len(shape) < len(sizes)
            or any(n not in (1, size) for n, size in zip(shape, sizes, strict=False))
            or not math.prod(shape)
        ):
            raise ValueError(
                f"{place_of(fn)}: result {k} has the shape {shape}, and must start with the grid's "
                f"tile {sizes}, or with 1 in place of a size for one value per tile"
            )


def as_tiles(fn: Callable[..., Any], results: Sequence[Any]) -> list[Any]:
    if not results or any(y is None for y in results):
        raise TypeError(f"{place_of(fn)}: a block kernel returns a tile of each output")
    return [tf.convert_to_tensor(y) for y in results]


def trace(fn: Callable[..., Any], specs: Sequence[Any], parameters: dict[str, Any]) -> Program:
    traced: list[Any] = []

    @unconverted
    def run() -> None:
        tracer = _Tracer(specs)
        converted = tf.__internal__.autograph.tf_convert(fn, enabled)
        traced[:] = tracer, as_tiles(fn, tracer.run(converted, parameters))

    enabled = ag_ctx.ControlStatusCtx(ag_ctx.Status.ENABLED)
    with tf.init_scope():
        function = tf.function(run).get_concrete_function()
    tracer, results = traced
    for effect in function.graph.get_operations():
        if effect.type == "PrintV2":
            raise ValueError(f"{_location(effect)}: {_ADVICE[effect.type]}")
    tracer.inline_captures()
    grid = [tracer.grid_step.outputs[0]] if tracer.steps else []
    steps = tracer.steps_behind([*grid, *results])
    steps.append(Step("TfclReturn", results, [], {}, place_of(fn)))
    program = Program(steps, _node_defs(steps), results, tracer.steps, tracer.static_axes)
    check_results(fn, tracer.steps, results)
    for extent in tracer.grid_step.inputs:
        sizes = (s.attributes for s in tracer.steps_behind([extent]) if s.op == "TfclSize")
        program.grid_axes.append({(size["input"], size["axis"]) for size in sizes})
    return program
