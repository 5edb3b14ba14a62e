"""Custom ops. `Op` is the callable that every way of defining one returns.

Keras files record the module path of `Op`, so the class must stay in this module.
"""

import functools
import sys
import warnings
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import tensorflow as tf

from tfcl import _plugin
from tfcl._op import gradients
from tfcl._op.gradients import Tensors
from tfcl._op.signature import Attributes, Signature, as_text, with_attributes
from tfcl._plugin import custom_node

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass
class CallPlan:
    """The node, launch sizes and output shapes for one call of a custom op."""

    node: custom_node.Node
    sizes: Sequence[Sequence[Any]] = ()
    """For each kernel config: its buffer shapes, grid and work-group size, as ints or scalars."""
    shapes: Sequence[Any] = ()
    """The static shapes of the outputs. Needed only in a graph."""

    def size_tensor(self) -> Any:
        flat = [size for config_sizes in self.sizes for size in config_sizes]
        if any(map(tf.is_tensor, flat)):
            return tf.stack([tf.cast(size, tf.int32) for size in flat])
        return tf.constant(flat, tf.int32)


Planner = Callable[[Tensors, Attributes], CallPlan]


def apply(plan: CallPlan, inputs: Tensors) -> Tensors:
    return custom_node.apply(plan.node, inputs, plan.size_tensor())


# Runs an eager op on the device. tfcl.testing replaces it to add guard regions.
runner: ContextVar[Callable[[CallPlan, Tensors], Tensors]] = ContextVar("runner", default=apply)

_ops_by_name: dict[str, "Op"] = {}


@functools.cache
def _warn_if_withdrawn() -> None:
    if _plugin.library().tfcl_python_has_withdrawn():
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
        planner: Planner,
        gradient: Callable[..., Any] | None = None,
        fallback: Callable[..., Any] | None = None,
    ) -> None:
        self.__name__ = self.name = signature.name
        self._signature = signature
        self._planner = planner
        self._gradient: Callable[[Sequence[Any], Attributes], Any] | None = None
        self._fallback: Callable[[Sequence[Any], Attributes], Any] | None = None
        if gradient is not None:
            self.set_gradient(gradient)
        if fallback is not None:
            self.set_fallback(fallback)
        _ops_by_name[self.name] = self
        if keras := sys.modules.get("keras"):
            keras.utils.register_keras_serializable("tfcl")(type(self))

    def __repr__(self) -> str:
        inputs, outputs = as_text(self._signature.inputs), as_text(self._signature.outputs)
        return f"<tfcl.Op {self.name}({inputs}) -> ({outputs})>"

    def __deepcopy__(self, _memo: Any) -> "Op":
        return self  # Ops are shared, as Python functions are.

    def set_gradient(self, fn: _Function) -> _Function:
        """`fn(inputs, outputs, grads)` takes three tuples and returns a gradient for each input.

        Like set_fallback(), this works as a decorator, and does not affect existing traces.
        """
        self._gradient = with_attributes(
            fn, f"the gradient of {self.name}", ["inputs", "outputs", "grads"]
        )
        return fn

    def set_fallback(self, fn: _Function) -> _Function:
        """`fn(*inputs)` computes the op in TensorFlow, wherever the kernel cannot run."""
        # Unwrap a tf.function: nested accumulators lose track of a tape around its call.
        is_traced = isinstance(fn, tf.types.experimental.PolymorphicFunction)
        plain = cast(Any, fn).python_function if is_traced else fn
        self._fallback = fallback = with_attributes(
            plain, f"the fallback of {self.name}", self._signature.input_names
        )

        def outputs(inputs: Tensors, attributes: Attributes) -> Tensors:
            return self._convert_fallback_results(fallback(inputs, attributes), inputs, attributes)

        # Two tf.functions, because differentiating a call adds outputs to the function called.
        self._eager_fallback = outputs
        self._fallback_function = tf.function(outputs)
        self._branch = tf.function(lambda inputs, sizes, attributes: outputs(inputs, attributes))
        return fn

    def get_config(self) -> dict[str, str]:
        """Lets Keras serialize the op, by name only."""
        return {"name": self.name}

    @staticmethod
    def from_config(config: dict[str, str]) -> "Op":
        if config["name"] not in _ops_by_name:
            raise ValueError(f"define or load the custom op {config['name']} before this model")
        return _ops_by_name[config["name"]]

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        inputs, attributes = self._signature.bind(args, kwargs)
        outputs = gradients.attach(
            self.name, lambda xs: self._run(xs, attributes), inputs, self._grad_fn(attributes)
        )
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _grad_fn(self, attributes: Attributes) -> gradients.Gradient | None:
        if gradient := self._gradient:
            return lambda *tuples: gradient(tuples, attributes)
        if self._fallback:
            return gradients.autodiff(functools.partial(self._run_fallback, attributes=attributes))
        return None

    def _output_types(self, inputs: Tensors, _attributes: Attributes) -> Sequence[Any] | None:
        """Returns None if only the fallback knows them."""
        return self._signature.resolve_types(inputs)[1]

    def _output_name(self, k: int) -> str:
        declared = self._signature.outputs
        return declared[k].name if declared else f"result {k}"

    def _convert_fallback_results(
        self, results: Any, inputs: Tensors, attributes: Attributes
    ) -> Tensors:
        outputs = list(results) if isinstance(results, list | tuple) else [results]
        types = self._output_types(inputs, attributes) or [None] * len(outputs)
        if len(outputs) != len(types):
            raise ValueError(
                f"the fallback of {self.name} gave {len(outputs)} of {len(types)} outputs"
            )
        tensors = [
            tf.convert_to_tensor(y, dtype_hint=t) for y, t in zip(outputs, types, strict=True)
        ]
        return tensors if self._signature.type_error(inputs) else list(map(tf.cast, tensors, types))

    def _run_fallback(self, inputs: Tensors, attributes: Attributes) -> Tensors:
        if tf.executing_eagerly():
            return self._eager_fallback(inputs, attributes)
        traced = self._fallback_function.get_concrete_function(_specs(inputs), attributes)
        return list(traced(list(inputs), attributes))

    def _run(self, inputs: Tensors, attributes: Attributes) -> Tensors:
        type_error = self._signature.type_error(inputs)
        if type_error and not self._fallback:
            raise TypeError(f"{type_error}. Add a fallback to support other types")
        if type_error:
            return self._run_fallback(inputs, attributes)
        plan = self._planner(inputs, attributes)
        if self._fallback:
            _warn_if_withdrawn()
        if tf.executing_eagerly():
            if custom_node.runs_on_device(plan.node):
                return runner.get()(plan, inputs)
            return self._run_fallback(inputs, attributes) if self._fallback else apply(plan, inputs)
        if not self._fallback:
            outputs = apply(plan, inputs)
        else:
            sizes = tf.TensorSpec([None], tf.int32)
            traced = self._branch.get_concrete_function(_specs(inputs), sizes, attributes)
            outputs = custom_node.apply_with_fallback(plan.node, inputs, plan.size_tensor(), traced)
        for k, (y, shape) in enumerate(zip(outputs, plan.shapes, strict=False)):
            if not y.shape.is_compatible_with(shape):
                name = self._output_name(k)
                raise ValueError(f"{self.name}: {name} is {shape}, but the fallback's is {y.shape}")
            y.set_shape(shape)
        return outputs
