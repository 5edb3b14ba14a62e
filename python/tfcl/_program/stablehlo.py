"""tfcl.compile() for StableHLO text, which becomes one custom op that holds the module."""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import tensorflow as tf

from tfcl import _plugin
from tfcl._op import CallPlan, Op
from tfcl._op.signature import Declaration, Signature
from tfcl._plugin import calls, custom_node
from tfcl._program import Program

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass
class Module:
    node: custom_node.Node
    inputs: Sequence[Any]
    outputs: Sequence[Any]


def parse(text: str | bytes) -> Module:
    data = text.encode(errors="replace") if isinstance(text, str) else text
    reply = calls.call("describe_module", *calls.with_length(data)).checked()
    specs, count = [spec for spec, _ in reply.tensors], len(reply.texts["input"])
    if len(specs) == count:
        raise tf.errors.InvalidArgumentError(None, None, "the module has no result")
    name = f"stablehlo_{hashlib.blake2b(data, digest_size=4).hexdigest()}"
    types = tuple(spec.dtype for spec in specs)
    node = custom_node.Node(
        name, types[:count], types[count:], "", module=data.decode(errors="replace")
    )
    return Module(node, specs[:count], specs[count:])


def _declarations(prefix: str, specs: Sequence[Any]) -> list[Declaration]:
    return [Declaration(spec.dtype.name, f"{prefix}{k}") for k, spec in enumerate(specs)]


class ModuleProgram(Program):
    """A compiled StableHLO module. Like any custom op, it needs no device if it has a fallback."""

    def __init__(
        self,
        module: Module,
        constants: Collection[int],
        bound: Mapping[int, Any],
        gradient: Callable[..., Any] | None,
        fallback: Callable[..., Any] | None,
    ) -> None:
        inputs, outputs = _declarations("x", module.inputs), _declarations("y", module.outputs)
        plan = CallPlan(module.node, shapes=[spec.shape for spec in module.outputs])
        signature = Signature(module.node.op, inputs, outputs, ())
        self._op = Op(signature, lambda *_: plan, gradient, fallback)
        self._module, self._constants, self._bound = module, constants, bound
        self.input_specs = tuple(module.inputs)
        self.output_specs = tuple(module.outputs) if len(outputs) > 1 else module.outputs[0]
        self._compiled, self._error = None, RuntimeError("TensorFlow has no OpenCL device")
        self._trace()

    def _trace(self) -> None:
        if _plugin.devices():
            super().__init__(self._op, self.input_specs, self._constants, self._bound)

    def set_gradient(self, fn: _Function) -> _Function:
        """See `Op.set_gradient`."""
        self._op.set_gradient(fn)
        self._trace()
        return fn

    def set_fallback(self, fn: _Function) -> _Function:
        """See `Op.set_fallback`."""
        self._op.set_fallback(fn)
        self._trace()
        return fn

    def _run(self, args: Sequence[Any]) -> Any:
        if self._compiled and custom_node.runs_on_device(self._module.node):
            return super()._run(args)
        return self._op(*args)
