"""Attaches a gradient to a custom op's results."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import forwardprop_util, record
from tensorflow.python.framework.ops import get_default_graph

Tensors = Sequence[Any]
Gradient = Callable[[Tensors, Tensors, Tensors], Any]

# The names of the ops whose gradients are being recomputed by _run_with_recording().
_retrying: ContextVar[tuple[str, ...]] = ContextVar("retrying", default=())


def is_differentiable(x: Any) -> bool:
    return bool(x.dtype.is_floating or x.dtype.is_complex)


def _tapes_are_suppressed() -> bool:
    """Whether new tapes record nothing, as happens while a ForwardAccumulator calls a gradient."""
    probe = tf.constant(0.0)
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(probe)
        recorded = tf.identity(probe)
    return tape.gradient(recorded, probe) is None


@contextmanager
def _recording_tape() -> Iterator[Any]:
    """Suspends the forward accumulators, so that this tape and the tapes nested in it record."""
    with (
        forwardprop_util.push_forwardprop_state(),
        tf.GradientTape(watch_accessed_variables=False) as tape,
    ):
        yield tape


def _run_with_recording(backward: Callable[[Tensors], list[Any]], grads: Tensors) -> list[Any]:
    """Calls a user's gradient function, which may use tapes of its own.

    The calling accumulator sees one op, and differentiates it with respect to `grads`.
    """
    with _recording_tape() as tape:
        sources = [tf.identity(grad) for grad in grads if is_differentiable(grad)]
        tape.watch(sources)
        rest = iter(sources)
        results = backward([next(rest) if is_differentiable(grad) else grad for grad in grads])
    defined = [y for y in results if y is not None]

    def transposed(*tangents: Any) -> Any:
        return tape.gradient(defined, sources, list(tangents), unconnected_gradients="zero")

    if defined:
        watched = list(filter(is_differentiable, grads))
        record.record_operation_forwardprop_only("gradient", defined, watched, transposed, None)
    return results


def autodiff(forward: Callable[[Tensors], Tensors]) -> Gradient:
    """Returns a gradient function that reruns `forward`, made of TensorFlow ops, under a tape."""

    def gradient(inputs: Tensors, _outputs: Tensors, grads: Tensors) -> Any:
        with _recording_tape() as tape:
            # The identities separate a tensor that is passed as several inputs.
            sources = {k: tf.identity(x) for k, x in enumerate(inputs) if is_differentiable(x)}
            tape.watch(sources)
            results = forward([sources.get(k, x) for k, x in enumerate(inputs)])
        active = [k for k, y in enumerate(results) if is_differentiable(y)]
        dx = tape.gradient([results[k] for k in active], sources, [grads[k] for k in active])
        return [dx.get(k) for k in range(len(inputs))]

    return gradient


def _unbroadcast(grad: Any, x: Any) -> Any:
    """Sums a gradient over the axes along which its input was broadcast."""
    if grad is None or not is_differentiable(x):
        return None
    grad = tf.cast(tf.convert_to_tensor(grad, dtype_hint=x.dtype), x.dtype)
    if x.shape.is_fully_defined() and grad.shape == x.shape:
        return tf.identity(grad)  # Captures `grad`, in case it belongs to the forward graph.
    axes = tf.raw_ops.BroadcastGradientArgs(s0=tf.shape(x), s1=tf.shape(grad))[0]
    return tf.reshape(tf.reduce_sum(grad, axes), tf.shape(x))


def _one_per_input(name: str, returned: Any, inputs: Tensors) -> list[Any]:
    grads = list(returned) if isinstance(returned, list | tuple) else [returned]
    if len(grads) == sum(map(is_differentiable, inputs)):
        rest = iter(grads)
        grads = [next(rest) if is_differentiable(x) else None for x in inputs]
    if len(grads) != len(inputs):
        raise ValueError(f"the gradient of {name} gave {len(grads)} for {len(inputs)} inputs")
    return list(map(_unbroadcast, grads, inputs))


def _is_saving_gradient() -> bool:
    """Whether tf.saved_model.save() is tracing a gradient. It cannot save second-order ones."""
    return getattr(get_default_graph(), "name", None) == "internal_grad_fn"


def _error_grads(message: str, inputs: Tensors, grads: Tensors) -> list[Any]:
    """Returns gradients that raise an error when computed, or differentiated in forward mode."""
    with tf.control_dependencies([tf.raw_ops.Assert(condition=False, data=[message])]):
        total = sum(tf.cast(tf.reduce_sum(g), tf.float32) for g in grads if is_differentiable(g))
        total = tf.raw_ops.PreventGradient(input=total, message=message)
        return [x * tf.cast(total, x.dtype) if is_differentiable(x) else None for x in inputs]


def attach(
    name: str, run: Callable[[Tensors], Tensors], inputs: Tensors, gradient: Gradient | None
) -> Tensors:
    """Returns `run(inputs)`, recorded as one op with the given gradient function."""
    not_recording = tf.executing_eagerly() and not record.could_possibly_record()
    if not_recording or _is_saving_gradient() or not any(map(is_differentiable, inputs)):
        return run(inputs)
    message = f"{name} has no gradient: give it gradient= or fallback=, or call its set_gradient()"
    outputs: list[Any] = []  # The tensors returned to the caller, for higher-order gradients.

    def compute(grads: Tensors) -> list[Any]:
        if gradient is None:
            raise LookupError(message)
        return _one_per_input(name, gradient(tuple(inputs), tuple(outputs), tuple(grads)), inputs)

    def backward(*grads: Any) -> list[Any]:
        dense = [
            tf.zeros_like(y) if grad is None else tf.convert_to_tensor(grad)
            for grad, y in zip(grads, outputs, strict=True)
        ]
        try:
            input_grads = compute(dense)
        except LookupError as error:
            if not _is_saving_gradient():
                raise
            return _error_grads(str(error), inputs, dense)  # The model can still be saved, and run.
        has_none = any(
            g is None and is_differentiable(x) for g, x in zip(input_grads, inputs, strict=True)
        )
        # Retry only once per op: a gradient may call its own op, which would recurse forever.
        if not has_none or name in _retrying.get() or not _tapes_are_suppressed():
            return input_grads
        token = _retrying.set((*_retrying.get(), name))
        try:
            return _run_with_recording(compute, dense)
        finally:
            _retrying.reset(token)

    # An accumulator keeps a tensor's first tangent, so it must see only this op. Recording stays on
    # for `run`, since a fallback may have tapes of its own.
    with record.stop_recording():
        detached = [tf.identity(x) if is_differentiable(x) else x for x in inputs]
    results = run(detached)
    with record.stop_recording():
        if tf.executing_eagerly():
            outputs[:] = map(tf.identity, results)  # A fallback may return one tensor twice.
        else:
            outputs[:] = tf.custom_gradient(lambda *_: (list(results), backward))(*inputs)
    record.record_operation(name, outputs, list(inputs), backward)
    return list(outputs)
