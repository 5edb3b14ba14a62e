"""Attaches a gradient to a custom op's results."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import forwardprop_util, record

Tensors = Sequence[Any]
Gradient = Callable[[Tensors, Tensors, Tensors], Any]

# The ops whose gradients are running in _with_tapes().
_retrying: ContextVar[tuple[str, ...]] = ContextVar("retrying", default=())


def is_differentiable(x: Any) -> bool:
    return bool(x.dtype.is_floating or x.dtype.is_complex)


def _tapes_are_blind() -> bool:
    """While a ForwardAccumulator asks for a gradient, new tapes record nothing."""
    probe = tf.constant(0.0)
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(probe)
        seen = tf.identity(probe)
    return tape.gradient(seen, probe) is None


@contextmanager
def _working_tape() -> Iterator[Any]:
    """Puts the accumulators' state aside, so that this tape and those inside it record."""
    with (
        forwardprop_util.push_forwardprop_state(),
        tf.GradientTape(watch_accessed_variables=False) as tape,
    ):
        yield tape


def _with_tapes(backward: Callable[[Tensors], list[Any]], grads: Tensors) -> list[Any]:
    """Calls a user's gradient, which may have tapes of its own.

    The accumulator that is asking differentiates the results by `grads`. It sees them as one op.
    """
    with _working_tape() as tape:
        sources = [tf.identity(grad) for grad in grads if is_differentiable(grad)]
        tape.watch(sources)
        rest = iter(sources)
        results = backward([next(rest) if is_differentiable(grad) else grad for grad in grads])
    found = [y for y in results if y is not None]

    def transposed(*tangents: Any) -> Any:
        return tape.gradient(found, sources, list(tangents), unconnected_gradients="zero")

    if found:
        watched = list(filter(is_differentiable, grads))
        record.record_operation_forwardprop_only("gradient", found, watched, transposed, None)
    return results


def through(forward: Callable[[Tensors], Tensors]) -> Gradient:
    """The gradient of a function of TensorFlow ops, which runs again for it."""

    def gradient(inputs: Tensors, _outputs: Tensors, grads: Tensors) -> Any:
        with _working_tape() as tape:
            # One tensor may be several of the inputs.
            sources = {k: tf.identity(x) for k, x in enumerate(inputs) if is_differentiable(x)}
            tape.watch(sources)
            results = forward([sources.get(k, x) for k, x in enumerate(inputs)])
        kept = [k for k, y in enumerate(results) if is_differentiable(y)]
        found = tape.gradient([results[k] for k in kept], sources, [grads[k] for k in kept])
        return [found.get(k) for k in range(len(inputs))]

    return gradient


def _fitted(grad: Any, x: Any) -> Any:
    """Sums a gradient over the axes along which its input was broadcast."""
    if grad is None or not is_differentiable(x):
        return None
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


def _failing(message: str, inputs: Tensors, grads: Tensors) -> list[Any]:
    """Gradients that raise an error when computed, or when forward mode differentiates them."""
    with tf.control_dependencies([tf.raw_ops.Assert(condition=False, data=[message])]):
        total = sum(tf.cast(tf.reduce_sum(g), tf.float32) for g in grads if is_differentiable(g))
        total = tf.raw_ops.PreventGradient(input=total, message=message)
        return [x * tf.cast(total, x.dtype) if is_differentiable(x) else None for x in inputs]


def attach(
    name: str, run: Callable[[Tensors], Tensors], inputs: Tensors, gradient: Gradient | None
) -> Tensors:
    """Returns the results of `run`, as a function of the inputs."""
    unwatched = tf.executing_eagerly() and not record.could_possibly_record()
    if unwatched or _in_saved_gradient() or not any(map(is_differentiable, inputs)):
        return run(inputs)
    advice = f"{name} has no gradient: give it gradient= or fallback=, or call its set_gradient()"
    outputs: list[Any] = []  # Those that the caller has, so that the gradient has a gradient too.

    def compute(grads: Tensors) -> list[Any]:
        if gradient is None:
            raise LookupError(advice)
        return _one_per_input(name, gradient(tuple(inputs), tuple(outputs), tuple(grads)), inputs)

    def backward(*grads: Any) -> list[Any]:
        dense = [
            tf.zeros_like(y) if grad is None else tf.convert_to_tensor(grad)
            for grad, y in zip(grads, outputs, strict=True)
        ]
        try:
            found = compute(dense)
        except LookupError as error:
            if not _in_saved_gradient():
                raise
            return _failing(str(error), inputs, dense)  # The model can still be saved, and run.
        lacking = any(
            g is None and is_differentiable(x) for g, x in zip(found, inputs, strict=True)
        )
        # A gradient may call its own op, which the accumulator would then ask about without end.
        if not lacking or name in _retrying.get() or not _tapes_are_blind():
            return found
        token = _retrying.set((*_retrying.get(), name))
        try:
            return _with_tapes(compute, dense)
        finally:
            _retrying.reset(token)

    # An accumulator keeps a tensor's first tangent, so it must see only this op. Recording stays on
    # for `run`, since a fallback may have tapes of its own.
    with record.stop_recording():
        unseen = [tf.identity(x) if is_differentiable(x) else x for x in inputs]
    results = run(unseen)
    with record.stop_recording():
        if tf.executing_eagerly():
            outputs[:] = map(tf.identity, results)  # A fallback may give one tensor twice.
        else:
            outputs[:] = tf.custom_gradient(lambda *_: (list(results), backward))(*inputs)
    record.record_operation(name, outputs, list(inputs), backward)
    return list(outputs)
