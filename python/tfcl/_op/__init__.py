"""A custom op as Python calls it, whichever way it was defined."""

import functools
import sys
import warnings
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, cast

import tensorflow as tf

from tfcl import _plugin
from tfcl._op import gradients
from tfcl._op.gradients import Tensors
from tfcl._op.signature import Attributes, Signature, as_text, taking_attributes
from tfcl._plugin import custom_node

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass
class Plan:
    """One call."""

    node: custom_node.Node
    sizes: Sequence[Sequence[Any]] = ()
    """Per configuration of a kernel: the node's sizes, as numbers or scalar tensors."""
    shapes: Sequence[Any] = ()
    """What is known of the outputs' shapes. Needed only in a graph."""

    def size_tensor(self) -> Any:
        flat = [size for listed in self.sizes for size in listed]
        if any(map(tf.is_tensor, flat)):
            return tf.stack([tf.cast(size, tf.int32) for size in flat])
        return tf.constant(flat, tf.int32)


class Planner(Protocol):
    def __call__(self, inputs: Tensors, attributes: Attributes, /) -> Plan: ...


def apply(plan: Plan, inputs: Tensors) -> Tensors:
    return custom_node.apply(plan.node, inputs, plan.size_tensor())


# What runs an eager op on the device. tfcl.testing has another way.
runner: ContextVar[Callable[[Plan, Tensors], Tensors]] = ContextVar("runner", default=apply)

_latest: dict[str, "Op"] = {}


@functools.cache
def _warn_if_withdrawn() -> None:
    if _plugin.loaded().tfcl_python_has_withdrawn():
        warnings.warn(
            "tfcl's custom ops run their fallbacks, since TensorFlow has a GPU of its own. "
            "Set TFCL_DEVICES to use an OpenCL device.",
            stacklevel=1,
        )


def _specs(inputs: Tensors) -> list[Any]:
    return [tf.TensorSpec(x.shape, x.dtype.base_dtype) for x in inputs]


class Op:
    """Call it with the inputs, and any attributes by name. Several outputs come as a tuple."""

    def __init__(
        self,
        signature: Signature,
        plan: Planner,
        gradient: Callable[..., Any] | None = None,
        fallback: Callable[..., Any] | None = None,
    ) -> None:
        self.__name__ = self.name = signature.name
        self._signature = signature
        self._plan = plan
        self._gradient: Callable[[Sequence[Any], Attributes], Any] | None = None
        self._fallback: Callable[[Sequence[Any], Attributes], Any] | None = None
        if gradient is not None:
            self.set_gradient(gradient)
        if fallback is not None:
            self.set_fallback(fallback)
        _latest[self.name] = self
        if keras := sys.modules.get("keras"):
            keras.utils.register_keras_serializable("tfcl")(Op)

    def __repr__(self) -> str:
        inputs, outputs = as_text(self._signature.inputs), as_text(self._signature.outputs)
        return f"<tfcl.Op {self.name}({inputs}) -> ({outputs})>"

    def __deepcopy__(self, _memo: Any) -> "Op":
        return self  # As for a function.

    def set_gradient(self, fn: _Function) -> _Function:
        """`fn(inputs, outputs, grads)` takes three tuples and gives a gradient for each input.

        Like set_fallback(), this serves as a decorator, and does not change what has been traced.
        """
        self._gradient = taking_attributes(fn)
        return fn

    def set_fallback(self, fn: _Function) -> _Function:
        """`fn(*inputs)` computes the op in TensorFlow, wherever the kernel cannot run."""
        # A tf.function is unwrapped, since nested accumulators lose track of a tape round its call.
        is_traced = isinstance(fn, tf.types.experimental.PolymorphicFunction)
        self._fallback = fallback = taking_attributes(
            cast(Any, fn).python_function if is_traced else fn
        )

        def outputs(inputs: Tensors, attributes: Attributes) -> Tensors:
            return self._as_outputs(fallback(inputs, attributes), inputs)

        # Two, since differentiating a call adds results to its function.
        self._outputs = outputs
        self._called = tf.function(outputs)
        self._branch = tf.function(lambda inputs, sizes, attributes: outputs(inputs, attributes))
        return fn

    def get_config(self) -> dict[str, str]:
        """For Keras, which saves the op by name."""
        return {"name": self.name}

    @staticmethod
    def from_config(config: dict[str, str]) -> "Op":
        if config["name"] not in _latest:
            raise ValueError(f"define or load the custom op {config['name']} before this model")
        return _latest[config["name"]]

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        inputs, attributes = self._signature.bind(args, kwargs)
        outputs = gradients.attach(
            self.name, lambda xs: self._run(xs, attributes), inputs, self._backward(attributes)
        )
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _backward(self, attributes: Attributes) -> gradients.Gradient | None:
        if gradient := self._gradient:
            return lambda *tuples: gradient(tuples, attributes)
        if self._fallback:
            return gradients.through(functools.partial(self._fall_back, attributes=attributes))
        return None

    def _as_outputs(self, results: Any, inputs: Tensors) -> Tensors:
        listed = list(results) if isinstance(results, list | tuple) else [results]
        _, types = self._signature.types_for(inputs)
        if len(listed) != len(types):
            raise ValueError(
                f"the fallback of {self.name} gave {len(listed)} of {len(types)} outputs"
            )
        tensors = [
            tf.convert_to_tensor(y, dtype_hint=t) for y, t in zip(listed, types, strict=True)
        ]
        return tensors if self._signature.objection(inputs) else list(map(tf.cast, tensors, types))

    def _fall_back(self, inputs: Tensors, attributes: Attributes) -> Tensors:
        if tf.executing_eagerly():
            return self._outputs(inputs, attributes)
        traced = self._called.get_concrete_function(_specs(inputs), attributes)
        return list(traced(list(inputs), attributes))

    def _run(self, inputs: Tensors, attributes: Attributes) -> Tensors:
        objection = self._signature.objection(inputs)
        if objection and not self._fallback:
            raise TypeError(f"{objection}. A fallback would serve other types")
        if objection:
            return self._fall_back(inputs, attributes)
        plan = self._plan(inputs, attributes)
        if self._fallback:
            _warn_if_withdrawn()
        if tf.executing_eagerly():
            if custom_node.runs_on_device(plan.node):
                return runner.get()(plan, inputs)
            return self._fall_back(inputs, attributes) if self._fallback else apply(plan, inputs)
        if not self._fallback:
            outputs = apply(plan, inputs)
        else:
            sizes = tf.TensorSpec([None], tf.int32)
            traced = self._branch.get_concrete_function(_specs(inputs), sizes, attributes)
            outputs = custom_node.apply_or_call(plan.node, inputs, plan.size_tensor(), traced)
        for d, y, shape in zip(self._signature.outputs, outputs, plan.shapes, strict=False):
            if not y.shape.is_compatible_with(shape):
                raise ValueError(
                    f"{self.name}: {d.name} is {shape}, but the fallback's is {y.shape}"
                )
            y.set_shape(shape)
        return outputs
