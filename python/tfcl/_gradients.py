"""Attaches a gradient to a custom op's results."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import record

Tensors = Sequence[Any]
Gradient = Callable[[Tensors, Tensors, Tensors], Any]


def is_differentiable(x: Any) -> bool:
    return bool(x.dtype.is_floating or x.dtype.is_complex)


def through(forward: Callable[[Tensors], Tensors]) -> Gradient:
    """The gradient of a function of TensorFlow ops, which runs again for it."""

    def gradient(inputs: Tensors, _outputs: Tensors, grads: Tensors) -> Any:
        # One tensor may be several of the inputs.
        sources = {k: tf.identity(x) for k, x in enumerate(inputs) if is_differentiable(x)}
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(sources)
            results = forward([sources.get(k, x) for k, x in enumerate(inputs)])
        kept = [k for k, y in enumerate(results) if is_differentiable(y)]
        found = tape.gradient([results[k] for k in kept], sources, [grads[k] for k in kept])
        return [found.get(k) for k in range(len(inputs))]

    return gradient


def _fitted(grad: Any, x: Any) -> Any:
    """Sums a gradient over the axes along which its input was broadcast."""
    if not is_differentiable(x):
        return None
    if grad is None:
        return tf.zeros_like(x)
    grad = tf.cast(tf.convert_to_tensor(grad, dtype_hint=x.dtype), x.dtype)
    if x.shape.is_fully_defined() and grad.shape == x.shape:
        return tf.identity(grad)  # It may be a tensor of the forward graph, which this captures.
    axes = tf.raw_ops.BroadcastGradientArgs(s0=tf.shape(x), s1=tf.shape(grad))[0]
    return tf.reshape(tf.reduce_sum(grad, axes), tf.shape(x))


def _one_per_input(name: str, given: Any, inputs: Tensors) -> list[Any]:
    grads = list(given) if isinstance(given, list | tuple) else [given]
    if len(grads) == sum(map(is_differentiable, inputs)):
        rest = iter(grads)
        grads = [next(rest) if is_differentiable(x) else None for x in inputs]
    if len(grads) != len(inputs):
        raise ValueError(f"the gradient of {name} gave {len(grads)} for {len(inputs)} inputs")
    return list(map(_fitted, grads, inputs))


def _in_saved_gradient() -> bool:
    """Whether tf.saved_model.save() is tracing a gradient. It cannot keep that one's gradient."""
    return getattr(tf.compat.v1.get_default_graph(), "name", None) == "internal_grad_fn"


def attach(
    name: str, run: Callable[[], Tensors], inputs: Tensors, gradient: Gradient | None
) -> Tensors:
    """Returns the results of `run`, as a function of the inputs."""
    unwatched = tf.executing_eagerly() and not record.could_possibly_record()
    if unwatched or _in_saved_gradient() or not any(map(is_differentiable, inputs)):
        return run()
    outputs: list[Any] = []  # Those that the caller has, so that the gradient has a gradient too.

    def backward(*grads: Any) -> list[Any]:
        if gradient is None:
            return [_fitted(None, x) for x in inputs]
        dense = tuple(
            tf.zeros_like(y) if grad is None else tf.convert_to_tensor(grad)
            for grad, y in zip(grads, outputs, strict=True)
        )
        return _one_per_input(name, gradient(tuple(inputs), tuple(outputs), dense), inputs)

    def forward(*_inputs: Any) -> Any:
        outputs[:] = run()  # A ForwardAccumulator asks for the gradient at once.
        return list(outputs), backward

    outputs[:] = tf.custom_gradient(forward)(*inputs)
    if gradient:
        return list(outputs)
    advice = f"{name} has no gradient: give it gradient= or fallback=, or call its set_gradient()"
    return [
        tf.raw_ops.PreventGradient(input=y, message=advice) if is_differentiable(y) else y
        for y in outputs
    ]
